//! Checking a journal against the runtime's promises, independently of the machine that wrote it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::journal::{Awaited, CallOutcome, CallPlan, Effect, Entry, Event, OutgoingBody, any_event};
use crate::{CallId, MemberId, RunId, SessionId, Timestamp, Usage};

/// A broken promise, or something that kept a test from finding out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub(super) String);

/// Checks the whole journal of a tree whose runs have all ended: no write started twice, no held call started without
/// its approval, no wait timed out early, every call has one result, and each root run's usage is the sum of its parts.
pub fn audit(entries: &[Arc<Entry>]) -> Result<(), Violation> {
    let state = AuditState::of(entries)?;
    match (state.open_calls.keys().next(), state.open_runs.first()) {
        (Some(call), _) => Err(Violation(format!("call {call} has no result"))),
        (None, Some(member)) => Err(Violation(format!("the run in session {member} never ended"))),
        (None, None) => Ok(()),
    }
}

/// As [`audit`], for a journal whose runs need not have ended.
pub(super) fn audit_so_far(entries: &[Arc<Entry>]) -> Result<(), Violation> {
    AuditState::of(entries).map(drop)
}

/// Checks the whole journals of trees that have written to each other, each as [`audit`] does. Besides, every message
/// has left its outbox, and those that were not refused arrived once, and in the order in which they were sent.
pub fn audit_trees(trees: &BTreeMap<SessionId, Vec<Arc<Entry>>>) -> Result<(), Violation> {
    let (mut sent, mut arrived) = (BTreeMap::<_, Vec<RunId>>::new(), BTreeMap::<_, Vec<RunId>>::new());
    for (session, entries) in trees {
        let violation = |problem: String| Violation(format!("session {session}: {problem}"));
        audit(entries).map_err(|Violation(problem)| violation(problem))?;
        let (mut outbox, mut queued, mut delivered) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
        for entry in entries {
            if let Event::MessageSent(message) = &entry.event {
                outbox.insert(message.id, (entry.position, message));
            } else if let Event::MessageDelivered { id, error } = &entry.event {
                let (sent_at, message) =
                    outbox.remove(id).ok_or_else(|| violation(format!("message {id} left the outbox twice")))?;
                if let (None, OutgoingBody::Input { to, .. }) = (error, &message.body) {
                    delivered.insert(sent_at, (to, *id));
                }
            } else if let Event::RunQueued { request } | Event::RunStarted { request, parent_call: None } = &entry.event
                && let Some(sender) = request.sender().filter(|_| request.continues.is_none())
            {
                let is_queueing = matches!(entry.event, Event::RunQueued { .. });
                if is_queueing || !queued.remove(&request.run) {
                    arrived.entry((sender.in_tenant(session.tenant()), session.clone())).or_default().push(request.run);
                }
                queued.extend(is_queueing.then_some(request.run));
            }
        }
        for (to, id) in delivered.into_values() {
            let route = sent.entry((session.clone(), to.in_tenant(session.tenant()))).or_default();
            route.extend(Some(id).filter(|id| !route.contains(id)));
        }
        outbox.keys().next().map_or(Ok(()), |id| Err(violation(format!("message {id} was never delivered"))))?;
    }
    let of = |routes: &BTreeMap<_, Vec<RunId>>, route| routes.get(route).cloned().unwrap_or_default();
    let routes =
        sent.keys().chain(arrived.keys()).filter(|(from, to)| trees.contains_key(from) && trees.contains_key(to));
    match routes.map(|route| (route, of(&sent, route), of(&arrived, route))).find(|(_, sent, arrived)| sent != arrived)
    {
        Some(((from, to), sent, arrived)) => {
            Err(Violation(format!("{from} sent {to} the messages {sent:?}, and {arrived:?} arrived")))
        }
        None => Ok(()),
    }
}

#[derive(Default)]
struct AuditState {
    open_runs: BTreeSet<MemberId>,
    open_calls: BTreeMap<CallId, MemberId>,
    unstarted_writes: BTreeSet<CallId>,
    started_writes: BTreeSet<CallId>,
    uncounted_calls: BTreeSet<CallId>,
    held: BTreeSet<CallId>,
    parked: BTreeSet<CallId>,
    /// The deadline of each call that waits, and whether it waits for nothing else.
    deadlines: BTreeMap<CallId, (Timestamp, bool)>,
    retries: BTreeMap<MemberId, Timestamp>,
    next_ticks: BTreeMap<Arc<str>, Option<Timestamp>>,
    usage: Usage,
}

impl AuditState {
    fn of(entries: &[Arc<Entry>]) -> Result<Self, Violation> {
        let mut state = Self::default();
        for entry in entries {
            state
                .check_time(entry)
                .and_then(|()| state.enter(entry))
                .map_err(|problem| Violation(format!("entry {}: {problem}", entry.position)))?;
        }
        Ok(state)
    }

    /// Whether a retry, a tick or input for later came no sooner than it was due.
    fn check_time(&mut self, entry: &Entry) -> Result<(), String> {
        let mut due = None;
        if let Event::RetryScheduled { until, .. } = &entry.event {
            self.retries.insert(entry.member, *until);
        } else if let Event::RetryStarted = &entry.event {
            due = self.retries.remove(&entry.member);
        } else if let Event::RunStarted { request, .. } = &entry.event {
            due = request.not_before;
        } else if let Event::ScheduleChanged(state) = &entry.event {
            self.next_ticks.insert(state.schedule.name.clone(), state.next);
        } else if let Event::ScheduleTicked { name, next, .. } = &entry.event {
            due = self.next_ticks.insert(name.clone(), *next).flatten();
        }
        if due.is_some_and(|due| entry.at < due) { Err("it came before its time".to_owned()) } else { Ok(()) }
    }

    fn enter(&mut self, entry: &Entry) -> Result<(), String> {
        let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
        match &entry.event {
            Event::RunStarted { .. } | Event::RunReopened { .. } => {
                if entry.member.is_root() && matches!(entry.event, Event::RunStarted { .. }) {
                    self.usage = Usage::default();
                }
                require(self.open_runs.insert(entry.member), "a run began inside another")?;
            }
            Event::Replied { plans, record, .. } => {
                self.usage += record.usage();
                for (index, plan) in (0..).zip(plans) {
                    self.open_call(entry, index, plan);
                    self.uncounted_calls.insert(CallId { position: entry.position, index });
                }
            }
            Event::ReplyDiscarded { record, .. } | Event::ModelUsed { record, .. } => self.usage += record.usage(),
            Event::Compacted(compaction) => compaction.record.iter().for_each(|record| self.usage += record.usage()),
            Event::StepOpened(step) => self.open_call(entry, 0, &step.plan),
            Event::StepReopened { call } => {
                require(self.open_calls.insert(*call, entry.member).is_none(), "an open step was reopened")?
            }
            // A call is asked about again only in place of running its body.
            Event::ApprovalRequested(pending) => {
                self.held.insert(pending.call);
                self.unstarted_writes.extend(self.started_writes.take(&pending.call));
                self.deadlines.extend(pending.expires_at.map(|expiry| (pending.call, (expiry, false))));
            }
            Event::ApprovalDecided { call, decision, decided_at } => {
                let expiry = self.deadlines.remove(call).zip(*decided_at);
                require(
                    expiry.is_none_or(|((expiry, _), decided_at)| decided_at < expiry),
                    "an expired approval was decided",
                )?;
                self.held.retain(|held| held != call || !decision.approved);
            }
            Event::CallParked(park) => {
                self.deadlines.extend(park.until.map(|until| (park.call, (until, park.on == Awaited::Time))));
                let was_write = self.started_writes.remove(&park.call);
                self.unstarted_writes.extend((was_write && !park.is_repeatable).then_some(park.call));
                self.parked.insert(park.call);
            }
            Event::CallWoken { call, result } => self.end_wait(entry, *call, result.outcome)?,
            Event::CallStarted { call, .. } => {
                require(self.open_calls.contains_key(call), "a call started after its result")?;
                require(!self.held.contains(call), "a call started without its approval")?;
                require(!self.parked.contains(call), "a call started while it was parked")?;
                require(!self.started_writes.contains(call), "a write started twice")?;
                self.started_writes.extend(self.unstarted_writes.take(call));
                self.usage.tool_calls += u64::from(self.uncounted_calls.remove(call));
            }
            Event::CallFinished { call, result, .. } => {
                self.end_wait(entry, *call, result.outcome)?;
                require(self.open_calls.remove(call).is_some(), "a call got a second result")?
            }
            Event::RunFinished { usage, .. } => {
                require(self.open_runs.remove(&entry.member), "a run ended twice")?;
                require(
                    self.open_calls.values().all(|member| *member != entry.member),
                    "a run ended with a call open",
                )?;
                require(
                    !entry.member.is_root() || **usage == self.usage,
                    "the run's usage is not the sum of its parts",
                )?;
            }
            any_event! {
                RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried | Corrected
                | Steered | AttemptRecorded | Paused | Resumed | Restarted | HistoryReplaced | HistoryCut
                | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked
                | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
                | ScheduleRemoved | Intervened | RequestEdited
            } => {}
        }
        Ok(())
    }

    fn end_wait(&mut self, entry: &Entry, call: CallId, outcome: CallOutcome) -> Result<(), String> {
        self.parked.remove(&call);
        let is_early = |(deadline, is_sleep)| {
            entry.at < deadline && (outcome == CallOutcome::Expired || (is_sleep && outcome == CallOutcome::Succeeded))
        };
        if self.deadlines.remove(&call).is_some_and(is_early) {
            Err("a wait ended before its time".to_owned())
        } else {
            Ok(())
        }
    }

    fn open_call(&mut self, entry: &Entry, index: u32, plan: &CallPlan) {
        let call = CallId { position: entry.position, index };
        self.open_calls.insert(call, entry.member);
        if matches!(plan, CallPlan::Run { effect: Effect::Write, .. }) {
            self.unstarted_writes.insert(call);
        }
    }
}
