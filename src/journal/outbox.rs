//! Messages from one tree to another.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::RunRequest;
use crate::{CallId, Outcome, RunId, SessionId};

/// A message in a tree's outbox. It is posted once it has been committed, and again after a crash; the receiver drops
/// a repeat by its id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outgoing {
    /// Its id. Input makes a run of the same id.
    pub id: RunId,
    /// The session that it goes to, in the sender's tenant.
    pub to: SessionId,
    /// Whether that is an instance that all users share.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
    /// The call that sent it, which ends once it is delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    /// What it says.
    pub body: OutgoingBody,
}

/// What one tree tells another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OutgoingBody {
    /// Input for a run.
    Input(Arc<RunRequest>),
    /// How a run that the receiver asked for has ended.
    Answer {
        /// That run.
        run: RunId,
        /// Its end.
        outcome: Outcome,
    },
    /// Stop this run, or with none, every run that the sender asked for.
    Cancel(Option<RunId>),
}
