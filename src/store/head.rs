//! What is known of a tree without reading its journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Pending, RunId, SessionId, Status, Timestamp, Usage};

/// A tree's entry in the store's index.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The root session.
    pub session: SessionId,
    /// When its first letter was posted.
    pub created: Timestamp,
    /// When it was last posted or committed to.
    pub updated: Timestamp,
    /// The position of its last entry, or 0.
    pub position: u64,
    /// How many letters wait in its inbox.
    pub mail: u64,
    /// The run of the last [`Letter::Start`](crate::journal::Letter::Start) that was posted.
    pub last_posted: Option<RunId>,
    /// What its owner last said of it.
    #[serde(flatten)]
    pub standing: Standing,
}

impl Head {
    /// Whether an owner would have something to do.
    pub fn has_work(&self) -> bool {
        self.mail > 0 || self.standing.status == Status::Running
    }
}

/// Where a tree stands. Its owner writes this whenever a run starts, pauses or ends, or its pending calls change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The agent of the current, next or last run. Only a node that knows it can carry the tree on.
    pub agent: Arc<str>,
    /// That run.
    pub run: Option<RunId>,
    /// Its status. A tree that has had no run counts as completed.
    pub status: Status,
    /// The start of the first input.
    pub title: String,
    /// Calls that wait for a person.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Pending>,
    /// Runs and steering in the journal that wait their turn.
    pub queued: u64,
    /// What that run had used when this was written.
    pub usage: Usage,
    /// The entries after this position are enough to carry the tree on.
    pub fold_after: u64,
}

impl Standing {
    /// A tree of `agent` that has had no run.
    pub fn new(agent: Arc<str>) -> Self {
        Self {
            agent,
            run: None,
            status: Status::Completed,
            title: String::new(),
            pending: Vec::new(),
            queued: 0,
            usage: Usage::default(),
            fold_after: 0,
        }
    }
}

/// Which heads to list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only those with a pending call, whatever their status.
    pub pending: bool,
    /// Only those last updated before this time.
    pub updated_before: Option<Timestamp>,
    /// Only those that come after this `created` and `session` in the listing: the last of the page before.
    pub after: Option<(Timestamp, SessionId)>,
    /// The most to return.
    pub limit: usize,
}

impl Query {
    /// The creation time and session that every match sorts below.
    pub(super) fn bound(&self) -> (Timestamp, &str) {
        // No tree was updated before it was created.
        let age = (self.updated_before.unwrap_or(Timestamp(u64::MAX)), "");
        self.after.as_ref().map_or(age, |(created, session)| age.min((*created, session.as_str())))
    }
}

impl Default for Query {
    fn default() -> Self {
        Self { status: None, pending: false, updated_before: None, after: None, limit: 100 }
    }
}
