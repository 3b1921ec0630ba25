//! The parts of events about runs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CallId, Content, Limits, MemberId, Message, Passage, Report, RunId, SessionId, Source, SpanId, Status, TraceId,
};

/// Everything that is fixed when a run is asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunRequest {
    /// The run's id.
    pub run: RunId,
    /// The name of the agent or workflow.
    pub agent: Arc<str>,
    /// What it is asked.
    pub input: Content,
    /// The caller's choices.
    #[serde(flatten)]
    pub options: RunOptions,
    /// The agent's bounds.
    #[serde(rename = "rules")]
    pub config: RunConfig,
    /// The trace that the run belongs to.
    pub trace: TraceId,
    /// The span above the run's own: the host's, or that of the call that it serves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_span: Option<SpanId>,
}

impl RunRequest {
    /// The report on this run before it has done anything.
    pub(crate) fn report(&self, session: &SessionId, status: Status) -> Report {
        Report { trace_id: Some(self.trace), ..Report::blank(session.clone(), self.run, self.agent.clone(), status) }
    }
}

/// A caller's choices for one run. Children inherit `user` and `approve_all`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The person that the run works for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<Arc<str>>,
    /// A model to use in place of the agent's own, as `provider:model`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Arc<str>>,
    /// Whether calls run without asking. Repeating a write of unknown outcome still asks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approve_all: bool,
    /// A JSON Schema for the answer, in place of the agent's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Arc<Value>>,
    /// Whether the agent is told of its tools and workers, but cannot call them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_tools: bool,
}

/// What the machine needs to know of an agent's definition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunConfig {
    /// The most replies in this run.
    pub max_turns: u32,
    /// Bounds on this run and those below it.
    pub limits: Limits,
    /// Whether the input is checked or enriched before it enters the history.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prepares: bool,
    /// Whether code drives the run, rather than a model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub workflow: bool,
}

/// The call that a child's run serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParentCall {
    /// The session that made the call.
    pub member: MemberId,
    /// The call.
    pub call: CallId,
}

/// What was gathered for a run's input.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Accepted {
    /// Reference material, placed just ahead of the input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passages: Vec<Passage>,
    /// The lookups that found it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retrievals: Vec<Retrieval>,
    /// The tools on offer, where only some are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<Arc<str>>>,
}

/// One lookup in one source of context.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retrieval {
    /// The source's name.
    pub source: String,
    /// How many passages it found.
    pub hits: usize,
    /// How long it took, in microseconds.
    pub micros: u64,
    /// Why it failed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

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
    /// Nothing changed: it was written out after compaction, so that waking need not read what came before.
    Checkpoint,
}
