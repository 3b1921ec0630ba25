//! Time limits, and the pauses that do not count against them.

use std::time::Duration;

use super::Machine;
use super::state::{Phase, RunState};
use crate::journal::Event;
use crate::{Failure, FailureKind, MemberId, Outcome, Timestamp};

/// How long a run has been at work.
#[derive(Debug)]
pub(super) struct WorkClock {
    /// When it would have started had it never stood still.
    origin: Timestamp,
    stopped: Option<Timestamp>,
}

impl WorkClock {
    pub(super) fn started(at: Timestamp) -> Self {
        Self { origin: at, stopped: None }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.stopped.is_some()
    }

    pub(super) fn stop(&mut self, at: Timestamp) {
        self.stopped.get_or_insert(at);
    }

    pub(super) fn go_on(&mut self, at: Timestamp) {
        if let Some(stopped) = self.stopped.take() {
            self.skip(at.since(stopped));
        }
    }

    pub(super) fn skip(&mut self, gap: Duration) {
        if !self.is_paused() {
            self.origin = self.origin + gap;
        }
    }
}

fn deadline(run: &RunState) -> Option<Timestamp> {
    run.request.config.limits.time.filter(|_| !run.clock.is_paused()).map(|limit| run.clock.origin + limit)
}

impl Machine {
    /// When [`advance`](Self::advance) must be called even if nothing happens.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        self.timed.iter().filter_map(|id| deadline(self.active(*id)?)).min()
    }

    pub(super) fn enforce_deadlines(&mut self) {
        for id in self.timed.clone() {
            let overdue = self.active(id).filter(|run| deadline(run).is_some_and(|deadline| deadline <= self.now));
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
        let timed_children: Vec<_> = self.timed.iter().copied().filter(|id| !id.is_root()).collect();
        for id in timed_children.into_iter().chain([MemberId::ROOT]) {
            let Some(run) = self.active(id) else { continue };
            let stuck = !self.pending.is_empty() && !self.has_work(run);
            if stuck && !run.clock.is_paused() {
                self.emit_on_run(id, Event::Paused);
            } else if !stuck && run.clock.is_paused() && (self.has_leaf_work(run) || self.pending.is_empty()) {
                self.emit_on_run(id, Event::Resumed);
            }
        }
    }

    fn has_work(&self, run: &RunState) -> bool {
        self.any_below(run, |run| run.phase == Phase::Driving && !run.body_blocked) || self.has_leaf_work(run)
    }

    /// Whether a request or tool is under way. A body that only replays its steps after waking is not that.
    fn has_leaf_work(&self, run: &RunState) -> bool {
        self.any_below(run, |run| match run.phase {
            Phase::Preparing | Phase::Ready | Phase::Asking(_) => true,
            Phase::Calling | Phase::Driving => run.open_calls().any(|call| call.is_running() && !call.is_delegation()),
        })
    }

    fn any_below(&self, run: &RunState, test: fn(&RunState) -> bool) -> bool {
        test(run)
            || run.open_calls().filter_map(|call| self.active(call.child?)).any(|child| self.any_below(child, test))
    }
}
