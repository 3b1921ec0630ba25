//! What the machine is told, and what it orders.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{ModelHistory, Overflows, Wait};
use crate::journal::{
    Accepted, Approval, CallPlan, CallResult, Compaction, Effect, Entry, Intervention, Manifest, ReplyMode,
    RequestEdits, TreeSummary, TurnRecord, WorkflowStep,
};
use crate::{
    Attempt, CallId, Change, Content, Failure, Message, Outcome, Part, Report, RunId, SessionId, SpanId, Timestamp,
    TraceId, Usage,
};

/// Something that one session's actors found out. User code has already run, and this is its verdict.
#[derive(Debug)]
pub(crate) enum Input {
    Accepted(Box<Accepted>),
    Retried(String),
    Replied(Box<CheckedReply>),
    Compacted(Box<Compaction>),
    /// A request under this manifest got no reply.
    Unanswered(Arc<Manifest>, Failure),
    /// A model was used outside a turn, for this purpose.
    Used {
        purpose: Arc<str>,
        record: Box<TurnRecord>,
        micros: u64,
    },
    Intervened(Box<Intervention>),
    /// The turn's request is sent with these edits, which may name this manifest.
    Edited(Box<RequestEdits>, Option<Arc<Manifest>>),
    CallEnded(CallId, Box<CallEnd>),
    /// What a workflow's body did in one go. If it now waits only for steps: how many commands it had heard by then.
    Body(Vec<BodyEvent>, Option<u64>),
    /// A workflow's body returned.
    Answered(Value),
    /// A workflow's body wants to start again on this input.
    Continued(Content),
    /// Today's code cannot carry the run on.
    Diverged(Failure),
    Failed(Failure),
    /// An actor crashed for this reason, and another may take its place.
    Restarted(ActorKind, String),
}

impl Input {
    pub(crate) fn used(purpose: &str, record: TurnRecord, took: Duration) -> Self {
        let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
        Self::Used { purpose: purpose.into(), record: Box::new(record), micros }
    }

    /// Whether the run gets any further by it. What is said on the way to a crash must not hide a crash loop.
    pub(crate) fn is_progress(&self) -> bool {
        !matches!(self, Self::Retried(_) | Self::Used { .. } | Self::Intervened(_) | Self::Edited(..))
    }
}

/// One of a session's two actors.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ActorKind {
    Agent,
    Executor,
}

/// How a run of a tool or a code step ended.
#[derive(Debug, Default)]
pub(crate) struct CallEnd {
    pub(crate) result: CallResult,
    pub(crate) sends: Vec<Dispatch>,
    /// The call has no result yet.
    pub(crate) wait: Option<Wait>,
    /// The body did not run, since a person has not approved what it would now do.
    pub(crate) ask_again: Option<Approval>,
}

impl From<CallResult> for CallEnd {
    fn from(result: CallResult) -> Self {
        Self { result, ..Self::default() }
    }
}

/// A message that a call sends, with its address looked up.
#[derive(Debug)]
pub(crate) struct Dispatch {
    pub(crate) to: SessionId,
    pub(crate) agent: Arc<str>,
    pub(crate) is_shared: bool,
    /// With none, it stops the work that this session gave the receiver.
    pub(crate) input: Option<Content>,
    pub(crate) after: Option<Duration>,
    pub(crate) reply: Option<ReplyMode>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) output_schema: Option<Arc<Value>>,
}

#[derive(Debug)]
pub(crate) enum BodyEvent {
    /// The body agrees with all that is recorded so far.
    CaughtUp,
    Reached(Box<ReachedStep>),
    Ended(CallId, Box<CallEnd>),
    Abandoned(Arc<str>),
    Attempted(Box<Attempt>),
}

/// A step that the body waits for, and that has no result.
#[derive(Debug)]
pub(crate) struct ReachedStep {
    pub(crate) step: WorkflowStep,
    pub(crate) approval: Option<Approval>,
    /// How it ends as soon as it starts, where that takes no code.
    pub(crate) end: Option<CallEnd>,
}

/// A reply, with what is to become of it.
#[derive(Debug)]
pub(crate) struct CheckedReply {
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) record: Box<TurnRecord>,
    pub(crate) parts: Vec<Part>,
    pub(crate) verdict: Verdict,
    /// What middleware did to the call at each index.
    pub(crate) interventions: Vec<(u32, Intervention)>,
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
    /// The reply is not kept, and the run fails.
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
    TakeTurn(Box<TurnOrder>),
    RunTool(CallOrder),
    /// Run the workflow's body from its start.
    Drive(Box<BodyStart>),
    /// The code step of this name may run.
    RunStep(CallOrder),
    /// The step of this name has ended.
    Deliver(Arc<str>, Box<StepEnd>),
    /// End the session's actors.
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
    /// Whether this run of its body may be repeated, as that of a write may if it only looks how its job is going.
    pub(crate) is_repeatable: bool,
    pub(crate) clearance: Clearance,
    /// The state that it was parked with, and how its wait ended.
    pub(crate) resumed: Option<Arc<(Arc<Value>, CallResult)>>,
}

/// Why a call may run.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Clearance {
    /// Nothing is left to check.
    Given,
    /// A person approved it on seeing this preview, which must still be true.
    Previewed(String),
    /// It needed no approval when it was planned, but perhaps by other code than today's, or before other calls ran.
    Stale,
}

/// What a turn needs to know of its session.
#[derive(Debug)]
pub(crate) struct TurnOrder {
    pub(crate) span: SpanId,
    /// Drop this before answering, or the next message that is added copies the whole history.
    pub(crate) history: ModelHistory,
    pub(crate) tools: Option<Arc<[Arc<str>]>>,
    pub(crate) overflows: Overflows,
    /// The numbers that an answer may cite, which rise.
    pub(crate) sources: Vec<usize>,
    pub(crate) corrections: u32,
    /// How many replies the run has had.
    pub(crate) turns: u32,
}

/// What a workflow's body is started with.
#[derive(Debug, Default)]
pub(crate) struct BodyStart {
    /// The conversation before its input.
    pub(crate) history: Vec<Message>,
    pub(crate) steps: Vec<RecordedStep>,
}

#[derive(Debug)]
pub(crate) struct RecordedStep {
    pub(crate) step: WorkflowStep,
    /// The position of its result, and how it ended.
    pub(crate) end: Option<(u64, Box<StepEnd>)>,
    /// Whether the body need not reach it again.
    pub(crate) is_optional: bool,
    /// How long the body waited for it, if it then dropped it.
    pub(crate) abandoned_after: Option<Duration>,
}

/// How a workflow's step ended.
#[derive(Debug, Clone, Default)]
pub(crate) struct StepEnd {
    pub(crate) result: CallResult,
    /// The outcome of the agent's run, for a step that had one.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) changes: Vec<Change>,
}

/// What the machine has decided since the last commit.
#[derive(Debug, Default)]
pub(crate) struct Decided {
    pub(crate) entries: Vec<Arc<Entry>>,
    /// The tree's summary, if it may have changed.
    pub(crate) summary: Option<Box<TreeSummary>>,
    pub(crate) spent: Vec<Spent>,
    /// What is to be found again without reading the journal, and at which position.
    pub(crate) labels: Vec<(LabelKind, u64)>,
}

#[derive(Debug)]
pub(crate) struct Spent {
    pub(crate) at: Timestamp,
    pub(crate) user: Option<Arc<str>>,
    pub(crate) agent: Arc<str>,
    /// Tool calls have none.
    pub(crate) model: Option<Arc<str>>,
    pub(crate) usage: Usage,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum LabelKind {
    Run(RunId),
    Trace(TraceId),
    /// The end of a call's wait for a person, at this time.
    Settlement(Timestamp),
}
