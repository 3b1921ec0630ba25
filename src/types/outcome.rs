//! How runs stand and end.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Secret;

/// Where a run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It has work to do, whether or not a process is doing it.
    Running,
    /// It can do nothing more until a person decides on a call.
    Waiting,
    /// It waits for a time, a signal or another agent, and needs no person.
    Sleeping,
    /// It has an answer.
    Completed,
    /// It ended without one.
    Failed,
    /// It was stopped on request.
    Cancelled,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 6] =
        [Self::Running, Self::Waiting, Self::Sleeping, Self::Completed, Self::Failed, Self::Cancelled];

    /// Whether the run has ended.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting | Self::Sleeping)
    }

    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Sleeping => "sleeping",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How a run ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// With this answer: a string, or any JSON value where there is an output schema.
    Completed(Value),
    /// Without an answer.
    Failed(Failure),
    /// On request, or because the run above it ended.
    Cancelled,
}

impl Outcome {
    /// The status that goes with this outcome.
    pub fn status(&self) -> Status {
        match self {
            Self::Completed(_) => Status::Completed,
            Self::Failed(_) => Status::Failed,
            Self::Cancelled => Status::Cancelled,
        }
    }
}

/// Why a run ended without an answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, schemars::JsonSchema)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The kind of cause, for programs.
    pub kind: FailureKind,
    /// The cause, for people.
    pub message: String,
    /// The workflow step that caused it, if one did. Resuming the run tries that step again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Arc<str>>,
    /// Whether it is a provider's outage, which may pass by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub transient: bool,
}

impl Failure {
    /// A failure, with any secrets in its message masked.
    pub fn new(kind: FailureKind, message: impl fmt::Display) -> Self {
        Self { kind, message: Secret::mask(&message.to_string()).into_owned(), step: None, transient: false }
    }
}

/// The kinds of [`Failure`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// A provider fault outlasted retries and fallbacks. The run can be resumed.
    Provider,
    /// The reply hit the output limit.
    Truncated,
    /// The model declined to answer.
    Refused,
    /// The agent used all its turns.
    MaxTurns,
    /// One of the [`Limits`](crate::Limits) was reached.
    Limit,
    /// What must be kept does not fit the model's window.
    Context,
    /// A guardrail blocked the input or the answer.
    Guardrail,
    /// The answer stayed empty, off its schema or wrongly cited.
    InvalidOutput,
    /// No attempt passed its checks.
    NotVerified,
    /// The session kept crashing. The run can be resumed.
    Crashed,
    /// A workflow's own code or one of its steps gave up.
    Workflow,
    /// The agent's definition cannot be used as it is now. The run can be resumed.
    Definition,
    /// What the store holds of the session cannot be read, so it has been set aside.
    Damaged,
}

impl FailureKind {
    /// Whether the cause lies outside the run, so that it can carry on once that is put right.
    pub fn is_resumable(self) -> bool {
        matches!(self, Self::Provider | Self::Crashed | Self::Definition)
    }
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One try at a task, and how it was judged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Attempt {
    /// Its number, from 1.
    pub attempt: u32,
    /// What was done.
    pub action: String,
    /// Whether it passed.
    pub passed: bool,
    /// Why.
    pub reason: String,
}

/// A call that changed something, or may have.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The tool.
    pub tool: Arc<str>,
    /// Its arguments, as JSON.
    pub arguments: Arc<str>,
    /// Whether it reported success.
    pub succeeded: bool,
    /// The facts that the tool gave with its result, such as a diff.
    pub details: Option<Value>,
}

/// An answer as a `T`. Text that holds JSON reads as that JSON, and JSON reads as its text, where `T` needs it.
pub(crate) fn read_answer<T: DeserializeOwned>(answer: &Value) -> Result<T, serde_json::Error> {
    T::deserialize(answer).or_else(|error| match answer {
        Value::String(text) => serde_json::from_str(text),
        other => T::deserialize(Value::String(other.to_string())).map_err(|_| error),
    })
}
