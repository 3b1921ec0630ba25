//! The summary of a tree that is stored beside its journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Pending, RunId, Status, Usage};

/// Where a tree stands. Its owner writes this whenever a run starts, pauses or ends, or its pending calls change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TreeSummary {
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

impl TreeSummary {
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
