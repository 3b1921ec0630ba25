//! Deciding on model requests and their replies.

use std::sync::Arc;

use super::{ActorCommand, CheckedReply, Machine, Planned, Verdict};
use crate::journal::{AfterCalls, CallPlan, DiscardReason, Event, Intervention, Manifest};
use crate::machine::limits::has_turns_left;
use crate::{CallId, FailureKind, MemberId, Outcome, Part, SpanId};

impl Machine {
    /// Allows for one more request, unless a tool has decided otherwise or a limit forbids it.
    pub(super) fn start_turn(&mut self, id: MemberId) {
        let Some((run, after_calls)) =
            self.state.active(id).map(|run| (run.request.run, run.after_calls.as_deref().cloned()))
        else {
            return;
        };
        match (after_calls, self.state.limit_on_turn(id)) {
            (Some(AfterCalls::Finish(answer)), _) => self.finish_run(id, Outcome::Completed(answer)),
            (_, Some(failure)) => self.fail_run(id, failure),
            (Some(AfterCalls::HandOff(to)), None) => {
                self.emit_on_run(id, Event::HandedOff { to });
                self.stop_actors(id);
            }
            (None, None) => {
                self.join_replies(id);
                self.emit(id, self.next_span(run), Event::TurnStarted);
            }
        }
    }

    pub(super) fn ask(&mut self, id: MemberId, span: SpanId) {
        if let Some(order) = (!self.is_ordered(id)).then(|| self.state.turn_order(id, span)).flatten() {
            self.order_once(id, ActorCommand::TakeTurn(Box::new(order)));
        }
    }

    pub(super) fn record_manifest(&mut self, id: MemberId, span: SpanId, manifest: Arc<Manifest>) {
        if !self.state.manifests.contains(&manifest.hash) {
            self.emit(id, span, Event::ManifestRecorded { manifest });
        }
    }

    pub(super) fn handle_reply(&mut self, id: MemberId, span: SpanId, checked: CheckedReply) {
        let CheckedReply { manifest, record, mut parts, verdict, interventions, page } = checked;
        self.record_manifest(id, span, manifest);
        self.live_mut(id).page = Some(page);
        match verdict {
            Verdict::Fail(failure) => {
                let text = if failure.kind == FailureKind::Guardrail { String::new() } else { Part::text_of(&parts) };
                self.emit(
                    id,
                    span,
                    Event::ReplyDiscarded { reason: DiscardReason::Failed(failure.kind), text, record },
                );
                self.fail_run(id, failure);
            }
            Verdict::Correct(feedback) => {
                let reply = if parts.is_empty() {
                    Event::ReplyDiscarded { reason: DiscardReason::Empty, text: String::new(), record }
                } else {
                    Event::Replied { parts: parts.into(), plans: Vec::new(), record }
                };
                self.emit(id, span, reply);
                self.emit_on_run(id, Event::Corrected { feedback: feedback.into() });
            }
            Verdict::Answer(answer) => {
                self.emit(id, span, Event::Replied { parts: parts.into(), plans: Vec::new(), record });
                // Steering that came during the request has not been heard yet.
                let can_listen = self.state.active(id).is_some_and(has_turns_left);
                if !can_listen || self.state.steered_through(id).next().is_none() {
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
                for (index, intervention) in interventions {
                    let call = CallId { position, index };
                    self.emit_on_call(
                        id,
                        call,
                        Event::Intervened(Box::new(Intervention { call: Some(call), ..intervention })),
                    );
                }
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
