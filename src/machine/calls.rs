//! Deciding when calls run, and what becomes of them.

use std::sync::Arc;

use super::limits::{TOO_DEEP, is_too_deep};
use super::run_state::{CallRecord, CallState, RunState};
use super::{ActorCommand, CallEnd, CallOrder, Clearance, Machine, paging};
use crate::journal::{Awaited, CallOutcome, CallPlan, CallResult, Effect, Event, ReplyMode};
use crate::{CallId, MemberId, Outcome};

impl Machine {
    /// Starts the calls that may run now. Of a reply's calls, adjacent reads and delegations overlap, and anything
    /// else runs alone. A workflow's steps start once its body has reached them, and its writes take turns.
    pub(super) fn start_calls(&mut self, id: MemberId) {
        let Some(run) = self.state.active(id) else { return };
        let children = run.open_calls().filter(|call| call.is_running() && call.is_delegation()).count();
        let mut free_slots = (run.parallel_children as usize).saturating_sub(children);
        let mut is_writing =
            run.open_calls().any(|call| call.is_running() && call.is_write() && self.is_live(id, call.id));
        let is_reached = |call: &CallRecord| self.live.get(&id).is_some_and(|live| live.reached.contains_key(&call.id));
        let (mut startable, mut sessions) = (Vec::new(), Vec::new());
        for (place, call) in run.open_calls().enumerate().filter(|(_, call)| !run.is_workflow() || is_reached(call)) {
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
                (CallState::Ready, CallPlan::Run { .. }) if !(is_writing && call.is_write()) => {
                    is_writing |= call.is_write();
                    startable.push(call.id);
                }
                (CallState::Running, CallPlan::Run { .. }) if !self.is_live(id, call.id) => startable.push(call.id),
                _ => {}
            }
            if is_barrier {
                break;
            }
        }
        startable.into_iter().for_each(|call| self.start_call(id, call));
    }

    pub(super) fn start_call(&mut self, id: MemberId, call_id: CallId) {
        let Some((run, call)) = self.state.open_call(id, call_id) else { return };
        if call.is_running() && call.is_write() {
            return self.finish_call(id, call_id, CallResult::unknown("it was interrupted by a crash"));
        }
        if let Some(approval) = self.missing_approval(call) {
            return self.hold(id, call_id, approval);
        }
        if let Some(failure) = self.state.limit_on_call(id).filter(|_| !call.counted && !run.is_workflow()) {
            return self.finish_run(id, Outcome::Failed(failure));
        }
        if is_too_deep(run, &call.plan) {
            let text = format!("Not run: {TOO_DEEP}. Do the task yourself.");
            return self.finish_call(id, call_id, CallResult::new(CallOutcome::Blocked, text));
        }

        let (order, is_workflow) = (self.order_for(run, call), run.is_workflow());
        self.emit_on_call(id, call_id, Event::CallStarted { call: call_id, tool: call.tool.clone() });
        let Some(order) = order else { return self.start_child(id, call_id) };
        let live = self.live_mut(id);
        live.calls.insert(call_id);
        match live.reached.get_mut(&call_id).and_then(Option::take) {
            Some(end) => self.handle_call_end(id, call_id, end),
            None if is_workflow => self.tell_body(id, ActorCommand::RunStep(order)),
            None => self.commands.push((id, ActorCommand::RunTool(order))),
        }
    }

    fn order_for(&self, run: &RunState, call: &CallRecord) -> Option<CallOrder> {
        let resumed = call.waits.as_ref().and_then(|waits| waits.park.as_ref()?.state.clone().zip(waits.woken.clone()));
        // An earlier call of the same reply may have made a link of the path that this one writes.
        let may_have_changed = call.id.position <= self.folded_to || call.id.index > 0;
        let clearance = match (call.approval(), call.approval_request().and_then(|request| request.preview.clone())) {
            _ if call.started => Clearance::Given,
            (Some(decision), Some(preview)) if decision.arguments.is_none() => Clearance::Previewed(preview),
            (None, _) if may_have_changed && !run.request.options.approve_all => Clearance::Stale,
            _ => Clearance::Given,
        };
        Some(CallOrder {
            call: call.id,
            span: run.call_span(call.id),
            tool: call.tool.clone(),
            arguments: call.arguments_text().clone(),
            effect: call.effect()?,
            is_repeatable: !call.is_write(),
            clearance,
            resumed: resumed.map(Arc::new),
        })
    }

    pub(super) fn handle_call_end(&mut self, id: MemberId, call: CallId, end: CallEnd) {
        if !self.live_mut(id).calls.remove(&call) {
            return;
        }
        if let Some(approval) = end.ask_again {
            return self.hold(id, call, approval);
        }
        // A reply that found no turn to join would start a new run, and so take every step again.
        if end.sends.iter().any(|dispatch| dispatch.reply == Some(ReplyMode::Message))
            && self.state.active(MemberId::ROOT).is_some_and(RunState::is_workflow)
        {
            let is_write = self.state.open_call(id, call).is_some_and(|(_, call)| call.is_write());
            let done = if is_write { format!("{}\n", end.result.content.text) } else { String::new() };
            let text =
                format!("{done}No message was sent: a workflow cannot take a later reply. Ask, and wait for it.");
            return self.finish_call(id, call, CallResult::new(CallOutcome::Failed, text));
        }
        let (has_sends, mut asked) = (!end.sends.is_empty(), None);
        for dispatch in end.sends {
            asked = self.send(id, call, dispatch).or(asked);
        }
        match (asked, end.wait) {
            (Some((answer, timeout)), _) => self.park_on(id, call, answer, timeout.map(|timeout| self.now + timeout)),
            (None, Some(wait)) => self.park(id, call, wait),
            (None, None) if has_sends => self.park_on(id, call, Awaited::Delivery(Box::new(end.result)), None),
            (None, None) => self.finish_call(id, call, end.result),
        }
    }

    /// Gives an open call the result that says why it goes no further, and stops what it set going.
    pub(super) fn close_call(&mut self, id: MemberId, call_id: CallId, why: &str) {
        let Some((_, call)) = self.state.open_call(id, call_id) else { return };
        let park = call.park().filter(|_| call.state == CallState::Parked).map(|park| park.on.clone());
        let result = match (&park, call.child) {
            (_, Some(child)) if call.is_running() => return self.finish_run(child, Outcome::Cancelled),
            (Some(Awaited::Delivery(result)), _) => (**result).clone(),
            _ if !call.started => CallResult::new(CallOutcome::NotStarted, format!("Not started: {why} first.")),
            _ if call.effect() == Some(Effect::Write) => CallResult::unknown(why),
            _ => CallResult::new(CallOutcome::Interrupted, format!("Interrupted: {why} part-way.")),
        };
        self.withdraw_ask(id, park);
        self.cancel_job(id, call_id);
        self.finish_call(id, call_id, result);
    }

    pub(super) fn close_calls(&mut self, id: MemberId) {
        let open: Vec<_> = self.state.active(id).iter().flat_map(|run| run.open_calls()).map(|call| call.id).collect();
        open.into_iter().for_each(|call| self.close_call(id, call, "the run was stopped"));
    }

    pub(super) fn finish_call(&mut self, id: MemberId, call_id: CallId, mut result: CallResult) {
        if let Some((run, call)) = self.state.open_call(id, call_id).filter(|(run, _)| !run.is_workflow()) {
            if result.then.is_some() && run.after_calls.is_some() {
                result.then = None;
                result.content.text =
                    format!("{}\n[Another call of this reply decides how the run goes on.]", result.content.text)
                        .into();
            }
            if let Some((arguments, decision)) =
                call.approval().and_then(|decision| decision.arguments.as_ref().zip(Some(decision)))
            {
                let reason =
                    decision.reason.as_ref().map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
                let note = format!("[A person approved this call only with the arguments {arguments}.{reason}]");
                result.content.text = format!("{note}\n{}", result.content.text).into();
            }
            paging::cut(&mut result, call_id, self.page(id));
        }
        self.finish_call_uncut(id, call_id, result);
    }

    pub(super) fn finish_call_uncut(&mut self, id: MemberId, call: CallId, result: CallResult) {
        let Some(tool) = self.state.open_call(id, call).map(|(_, call)| call.tool.clone()) else { return };
        self.emit_on_call(id, call, Event::CallFinished { call, tool, result: Box::new(result) });
        let live = self.live_mut(id);
        live.calls.remove(&call);
        live.reached.remove(&call);
        self.deliver(id, call);
    }
}
