//! One row of a trace.

use std::sync::Arc;
use std::time::Duration;

use derive_more::Display;
use serde::Serialize;

use crate::journal::{CallOutcome, Event, Intervention, OutgoingBody, any_event};
use crate::{CallId, Part, RunId, SessionId, SpanId, Timestamp, TraceId, Usage};

/// Something that took time: a run, or one piece of its work.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// Its place in the trace, from 1. A step comes after its parent, and keeps its number as the journal grows.
    pub number: usize,
    /// The number of the step that it is part of. A root run has none.
    pub parent: Option<usize>,
    /// How many steps lie above it.
    pub depth: usize,
    /// The root run that it is part of.
    pub run: RunId,
    /// That run's session, in the trace of an [exchange](crate::Session::exchange).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// That run's trace.
    pub trace: TraceId,
    /// Its span, under which it is exported.
    pub span: SpanId,
    /// What it is.
    pub kind: StepKind,
    /// The agent or workflow that it belongs to.
    pub agent: Arc<str>,
    /// The agent, model, tool, workflow step or source. An agent's first turn has none until it ends.
    pub name: Arc<str>,
    /// The id of a call or workflow step, or of the one that a wait is for.
    pub call: Option<CallId>,
    /// For a reply of the root agent, or of an agent that a root workflow runs: its number among those. A session can
    /// be [forked](crate::Session::fork) there.
    pub turn: Option<usize>,
    /// For a message: the run that it starts in another session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_to: Option<Address>,
    /// For a root run that a message started: the session that sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_from: Option<SessionId>,
    /// When it began. For a call, that is when it started or was held for approval.
    pub start: Timestamp,
    /// When it ended, if it has.
    pub end: Option<Timestamp>,
    /// Where it stands.
    pub status: StepStatus,
    /// Tokens, cost and counts, with those of the steps below it.
    pub usage: Usage,
    /// Requests that failed and were sent again.
    pub retries: Vec<Mark>,
    /// The times that its work was lost and picked up again.
    pub restarts: Vec<Mark>,
    /// What middleware did to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interventions: Vec<Intervention>,
    /// The start of what went in: a run's input, a call's arguments, or the reason to ask for approval.
    pub input: String,
    /// The start of what came out: an answer, a reply, a result or an error.
    pub output: String,
    /// The position of the entry that opened it. That holds all of its input; for a turn, pass it to
    /// [`request`](super::request).
    pub opened: u64,
    /// The position of the entry that closed it, which holds all of its output.
    pub closed: Option<u64>,
}

impl Step {
    /// How long it took, if it has ended.
    pub fn duration(&self) -> Option<Duration> {
        self.end.map(|end| end.since(self.start))
    }

    /// All of a run's or workflow step's input, or of a call's arguments, given the event that opened it.
    pub(crate) fn whole_input(&self, opening: &Event) -> Option<Arc<str>> {
        match opening {
            Event::RunStarted { request, .. } => Some(request.input.text.clone()),
            Event::MessageSent(sent) => {
                if let OutgoingBody::Input { request, .. } = &sent.body {
                    Some(request.input.text.clone())
                } else {
                    None
                }
            }
            Event::StepOpened(opened) => Some(opened.input.text.clone()),
            Event::Replied { parts, .. } => {
                Some(Part::calls_of(parts).nth(self.call?.index as usize)?.arguments.clone())
            }
            any_event! {
                RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried | ReplyDiscarded
                | Corrected | Compacted | Steered | StepReopened | AttemptRecorded | ApprovalRequested | ApprovalDecided
                | CallStarted | CallFinished | Paused | Resumed | Restarted | RunFinished | RunReopened
                | HistoryReplaced | HistoryCut | CallParked | CallWoken | StepAbandoned | SignalReceived | SignalTaken
                | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined | HandedOff | MessageDelivered | DeliveryFailed
                | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
            } => None,
        }
    }

    /// All of its reply, result, answer or error, given the event that closed it.
    #[cfg(feature = "server")]
    pub(crate) fn whole_output(&self, closing: &Event) -> Option<String> {
        match closing {
            Event::Replied { parts, .. } => Some(Part::text_of(parts)),
            Event::ReplyDiscarded { text, .. } => Some(text.clone()),
            Event::CallFinished { result, .. } | Event::CallWoken { result, .. } => Some(result_text(result)),
            Event::Compacted(compaction) => compaction.summary.as_ref().map(|summary| summary.text.clone()),
            Event::RunFinished { outcome, unfinished_text, .. } => match outcome {
                crate::Outcome::Completed(answer) => Some(crate::text::answer_text(answer)),
                crate::Outcome::Failed(failure) => Some(failure.message.clone()),
                crate::Outcome::Cancelled => (self.kind == StepKind::Turn).then(|| unfinished_text.to_string()),
            },
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | Corrected | Steered | StepOpened | StepReopened | AttemptRecorded | ApprovalRequested
                | ApprovalDecided | CallStarted | Paused | Resumed | Restarted | RunReopened | HistoryReplaced
                | HistoryCut | CallParked | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted
                | RunBlocked | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
                | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
            } => None,
        }
    }
}

/// A result's text, and then the passages that it found.
#[cfg(feature = "server")]
pub(super) fn result_text(result: &crate::journal::CallResult) -> String {
    let passages = result.passages.iter().map(|passage| format!("{}\n{}", passage.source, passage.text));
    let text = Some(result.content.text.to_string()).filter(|text| !text.is_empty());
    text.into_iter().chain(passages).collect::<Vec<_>>().join("\n\n")
}

/// The kinds of [`Step`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// A run of an agent. One that was resumed after it had failed is a second step.
    Run,
    /// A run of a workflow.
    Workflow,
    /// A model request and its reply.
    Turn,
    /// A use of a tool, or a delegation, which has the worker's run below it.
    Call,
    /// A unit of a workflow: code, or a task with an agent's run below it.
    #[serde(rename = "step")]
    #[display("step")]
    WorkflowStep,
    /// A lookup in a source of context.
    Retrieval,
    /// Shortening the history, with the request for a summary if there was one.
    Compaction,
    /// The wait for a person's decision on the call above it.
    Approval,
    /// Any other wait: of a call for a time, a signal or an answer, or of a run for its next try or for other code.
    Wait,
    /// A message to another agent, until it has been delivered.
    Message,
    /// The conversation passing to another agent.
    Handoff,
    /// A model request outside a turn, such as one to an embedder.
    Request,
}

/// A run of another session, in the same tenant.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Address {
    /// The session.
    pub session: SessionId,
    /// The run.
    pub run: RunId,
}

/// Where a [`Step`] stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepStatus {
    /// It waits for the calls before it.
    Queued,
    /// It is under way.
    Running,
    /// It waits for a person.
    Waiting,
    /// It waits for a time, a signal or another agent.
    Sleeping,
    /// It did its job.
    Succeeded,
    /// It went wrong.
    Failed,
    /// A permission, guardrail or limit kept it from running.
    Blocked,
    /// A person said no.
    Denied,
    /// Its time ran out while it waited.
    Expired,
    /// Its run was stopped first.
    Cancelled,
    /// A write began, and nobody knows whether it took effect.
    Unknown,
}

impl StepStatus {
    pub(super) fn of_call(outcome: CallOutcome) -> Self {
        match outcome {
            CallOutcome::Succeeded => Self::Succeeded,
            CallOutcome::Failed | CallOutcome::Invalid => Self::Failed,
            CallOutcome::Blocked => Self::Blocked,
            CallOutcome::Denied => Self::Denied,
            CallOutcome::NotStarted | CallOutcome::Interrupted => Self::Cancelled,
            CallOutcome::Expired => Self::Expired,
            CallOutcome::Unknown => Self::Unknown,
        }
    }
}

/// A retry or restart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Mark {
    /// When it was recorded.
    pub at: Timestamp,
    /// What is known of the cause.
    pub reason: String,
}
