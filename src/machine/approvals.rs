//! Holding calls for a person, and acting on what they decide.

use super::Machine;
use super::run_state::CallRecord;
use crate::journal::{Approval, CallOutcome, CallPlan, CallResult, Decision, Event};
use crate::types::arguments::Arguments;
use crate::{CallId, MemberId, Pending, PendingKind, Timestamp};

const REPEAT_REASON: &str = "An earlier call with these arguments was interrupted, and may already have taken effect.";

impl Machine {
    /// The approval that a call still needs: one that it was asked for before its run was reopened, or one for a write
    /// that may have been made already. For that, an approval counts only if the person was told so.
    pub(super) fn missing_approval(&self, call: &CallRecord) -> Option<Approval> {
        let was_warned = call.approval_request().is_some_and(|request| request.may_repeat);
        let is_missing =
            (call.approval_request().is_some() && call.approval().is_none()) || (!was_warned && self.may_repeat(call));
        let again = |request: &Pending| Approval {
            reason: request.reason.clone(),
            preview: request.preview.clone(),
            timeout: request.expires_at.map(|expiry| expiry.since(request.requested_at)),
            approvers: request.approvers.clone(),
            schema: request.schema.clone(),
        };
        let first = || match &call.plan {
            CallPlan::Run { approvers, .. } => Approval { approvers: approvers.clone(), ..Approval::default() },
            CallPlan::Delegate(_) | CallPlan::Settled => Approval::default(),
        };
        is_missing.then(|| call.approval_request().map_or_else(first, again))
    }

    fn may_repeat(&self, call: &CallRecord) -> bool {
        let mut same_tool = self.state.unknown_writes.iter().filter(|(tool, _)| *tool == call.tool);
        call.is_write() && !call.started && same_tool.any(|(_, arguments)| *arguments == call.arguments())
    }

    pub(super) fn hold_unless_waived(&mut self, id: MemberId, call: CallId, approval: Approval) {
        if self.state.active(id).is_some_and(|run| !run.request.options.approve_all) {
            self.hold(id, call, approval);
        }
    }

    pub(super) fn hold(&mut self, id: MemberId, call_id: CallId, approval: Approval) {
        let Some((_, call)) = self.state.open_call(id, call_id) else { return };
        let may_repeat = self.may_repeat(call) || call.approval_request().is_some_and(|request| request.may_repeat);
        let Approval { reason, preview, timeout, approvers, schema } = approval;
        let pending = Pending {
            preview,
            may_repeat,
            expires_at: timeout.map(|timeout| self.now + timeout),
            approvers,
            schema,
            ..self.pending(id, call, PendingKind::Approval, if may_repeat { REPEAT_REASON.to_owned() } else { reason })
        };
        self.emit_on_call(id, call_id, Event::ApprovalRequested(Box::new(pending)));
    }

    pub(super) fn pending(&self, id: MemberId, call: &CallRecord, kind: PendingKind, reason: String) -> Pending {
        Pending {
            kind,
            call: call.id,
            agent: self.state.speaker(id).cloned().unwrap_or_default(),
            path: self.state.path(id).into_iter().map(|run| run.speaker).collect(),
            tool: call.tool.clone(),
            arguments: Arguments::of_json(call.arguments_text(), call.arguments()),
            reason,
            may_repeat: false,
            preview: None,
            requested_at: self.now,
            expires_at: None,
            approvers: Vec::new(),
            schema: None,
        }
    }

    /// The session of a call that waits for this kind of word from a person.
    pub(super) fn pending_in(&self, call: CallId, kind: PendingKind) -> Option<MemberId> {
        self.state.pending.get(&call).filter(|(_, pending)| pending.kind == kind).map(|(id, _)| *id)
    }

    pub(super) fn decide(&mut self, call: CallId, decision: Decision, at: Timestamp) {
        let Some(id) = self.pending_in(call, PendingKind::Approval) else { return };
        self.resume_clocks(id);
        let reason = decision.reason.as_ref().map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
        let denial = (!decision.approved).then(|| format!("A person denied this call, so it did not run.{reason}"));
        self.emit_on_call(
            id,
            call,
            Event::ApprovalDecided { call, decision, decided_at: Some(at).filter(|at| at.0 > 0) },
        );
        denial.into_iter().for_each(|text| self.finish_call(id, call, CallResult::new(CallOutcome::Denied, text)));
    }

    pub(super) fn expire_approval(&mut self, id: MemberId, call: CallId) {
        self.resume_clocks(id);
        let text = "The request for approval expired before anyone decided, so the call did not run.";
        self.finish_call(id, call, CallResult::new(CallOutcome::Expired, text));
    }
}
