//! What the machine is told, and what it orders.

use std::sync::Arc;

use serde_json::Value;

use super::Overflows;
use crate::journal::{
    Accepted, Approval, CallPlan, CallResult, Compaction, Effect, Manifest, TurnRecord, WorkflowStep,
};
use crate::{Attempt, CallId, Change, Failure, Message, Outcome, Part, Report, SpanId};

/// Something that one session's actors found out. User code has already run, and this is its verdict.
#[derive(Debug)]
pub(crate) enum Input {
    Accepted(Box<Accepted>),
    Retried(String),
    Replied(Box<CheckedReply>),
    Compacted(Box<Compaction>),
    /// A request under this manifest got no reply, and the run ends.
    Unanswered(Arc<Manifest>, Failure),
    CallEnded(CallId, Box<CallResult>),
    StepReached(Box<WorkflowStep>, Option<Approval>),
    Attempted(Box<Attempt>),
    /// A workflow's body waits only for steps, having heard this many orders since it was started.
    BodyBlocked {
        heard: u64,
    },
    /// A workflow's body returned.
    Answered(Value),
    Failed(Failure),
    /// An actor crashed for this reason, and another may take its place.
    Restarted(ActorKind, String),
}

/// Which of a session's actors was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ActorKind {
    Agent,
    Executor,
}

/// A reply, with what is to become of it.
#[derive(Debug)]
pub(crate) struct CheckedReply {
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) record: Box<TurnRecord>,
    pub(crate) parts: Vec<Part>,
    pub(crate) verdict: Verdict,
    /// How many bytes of a result the model can be shown at once.
    pub(crate) page: usize,
}

#[derive(Debug)]
pub(crate) enum Verdict {
    /// One plan for each call, in order.
    Calls(Vec<Planned>),
    Answer(Value),
    /// The model must try again. An empty reply is not kept.
    Correct(String),
    /// The reply is not kept, and the run ends.
    Fail(Failure),
}

#[derive(Debug)]
pub(crate) enum Planned {
    Start(CallPlan, Option<Approval>),
    Settled(CallResult),
}

/// Work for one session's actors.
#[derive(Debug)]
pub(crate) enum ActorCommand {
    /// Check and enrich the input.
    Prepare,
    /// Get the next reply, or shorten the history.
    Ask(Box<Ask>),
    RunTool(CallOrder),
    /// Run the workflow's body from its start, given the conversation before its input.
    Drive(Vec<Message>),
    /// The code step of this name may run.
    RunStep(CallOrder),
    /// The step of this name has ended.
    Deliver(Arc<str>, Box<StepEnd>),
    /// The run is over: end its actors.
    Stop,
    /// A root run has ended.
    Report(Box<Report>),
}

#[derive(Debug)]
pub(crate) struct CallOrder {
    pub(crate) call: CallId,
    pub(crate) span: SpanId,
    pub(crate) tool: Arc<str>,
    pub(crate) arguments: Arc<str>,
    /// The effect that the call was planned with.
    pub(crate) effect: Effect,
}

/// What a turn needs to know of its session.
#[derive(Debug)]
pub(crate) struct Ask {
    pub(crate) span: SpanId,
    /// Drop this before answering, or the next message that is added copies the whole history.
    pub(crate) history: super::history::Transcript,
    pub(crate) tools: Option<Arc<[Arc<str>]>>,
    pub(crate) overflows: Overflows,
    pub(crate) sources: usize,
    pub(crate) corrections: u32,
}

/// How a workflow's step ended.
#[derive(Debug, Clone)]
pub(crate) struct StepEnd {
    pub(crate) result: CallResult,
    /// The outcome of the agent's run, for a step that had one.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) changes: Vec<Change>,
}
