//! Firing schedules. They live in their session's journal, so only its one owner can fire a tick.

use std::sync::Arc;

use super::messages::cause_below;
use super::{Machine, derive_id, trace_of};
use crate::journal::{Cause, Event, RunRequest, Schedule, ScheduleState};
use crate::types::id::stable_hash;
use crate::{MemberId, RunId};

impl Machine {
    /// Sets or removes a schedule. One whose times stay the same keeps its next tick.
    pub(super) fn set_schedule(&mut self, name: Arc<str>, schedule: Option<Arc<Schedule>>) {
        let event = match (self.state.schedules.get(&name), schedule) {
            (Some(old), Some(new)) if old.schedule == new => return,
            (old, Some(schedule)) => {
                let kept = old.filter(|old| old.schedule.every == schedule.every).and_then(|old| old.next);
                let next = kept.or(schedule.every.first_after(self.now).ok());
                Event::ScheduleChanged(ScheduleState { schedule, next, last: old.and_then(|old| old.last) })
            }
            (Some(_), None) => Event::ScheduleRemoved { name },
            (None, None) => return,
        };
        self.emit_on_run(MemberId::ROOT, event);
    }

    /// Fires once for all the ticks up to now, unless the schedule's last run is unfinished.
    pub(super) fn tick(&mut self, name: &str) {
        let Some(ScheduleState { schedule, next: Some(due), last }) = self.state.schedules.get(name).cloned() else {
            return;
        };
        let mut unfinished = self.state.request(MemberId::ROOT).into_iter().chain(&self.state.queue);
        let is_skipped = last.is_some_and(|last| unfinished.any(|request| request.first_run() == last.run));
        let seed = stable_hash([self.state.session.key().as_bytes(), name.as_bytes()]);
        let run = RunId(derive_id(RunId(seed), due.0, self.state.position));
        let (name, next) = (schedule.name.clone(), schedule.every.next(due, self.now).ok());
        self.emit_on_run(MemberId::ROOT, Event::ScheduleTicked { name, next, run: (!is_skipped).then_some(run) });
        if !is_skipped {
            let mut request = RunRequest::new(run, schedule.agent.clone(), schedule.input.clone(), trace_of(run));
            (request.options, request.config) =
                (schedule.options.clone(), self.config_for(&request).unwrap_or_default());
            request.cause = Some(Box::new(Cause { schedule: Some(schedule.name.clone()), ..cause_below(&request) }));
            self.submit(Arc::new(request));
        }
    }
}
