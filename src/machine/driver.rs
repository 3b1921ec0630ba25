//! The machine, as a tree's owner drives it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::run_state::{Phase, derive_id};
use super::{ActorCommand, DEFAULT_PAGE, Input, TreeState};
use crate::journal::{Effect, Entry, Event, TreeSummary};
use crate::{CallId, MemberId, Outcome, RunId, SpanId, Timestamp};

/// Decides what a tree does next. A driver uses it in this order:
///
/// 1. Make it from the folded journal, and call [`recover`](Self::recover).
/// 2. [`handle_message`](Self::handle_message) and [`handle_input`](Self::handle_input) for whatever has come. These
///    record facts, and start nothing.
/// 3. [`advance`](Self::advance), to start what can start.
/// 4. Commit [`take_entries`](Self::take_entries), and only then carry out [`take_commands`](Self::take_commands).
///    Go back to 2.
#[derive(Debug)]
pub(crate) struct Machine {
    pub(super) state: TreeState,
    pub(super) now: Timestamp,
    pub(super) live: BTreeMap<MemberId, Box<LiveRun>>,
    pub(super) commands: Vec<(MemberId, ActorCommand)>,
    /// The sessions that may have something to start.
    dirty: VecDeque<MemberId>,
    summary_changed: bool,
    entries: Vec<Arc<Entry>>,
}

/// What this process's actors are doing for one run. It is lost with them.
#[derive(Debug, Default)]
pub(super) struct LiveRun {
    is_dirty: bool,
    /// The [phase](super::run_state::RunState::phase_since) whose work an actor has been given.
    pub(super) ordered: Option<u64>,
    /// The calls that an actor is running.
    pub(super) calls: BTreeSet<CallId>,
    /// How many bytes of a result the model can be shown at once.
    pub(super) page: Option<usize>,
    /// How many commands a workflow's body has been sent, and whether it has run out of work since the last.
    pub(super) told: u64,
    pub(super) body_blocked: bool,
}

impl Machine {
    pub(crate) fn new(state: TreeState) -> Self {
        let (live, commands, dirty, entries) = Default::default();
        let members: Vec<_> = state.members.keys().copied().collect();
        let mut machine = Self { now: state.last_at, state, live, commands, dirty, summary_changed: true, entries };
        members.into_iter().for_each(|id| machine.mark_dirty(id));
        machine
    }

    pub(crate) fn state(&self) -> &TreeState {
        &self.state
    }

    /// Sets the time of the entries that follow.
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now.max(self.state.last_at);
    }

    /// Notes that whatever was in flight when the journal ended is lost, for the reason given.
    pub(crate) fn recover(&mut self, reason: &str) {
        if self.state.active(MemberId::ROOT).is_some_and(|run| !run.clock.is_paused()) {
            self.emit_on_run(MemberId::ROOT, Event::Restarted { reason: reason.to_owned(), tree: true });
        }
    }

    /// Starts whatever can start. Returns `true` if it stopped early because the next run has begun, whose agent
    /// may be one that the driver does not know.
    pub(crate) fn advance(&mut self) -> bool {
        let current = |machine: &Self| machine.state.active(MemberId::ROOT).map(|run| run.request.run);
        let first = current(self);
        self.enforce_deadlines();
        while current(self) == first {
            let Some(id) = self.dirty.pop_front() else {
                self.update_pauses();
                return false;
            };
            self.live_mut(id).is_dirty = false;
            match self.state.active(id).map(|run| run.phase) {
                Some(Phase::Preparing) => self.order_once(id, ActorCommand::Prepare),
                Some(Phase::Ready) => self.start_turn(id),
                Some(Phase::Asking(span)) => self.ask(id, span),
                Some(Phase::Calling) => self.start_calls(id),
                Some(Phase::Driving) => self.drive(id),
                None => drop(self.live.remove(&id)),
            }
        }
        current(self).is_some()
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
                self.emit(id, span, Event::ManifestRecorded { manifest });
                self.finish_run(id, Outcome::Failed(failure));
            }
            (Input::CallEnded(call, result), _) => self.handle_result(id, call, *result),
            (Input::StepReached(step, approval), Phase::Driving) => self.handle_step(id, step, approval),
            (Input::Attempted(attempt), Phase::Driving) => self.handle_attempt(id, attempt),
            (Input::BodyBlocked { heard }, Phase::Driving) => self.handle_blocked(id, heard),
            (Input::Answered(answer), Phase::Driving) => self.finish_run(id, Outcome::Completed(answer)),
            (Input::Failed(failure), _) => self.finish_run(id, Outcome::Failed(failure)),
            (Input::Restarted(lost, reason), _) => self.handle_restart(id, lost, reason),
            _ => {}
        }
    }

    /// The entries decided since the last call, and the summary if they may have changed it.
    pub(crate) fn take_entries(&mut self) -> (Vec<Arc<Entry>>, Option<Box<TreeSummary>>) {
        let changed = !self.entries.is_empty() && std::mem::take(&mut self.summary_changed);
        (std::mem::take(&mut self.entries), changed.then(|| Box::new(self.state.summary())))
    }

    /// What to do once the entries taken so far are committed.
    pub(crate) fn take_commands(&mut self) -> Vec<(MemberId, ActorCommand)> {
        std::mem::take(&mut self.commands)
    }

    /// Whether a live actor is running a call that could not be run again.
    pub(crate) fn is_writing(&self) -> bool {
        let effect = |id, call| self.state.run(id)?.call(call)?.effect();
        self.live.iter().any(|(id, live)| live.calls.iter().any(|call| effect(*id, *call) == Some(Effect::Write)))
    }

    pub(super) fn emit(&mut self, member: MemberId, span: SpanId, event: Event) {
        let entry = Arc::new(Entry { position: self.state.position + 1, at: self.now, member, span, event });
        self.state.apply(&entry);
        self.summary_changed |= self.state.summary_changed;
        self.mark_dirty(member);
        self.entries.push(entry);
    }

    pub(super) fn emit_on_run(&mut self, id: MemberId, event: Event) {
        if let Some(span) = self.state.run(id).map(|run| run.span) {
            self.emit(id, span, event);
        }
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

    pub(super) fn is_running(&self, id: MemberId, call: CallId) -> bool {
        self.live.get(&id).is_some_and(|live| live.calls.contains(&call))
    }

    /// Orders the work of the run's phase, unless that is under way already.
    pub(super) fn order_once(&mut self, id: MemberId, command: ActorCommand) {
        if !self.is_ordered(id) {
            self.live_mut(id).ordered = self.state.run(id).map(|run| run.phase_since);
            self.commands.push((id, command));
        }
    }

    fn mark_dirty(&mut self, id: MemberId) {
        if !std::mem::replace(&mut self.live_mut(id).is_dirty, true) {
            self.dirty.push_back(id);
        }
    }
}
