//! Deciding on a workflow's steps.

use super::run_state::Phase;
use super::{ActorCommand, BodyEvent, Machine, ReachedStep};
use crate::journal::{CallPlan, CallResult, Event};
use crate::{CallId, MemberId};

impl Machine {
    /// Has the body run from its start if it is not running, and starts the steps that it has reached.
    pub(super) fn drive(&mut self, id: MemberId) {
        if !self.is_ordered(id) {
            let open = self.state.active(id).into_iter().flat_map(|run| run.open_calls());
            let interrupted: Vec<_> =
                open.filter(|step| step.is_running() && step.is_write()).map(|step| step.id).collect();
            interrupted.into_iter().for_each(|step| self.start_call(id, step));
            let live = self.live_mut(id);
            (live.told, live.body_waits) = (0, false);
            live.reached.clear();
            self.order_once(id, ActorCommand::Drive(Box::new(self.state.body_start(id))));
        }
        self.start_calls(id);
    }

    pub(super) fn handle_body(&mut self, id: MemberId, events: Vec<BodyEvent>, heard: Option<u64>) {
        for event in events {
            match event {
                BodyEvent::CaughtUp => self.unblock(id),
                BodyEvent::Reached(reached) => self.reach_step(id, *reached),
                BodyEvent::Ended(call, end) => self.handle_call_end(id, call, *end),
                BodyEvent::Abandoned(key) => self.abandon_step(id, &key),
                BodyEvent::Attempted(attempt) => {
                    if self
                        .state
                        .active(id)
                        .is_some_and(|run| run.attempts.iter().all(|known| known.attempt != attempt.attempt))
                    {
                        self.emit_on_run(id, Event::AttemptRecorded(attempt));
                    }
                }
            }
        }
        let live = self.live_mut(id);
        live.body_waits = heard == Some(live.told);
        self.mark_dirty(id);
    }

    fn reach_step(&mut self, id: MemberId, ReachedStep { step, approval, end }: ReachedStep) {
        let known = self.state.run(id).and_then(|run| run.steps.get(&step.key).copied());
        let call = known.unwrap_or(CallId { position: self.state.position + 1, index: 0 });
        if known.is_none() {
            let is_marker = step.plan == CallPlan::Settled;
            self.emit_on_call(id, call, Event::StepOpened(Box::new(step)));
            if is_marker {
                return self.finish_call(id, call, CallResult::default());
            }
        }
        let Some((_, open)) = self.state.open_call(id, call) else { return };
        // A deploy may have added the need for approval while the step waited its turn.
        let approval = approval.filter(|_| !open.started && open.approval_request().is_none());
        self.live_mut(id).reached.insert(call, end);
        approval.into_iter().for_each(|approval| self.hold_unless_waived(id, call, approval));
    }

    fn abandon_step(&mut self, id: MemberId, key: &str) {
        let Some(call) = self.state.run(id).and_then(|run| run.steps.get(key).copied()) else { return };
        self.emit_on_call(id, call, Event::StepAbandoned { call });
        self.close_call(id, call, "the workflow dropped it");
        self.match_signals();
    }

    /// Tells a running body how a step ended. A body that starts later is given it then.
    pub(super) fn deliver(&mut self, id: MemberId, call: CallId) {
        let running = self.state.active(id).filter(|run| run.phase == Phase::Driving && self.is_ordered(id));
        if let Some((key, end)) = running.and_then(|_| self.state.step_end(id, call)) {
            self.tell_body(id, ActorCommand::Deliver(key, end));
        }
    }

    pub(super) fn tell_body(&mut self, id: MemberId, command: ActorCommand) {
        let live = self.live_mut(id);
        (live.told, live.body_waits) = (live.told + 1, false);
        self.commands.push((id, command));
    }
}
