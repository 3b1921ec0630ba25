//! A call that was held for a person, from the request to what became of it.

use std::sync::Arc;

use serde::Serialize;

use super::StepStatus;
use crate::journal::{CallOutcome, CallResult, Entry, Event, any_event};
use crate::{Pending, PendingKind, Settlement, Timestamp};

/// One request to a person, with their word on it once there is one. A call that asks twice has two.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct HeldCall {
    /// What was asked.
    pub request: Pending,
    /// Its arguments as JSON text, for readers whose numbers have fewer digits.
    pub arguments_text: Arc<str>,
    /// How the wait ended, if it has.
    pub settled: Option<Settled>,
    /// Where the call stands. After an approval, this says whether it ran.
    pub status: StepStatus,
    /// Whether no later entry can change it.
    #[serde(skip)]
    is_over: bool,
}

/// The end of a call's wait for a person.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Settled {
    /// What ended it.
    pub outcome: Settlement,
    /// When.
    pub at: Timestamp,
    /// Who did, if they were signed in or were named.
    pub by: Option<Arc<str>>,
    /// The reason for a decision, or the answer to a question.
    pub text: Option<Arc<str>>,
    /// The JSON that the call runs with in place of its own arguments.
    pub arguments_text: Option<Arc<str>>,
}

impl From<Pending> for HeldCall {
    fn from(request: Pending) -> Self {
        let arguments_text = request.arguments.as_str().into();
        Self { request, arguments_text, settled: None, status: StepStatus::Waiting, is_over: false }
    }
}

impl HeldCall {
    /// Takes in a later entry, and says whether it changed anything.
    pub(crate) fn push(&mut self, entry: &Entry) -> bool {
        let ours = self.request.call;
        match &entry.event {
            _ if self.is_over => return false,
            Event::ApprovalDecided { call, decision, decided_at } if *call == ours => {
                self.settled = Some(Settled {
                    outcome: if decision.approved { Settlement::Approved } else { Settlement::Denied },
                    at: decided_at.unwrap_or(entry.at),
                    by: decision.by.clone(),
                    text: decision.reason.as_deref().map(Arc::from),
                    arguments_text: decision.arguments.clone(),
                });
                self.status = StepStatus::Queued;
            }
            Event::CallStarted { call, .. } if *call == ours => self.status = StepStatus::Running,
            Event::CallParked(park) if park.call == ours => self.status = StepStatus::Sleeping,
            Event::CallWoken { call, result } if *call == ours => self.end_wait(entry, result, StepStatus::Running),
            Event::CallFinished { call, result, .. } if *call == ours => {
                self.end_wait(entry, result, StepStatus::of_call(result.outcome));
                self.is_over = true;
            }
            // The approval no longer covers what the call would do, so nothing runs under it.
            Event::ApprovalRequested(again) if again.call == ours => {
                (self.status, self.is_over) = (StepStatus::Cancelled, true);
            }
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | Replied | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened | StepReopened
                | AttemptRecorded | ApprovalRequested | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed
                | Restarted | RunFinished | RunReopened | HistoryReplaced | HistoryCut | CallParked | CallWoken
                | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked
                | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
                | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
            } => return false,
        }
        true
    }

    fn end_wait(&mut self, entry: &Entry, result: &CallResult, status: StepStatus) {
        let outcome = match (self.request.kind, result.outcome) {
            (_, CallOutcome::Expired) => Settlement::Expired,
            (PendingKind::Result, CallOutcome::Succeeded | CallOutcome::Failed) => Settlement::Answered,
            _ if self.request.expires_at.is_some_and(|expiry| expiry <= entry.at) => Settlement::Expired,
            _ => Settlement::Cancelled,
        };
        let text = (outcome == Settlement::Answered).then(|| result.content.text.clone());
        self.settled.get_or_insert(Settled {
            outcome,
            at: entry.at,
            by: result.by.clone(),
            text,
            arguments_text: None,
        });
        self.status = status;
    }
}

/// The requests that one call has made, the oldest first.
#[derive(Debug, Default)]
pub(crate) struct CallHolds(pub(crate) Vec<HeldCall>);

impl CallHolds {
    pub(crate) fn push(&mut self, call: crate::CallId, entry: &Entry) {
        self.0.iter_mut().for_each(|held| _ = held.push(entry));
        self.0.extend(entry.event.pending().filter(|pending| pending.call == call).cloned().map(HeldCall::from));
    }
}
