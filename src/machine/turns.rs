//! Deciding on model requests and their replies.

use std::sync::Arc;

use super::{ActorCommand, CheckedReply, Machine, Planned, Verdict};
use crate::journal::{CallPlan, DiscardReason, Event};
use crate::machine::limits::has_turns_left;
use crate::{CallId, MemberId, Outcome, Part, SpanId};

impl Machine {
    /// Allows for one more request, or ends the run if a limit forbids it.
    pub(super) fn start_turn(&mut self, id: MemberId) {
        let Some(run) = self.state.active(id) else { return };
        match self.state.limit_on_turn(id) {
            Some(failure) => self.finish_run(id, Outcome::Failed(failure)),
            None => self.emit(id, self.next_span(run.request.run), Event::TurnStarted),
        }
    }

    pub(super) fn ask(&mut self, id: MemberId, span: SpanId) {
        if let Some(ask) = (!self.is_ordered(id)).then(|| self.state.ask_of(id, span)).flatten() {
            self.order_once(id, ActorCommand::Ask(Box::new(ask)));
        }
    }

    pub(super) fn handle_reply(&mut self, id: MemberId, span: SpanId, checked: CheckedReply) {
        let CheckedReply { manifest, record, mut parts, verdict, page } = checked;
        if !self.state.manifests.contains(&manifest.hash) {
            self.emit(id, span, Event::ManifestRecorded { manifest });
        }
        self.live_mut(id).page = Some(page);
        match verdict {
            Verdict::Fail(failure) => {
                self.emit(id, span, Event::ReplyDiscarded { reason: DiscardReason::Failed(failure.kind), record });
                self.finish_run(id, Outcome::Failed(failure));
            }
            Verdict::Correct(feedback) => {
                let reply = if parts.is_empty() {
                    Event::ReplyDiscarded { reason: DiscardReason::Empty, record }
                } else {
                    Event::Replied { parts: parts.into(), plans: Vec::new(), record }
                };
                self.emit(id, span, reply);
                self.emit_on_run(id, Event::Corrected { feedback: feedback.into() });
            }
            Verdict::Answer(answer) => {
                self.emit(id, span, Event::Replied { parts: parts.into(), plans: Vec::new(), record });
                // Steering that came during the request has not been heard yet.
                let can_listen =
                    self.state.active(id).is_some_and(|run| run.relation.is_steered() && has_turns_left(run));
                if !can_listen || self.state.active(MemberId::ROOT).is_none_or(|root| root.steers.is_empty()) {
                    self.finish_run(id, Outcome::Completed(answer));
                }
            }
            Verdict::Calls(planned) => {
                let position = self.state.position + 1;
                self.make_wire_ids_unique(id, position, &mut parts);
                let plans = planned.iter().map(|planned| match planned {
                    Planned::Start(plan, _) => plan.clone(),
                    Planned::Settled(_) => CallPlan::Settled,
                });
                self.emit(id, span, Event::Replied { parts: parts.into(), plans: plans.collect(), record });
                for (index, planned) in (0..).zip(planned) {
                    let call = CallId { position, index };
                    match planned {
                        Planned::Settled(result) => self.finish_call_uncut(id, call, result),
                        Planned::Start(_, Some(approval)) => self.hold_unless_waived(id, call, approval),
                        Planned::Start(_, None) => {}
                    }
                }
            }
        }
    }

    fn make_wire_ids_unique(&self, id: MemberId, position: u64, parts: &mut [Part]) {
        let mut earlier: Vec<Arc<str>> = Vec::new();
        for part in parts {
            let Part::Call(call) = part else { continue };
            let is_taken = |wire_id: &Arc<str>| {
                wire_id.is_empty()
                    || earlier.contains(wire_id)
                    || self.state.history(id).is_some_and(|h| h.has_wire_id(wire_id))
            };
            // A forked history can hold ids that were minted at the same position of another journal.
            let mut minted = (0..).map(|n| Arc::from(format!("call_{position}_{}", earlier.len() + n)));
            if is_taken(&call.id) {
                call.id = minted.find(|wire_id| !is_taken(wire_id)).unwrap_or_default();
            }
            earlier.push(call.id.clone());
        }
    }
}
