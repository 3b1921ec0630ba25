//! Messages from a tree to another, or to the outside.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{RunAgents, RunRequest};
use crate::{CallId, Outcome, RunId, SessionId, Timestamp};

/// A message in a tree's outbox. It is posted once it has been committed, and again after a crash; the receiver drops
/// a repeat by its id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outgoing {
    /// Its id. Input makes a run of the same id.
    pub id: RunId,
    /// The call that sent it, which ends once it is delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
    /// What it says, and to whom.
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
    pub(crate) fn new(id: RunId, body: OutgoingBody) -> Self {
        Self { id, call: None, body, retry: None }
    }

    pub(crate) fn receiver(&self) -> Receiver {
        match &self.body {
            OutgoingBody::Input { to, .. } | OutgoingBody::Answer { to, .. } | OutgoingBody::Cancel { to, .. } => {
                Receiver::Session(to.clone())
            }
            OutgoingBody::Webhook { name, .. } => Receiver::Webhook(name.clone()),
            OutgoingBody::CancelJob(job) => Receiver::Tool(job.tool.clone()),
        }
    }

    /// Whether it goes to the outside, rather than to another tree.
    pub(crate) fn is_for_outside(&self) -> bool {
        !matches!(self.receiver(), Receiver::Session(_))
    }
}

/// Whom a message is for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Receiver {
    Session(SessionId),
    Webhook(Arc<str>),
    Tool(Arc<str>),
}

/// What a message says, and to whom. A session that it names is in the sender's tenant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OutgoingBody {
    /// Input for a run.
    Input {
        /// The receiver.
        to: SessionId,
        /// Whether that is an instance that all users share.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_shared: bool,
        /// What it is to run.
        request: Arc<RunRequest>,
    },
    /// How a run that the receiver asked for has ended.
    Answer {
        /// The receiver.
        to: SessionId,
        /// That run.
        run: RunId,
        /// Its end.
        outcome: Outcome,
    },
    /// Stop a run.
    Cancel {
        /// The receiver.
        to: SessionId,
        /// The run, or `None` for every run that the sender asked for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
    },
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
    /// From the root down to that run.
    pub path: Vec<RunAgents>,
    /// The call.
    pub call: CallId,
    /// Its tool.
    pub tool: Arc<str>,
    /// The state that it was parked with.
    pub state: Arc<Value>,
}
