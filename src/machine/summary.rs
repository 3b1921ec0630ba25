//! How a tree and its runs stand, in the forms that others read.

use super::{History, TreeState};
use crate::journal::{Awaited, OpenAsk, ScheduleState, Signal, TreeSummary};
use crate::{Content, FailureKind, MemberId, Outcome, Pending, Report, RunId, Status, Timestamp};

impl TreeState {
    /// The status of the current or last root run.
    pub(crate) fn status(&self) -> Status {
        let Some(run) = self.run(MemberId::ROOT) else { return Status::Completed };
        match &run.outcome {
            Some(outcome) => outcome.status(),
            None if !run.clock.is_paused() => Status::Running,
            None if self.pending.is_empty() && self.blocked.is_empty() => Status::Sleeping,
            None => Status::Waiting,
        }
    }

    /// The report at `now` on `wanted`, if that is the latest root run or a queued one.
    pub(crate) fn report(&self, wanted: RunId, now: Timestamp) -> Option<Report> {
        let Some(run) = self.run(MemberId::ROOT).filter(|run| run.request.first_run() == wanted) else {
            let queued = self.queue.iter().find(|request| request.run == wanted)?;
            let wake_at = queued.not_before.filter(|time| *time > now);
            let status = if wake_at.is_some() { Status::Sleeping } else { Status::Running };
            return Some(Report { wake_at, ..queued.report(&self.session, status) });
        };
        let output = if let Some(Outcome::Completed(answer)) = &run.outcome { Some(answer.clone()) } else { None };
        Some(Report {
            agent: self.speaker(MemberId::ROOT)?.clone(),
            output,
            error: run.failure().or(self.blocked.values().next()).cloned(),
            usage: run.usage,
            pending: self.pending_calls(),
            sources: run.sources.clone(),
            attempts: run.attempts.clone(),
            wake_at: self.run_deadlines().min(),
            messages: self.history(MemberId::ROOT).map(History::added).unwrap_or_default(),
            ..run.request.report(&self.session, self.status())
        })
    }

    pub(super) fn summary(&self, now: Timestamp) -> TreeSummary {
        let (run, root) = (self.run(MemberId::ROOT), self.members.get(&MemberId::ROOT));
        let is_active = self.active(MemberId::ROOT).is_some();
        let steers = self.members.values().filter(|_| is_active).flat_map(|member| &member.steers);
        let later = self.queue.iter().filter(|request| request.not_before.is_some()).count();
        let inputs = self.queue.iter().map(|request| request.weight()).chain(steers.clone().map(Content::weight));
        let bytes = inputs.chain(self.signals.iter().map(Signal::weight));
        let crash_loop = run.and_then(|run| run.failure()).filter(|failure| failure.kind == FailureKind::Crashed);
        let mut summary = TreeSummary {
            speaker: root.and_then(|root| root.speaker.clone()),
            run: self.latest_run(),
            status: self.status(),
            title: self.title.clone(),
            pending: self.pending_calls(),
            problem: self.blocked.values().next().or(crash_loop).cloned().map(Box::new),
            wake_at: self.next_wake(),
            notify_at: self.next_notice(now),
            schedules: self.schedules.values().map(ScheduleState::for_summary).collect(),
            queued: (self.queue.len() - later + steers.count()) as u64,
            kept: (later + self.signals.len()) as u64,
            waiting_bytes: bytes.sum::<usize>() as u64,
            usage: run.map(|run| run.usage).unwrap_or_default(),
            earlier_usage: self.earlier_usage,
            fold_after: self.fold_after,
            ..TreeSummary::new(self.next_agent(now).clone())
        };
        let mut open_calls =
            self.members.values().filter_map(|member| member.run.as_ref()).flat_map(|run| run.open_calls());
        summary.has_jobs = open_calls.any(|call| call.park().is_some_and(|park| park.tells_of_cancel));
        for (_, park) in self.parks() {
            match &park.on {
                Awaited::Signal(name) if !summary.signals.contains(name) => summary.signals.push(name.clone()),
                Awaited::Answer { session, run } => {
                    summary.asking.push(OpenAsk { session: session.clone(), run: *run })
                }
                _ => {}
            }
        }
        // The next run has yet to find a node that knows its agent.
        if let Some(next) = self.next_queued(now).filter(|_| !is_active) {
            (summary.earlier_usage, summary.usage) = (summary.total_usage(), Default::default());
            (summary.run, summary.status, summary.problem) = (Some(next.run), Status::Running, None);
        }
        summary
    }

    /// What the current or last root run was asked.
    pub(crate) fn last_request(&self) -> Option<&crate::journal::RunRequest> {
        self.run(MemberId::ROOT).map(|run| &*run.request)
    }

    /// The agent that a node must know to carry the tree on.
    pub(crate) fn next_agent(&self, now: Timestamp) -> &std::sync::Arc<str> {
        let next = self.request(MemberId::ROOT).or_else(|| self.next_queued(now)).map(|request| &request.agent);
        let later = self.queue.iter().filter_map(|request| Some((request.not_before?, &request.agent)));
        let ticks = self.schedules.values().filter_map(|state| Some((state.next?, &state.schedule.agent)));
        next.or_else(|| Some(later.chain(ticks).min()?.1)).unwrap_or(&self.agent)
    }

    /// The deadlines of the run in progress, apart from its time limits.
    fn run_deadlines(&self) -> impl Iterator<Item = Timestamp> {
        let expiries = self.pending.values().filter_map(|(_, pending)| pending.expires_at);
        let retries = self.retrying.values().map(|(until, _)| *until);
        self.parks().filter_map(|(_, park)| park.until).chain(expiries).chain(retries)
    }

    /// When a run or a schedule next has something to do unasked.
    pub(super) fn next_wake(&self) -> Option<Timestamp> {
        let later = self.queue.iter().filter(|_| self.active(MemberId::ROOT).is_none());
        let ticks = self.schedules.values().filter_map(|state| state.next);
        self.run_deadlines().chain(later.filter_map(|request| request.not_before)).chain(ticks).min()
    }

    /// When a message that the outside has not taken is next tried, after `now`.
    pub(super) fn next_notice(&self, now: Timestamp) -> Option<Timestamp> {
        self.outbox.iter().filter_map(|message| Some(message.retry?.at)).filter(|time| *time > now).min()
    }

    fn pending_calls(&self) -> Vec<Pending> {
        self.pending.values().map(|(_, pending)| pending.clone()).collect()
    }
}
