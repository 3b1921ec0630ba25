//! The machine, as a tree's owner drives it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::ids::derive_id;
use super::run_state::{CallRecord, Phase};
use super::{ActorCommand, CallEnd, DEFAULT_PAGE, Decided, Input, LabelKind, Spent, TreeState};
use crate::journal::{Entry, Event, RunConfig};
use crate::types::run_event::Subscription;
use crate::{CallId, MemberId, Outcome, RunId, SpanId, Status, Timestamp, Usage};

/// Decides what a tree does next. A driver uses it in this order:
///
/// 1. Make it from the folded journal, and call [`recover`](Self::recover).
/// 2. [`handle_message`](Self::handle_message) and [`handle_input`](Self::handle_input) for whatever has come. These
///    record facts, and order nothing.
/// 3. [`advance`](Self::advance), to start what can start, and then
///    [`notify_of_waits`](Self::notify_of_waits).
/// 4. Commit [`take_decided`](Self::take_decided), and only then carry out [`take_commands`](Self::take_commands) and
///    post the outbox. Go back to 2.
#[derive(Debug)]
pub(crate) struct Machine {
    pub(super) state: TreeState,
    pub(super) now: Timestamp,
    /// Every message from before this time has been handled, so deadlines up to it can no longer lose a race.
    pub(super) inbox_time: Timestamp,
    /// The agent that the driver can run, with its bounds as they are today.
    pub(super) definition: Option<(Arc<str>, RunConfig)>,
    pub(super) live: BTreeMap<MemberId, Box<LiveRun>>,
    pub(super) commands: Vec<(MemberId, ActorCommand)>,
    pub(super) decided: Decided,
    /// The journal's end when it was folded. Calls up to here may have been planned by other code.
    pub(super) folded_to: u64,
    pub(super) webhooks: Vec<Subscription>,
    /// Whether the tree has come to need a person since webhooks were last told.
    pub(super) has_new_wait: bool,
    /// The sessions that may have something to start.
    dirty: VecDeque<MemberId>,
    summary_changed: bool,
    /// What the last summary said: whether the tree is busy, and only with notices.
    was_busy: (bool, bool),
}

/// What this process's actors are doing for one run. It is lost with them.
#[derive(Debug, Default)]
pub(super) struct LiveRun {
    is_dirty: bool,
    /// The [phase](super::run_state::RunState::phase_since) whose work an actor has been given.
    pub(super) ordered: Option<u64>,
    /// The calls that an actor is running.
    pub(super) calls: BTreeSet<CallId>,
    /// The open steps that the body waits for, with the ends of those that need no code.
    pub(super) reached: BTreeMap<CallId, Option<CallEnd>>,
    /// How many bytes of a result the model can be shown at once.
    pub(super) page: Option<usize>,
    /// How many commands a workflow's body has been sent, and whether it has run out of work since the last.
    pub(super) told: u64,
    pub(super) body_waits: bool,
    /// Whether this process's code has been found unable to carry the run on.
    pub(super) has_diverged: bool,
    /// A turn, and what readers have been shown of it when a cancel came.
    pub(super) shown: Option<(SpanId, Box<str>)>,
}

impl Machine {
    pub(crate) fn new(state: TreeState) -> Self {
        let (inbox_time, definition, live, commands, decided, dirty) = Default::default();
        let (members, now, folded_to) = (state.active_members(), state.last_at, state.position);
        // What the store has may be out of date, as after a repair, so the first commit says it all again.
        let (summary_changed, was_busy) = (true, (false, false));
        let mut machine = Self {
            state,
            now,
            inbox_time,
            definition,
            live,
            commands,
            decided,
            folded_to,
            webhooks: Vec::new(),
            has_new_wait: false,
            dirty,
            summary_changed,
            was_busy,
        };
        members.into_iter().for_each(|id| machine.mark_dirty(id));
        machine
    }

    pub(crate) fn state(&self) -> &TreeState {
        &self.state
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.now
    }

    /// Sets the time of the entries that follow.
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now.max(self.state.last_at);
    }

    /// Says that every message that was posted before `time` has been handled.
    pub(crate) fn set_inbox_time(&mut self, time: Timestamp) {
        self.inbox_time = self.inbox_time.max(time);
    }

    /// The agent that must be [defined](Self::define) for the tree to go on.
    pub(crate) fn next_agent(&self) -> &Arc<str> {
        self.state.next_agent(self.now)
    }

    /// Lets runs of `agent` start, within these bounds.
    pub(crate) fn define(&mut self, agent: Arc<str>, config: RunConfig) {
        self.definition = Some((agent, config));
    }

    /// Has runs wait in the queue from now on.
    pub(crate) fn undefine(&mut self) {
        self.definition = None;
    }

    /// Notes that whatever was in flight when the journal ended is lost, for the reason given.
    pub(crate) fn recover(&mut self, reason: &str, crashed: bool) {
        if self.state.status() == Status::Running {
            self.emit_on_run(MemberId::ROOT, Event::Restarted { reason: reason.to_owned(), tree: true, crashed });
        }
    }

    /// Starts whatever can start. Returns `true` if it stopped early because the next run's agent must be defined.
    pub(crate) fn advance(&mut self) -> bool {
        let current = |machine: &Self| machine.state.request(MemberId::ROOT).map(|request| request.run);
        let before = current(self);
        self.end_waits(self.now.min(self.inbox_time));
        self.enforce_time_limits();
        if before.is_none() && current(self).is_none() {
            self.start_next_run();
        }
        let first = before.or(current(self));
        while current(self) == first
            && let Some(id) = self.dirty.pop_front()
        {
            let live = self.live_mut(id);
            live.is_dirty = false;
            let has_diverged = live.has_diverged;
            match self.state.active(id).map(|run| run.phase) {
                None => drop(self.live.remove(&id)),
                Some(_) if has_diverged => {}
                Some(Phase::Preparing) => self.order_once(id, ActorCommand::Prepare),
                Some(Phase::Ready) => self.start_turn(id),
                Some(Phase::Asking(span)) => self.ask(id, span),
                Some(Phase::Calling) => self.start_calls(id),
                Some(Phase::Driving) => self.drive(id),
                Some(Phase::Retrying) => {}
            }
        }
        if current(self) != first {
            return true;
        }
        self.update_pauses();
        first.is_none() && self.state.next_queued(self.now).is_some()
    }

    /// Records what an actor of session `id` has found out. Input that comes too late is ignored.
    pub(crate) fn handle_input(&mut self, id: MemberId, input: Input) {
        let Some(phase) = self.state.active(id).map(|run| run.phase) else { return };
        match (input, phase) {
            (Input::Accepted(accepted), Phase::Preparing) => self.emit_on_run(id, Event::InputAccepted(accepted)),
            (Input::Retried(reason), Phase::Asking(span)) => self.emit(id, span, Event::TurnRetried { reason }),
            (Input::Replied(checked), Phase::Asking(span)) => self.handle_reply(id, span, *checked),
            (Input::Compacted(compaction), Phase::Asking(span)) => self.emit(id, span, Event::Compacted(compaction)),
            (Input::Unanswered(manifest, failure), Phase::Asking(span)) => {
                if self.state.active(id).is_some_and(|run| run.retries.outage.is_none()) {
                    self.emit(id, span, Event::ManifestRecorded { manifest });
                }
                self.fail_run(id, failure);
            }
            (Input::Used { purpose, record, micros }, _) if !record.is_local => {
                self.emit_on_run(id, Event::ModelUsed { purpose, record, micros })
            }
            (Input::Intervened(intervention), _) => match (intervention.call, phase) {
                (Some(call), _) => self.emit_on_call(id, call, Event::Intervened(intervention)),
                (None, Phase::Asking(span)) => self.emit(id, span, Event::Intervened(intervention)),
                (None, _) => self.emit_on_run(id, Event::Intervened(intervention)),
            },
            (Input::Edited(edits, manifest), Phase::Asking(span)) => {
                manifest.into_iter().for_each(|manifest| self.record_manifest(id, span, manifest));
                self.emit(id, span, Event::RequestEdited(edits));
            }
            (Input::CallEnded(call, end), _) => self.handle_call_end(id, call, *end),
            (Input::Body(events, heard), Phase::Driving) => self.handle_body(id, events, heard),
            (Input::Answered(answer), Phase::Driving) => self.finish_run(id, Outcome::Completed(answer)),
            (Input::Continued(input), Phase::Driving) => self.continue_as_new(id, input),
            (Input::Diverged(failure), _) => self.block(id, failure),
            (Input::Failed(failure), _) => self.fail_run(id, failure),
            (Input::Restarted(lost, reason), _) => self.handle_restart(id, lost, reason),
            _ => {}
        }
    }

    /// What has been decided since the last call.
    pub(crate) fn take_decided(&mut self) -> Decided {
        let is_busy = self.due_messages().next().is_some() || self.is_rechecking();
        let only_notifies = is_busy
            && !(self.is_running() || self.must_see_inbox())
            && self.due_messages().all(|message| message.is_for_outside());
        let busy = (is_busy, only_notifies);
        if std::mem::take(&mut self.summary_changed) | (std::mem::replace(&mut self.was_busy, busy) != busy) {
            let mut summary = Box::new(self.state.summary(self.now));
            (summary.is_busy, summary.only_notifies) = busy;
            self.decided.summary = Some(summary);
        }
        std::mem::take(&mut self.decided)
    }

    /// Whether session `id`'s actors are to be stopped after the next commit. What they say until then is not for its
    /// next run, which may have begun.
    pub(crate) fn is_stopping(&self, id: MemberId) -> bool {
        self.commands.iter().any(|(member, command)| *member == id && matches!(command, ActorCommand::Stop))
    }

    /// What to do once the entries taken so far are committed.
    pub(crate) fn take_commands(&mut self) -> Vec<(MemberId, ActorCommand)> {
        std::mem::take(&mut self.commands)
    }

    /// Whether actors have work, or would have if the tree's agent were defined.
    pub(crate) fn is_running(&self) -> bool {
        self.state.status() == Status::Running || self.is_rechecking()
    }

    /// Whether a run that was blocked has yet to be tried on today's code.
    fn is_rechecking(&self) -> bool {
        self.definition.is_some()
            && self.state.blocked.keys().any(|id| !self.live.get(id).is_some_and(|live| live.has_diverged))
    }

    /// Whether a live actor is running a call that could not be run again.
    pub(crate) fn is_writing(&self) -> bool {
        let is_write = |id, call| self.state.run(id).and_then(|run| run.call(call)).is_some_and(CallRecord::is_write);
        self.live.iter().any(|(id, live)| live.calls.iter().any(|call| is_write(*id, *call)))
    }

    pub(super) fn emit(&mut self, member: MemberId, span: SpanId, event: Event) {
        let entry = Arc::new(Entry { position: self.state.position + 1, at: self.now, member, span, event });
        self.note_usage(&entry);
        self.has_new_wait |= entry.event.pending().is_some() || matches!(entry.event, Event::RunBlocked { .. });
        let pending = self.state.pending.len();
        self.state.apply(&entry);
        if self.state.pending.len() < pending {
            self.decided.labels.push((LabelKind::Settlement(entry.at), entry.position));
        }
        self.summary_changed |= self.state.summary_changed;
        self.mark_dirty(member);
        self.decided.entries.push(entry);
    }

    fn note_usage(&mut self, Entry { member, event, at, .. }: &Entry) {
        let is_counted = |call: &CallId| {
            self.state.open_call(*member, *call).is_none_or(|(run, call)| run.is_workflow() || call.counted)
        };
        let (model, usage) = match event.record() {
            Some(record) if record.is_local => return,
            Some(record) => (Some(record.model.clone()), record.usage()),
            None if matches!(event, Event::CallStarted { call, .. } if !is_counted(call)) => {
                (None, Usage { tool_calls: 1, ..Usage::default() })
            }
            None => return,
        };
        let agent = self.state.speaker(*member).cloned().unwrap_or_default();
        self.decided.spent.push(Spent { at: *at, user: self.state.user.clone(), agent, model, usage });
    }

    /// Emits under the span of the session's run. What happens to a tree that has had no run gets a span of its own.
    pub(super) fn emit_on_run(&mut self, id: MemberId, event: Event) {
        self.emit(id, self.state.run(id).map_or(SpanId(self.state.position + 1), |run| run.span), event);
    }

    pub(super) fn emit_on_call(&mut self, id: MemberId, call: CallId, event: Event) {
        if let Some(span) = self.state.run(id).map(|run| run.call_span(call)) {
            self.emit(id, span, event);
        }
    }

    /// The span that the next entry opens in `run`.
    pub(super) fn next_span(&self, run: RunId) -> SpanId {
        SpanId(derive_id(run, self.state.position + 1, 0))
    }

    /// An id for something that the next entry makes, which no other tree or position shares.
    pub(super) fn next_id(&self, seed: RunId) -> RunId {
        RunId(derive_id(seed, self.state.position + 1, u64::MAX / 2))
    }

    pub(super) fn live_mut(&mut self, id: MemberId) -> &mut LiveRun {
        self.live.entry(id).or_default()
    }

    pub(super) fn page(&self, id: MemberId) -> usize {
        self.live.get(&id).and_then(|live| live.page).unwrap_or(DEFAULT_PAGE)
    }

    /// Whether a live actor has been given the work of the run's phase.
    pub(super) fn is_ordered(&self, id: MemberId) -> bool {
        self.state.run(id).zip(self.live.get(&id)).is_some_and(|(run, live)| live.ordered == Some(run.phase_since))
    }

    pub(super) fn is_live(&self, id: MemberId, call: CallId) -> bool {
        self.live.get(&id).is_some_and(|live| live.calls.contains(&call))
    }

    /// Orders the work of the run's phase, unless that is under way already.
    pub(super) fn order_once(&mut self, id: MemberId, command: ActorCommand) {
        if !self.is_ordered(id) {
            self.live_mut(id).ordered = self.state.run(id).map(|run| run.phase_since);
            self.commands.push((id, command));
        }
    }

    /// Ends the session's actors, and takes back the work that they have not been given yet.
    pub(super) fn stop_actors(&mut self, id: MemberId) {
        self.commands.retain(|(member, command)| *member != id || matches!(command, ActorCommand::Report(_)));
        self.commands.push((id, ActorCommand::Stop));
        let live = self.live_mut(id);
        *live = LiveRun { is_dirty: live.is_dirty, ..LiveRun::default() };
        self.mark_dirty(id);
    }

    pub(super) fn mark_dirty(&mut self, id: MemberId) {
        if !std::mem::replace(&mut self.live_mut(id).is_dirty, true) {
            self.dirty.push_back(id);
        }
    }
}
