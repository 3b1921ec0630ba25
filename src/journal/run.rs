//! The parts of events about runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::settings::ToolChoice;
use crate::{
    CallId, Caller, Content, Limits, MemberId, OnFailure, Passage, Report, RunId, SessionId, Source, SpanId, Status,
    Timestamp, TraceId,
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
    /// When it may start, if it is input for later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// What set it off, unless that was a person or the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Box<Cause>>,
    /// The first of the runs that it carries on, if it was continued as new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<RunId>,
    /// The agent that an earlier run handed the session off to, and that takes this input in `agent`'s place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speaker: Option<Arc<str>>,
    /// The sources that a worker's task cites, under the numbers that they have in `input`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
}

impl RunRequest {
    /// A request with no options, whose bounds are filled in when it starts.
    pub fn new(run: RunId, agent: Arc<str>, input: Content, trace: TraceId) -> Self {
        let (options, config, parent_span, not_before, cause, continues, speaker, sources) = Default::default();
        Self { run, agent, input, options, config, trace, parent_span, not_before, cause, continues, speaker, sources }
    }

    /// The agent that speaks when the run starts.
    pub fn first_speaker(&self) -> &Arc<str> {
        self.speaker.as_ref().unwrap_or(&self.agent)
    }

    /// The id under which it was asked for.
    pub(crate) fn first_run(&self) -> RunId {
        self.continues.unwrap_or(self.run)
    }

    /// The session that sent it, if an agent did.
    pub(crate) fn sender(&self) -> Option<&SessionId> {
        self.cause.as_ref()?.sender.as_ref()
    }

    /// The report on this run before it has done anything.
    pub(crate) fn report(&self, session: &SessionId, status: Status) -> Report {
        Report {
            trace_id: Some(self.trace),
            ..Report::blank(session.clone(), self.first_run(), self.agent.clone(), status)
        }
    }
}

/// A caller's choices for one run. Children inherit `user`, `roles`, `data` and `approve_all`.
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
    /// The roles of whoever asked for the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<Arc<str>>,
    /// The host's data, by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Arc<BTreeMap<String, Value>>>,
    /// Limits in place of the agent's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Box<Limits>>,
    /// What the first reply must do about tools.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<ToolChoice>,
}

impl RunOptions {
    /// Only whom the run works for, without its other choices.
    pub(crate) fn caller_only(&self) -> Self {
        Self { user: self.user.clone(), roles: self.roles.clone(), data: self.data.clone(), ..Self::default() }
    }

    /// Whom a run with these options works for in `tenant`.
    pub(crate) fn caller(&self, tenant: &str) -> Caller {
        let tenant = if tenant.is_empty() { Arc::default() } else { tenant.into() };
        Caller { tenant, user: self.user.clone(), roles: self.roles.clone(), data: self.data.clone(), unwritable: None }
    }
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
    /// How long it waits out a provider's outage, here and below.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_for: Option<Duration>,
    /// What becomes of it if it fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// How many messages of earlier runs it starts with, at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_window: Option<u32>,
}

impl RunConfig {
    /// These bounds for a root run that has these options.
    pub(crate) fn for_root(self, options: &RunOptions) -> Self {
        let own = options.limits.as_deref().copied().unwrap_or_default();
        Self { limits: own.or(self.limits).or_root_defaults(), ..self }
    }
}

/// Where a run comes from, when another agent or a schedule set it off.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// The exchange that it is part of: the run that one outside input or tick began.
    pub exchange: RunId,
    /// How many messages that exchange may send.
    pub most_messages: u64,
    /// The session that sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<SessionId>,
    /// The schedule that fired it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Arc<str>>,
    /// Where the answer goes, if the sender wants one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<ReplyTo>,
    /// Whether it is the answer of a background job, which joins a run in progress rather than waiting for its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reply: bool,
    /// When it was sent, or for a reply, when the message that it answers was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<Timestamp>,
}

/// Who waits for the answer to a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplyTo {
    /// The sender's agent.
    pub agent: Arc<str>,
    /// How it wants the answer.
    pub mode: ReplyMode,
}

/// How an answer reaches the agent that asked for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyMode {
    /// As the result of a call, which is parked until then.
    Result,
    /// As a message, while the conversation goes on.
    Message,
}

/// The call that a child's run serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParentCall {
    /// The session that made the call.
    pub member: MemberId,
    /// The call.
    pub call: CallId,
}

/// The agents of one run on the path from the root to a worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunAgents {
    /// The agent that the run was asked of.
    pub agent: Arc<str>,
    /// The agent that speaks in it, which is another after a handoff.
    pub speaker: Arc<str>,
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
