//! Deciding on a workflow's steps.

use super::run_state::Phase;
use super::{ActorCommand, Machine};
use crate::journal::{Approval, CallPlan, Event, WorkflowStep};
use crate::{Attempt, CallId, Failure, FailureKind, MemberId, Outcome};

impl Machine {
    /// Has the body run from its start if it is not running, and starts the steps that it has reached.
    pub(super) fn drive(&mut self, id: MemberId) {
        if !self.is_ordered(id) {
            let live = self.live_mut(id);
            (live.told, live.body_blocked) = (0, false);
            self.order_once(id, ActorCommand::Drive(self.state.earlier_messages(id)));
        }
        self.start_calls(id);
    }

    pub(super) fn handle_step(&mut self, id: MemberId, step: Box<WorkflowStep>, approval: Option<Approval>) {
        self.live_mut(id).body_blocked = false;
        let Some(run) = self.state.run(id) else { return };
        let Some(known) = run.steps.get(&step.key).and_then(|call| run.call(*call)) else {
            let call = CallId { position: self.state.position + 1, index: 0 };
            self.emit_on_call(id, call, Event::StepOpened(step));
            return approval.into_iter().for_each(|approval| self.hold_unless_waived(id, call, approval));
        };
        let same_kind = match (&known.plan, &step.plan) {
            (CallPlan::Delegate(before), CallPlan::Delegate(now)) => before.agent == now.agent,
            (before, now) => std::mem::discriminant(before) == std::mem::discriminant(now),
        };
        if same_kind && known.input == step.input {
            let call = known.id;
            return self.deliver(id, call);
        }
        let message = format!(
            "the step {:?} of {} was recorded with another input; a workflow must give each step the same input every \
             time it is run, so read clocks, files and random numbers inside a step",
            step.key, run.request.agent
        );
        self.finish_run(id, Outcome::Failed(Failure::new(FailureKind::Definition, message)));
    }

    pub(super) fn handle_attempt(&mut self, id: MemberId, attempt: Box<Attempt>) {
        if self.state.active(id).is_some_and(|run| run.attempts.iter().all(|known| known.attempt != attempt.attempt)) {
            self.emit_on_run(id, Event::AttemptRecorded(attempt));
        }
    }

    pub(super) fn handle_blocked(&mut self, id: MemberId, heard: u64) {
        let live = self.live_mut(id);
        live.body_blocked = live.told == heard;
    }

    /// Tells a running body how a step ended. A body that starts later asks again.
    pub(super) fn deliver(&mut self, id: MemberId, call: CallId) {
        let running = self.state.active(id).filter(|run| run.phase == Phase::Driving && self.is_ordered(id));
        if let Some((key, end)) = running.and_then(|_| self.state.step_end(id, call)) {
            self.tell_body(id, ActorCommand::Deliver(key, end));
        }
    }

    pub(super) fn tell_body(&mut self, id: MemberId, command: ActorCommand) {
        let live = self.live_mut(id);
        (live.told, live.body_blocked) = (live.told + 1, false);
        self.commands.push((id, command));
    }
}
