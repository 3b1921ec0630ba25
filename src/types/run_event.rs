//! The moments of a run that the outside can be told of.

use serde::{Deserialize, Serialize};

/// Something that happens to a session's run, and that a [`Webhook`](crate::Webhook) can be told of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RunEvent {
    /// It has its answer.
    #[serde(rename = "run.completed")]
    Completed,
    /// It has failed.
    #[serde(rename = "run.failed")]
    Failed,
    /// It was cancelled.
    #[serde(rename = "run.cancelled")]
    Cancelled,
    /// It has come to need a person: for an approval, for an answer, or because a deploy has stopped it.
    #[serde(rename = "run.waiting")]
    Waiting,
}

/// A webhook's name, and the events that it is told of.
#[derive(Debug, Clone)]
pub(crate) struct Subscription {
    pub(crate) name: std::sync::Arc<str>,
    pub(crate) events: Vec<RunEvent>,
}
