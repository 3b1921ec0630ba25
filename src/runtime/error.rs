//! What can go wrong between a host and the runtime.

use crate::store::{Refusal, StoreError};
use crate::{CallId, DefinitionError, Failure, InvalidId, InvalidSchedule, Report, RunId, SessionId, Settlement};

/// A request to the runtime that could not be met, or a run that did not give the answer that was awaited.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run ended without an answer.
    #[error("{} failed ({}): {failure}", report.agent, failure.kind)]
    Failed {
        /// Why.
        failure: Failure,
        /// The run, with what it used.
        report: Box<Report>,
    },
    /// The run was cancelled.
    #[error("the run was cancelled")]
    Cancelled(Box<Report>),
    /// The run waits for a person. It is not lost: decide on the report's pending calls, and await it again.
    #[error("session {} waits for a person at {}; decide or answer, then await the run again", .0.session, pending_tools(.0))]
    Waiting(Box<Report>),
    /// The answer does not read as the type that was asked for.
    #[error("the answer is not of the type that was asked for: {0}")]
    Output(#[source] serde_json::Error),
    /// An agent is defined wrongly.
    #[error(transparent)]
    Definition(#[from] DefinitionError),
    /// A session id cannot be used.
    #[error(transparent)]
    InvalidId(#[from] InvalidId),
    /// The input is empty, or comes with an option that cannot be used.
    #[error("{0}")]
    InvalidInput(String),
    /// The input is over the limit.
    #[error("the input has {size} bytes, and the limit is {limit}; have a tool read it in parts")]
    InputTooLarge {
        /// Its size in bytes.
        size: usize,
        /// The limit in bytes.
        limit: usize,
    },
    /// A guardrail blocked steering.
    #[error("a guardrail blocked the input: {0}")]
    Blocked(String),
    /// The store has no such session.
    #[error("there is no session {0:?}")]
    UnknownSession(SessionId),
    /// The session belongs to an agent that this runtime does not have.
    #[error("the session needs the agent {0:?}, which is not defined here")]
    UnknownAgent(String),
    /// The session has had no run since it was forked or reset.
    #[error("session {0:?} has no run yet; give it some input")]
    NoRun(SessionId),
    /// The session has no run in progress.
    #[error("session {0:?} has no run in progress; start one instead")]
    NotRunning(SessionId),
    /// The session has no such run, or that part of its journal has been cut.
    #[error("session {0:?} has no run {1}")]
    UnknownRun(SessionId, RunId),
    /// The call is not waiting for this decision or result.
    #[error("call {call} is not waiting for that: {instead}")]
    NotPending {
        /// The call.
        call: CallId,
        /// What became of it.
        instead: Settlement,
    },
    /// A schedule can never fire.
    #[error(transparent)]
    InvalidSchedule(#[from] InvalidSchedule),
    /// A schedule of this name is not the caller's to change.
    #[error("the schedule {name:?} {}", if *is_declared { "is declared in the config; change it there" } else { "is another user's; choose another name" })]
    ScheduleTaken {
        /// The name.
        name: String,
        /// Whether it is [declared](crate::Runtime::declare_schedules), rather than another user's.
        is_declared: bool,
    },
    /// Another agent has this name.
    #[error(
        "another agent named {0:?} has been spawned; give each its own name, or call `replace` to put this one in its place"
    )]
    AlreadySpawned(String),
    /// The session's queue is full.
    #[error("session {0:?} has too much input waiting; try again when a run has ended")]
    QueueFull(SessionId),
    /// The caller has reached a [`Budget`](crate::Budget).
    #[error("{0}; try again later")]
    OverBudget(String),
    /// Something of a user's could not be erased. Erasing them again carries on.
    #[error("the {0} of the user could not be erased: {1}")]
    NotErased(String, #[source] crate::BoxError),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The runtime has shut down. Unfinished runs are in the store, and can be carried on.
    #[error("the runtime has shut down; unfinished runs can be resumed")]
    ShutDown,
}

impl Error {
    /// The run's report, if the error is about how a run stands.
    pub fn report(&self) -> Option<&Report> {
        match self {
            Self::Failed { report, .. } | Self::Cancelled(report) | Self::Waiting(report) => Some(report),
            _ => None,
        }
    }

    pub(crate) fn refused(session: &SessionId, refusal: Refusal) -> Self {
        match refusal {
            Refusal::QueueFull => Self::QueueFull(session.clone()),
            Refusal::Missing => Self::UnknownSession(session.clone()),
            Refusal::Unusable(error) => error.into(),
            Refusal::Fenced | Refusal::Busy | Refusal::OverQuota | Refusal::Changed | Refusal::NotPending(_) => {
                StoreError::Other(refusal.to_string()).into()
            }
        }
    }

    pub(crate) fn unwritable(error: serde_json::Error) -> Self {
        Self::InvalidInput(format!("the value cannot be written as JSON: {error}"))
    }
}

fn pending_tools(report: &Report) -> String {
    report.pending.iter().map(|pending| &*pending.tool).collect::<Vec<_>>().join(", ")
}
