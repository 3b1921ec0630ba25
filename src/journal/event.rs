//! What a journal says.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Accepted, Awaited, CallPlan, CallResult, Compaction, Decision, Intervention, Manifest, Outgoing, ParentCall, Park,
    Redelivery, Replacement, RequestEdits, RunRequest, ScheduleState, Signal, TurnRecord, WorkflowStep,
};
use crate::journal::DiscardReason;
use crate::{Attempt, CallId, Content, Failure, Media, Outcome, Part, Pending, RunId, Source, Timestamp, Usage};

/// Something that happened in one session.
///
/// A run lies between `RunStarted` and `RunFinished`, and a child's run ends before the call that opened it. A turn
/// opens with `TurnStarted`, and closes with `Replied`, `ReplyDiscarded`, `Compacted` or the end of its run. Every
/// call has one `CallFinished`; one that never ran has no `CallStarted`, and one that ran again has several.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Input arrived that must wait its turn, or its time.
    RunQueued {
        /// What will be run.
        request: Arc<RunRequest>,
    },
    /// Queued input was cancelled before its turn came.
    RunWithdrawn {
        /// The run that will not happen.
        run: RunId,
    },
    /// A run began.
    RunStarted {
        /// What is run. It holds the trace id.
        request: Arc<RunRequest>,
        /// The call that it serves. The root has none.
        #[serde(rename = "opener", default, skip_serializing_if = "Option::is_none")]
        parent_call: Option<ParentCall>,
    },
    /// The input passed its guardrails and entered the history. Only runs whose rules say `prepares` have this.
    InputAccepted(Box<Accepted>),
    /// Instructions and tools that this tree had not used before, or those of a request that failed. Turns name them by
    /// hash.
    ManifestRecorded {
        /// The instructions and tools.
        manifest: Arc<Manifest>,
    },
    /// A model request was allowed for.
    TurnStarted,
    /// A request failed and is sent again, perhaps to a fallback. Text streamed so far is void.
    TurnRetried {
        /// What went wrong.
        reason: String,
    },
    /// The model replied. Its `n`-th call has the [`CallId`] made of this entry's position and `n`.
    Replied {
        /// The reply.
        parts: Arc<[Part]>,
        /// What is to be done with each call.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        plans: Vec<CallPlan>,
        /// The facts of the request.
        record: Box<TurnRecord>,
    },
    /// A reply was paid for, but is not part of the history: it was truncated, refused, empty or blocked.
    ReplyDiscarded {
        /// Why.
        reason: DiscardReason,
        /// What it said, unless a guardrail blocked that.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        text: String,
        /// The facts of the request.
        record: Box<TurnRecord>,
    },
    /// The answer was sent back to the model.
    Corrected {
        /// What the model is told.
        feedback: Arc<str>,
    },
    /// The history was shortened to fit the window. The journal still holds all of it.
    Compacted(Box<Compaction>),
    /// A person added input to the running agent. It enters the history at the next turn, or else ahead of the next
    /// run's input.
    Steered {
        /// The input.
        input: Content,
    },
    /// A workflow reached a step. Its [`CallId`] is this entry's position and 0.
    StepOpened(Box<WorkflowStep>),
    /// A step that was cut short by a failure is open again.
    StepReopened {
        /// The step.
        call: CallId,
    },
    /// A workflow judged a try at its task.
    AttemptRecorded(Box<Attempt>),
    /// A call waits for a person.
    ApprovalRequested(Box<Pending>),
    /// A person decided.
    ApprovalDecided {
        /// The call.
        call: CallId,
        /// What they decided, and why.
        #[serde(flatten)]
        decision: Decision,
        /// When they did. The entry's own time is when the tree heard of it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        decided_at: Option<Timestamp>,
    },
    /// A call or step is about to run.
    CallStarted {
        /// The call.
        call: CallId,
        /// The tool, agent or step.
        tool: Arc<str>,
    },
    /// A call or step has its result.
    CallFinished {
        /// The call.
        call: CallId,
        /// The tool, agent or step.
        tool: Arc<str>,
        /// The result.
        result: Box<CallResult>,
    },
    /// The run can do nothing until a message or a deadline comes, and its clock stops.
    Paused,
    /// The run has work again.
    Resumed,
    /// Work in flight was lost, and is picked up from the journal: in this session or, if `tree`, in all of them.
    Restarted {
        /// What is known of the cause.
        reason: String,
        /// Whether the whole tree was affected.
        tree: bool,
        /// Whether the process that held the tree died or froze, rather than handing it over.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        crashed: bool,
    },
    /// A run ended.
    RunFinished {
        /// The run.
        run: RunId,
        /// How.
        outcome: Outcome,
        /// What it used, with all the runs below it.
        usage: Box<Usage>,
        /// The run that starts at once in its place.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        continued_as: Option<RunId>,
        /// The sources that its answer cites, if its session has any. Format 1 does not record them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sources: Option<Box<[Source]>>,
        /// What its readers had been shown of a reply that a cancel cut short. It is not part of the history.
        #[serde(default, skip_serializing_if = "str::is_empty")]
        unfinished_text: Box<str>,
    },
    /// A run that an outside fault had ended carries on, under a new span.
    RunReopened {
        /// The run.
        run: RunId,
    },
    /// The root's history was replaced, between runs.
    HistoryReplaced(Arc<Replacement>),
    /// Messages were taken out of the history. The journal still holds them.
    HistoryCut {
        /// The index of the first.
        from: usize,
        /// The index after the last.
        to: usize,
    },
    /// A call that has started waits with no actor.
    CallParked(Box<Park>),
    /// A parked call's wait has ended, and its tool is to run again.
    CallWoken {
        /// The call.
        call: CallId,
        /// How the wait ended.
        result: Box<CallResult>,
    },
    /// A workflow's body dropped a step without taking its result, as the loser of a race.
    StepAbandoned {
        /// The step.
        call: CallId,
    },
    /// A signal came. It is kept until a call waits for it.
    SignalReceived(Signal),
    /// The oldest signal of the name that this call waits for is the call's result.
    SignalTaken {
        /// The call.
        call: CallId,
    },
    /// The run failed, and will try again. This closes any open turn.
    RetryScheduled {
        /// When.
        until: Timestamp,
        /// What went wrong.
        failure: Failure,
        /// Whether it waits out an outage, which does not count as an attempt.
        outage: bool,
    },
    /// The time for that has come.
    RetryStarted,
    /// Today's code cannot carry the run on. It waits, with nothing lost, for code that can.
    RunBlocked {
        /// What disagrees.
        failure: Failure,
    },
    /// The code agrees with the journal again.
    RunUnblocked,
    /// Queued input entered the history of the run in progress, and needs no run of its own.
    RunJoined {
        /// The run that it would have been.
        run: RunId,
    },
    /// Another agent took over the conversation.
    HandedOff {
        /// That agent.
        to: Arc<str>,
    },
    /// A message entered the outbox.
    MessageSent(Arc<Outgoing>),
    /// A message left the outbox.
    MessageDelivered {
        /// The message.
        id: RunId,
        /// Why the receiver did not take it, if it refused or was given up on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// A try at a message for the outside failed. The message stays in the outbox.
    DeliveryFailed {
        /// The message.
        id: RunId,
        /// What went wrong.
        error: String,
        /// When it is tried again.
        retry: Redelivery,
    },
    /// A schedule was set.
    ScheduleChanged(ScheduleState),
    /// A schedule's time came.
    ScheduleTicked {
        /// Its name.
        name: Arc<str>,
        /// When it is next due. A pattern that matches no later time has none.
        next: Option<Timestamp>,
        /// The run that it starts. It starts none while its last run is unfinished.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
    },
    /// A schedule was removed.
    ScheduleRemoved {
        /// Its name.
        name: Arc<str>,
    },
    /// A model was used outside a turn: to embed, rank or rewrite, or by a tool.
    ModelUsed {
        /// What for, in a word.
        purpose: Arc<str>,
        /// What it used.
        record: Box<TurnRecord>,
        /// How long it took, in microseconds.
        #[serde(default)]
        micros: u64,
    },
    /// Middleware changed, answered or blocked something.
    Intervened(Box<Intervention>),
    /// The open turn's request differs from the history and the agent in another way than the last one did.
    RequestEdited(Box<RequestEdits>),
}

/// A pattern for all these kinds of event. Readers list what they pass over, so that a new kind cannot slip by.
macro_rules! any_event {
    ($($kind:ident)|+) => { $($crate::journal::Event::$kind { .. })|+ };
}
pub(crate) use any_event;

impl Event {
    /// The call that it holds for a person, if it does.
    pub fn pending(&self) -> Option<&Pending> {
        if let Self::CallParked(park) = self
            && let Awaited::Result(pending) = &park.on
        {
            return Some(pending);
        }
        if let Self::ApprovalRequested(pending) = self { Some(pending) } else { None }
    }

    /// The call or step that it is about, if it is about one that is already open.
    pub fn call(&self) -> Option<CallId> {
        match self {
            Self::ApprovalRequested(pending) => Some(pending.call),
            Self::CallParked(park) => Some(park.call),
            Self::ApprovalDecided { call, .. }
            | Self::CallStarted { call, .. }
            | Self::CallWoken { call, .. }
            | Self::CallFinished { call, .. }
            | Self::StepReopened { call }
            | Self::StepAbandoned { call }
            | Self::SignalTaken { call } => Some(*call),
            Self::MessageSent(message) => message.call,
            Self::Intervened(intervention) => intervention.call,
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | Replied | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened | AttemptRecorded | Paused
                | Resumed | Restarted | RunFinished | RunReopened | HistoryReplaced | HistoryCut | SignalReceived
                | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined | HandedOff | MessageDelivered | DeliveryFailed
                | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed | RequestEdited
            } => None,
        }
    }

    /// The attachments of the input, result or history that it holds.
    pub fn media(&self) -> Vec<&Media> {
        match self {
            Self::RunQueued { request } | Self::RunStarted { request, .. } => request.input.media.iter().collect(),
            Self::Steered { input } => input.media.iter().collect(),
            Self::StepOpened(step) => step.input.media.iter().collect(),
            Self::CallFinished { result, .. } | Self::CallWoken { result, .. } => result.content.media.iter().collect(),
            Self::HistoryReplaced(history) => history.messages.iter().flat_map(crate::Message::media).collect(),
            any_event! {
                RunWithdrawn | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried | Replied | ReplyDiscarded
                | Corrected | Compacted | StepReopened | AttemptRecorded | ApprovalRequested | ApprovalDecided
                | CallStarted | Paused | Resumed | Restarted | RunFinished | RunReopened | HistoryCut | CallParked
                | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked
                | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
                | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
            } => Vec::new(),
        }
    }

    /// The call that it ends, with the result, if it does.
    pub fn result(&self) -> Option<(CallId, &CallResult)> {
        if let Self::CallFinished { call, result, .. } = self { Some((*call, result)) } else { None }
    }

    /// The instructions and tools that it records, if it does.
    pub fn manifest(&self) -> Option<&Arc<Manifest>> {
        if let Self::ManifestRecorded { manifest } = self { Some(manifest) } else { None }
    }

    /// The model request that it accounts for, if there was one.
    pub fn record(&self) -> Option<&TurnRecord> {
        match self {
            Event::Replied { record, .. } | Event::ReplyDiscarded { record, .. } | Event::ModelUsed { record, .. } => {
                Some(record)
            }
            Event::Compacted(compaction) => compaction.record.as_ref(),
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | Corrected | Steered | StepOpened | StepReopened | AttemptRecorded | ApprovalRequested
                | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed | Restarted | RunFinished
                | RunReopened | HistoryReplaced | HistoryCut | CallParked | CallWoken | StepAbandoned | SignalReceived
                | SignalTaken | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined | HandedOff
                | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | Intervened
                | RequestEdited
            } => None,
        }
    }
}
