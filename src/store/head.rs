//! What is known of a tree without reading its journal.

use serde::{Deserialize, Serialize};

use crate::journal::TreeSummary;
use crate::{RunId, SessionId, Status, Timestamp};

/// A tree's entry in the store's index.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Head {
    /// The root session.
    pub session: SessionId,
    /// When its first message was posted.
    pub created: Timestamp,
    /// When it was last posted or committed to.
    pub updated: Timestamp,
    /// The position of its last entry, or 0.
    pub position: u64,
    /// How many messages wait in its inbox.
    #[serde(rename = "mail")]
    pub unread: u64,
    /// The run of the last [`InboxMessage::Start`](crate::journal::InboxMessage::Start) that was posted.
    pub last_posted: Option<RunId>,
    /// What its owner last said of it.
    #[serde(flatten)]
    pub summary: TreeSummary,
}

impl Head {
    /// Whether an owner would have something to do.
    pub fn has_work(&self) -> bool {
        self.unread > 0 || self.summary.status == Status::Running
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
    /// Whether `head` is one to list.
    pub fn matches(&self, head: &Head) -> bool {
        (head.created, head.session.as_str()) < self.bound()
            && self.status.is_none_or(|status| status == head.summary.status)
            && (!self.pending || !head.summary.pending.is_empty())
            && self.updated_before.is_none_or(|time| head.updated < time)
    }

    /// The creation time and session that every match sorts below.
    pub(crate) fn bound(&self) -> (Timestamp, &str) {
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
