//! A run's updates in the terms that the protocols share: turns, calls and workers.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::journal::{CallResult, Entry, Event, ParentCall, any_event};
use crate::server::api_error::ApiError;
use crate::text::answer_text;
use crate::{CallId, MemberId, Outcome, Part, Pending, Report, Status, Update};

pub(super) enum FeedItem {
    Text(FeedTurn, String),
    Reasoning(FeedTurn, String),
    /// Any text of the turn so far is void.
    Discard(FeedTurn),
    /// The turn's text is whole.
    Replied(FeedTurn),
    CallStarted(Arc<FeedCall>),
    Progress(Arc<FeedCall>, String),
    /// A call that never ran has no start.
    CallFinished {
        call: Arc<FeedCall>,
        position: u64,
        result: Box<CallResult>,
    },
    WorkerStarted(Arc<FeedWorker>),
    WorkerFinished(Arc<FeedWorker>, Outcome),
    /// The run waits for other people than the requester, or is queued behind one that waits.
    Held(Vec<Pending>),
    /// The last item.
    End(FeedEnd),
}

pub(super) enum FeedEnd {
    Finished(Box<Report>),
    /// The run can do nothing until the requester replies to these.
    Asks(Vec<(Arc<FeedCall>, Pending)>),
    /// The run goes on, but cannot be followed here any longer.
    Lost(ApiError),
}

/// One reply of a model, one step of a workflow, or an answer that no model gave.
#[derive(Clone, Default)]
pub(super) struct FeedTurn {
    /// The position of the entry that opened it.
    pub(super) position: u64,
    /// The root has none.
    pub(super) worker: Option<Arc<FeedWorker>>,
}

/// One run of a worker.
pub(super) struct FeedWorker {
    /// The position of the entry that started or reopened it.
    pub(super) position: u64,
    pub(super) name: Arc<str>,
    pub(super) call: Arc<FeedCall>,
}

pub(super) struct FeedCall {
    pub(super) id: CallId,
    pub(super) turn: FeedTurn,
    pub(super) tool: Arc<str>,
    /// As the model wrote them, so they need not be JSON.
    pub(super) arguments: Arc<str>,
}

impl FeedTurn {
    pub(super) fn is_root(&self) -> bool {
        self.worker.is_none()
    }
}

/// `text` as the object or list that it holds, or else as a string.
pub(super) fn json_or_text(text: &str) -> Value {
    let json = serde_json::from_str::<Value>(text).ok();
    json.filter(|json| json.is_object() || json.is_array()).unwrap_or_else(|| text.into())
}

/// The kind and the cause of the end of a run that has no answer.
pub(super) fn failure_of(report: &Report) -> Option<(String, String)> {
    match (&report.error, report.status) {
        (Some(failure), _) => Some((failure.kind.to_string(), failure.message.clone())),
        (None, Status::Cancelled) => Some(("cancelled".to_owned(), "the run was cancelled".to_owned())),
        (None, _) => None,
    }
}

/// What must be remembered of a run to make its items.
#[derive(Default)]
pub(super) struct ItemFold {
    /// The last entry that it has taken.
    pub(super) position: u64,
    pub(super) has_ended: bool,
    pub(super) calls: HashMap<CallId, Arc<FeedCall>>,
    /// Each session's latest turn, and whether that has yet to get its reply.
    turns: HashMap<MemberId, (FeedTurn, bool)>,
    /// Whether the root's last reply was an answer, which a workflow's or a tool's is not.
    has_said_answer: bool,
}

impl ItemFold {
    pub(super) fn take(&mut self, update: Update) -> Vec<FeedItem> {
        let turn = |member| self.turns.get(&member).map(|(turn, _)| turn.clone());
        Vec::from_iter(match update {
            Update::Entry(entry) => return self.take_entry(&entry),
            Update::Text { member, text, .. } => turn(member).map(|turn| FeedItem::Text(turn, text)),
            Update::Reasoning { member, text } => turn(member).map(|turn| FeedItem::Reasoning(turn, text)),
            Update::Discard { member } => turn(member).map(FeedItem::Discard),
            Update::Progress { call, text, .. } => self.call(call).map(|call| FeedItem::Progress(call, text)),
            // A client cannot reply before its stream has ended, so it is asked then.
            Update::Approval(_) | Update::Question(_) => None,
        })
    }

    fn take_entry(&mut self, entry: &Entry) -> Vec<FeedItem> {
        let Entry { position, member, ref event, .. } = *entry;
        let (last, is_open) = self.turns.get(&member).cloned().unwrap_or_default();
        let next = FeedTurn { position, worker: last.worker.clone() };
        self.position = position;
        Vec::from_iter(match event {
            Event::RunStarted { parent_call: None, .. } => {
                *self = Self { position, ..Self::default() };
                None
            }
            Event::RunStarted { request, parent_call: Some(ParentCall { call, .. }) } => {
                self.call(*call).map(|call| self.start_worker(member, request.agent.clone(), call))
            }
            Event::RunReopened { .. } => {
                self.has_ended = false;
                last.worker.map(|worker| self.start_worker(member, worker.name.clone(), worker.call.clone()))
            }
            Event::TurnStarted => {
                self.turns.insert(member, (next, true));
                // A client that was cut off may have text of that turn, which this reader never saw.
                is_open.then_some(FeedItem::Discard(last))
            }
            Event::Replied { parts, .. } => {
                for (index, call) in (0..).zip(Part::calls_of(parts)) {
                    self.add_call(index, last.clone(), call.name.clone(), call.arguments.clone());
                }
                if member.is_root() {
                    self.has_said_answer = Part::calls_of(parts).next().is_none();
                }
                self.turns.insert(member, (last.clone(), false));
                Some(FeedItem::Replied(last))
            }
            Event::StepOpened(step) => {
                let input = Some(json_or_text(&step.input.text)).filter(Value::is_object);
                let arguments = input.unwrap_or_else(|| json!({ "input": step.input.text }));
                self.add_call(0, next, step.key.clone(), arguments.to_string().into());
                None
            }
            Event::CallStarted { call, .. } => self.call(*call).map(FeedItem::CallStarted),
            Event::CallFinished { call, result, .. } => {
                self.call(*call).map(|call| FeedItem::CallFinished { call, position, result: result.clone() })
            }
            Event::RunFinished { outcome, .. } if !member.is_root() => {
                last.worker.map(|worker| FeedItem::WorkerFinished(worker, outcome.clone()))
            }
            Event::RunFinished { outcome, continued_as: None, .. } => {
                self.has_ended = true;
                let answer = if let Outcome::Completed(answer) = outcome { Some(answer) } else { None };
                let unsaid = answer.filter(|answer| !self.has_said_answer && !answer.is_null()).map(answer_text);
                unsaid.filter(|text| !text.is_empty()).map(|text| FeedItem::Text(next, text))
            }
            any_event! {
                RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnRetried | ReplyDiscarded | Corrected
                | Compacted | Steered | StepReopened | AttemptRecorded | ApprovalRequested | ApprovalDecided | Paused
                | Resumed | Restarted | RunFinished | HistoryReplaced | HistoryCut | CallParked | CallWoken
                | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked
                | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
                | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
            } => None,
        })
    }

    fn call(&self, id: CallId) -> Option<Arc<FeedCall>> {
        self.calls.get(&id).cloned()
    }

    fn add_call(&mut self, index: u32, turn: FeedTurn, tool: Arc<str>, arguments: Arc<str>) {
        let id = CallId { position: self.position, index };
        self.calls.insert(id, Arc::new(FeedCall { id, turn, tool, arguments }));
    }

    fn start_worker(&mut self, member: MemberId, name: Arc<str>, call: Arc<FeedCall>) -> FeedItem {
        let worker = Arc::new(FeedWorker { position: self.position, name, call });
        self.turns.insert(member, (FeedTurn { position: self.position, worker: Some(worker.clone()) }, false));
        FeedItem::WorkerStarted(worker)
    }
}
