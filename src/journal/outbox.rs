//! Messages from a tree to another, or to the outside.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RunRequest;
use crate::{CallId, Outcome, RunId, SessionId, Timestamp};

/// A message in a tree's outbox. It is posted once it has been committed, and again after a crash; the receiver drops
/// a repeat by its id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outgoing {
    /// Its id. Input makes a run of the same id.
    pub id: RunId,
    /// The session that it goes to, in the sender's tenant. What goes to the outside has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<SessionId>,
    /// Whether that is an instance that all users share.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
    /// The call that sent it, which ends once it is delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    /// What it says.
    pub body: OutgoingBody,
    /// If the outside has not taken it, how its tries stand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Redelivery>,
}

/// How the tries at a message for the outside stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Redelivery {
    /// When its first try failed.
    pub since: Timestamp,
    /// How often its receiver has failed.
    pub failures: u32,
    /// When its receiver is tried next.
    pub at: Timestamp,
}

impl Outgoing {
    pub(crate) fn new(id: RunId, to: Option<SessionId>, body: OutgoingBody) -> Self {
        Self { id, to, is_shared: false, call: None, body, retry: None }
    }

    /// The webhook or the tool that it is for, if it goes to the outside.
    pub(crate) fn outside_receiver(&self) -> Option<&Arc<str>> {
        match &self.body {
            OutgoingBody::Webhook { name, .. } => Some(name),
            OutgoingBody::CancelJob(job) => Some(&job.tool),
            OutgoingBody::Input(_) | OutgoingBody::Answer { .. } | OutgoingBody::Cancel(_) => None,
        }
    }

    /// About how many bytes it carries.
    pub(crate) fn weight(&self) -> usize {
        match &self.body {
            OutgoingBody::Input(request) => request.input.weight(),
            OutgoingBody::Webhook { body, .. } => body.len(),
            OutgoingBody::Answer { .. } | OutgoingBody::Cancel(_) | OutgoingBody::CancelJob(_) => 0,
        }
    }
}

/// What a message says.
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
    /// A notice for a webhook.
    Webhook {
        /// The webhook's name.
        name: Arc<str>,
        /// The JSON to send.
        body: Arc<str>,
    },
    /// A tool is to stop the job that a cancelled call had started elsewhere.
    CancelJob(Box<CancelledJob>),
}

/// A parked call that was cancelled, with all that its tool needs once the run has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CancelledJob {
    /// The run that made the call, with its caller and without its input.
    pub request: RunRequest,
    /// From the root down to that run: the agent of each run, and the one that spoke there.
    pub path: Vec<(Arc<str>, Arc<str>)>,
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: Arc<str>,
    /// The state that it was parked with.
    pub state: Arc<Value>,
}
