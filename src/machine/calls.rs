//! Deciding when calls run, and what becomes of them.

use super::limits::levels;
use super::run_state::{CallRecord, CallState};
use super::{ActorCommand, CallOrder, Machine, paging};
use crate::journal::{Approval, CallOutcome, CallPlan, CallResult, Effect, Event};
use crate::{CallId, MemberId, Outcome, Pending};

const REPEAT_REASON: &str = "An earlier call with these arguments was interrupted, and may already have taken effect.";

impl Machine {
    /// Starts the calls that may run now. Of a reply's calls, adjacent reads and delegations overlap, and anything
    /// else runs alone. A workflow's body orders its own steps.
    pub(super) fn start_calls(&mut self, id: MemberId) {
        let Some(run) = self.state.active(id) else { return };
        let children = run.open_calls().filter(|call| call.is_running() && call.is_delegation()).count();
        let mut free_slots = (run.parallel_children as usize).saturating_sub(children);
        let (mut startable, mut sessions) = (Vec::new(), Vec::new());
        for (place, call) in run.open_calls().enumerate() {
            let is_barrier = call.runs_alone() && !run.is_workflow();
            if is_barrier && place > 0 {
                break;
            }
            match (&call.state, &call.plan) {
                (CallState::Ready, CallPlan::Delegate(delegation)) if free_slots > 0 => {
                    let is_first_in_line = delegation.session.as_ref().is_none_or(|name| !sessions.contains(&name));
                    if is_first_in_line && self.state.active(self.session_for(id, call)).is_none() {
                        sessions.extend(&delegation.session);
                        free_slots -= 1;
                        startable.push(call.id);
                    }
                }
                (CallState::Ready, CallPlan::Run { .. }) => startable.push(call.id),
                (CallState::Running, CallPlan::Run { .. }) if !self.is_running(id, call.id) => startable.push(call.id),
                _ => {}
            }
            if is_barrier {
                break;
            }
        }
        startable.into_iter().for_each(|call| self.start_call(id, call));
    }

    fn start_call(&mut self, id: MemberId, call_id: CallId) {
        let Some((run, call)) = self.state.active(id).and_then(|run| Some((run, run.call(call_id)?))) else { return };
        if call.is_running() && call.effect() == Some(Effect::Write) {
            return self.finish_call(id, call_id, CallResult::unknown("it was interrupted by a crash"));
        }
        if let Some(gate) = call.gate.clone().filter(|_| !call.approved) {
            return self.emit_on_call(id, call_id, Event::ApprovalRequested(gate));
        }
        if self.repeats_unknown_write(call) {
            let preview = call.gate.as_ref().and_then(|gate| gate.preview.clone());
            return self.hold(id, call_id, Approval { reason: String::new(), preview });
        }
        if let Some(failure) = self.state.limit_on_call(id).filter(|_| !call.started && !run.is_workflow()) {
            return self.finish_run(id, Outcome::Failed(failure));
        }
        if let CallPlan::Delegate(delegation) = &call.plan
            && run.depth_left < levels(run, delegation.config.workflow)
        {
            let text = "Not run: delegation may go no deeper (limits.depth). Do the task yourself.";
            return self.finish_call(id, call_id, CallResult::new(CallOutcome::Blocked, text));
        }

        let order = call.effect().map(|effect| CallOrder {
            call: call_id,
            span: run.call_span(call_id),
            tool: call.tool.clone(),
            arguments: call.input.text.clone(),
            effect,
        });
        let is_workflow = run.is_workflow();
        self.emit_on_call(id, call_id, Event::CallStarted { call: call_id, tool: call.tool.clone() });
        let Some(order) = order else { return self.start_child(id, call_id) };
        self.live_mut(id).calls.insert(call_id);
        if is_workflow {
            self.tell_body(id, ActorCommand::RunStep(order))
        } else {
            self.commands.push((id, ActorCommand::RunTool(order)))
        }
    }

    /// An approval counts only if the person was told that it may be a repeat.
    fn repeats_unknown_write(&self, call: &CallRecord) -> bool {
        let was_warned = call.gate.as_ref().is_some_and(|gate| gate.may_repeat);
        call.effect() == Some(Effect::Write)
            && !was_warned
            && self
                .state
                .unknown_writes
                .iter()
                .any(|(tool, arguments)| *tool == call.tool && *arguments == call.arguments())
    }

    pub(super) fn hold_unless_waived(&mut self, id: MemberId, call: CallId, approval: Approval) {
        if self.state.active(id).is_some_and(|run| !run.request.options.approve_all) {
            self.hold(id, call, approval);
        }
    }

    fn hold(&mut self, id: MemberId, call_id: CallId, Approval { reason, preview }: Approval) {
        let Some((run, call)) = self.state.active(id).and_then(|run| Some((run, run.call(call_id)?))) else { return };
        let may_repeat = self.repeats_unknown_write(call);
        let pending = Pending {
            call: call_id,
            agent: run.request.agent.clone(),
            path: self.state.path(id),
            tool: call.tool.clone(),
            arguments: call.arguments(),
            reason: if may_repeat { REPEAT_REASON.to_owned() } else { reason },
            may_repeat,
            preview,
        };
        self.emit_on_call(id, call_id, Event::ApprovalRequested(Box::new(pending)));
    }

    pub(super) fn handle_result(&mut self, id: MemberId, call: CallId, result: CallResult) {
        if self.is_running(id, call) {
            self.finish_call(id, call, result);
        }
    }

    pub(super) fn finish_call(&mut self, id: MemberId, call: CallId, mut result: CallResult) {
        if self.state.active(id).is_some_and(|run| !run.is_workflow()) {
            paging::cut(&mut result, call, self.page(id));
        }
        self.finish_call_uncut(id, call, result);
    }

    pub(super) fn finish_call_uncut(&mut self, id: MemberId, call: CallId, result: CallResult) {
        let Some(tool) = self.state.active(id).and_then(|run| run.call(call)).map(|call| call.tool.clone()) else {
            return;
        };
        self.emit_on_call(id, call, Event::CallFinished { call, tool, result: Box::new(result) });
        self.live_mut(id).calls.remove(&call);
        self.deliver(id, call);
    }
}
