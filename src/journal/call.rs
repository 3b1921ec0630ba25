//! The parts of events about calls and steps.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RunConfig;
use crate::{Content, Passage, Source};

/// What running a tool does to the world, and so what recovery may do with it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    /// Changes nothing. It overlaps with its neighbours, and runs again after a crash.
    ReadOnly,
    /// Has the same effect however often it runs. It runs alone, and again after a crash.
    Idempotent,
    /// Anything else. It runs alone, and the runtime never repeats it.
    #[default]
    Write,
}

impl Effect {
    /// The effect of a stand-in result for such a call: it keeps its place in the order, and is safe to repeat.
    pub(crate) fn of_stand_in(self) -> Self {
        if self == Self::Write { Self::Idempotent } else { self }
    }
}

/// What is to be done with a call or step, decided when it was asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallPlan {
    /// Run a tool, or a workflow's code.
    Run {
        /// What it does to the world.
        effect: Effect,
        /// The roles that decide if it turns out to repeat a write of unknown outcome.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        approvers: Vec<Arc<str>>,
    },
    /// Hand a task to a child session.
    Delegate(Box<Delegation>),
    /// Nothing: its result is in the same commit.
    Settled,
}

impl CallPlan {
    pub(crate) fn run(effect: Effect) -> Self {
        Self::Run { effect, approvers: Vec::new() }
    }
}

/// A task for a child session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Delegation {
    /// The agent that takes it.
    pub agent: Arc<str>,
    /// That agent's bounds.
    #[serde(rename = "rules")]
    pub config: RunConfig,
    /// A workflow's name for a session that it uses again. Otherwise the child starts with no history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Arc<str>>,
    /// A JSON Schema for the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Arc<Value>>,
    /// Whether the agent is told of its tools and workers, but cannot call them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_tools: bool,
    /// Whether its input is the call's arguments as they are, rather than their `task`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_arguments: bool,
    /// Whether it is given the attachments of its parent's input.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_attachments: bool,
}

impl Delegation {
    pub(crate) fn new(agent: Arc<str>, config: RunConfig) -> Self {
        let (without_tools, takes_arguments, takes_attachments) = Default::default();
        Self { agent, config, session: None, output_schema: None, without_tools, takes_arguments, takes_attachments }
    }
}

/// Why a call must wait for a person.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Approval {
    /// The reason, in a sentence.
    pub(crate) reason: String,
    /// What the call would do.
    pub(crate) preview: Option<String>,
    pub(crate) timeout: Option<std::time::Duration>,
    pub(crate) approvers: Vec<Arc<str>>,
    pub(crate) schema: Option<Arc<Value>>,
}

/// One unit of a workflow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkflowStep {
    /// Its name, unique in the run.
    pub key: Arc<str>,
    /// An agent's task, or a code step's arguments as JSON.
    pub input: Content,
    /// What is to be done.
    pub plan: CallPlan,
    /// Whether other code put it in before steps that were already recorded. A later pass need not reach it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inserted: bool,
}

impl WorkflowStep {
    pub(crate) fn new(key: Arc<str>, input: Content, plan: CallPlan) -> Self {
        Self { key, input, plan, is_inserted: false }
    }
}

/// How a call ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallOutcome {
    /// It did its job.
    #[default]
    Succeeded,
    /// It ran and reported an error, or it was safe to repeat and timed out or panicked.
    Failed,
    /// It did not run: there is no such tool, or the arguments are wrong.
    Invalid,
    /// It did not run: a permission, guardrail or limit forbids it.
    Blocked,
    /// It did not run: a person said no.
    Denied,
    /// It did not run: its run ended first.
    NotStarted,
    /// It was stopped part-way when its run ended. It was a child, or safe to repeat.
    Interrupted,
    /// Its time ran out while it waited for an approval, a signal or an answer.
    Expired,
    /// A write began, and nobody knows whether it took effect.
    Unknown,
}

/// The result of a call or step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CallResult {
    /// How it ended.
    pub outcome: CallOutcome,
    /// Whether it was a guardrail that blocked it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_guardrail: bool,
    /// What the model is told.
    #[serde(flatten)]
    pub content: Content,
    /// What was cut from a huge result. The model pages through it with `read_more`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rest: Option<Arc<str>>,
    /// Passages that it found, which are numbered and shown after the content.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passages: Vec<Passage>,
    /// The sources that a worker's answer cites, under the numbers that they have in `content` and in this session.
    #[serde(skip_serializing_if = "<[Source]>::is_empty")]
    pub sources: Box<[Source]>,
    /// Tools that are on offer from now on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reveals: Vec<Arc<str>>,
    /// Facts for programs and people, such as an edit's diff. The model does not see them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
    /// Who supplied it, if it came from outside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Arc<str>>,
    /// What follows once the other calls of its reply have ended, in place of the next turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub then: Option<AfterCalls>,
}

/// How a tool changes the course of its run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AfterCalls {
    /// This agent takes over the conversation.
    HandOff(Arc<str>),
    /// The run ends with this answer.
    Finish(Value),
}

impl CallResult {
    /// A result that is only text.
    pub fn new(outcome: CallOutcome, text: impl AsRef<str>) -> Self {
        Self { outcome, content: text.into(), ..Self::default() }
    }

    /// The result of a write that was cut short for the reason `why`.
    pub(crate) fn unknown(why: &str) -> Self {
        let advice = "It may or may not have taken effect. Check before you try it again.";
        Self::new(CallOutcome::Unknown, format!("Outcome unknown: the call started, but {why}. {advice}"))
    }
}
