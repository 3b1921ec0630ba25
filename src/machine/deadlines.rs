//! Time limits, and the pauses that do not count against them.

use super::Machine;
use super::run_state::{Phase, RunState};
use crate::journal::Event;
use crate::{Failure, FailureKind, MemberId, Outcome, Timestamp};

fn deadline(run: &RunState) -> Option<Timestamp> {
    run.request.config.limits.time.filter(|_| !run.clock.is_paused()).map(|limit| run.clock.origin + limit)
}

impl Machine {
    /// When [`advance`](Self::advance) must be called even if nothing happens.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        self.state.timed.iter().filter_map(|id| deadline(self.state.active(*id)?)).min()
    }

    pub(super) fn enforce_deadlines(&mut self) {
        for id in self.state.timed.clone() {
            let overdue =
                self.state.active(id).filter(|run| deadline(run).is_some_and(|deadline| deadline <= self.now));
            if let Some((agent, limit)) =
                overdue.and_then(|run| Some((&run.request.agent, run.request.config.limits.time?)))
            {
                let message = format!("{agent} reached its time limit of {}", humantime::format_duration(limit));
                self.finish_run(id, Outcome::Failed(Failure::new(FailureKind::Limit, message)));
            }
        }
    }

    /// Stops the clocks of runs that can only wait for a person, and restarts the others.
    pub(super) fn update_pauses(&mut self) {
        let timed_children: Vec<_> = self.state.timed.iter().copied().filter(|id| !id.is_root()).collect();
        for id in timed_children.into_iter().chain([MemberId::ROOT]) {
            let Some(run) = self.state.active(id) else { continue };
            let stuck = !self.state.pending.is_empty() && !self.has_work(id);
            if stuck && !run.clock.is_paused() {
                self.emit_on_run(id, Event::Paused);
            } else if !stuck && run.clock.is_paused() && (self.has_leaf_work(id) || self.state.pending.is_empty()) {
                self.emit_on_run(id, Event::Resumed);
            }
        }
    }

    fn has_work(&self, id: MemberId) -> bool {
        let is_blocked = |id| self.live.get(&id).is_some_and(|live| live.body_blocked);
        self.any_below(id, &|id, run| run.phase == Phase::Driving && !is_blocked(id)) || self.has_leaf_work(id)
    }

    /// Whether a request or tool is under way. A body that only replays its steps after waking is not that.
    fn has_leaf_work(&self, id: MemberId) -> bool {
        self.any_below(id, &|_, run| match run.phase {
            Phase::Preparing | Phase::Ready | Phase::Asking(_) => true,
            Phase::Calling | Phase::Driving => run.open_calls().any(|call| call.is_running() && !call.is_delegation()),
        })
    }

    fn any_below(&self, id: MemberId, test: &dyn Fn(MemberId, &RunState) -> bool) -> bool {
        self.state.active(id).is_some_and(|run| {
            test(id, run) || run.open_calls().filter_map(|call| call.child).any(|child| self.any_below(child, test))
        })
    }
}
