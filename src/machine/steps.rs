//! Deciding on a workflow's steps.

use std::sync::Arc;

use super::state::{CallState, Phase};
use super::{ActorCommand, History, Machine, StepEnd};
use crate::journal::{Approval, CallPlan, Event, WorkflowStep};
use crate::{Attempt, CallId, Failure, FailureKind, MemberId, Outcome};

impl Machine {
    /// Has the body run from its start if it is not running, and starts the steps that it has reached.
    pub(super) fn drive(&mut self, id: MemberId) {
        if let Some(run) = self.run_mut(id).filter(|run| !run.ordered) {
            (run.told, run.body_blocked) = (0, false);
            let earlier = self.history(id).map(History::earlier).unwrap_or_default();
            self.order_once(id, ActorCommand::Drive(earlier));
        }
        self.start_calls(id);
    }

    pub(super) fn handle_step(&mut self, id: MemberId, step: Box<WorkflowStep>, approval: Option<Approval>) {
        let Some(run) = self.run_mut(id) else { return };
        run.body_blocked = false;
        let Some(known) = run.steps.get(&step.key).and_then(|call| run.call(*call)) else {
            let call = CallId { position: self.position + 1, index: 0 };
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
        if self.active(id).is_some_and(|run| run.attempts.iter().all(|known| known.attempt != attempt.attempt)) {
            self.emit_on_run(id, Event::AttemptRecorded(attempt));
        }
    }

    pub(super) fn handle_blocked(&mut self, id: MemberId, heard: u64) {
        if let Some(run) = self.run_mut(id) {
            run.body_blocked = run.told == heard;
        }
    }

    /// Tells a running body how a step ended. A body that starts later asks again.
    pub(super) fn deliver(&mut self, id: MemberId, call: CallId) {
        let running = self.active(id).filter(|run| run.phase == Phase::Driving && run.ordered);
        if let Some((key, end)) = running.and_then(|_| self.step_end(id, call)) {
            self.tell_body(id, ActorCommand::Deliver(key, end));
        }
    }

    /// The name of a workflow's step and how it ended, if it has.
    pub(crate) fn step_end(&self, id: MemberId, call: CallId) -> Option<(Arc<str>, Box<StepEnd>)> {
        let step = self.run(id)?.call(call)?;
        let CallState::Done(result) = &step.state else { return None };
        let (outcome, changes) = step.child_end.as_deref().cloned().unzip();
        let end = StepEnd { result: (**result).clone(), outcome, changes: changes.unwrap_or_default() };
        Some((step.tool.clone(), Box::new(end)))
    }

    pub(super) fn tell_body(&mut self, id: MemberId, command: ActorCommand) {
        if let Some(run) = self.run_mut(id) {
            run.told += 1;
            run.body_blocked = false;
            self.commands.push((id, command));
        }
    }
}
