//! A whole history in one event, from which a fold can start.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Outgoing, RequestTally, RunRequest, ScheduleState, Signal};
use crate::{CallId, Content, Message, SessionId, Source, Usage};

/// A history that takes the place of the root's. A fold can start here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Replacement {
    /// Where it comes from.
    pub origin: Origin,
    /// The agent that the history is from.
    pub agent: Arc<str>,
    /// The person that it is with, whom later runs work for unless they name another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Arc<str>>,
    /// Other people whose words a forked history may hold. Erasing any of them removes the session.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_users: Vec<Arc<str>>,
    /// The new history.
    pub messages: Vec<Message>,
    /// The numbered passages in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// Writes of unknown outcome, as tool and arguments. Asking for one again needs approval.
    #[serde(rename = "doubtful", default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_writes: Vec<(Arc<str>, Value)>,
    /// The histories of a workflow's named sessions. Each comes after that of the workflow that named it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub named: Vec<NamedHistory>,
    /// What else the tree holds between runs. The machine fills it in, so that nothing earlier need be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<Box<Carried>>,
}

impl Replacement {
    /// A history of only these messages.
    pub fn new(origin: Origin, agent: Arc<str>, messages: Vec<Message>) -> Self {
        let (earlier_users, sources, unknown_writes, named) = Default::default();
        Self { origin, agent, user: None, earlier_users, messages, sources, unknown_writes, named, carried: None }
    }
}

/// The state that outlasts a run, apart from its conversations.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Carried {
    /// The position after which the stretch of the journal that ends here began.
    pub previous: u64,
    /// The position after which the conversation began, with the last reset, fork or import.
    pub began_after: u64,
    /// All earlier requests, unless some lie before a history of format 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<RequestTally>,
    /// The start of the first input.
    pub title: String,
    /// What all earlier runs have used.
    pub usage: Usage,
    /// The agent that the root has been handed off to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speaker: Option<Arc<str>>,
    /// Input that waits its turn, or its time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queue: Vec<Arc<RunRequest>>,
    /// Steering that the last run did not hear.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steers: Vec<Content>,
    /// Signals that nothing has waited for yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Signal>,
    /// The session's schedules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<ScheduleState>,
    /// Messages that have yet to be delivered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<Arc<Outgoing>>,
    /// What was cut from the latest huge results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overflows: Vec<Overflow>,
    /// The instructions and tools of the last request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<Prefix>,
    /// The size of the last request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured: Option<PromptSize>,
}

/// What was cut from a huge result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Overflow {
    /// The call whose result it was.
    pub call: CallId,
    /// The text beyond the first page.
    pub rest: Arc<str>,
}

/// The instructions and tools under which the latest messages of a history were made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prefix {
    /// Their [hash](super::Manifest::hash).
    pub manifest: Arc<str>,
    /// The index of the first of those messages.
    pub from: usize,
}

/// The size of a request, as its provider counted it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PromptSize {
    /// How many messages it had.
    pub messages: usize,
    /// How many tokens it took.
    pub tokens: u64,
}

/// The history of a session that a workflow keeps between its steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NamedHistory {
    /// The names of the sessions from the root down to this one.
    pub path: Vec<Arc<str>>,
    /// Its history.
    pub messages: Vec<Message>,
    /// The numbered passages in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// The agent that it has been handed off to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speaker: Option<Arc<str>>,
}

/// Why a history was replaced.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// It was cleared on request.
    Reset,
    /// It was copied from another session.
    Fork {
        /// That session.
        session: SessionId,
        /// How many of its replies were kept.
        turn: usize,
    },
    /// The host supplied it.
    Import,
    /// Nothing changed: it was written out so that waking need not read what came before.
    Checkpoint,
}
