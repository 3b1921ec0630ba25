//! The pure core: a fold over a tree's journal, and the decisions that extend it.
//!
//! It has no clock, randomness, I/O or callbacks. A driver uses it in this order:
//!
//! 1. [`apply`](Machine::apply) each stored entry, then [`recover`](Machine::recover).
//! 2. [`handle_message`](Machine::handle_message) and [`handle_input`](Machine::handle_input) for whatever has come.
//!    These record facts, and start nothing.
//! 3. [`advance`](Machine::advance), to start what can start.
//! 4. Commit [`take_entries`](Machine::take_entries), and only then carry out
//!    [`take_commands`](Machine::take_commands). Go back to 2.

mod apply;
mod calls;
mod clock;
mod fork;
mod history;
mod inbox;
mod inspect;
mod io;
mod paging;
mod runs;
mod state;
mod steps;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

pub(crate) use history::{History, Transcript, is_inserted};
pub(crate) use io::{ActorCommand, ActorKind, Ask, CallOrder, CheckedReply, Input, Planned, StepEnd, Verdict};
pub(crate) use paging::{DEFAULT_PAGE, Overflows, READ_MORE, read_page};
use serde_json::Value;
pub(crate) use state::derive_id;
use state::{Member, Phase, RunState};

use crate::journal::{Effect, Entry, Event, RunRequest, TreeSummary};
use crate::{CallId, MemberId, Outcome, Pending, Report, RunId, SessionId, SpanId, Status, Timestamp};

/// The state of one tree.
#[derive(Debug)]
pub(crate) struct Machine {
    session: SessionId,
    position: u64,
    last_at: Timestamp,
    members: BTreeMap<MemberId, Box<Member>>,
    queue: VecDeque<Arc<RunRequest>>,
    pending: BTreeMap<CallId, (MemberId, Pending)>,
    /// Writes of unknown outcome, as tool and arguments.
    unknown_writes: Vec<(Arc<str>, Value)>,
    manifests: HashSet<Arc<str>>,
    /// Active runs that have a time limit.
    timed: BTreeSet<MemberId>,
    agent: Arc<str>,
    user: Option<Arc<str>>,
    title: String,
    fold_after: u64,

    // The rest is not part of the fold.
    now: Timestamp,
    dirty: VecDeque<MemberId>,
    summary_changed: bool,
    entries: Vec<Arc<Entry>>,
    commands: Vec<(MemberId, ActorCommand)>,
}

impl Machine {
    /// A machine that expects the entries after `position`, which is 0 or a `fold_after`.
    pub(crate) fn new(session: SessionId, position: u64) -> Self {
        Self {
            session,
            position,
            last_at: Timestamp::default(),
            members: BTreeMap::from([(MemberId::ROOT, Box::default())]),
            queue: VecDeque::new(),
            pending: BTreeMap::new(),
            unknown_writes: Vec::new(),
            manifests: HashSet::new(),
            timed: BTreeSet::new(),
            agent: "".into(),
            user: None,
            title: String::new(),
            fold_after: position,
            now: Timestamp::default(),
            dirty: VecDeque::new(),
            summary_changed: false,
            entries: Vec::new(),
            commands: Vec::new(),
        }
    }

    /// Sets the time of the entries that follow.
    pub(crate) fn set_time(&mut self, now: Timestamp) {
        self.now = now.max(self.last_at);
    }

    /// Notes that whatever was in flight when the journal ended is lost, for the reason given.
    pub(crate) fn recover(&mut self, reason: &str) {
        if self.active(MemberId::ROOT).is_some_and(|run| !run.clock.is_paused()) {
            self.emit_on_run(MemberId::ROOT, Event::Restarted { reason: reason.to_owned(), tree: true });
        }
    }

    /// Starts whatever can start. Returns `true` if it stopped early because the next run has begun, whose agent
    /// may be one that the driver does not know.
    pub(crate) fn advance(&mut self) -> bool {
        let current = |machine: &Self| machine.active(MemberId::ROOT).map(|run| run.request.run);
        let first = current(self);
        self.enforce_deadlines();
        while current(self) == first {
            let Some(id) = self.dirty.pop_front() else {
                self.update_pauses();
                return false;
            };
            let Some(member) = self.members.get_mut(&id) else { continue };
            member.dirty = false;
            match self.active(id).map(|run| run.phase) {
                Some(Phase::Preparing) => self.order_once(id, ActorCommand::Prepare),
                Some(Phase::Ready) => self.start_turn(id),
                Some(Phase::Asking(span)) => self.ask(id, span),
                Some(Phase::Calling) => self.start_calls(id),
                Some(Phase::Driving) => self.drive(id),
                None => {}
            }
        }
        current(self).is_some()
    }

    /// Records what an actor of session `id` has found out. Input that comes too late is ignored.
    pub(crate) fn handle_input(&mut self, id: MemberId, input: Input) {
        let Some(phase) = self.active(id).map(|run| run.phase) else { return };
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

    /// The entries decided since the last call, and the standing if they changed it.
    pub(crate) fn take_entries(&mut self) -> (Vec<Arc<Entry>>, Option<Box<TreeSummary>>) {
        let changed = std::mem::take(&mut self.summary_changed) && !self.entries.is_empty();
        (std::mem::take(&mut self.entries), changed.then(|| Box::new(self.summary())))
    }

    /// What to do once the entries taken so far are committed.
    pub(crate) fn take_commands(&mut self) -> Vec<(MemberId, ActorCommand)> {
        std::mem::take(&mut self.commands)
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// The agent of the current or last run.
    pub(crate) fn agent(&self) -> &Arc<str> {
        &self.agent
    }

    pub(crate) fn status(&self) -> Status {
        self.run(MemberId::ROOT).map_or(Status::Completed, RunState::status)
    }

    /// Whether a live actor is running a call that could not be run again.
    pub(crate) fn is_writing(&self) -> bool {
        let mut calls = self.members.values().filter_map(|member| member.run.as_ref()).flat_map(RunState::open_calls);
        calls.any(|call| call.is_running() && call.ordered && call.effect() == Some(Effect::Write))
    }

    /// The current or last root run.
    pub(crate) fn latest_run(&self) -> Option<RunId> {
        self.run(MemberId::ROOT).map(|run| run.request.run)
    }

    /// The request of session `id`'s active run.
    pub(crate) fn request(&self, id: MemberId) -> Option<&Arc<RunRequest>> {
        self.active(id).map(|run| &run.request)
    }

    pub(crate) fn history(&self, id: MemberId) -> Option<&History> {
        self.members.get(&id).map(|member| &member.history)
    }

    /// Writes of unknown outcome, as tool and arguments.
    pub(crate) fn unknown_writes(&self) -> &[(Arc<str>, Value)] {
        &self.unknown_writes
    }

    /// The agents from the root down to session `id`.
    pub(crate) fn path(&self, id: MemberId) -> Vec<Arc<str>> {
        let mut path: Vec<_> = self.lineage(id).map(|(_, run)| run.request.agent.clone()).collect();
        path.reverse();
        path
    }

    /// The report on `wanted`, if that is the latest root run or a queued one.
    pub(crate) fn report(&self, wanted: RunId) -> Option<Report> {
        let Some(run) = self.run(MemberId::ROOT).filter(|run| run.request.run == wanted) else {
            let queued = self.queue.iter().find(|request| request.run == wanted)?;
            return Some(Report::of_request(&self.session, queued, Status::Running));
        };
        let (output, error) = match &run.outcome {
            Some(Outcome::Completed(answer)) => (Some(answer.clone()), None),
            Some(Outcome::Failed(failure)) => (None, Some(failure.clone())),
            Some(Outcome::Cancelled) | None => (None, None),
        };
        Some(Report {
            output,
            error,
            usage: run.usage,
            pending: self.pending_calls(),
            sources: run.sources.clone(),
            attempts: run.attempts.clone(),
            messages: self.history(MemberId::ROOT).map(History::added).unwrap_or_default(),
            ..Report::of_request(&self.session, &run.request, run.status())
        })
    }

    fn summary(&self) -> TreeSummary {
        let run = self.run(MemberId::ROOT);
        let steers = self.active(MemberId::ROOT).map_or(0, |run| run.steers.len());
        TreeSummary {
            agent: self.agent.clone(),
            run: self.latest_run(),
            status: self.status(),
            title: self.title.clone(),
            pending: self.pending_calls(),
            queued: (self.queue.len() + steers) as u64,
            usage: run.map(|run| run.usage).unwrap_or_default(),
            fold_after: self.fold_after,
        }
    }

    fn pending_calls(&self) -> Vec<Pending> {
        self.pending.values().map(|(_, pending)| pending.clone()).collect()
    }

    fn run(&self, id: MemberId) -> Option<&RunState> {
        self.members.get(&id)?.run.as_ref()
    }

    fn run_mut(&mut self, id: MemberId) -> Option<&mut RunState> {
        self.members.get_mut(&id)?.run.as_mut()
    }

    fn active(&self, id: MemberId) -> Option<&RunState> {
        self.run(id).filter(|run| run.outcome.is_none())
    }

    /// The run of session `id`, then those above it.
    fn lineage(&self, id: MemberId) -> impl Iterator<Item = (MemberId, &RunState)> {
        let with_run = |id| Some((id, self.run(id)?));
        std::iter::successors(with_run(id), move |(_, run)| with_run(run.parent_call?.member))
    }

    fn update_lineage(&mut self, id: MemberId, mut change: impl FnMut(&mut RunState)) {
        let mut next = Some(id);
        while let Some(run) = next.and_then(|id| self.run_mut(id)) {
            change(run);
            next = run.parent_call.map(|parent_call| parent_call.member);
        }
    }

    fn emit(&mut self, member: MemberId, span: SpanId, event: Event) {
        let entry = Arc::new(Entry { position: self.position + 1, at: self.now, member, span, event });
        self.apply(&entry);
        self.entries.push(entry);
    }

    fn emit_on_run(&mut self, id: MemberId, event: Event) {
        if let Some(span) = self.run(id).map(|run| run.span) {
            self.emit(id, span, event);
        }
    }

    fn emit_on_call(&mut self, id: MemberId, call: CallId, event: Event) {
        if let Some(span) = self.run(id).map(|run| run.call_span(call)) {
            self.emit(id, span, event);
        }
    }

    /// The span that the next entry opens in `run`.
    fn next_span(&self, run: RunId) -> SpanId {
        SpanId(state::derive_id(run, self.position + 1, 0))
    }

    /// Orders the work of the run's phase, unless that is under way already.
    fn order_once(&mut self, id: MemberId, command: ActorCommand) {
        if self.run_mut(id).is_some_and(|run| !std::mem::replace(&mut run.ordered, true)) {
            self.commands.push((id, command));
        }
    }

    fn mark_dirty(&mut self, id: MemberId) {
        if self.members.get_mut(&id).is_some_and(|member| !std::mem::replace(&mut member.dirty, true)) {
            self.dirty.push_back(id);
        }
    }
}
