//! Calls that wait with no actor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::CallResult;
use crate::{CallId, Pending, RunId, SessionId, Timestamp};

/// A call that has started, and now ends by a message or a deadline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Park {
    /// The call.
    pub call: CallId,
    /// What it waits for.
    pub on: Awaited,
    /// Its deadline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// If there is one, the end of the wait is not the call's result: its tool runs again, and is given this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<Arc<Value>>,
    /// Whether that next run of the tool is safe to repeat, whatever the tool's effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_repeatable: bool,
    /// Whether its tool is to be told if the call is cancelled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tells_of_cancel: bool,
}

/// What a parked call waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Awaited {
    /// Only its deadline.
    Time,
    /// A signal of this name.
    Signal(Arc<str>),
    /// Its result, from a person or another system.
    Result(Box<Pending>),
    /// Another agent's answer.
    Answer {
        /// The session that was asked.
        session: SessionId,
        /// The run that answers.
        run: RunId,
    },
    /// The delivery of the messages that it sent. It then has this result.
    Delivery(Box<CallResult>),
}

/// An event from outside, which ends one wait for its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signal {
    /// Its name.
    pub name: Arc<str>,
    /// Its JSON.
    pub payload: Arc<str>,
}

impl Signal {
    /// A signal that carries `payload`.
    pub(crate) fn new(name: impl Into<Arc<str>>, payload: &Value) -> Self {
        Self { name: name.into(), payload: payload.to_string().into() }
    }
}

/// A person's word on a call that needs approval.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the call may run.
    pub approved: bool,
    /// Why. The model is told the reason for a denial, or for changed arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Who decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Arc<str>>,
    /// The JSON that the call runs with, in place of what was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Arc<str>>,
}
