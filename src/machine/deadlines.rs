//! What happens when a time comes, and the pauses that do not count against a time limit.

use std::sync::Arc;

use super::Machine;
use super::run_state::{CallRecord, CallState, Phase, RunState};
use crate::journal::{Awaited, Event};
use crate::{CallId, Failure, FailureKind, MemberId, Outcome, PendingKind, Timestamp};

/// Something that has a deadline.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Park(MemberId, CallId),
    Approval(MemberId, CallId),
    Retry(MemberId),
    Tick(Arc<str>),
}

fn time_limit(run: &RunState) -> Option<Timestamp> {
    run.request.config.limits.time.filter(|_| !run.clock.is_paused()).map(|limit| run.clock.origin + limit)
}

impl Machine {
    /// When [`advance`](Self::advance) must be called even if nothing happens.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let limits = self.state.timed.iter().filter_map(|id| time_limit(self.state.active(*id)?));
        limits.chain(self.state.next_wake()).chain(self.state.next_notice(self.now)).min()
    }

    /// Whether a deadline has passed that a message, not yet seen, may have beaten. A commit shows the inbox.
    pub(crate) fn must_see_inbox(&self) -> bool {
        self.state.next_wake().is_some_and(|time| self.inbox_time < time && time <= self.now)
    }

    /// Acts on the deadlines up to `time`, in their order.
    pub(super) fn end_waits(&mut self, time: Timestamp) {
        let state = &self.state;
        let parks = state.parks().filter_map(|(id, park)| Some((park.until?, Due::Park(id, park.call))));
        let approvals = state.pending.values().filter(|(_, pending)| pending.kind == PendingKind::Approval);
        let approvals =
            approvals.filter_map(|(id, pending)| Some((pending.expires_at?, Due::Approval(*id, pending.call))));
        let retries = state.retrying.iter().map(|(id, (until, _))| (*until, Due::Retry(*id)));
        let ticks =
            state.schedules.iter().filter_map(|(name, schedule)| Some((schedule.next?, Due::Tick(name.clone()))));
        let mut due: Vec<_> =
            parks.chain(approvals).chain(retries).chain(ticks).filter(|(at, _)| *at <= time).collect();
        due.sort_unstable();
        for (_, due) in due {
            match due {
                Due::Park(id, call) => self.time_out(id, call),
                Due::Approval(id, call) => self.expire_approval(id, call),
                Due::Retry(id) => self.retry(id),
                Due::Tick(name) => self.tick(&name),
            }
        }
    }

    pub(super) fn enforce_time_limits(&mut self) {
        for id in self.state.timed.clone() {
            let overdue = self.state.active(id).filter(|run| time_limit(run).is_some_and(|limit| limit <= self.now));
            if let Some((agent, limit)) =
                overdue.and_then(|run| Some((&run.request.agent, run.request.config.limits.time?)))
            {
                let message = format!("{agent} reached its time limit of {}", humantime::format_duration(limit));
                self.finish_run(id, Outcome::Failed(Failure::new(FailureKind::Limit, message)));
            }
        }
    }

    /// Restarts the clocks of session `id` and those above it, since it is about to have work.
    pub(super) fn resume_clocks(&mut self, id: MemberId) {
        let paused = self.state.lineage(id).filter(|(_, run)| run.outcome.is_none() && run.clock.is_paused());
        Vec::from_iter(paused.map(|(id, _)| id)).into_iter().for_each(|id| self.emit_on_run(id, Event::Resumed));
    }

    /// Stops the clocks of runs that can only wait, and restarts the others.
    pub(super) fn update_pauses(&mut self) {
        let state = &self.state;
        let waits = !(state.pending.is_empty()
            && state.parked.is_empty()
            && state.retrying.is_empty()
            && state.blocked.is_empty());
        let timed_children: Vec<_> = state.timed.iter().copied().filter(|id| !id.is_root()).collect();
        for id in timed_children.into_iter().chain([MemberId::ROOT]) {
            match self.state.active(id).map(|run| run.clock.is_paused()) {
                Some(false) if waits && !self.has_work(id, true) => self.emit_on_run(id, Event::Paused),
                // A body that only replays its steps after waking is no reason to start the clock.
                Some(true) if !waits || self.has_work(id, false) => self.emit_on_run(id, Event::Resumed),
                _ => {}
            }
        }
    }

    /// Whether a request, a tool or a delivery is under way in session `id` or below it, or, if `bodies`, a body runs.
    fn has_work(&self, id: MemberId, bodies: bool) -> bool {
        let Some(run) = self.state.active(id) else { return false };
        let live = self.live.get(&id);
        let is_at_work = |call: &CallRecord| match call.state {
            CallState::Running => self.is_live(id, call.id),
            CallState::Parked => call.park().is_some_and(|park| matches!(park.on, Awaited::Delivery(_))),
            _ => false,
        };
        let own = match run.phase {
            _ if live.is_some_and(|live| live.has_diverged) => false,
            Phase::Preparing | Phase::Ready | Phase::Asking(_) => true,
            Phase::Driving => bodies && !live.is_some_and(|live| live.body_waits),
            Phase::Calling | Phase::Retrying => false,
        };
        own || run
            .open_calls()
            .any(|call| is_at_work(call) || call.child.is_some_and(|child| self.has_work(child, bodies)))
    }
}
