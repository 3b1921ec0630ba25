//! What a journal says.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Accepted, CallPlan, CallResult, Compaction, Manifest, ParentCall, Replacement, RunRequest, TurnRecord, WorkflowStep,
};
use crate::journal::DiscardReason;
use crate::{Attempt, CallId, Content, Outcome, Part, Pending, RunId, Usage};

/// Something that happened in one session.
///
/// A run lies between `RunStarted` and `RunFinished`, and a child's run ends before the call that opened it. A turn
/// opens with `TurnStarted`, and closes with `Replied`, `ReplyDiscarded`, `Compacted` or the end of its run. Every
/// call has one `CallFinished`; one that never ran has no `CallStarted`, and one that ran again has several.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// Input arrived while the root was busy.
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
        /// Whether it may run.
        approved: bool,
        /// What the model is told of a denial.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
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
    /// The run can do nothing until a person decides, and its clock stops.
    Paused,
    /// The run has work again.
    Resumed,
    /// Work in flight was lost, and is picked up from the journal: in this session or, if `tree`, in all of them.
    Restarted {
        /// What is known of the cause.
        reason: String,
        /// Whether the whole tree was affected.
        tree: bool,
    },
    /// A run ended.
    RunFinished {
        /// The run.
        run: RunId,
        /// How.
        outcome: Outcome,
        /// What it used, with all the runs below it.
        usage: Box<Usage>,
    },
    /// A run that an outside fault had ended carries on, under a new span.
    RunReopened {
        /// The run.
        run: RunId,
    },
    /// The root's history was replaced, between runs.
    HistoryReplaced(Arc<Replacement>),
}

/// A pattern for all these kinds of event. Readers list what they pass over, so that a new kind cannot slip by.
macro_rules! any_event {
    ($($kind:ident)|+) => { $($crate::journal::Event::$kind { .. })|+ };
}
pub(crate) use any_event;

impl Event {
    /// The call that it holds for a person, if it does.
    pub fn pending(&self) -> Option<&Pending> {
        if let Self::ApprovalRequested(pending) = self { Some(pending) } else { None }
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
            Event::Replied { record, .. } | Event::ReplyDiscarded { record, .. } => Some(record),
            Event::Compacted(compaction) => compaction.record.as_ref(),
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | Corrected | Steered | StepOpened | StepReopened | AttemptRecorded | ApprovalRequested
                | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed | Restarted | RunFinished
                | RunReopened | HistoryReplaced
            } => None,
        }
    }
}
