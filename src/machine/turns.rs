//! Deciding on model requests and their replies.

use std::sync::Arc;

use super::state::RunState;
use super::{ActorCommand, Ask, CheckedReply, Machine, Planned, Verdict};
use crate::journal::{CallPlan, Event};
use crate::{CallId, Failure, FailureKind, MemberId, Outcome, Part, SpanId};

impl Machine {
    /// Allows for one more request, or ends the run if a limit forbids it.
    pub(super) fn start_turn(&mut self, id: MemberId) {
        let Some(run) = self.active(id) else { return };
        match self.limit_on_turn(id) {
            Some(failure) => self.finish_run(id, Outcome::Failed(failure)),
            None => self.emit(id, self.next_span(run.request.run), Event::TurnStarted),
        }
    }

    /// The limit that forbids session `id` another request.
    pub(crate) fn limit_on_turn(&self, id: MemberId) -> Option<Failure> {
        self.lineage(id).find_map(|(_, above)| spent_budget(above)).or_else(|| spent_turns(self.active(id)?))
    }

    pub(super) fn ask(&mut self, id: MemberId, span: SpanId) {
        if let Some(ask) = self.active(id).filter(|run| !run.ordered).and_then(|_| self.ask_of(id, span)) {
            self.order_once(id, ActorCommand::Ask(Box::new(ask)));
        }
    }

    /// What session `id`'s turn under `span` needs to know.
    pub(crate) fn ask_of(&self, id: MemberId, span: SpanId) -> Option<Ask> {
        let (run, history) = self.active(id).zip(self.history(id))?;
        Some(Ask {
            span,
            history: history.transcript.clone(),
            tools: run.tools.clone(),
            overflows: history.overflows.clone(),
            sources: history.sources.len(),
            corrections: run.corrections,
        })
    }

    pub(super) fn handle_reply(&mut self, id: MemberId, span: SpanId, checked: CheckedReply) {
        let CheckedReply { manifest, record, mut parts, verdict, page } = checked;
        if !self.manifests.contains(&manifest.hash) {
            self.emit(id, span, Event::ManifestRecorded { manifest });
        }
        if let Some(run) = self.run_mut(id) {
            run.page = page;
        }
        match verdict {
            Verdict::Fail(failure) => {
                self.emit(id, span, Event::ReplyDiscarded { reason: failure.kind.to_string(), record });
                self.finish_run(id, Outcome::Failed(failure));
            }
            Verdict::Correct(feedback) => {
                let reply = if parts.is_empty() {
                    Event::ReplyDiscarded { reason: "empty".to_owned(), record }
                } else {
                    Event::Replied { parts: parts.into(), plans: Vec::new(), record }
                };
                self.emit(id, span, reply);
                self.emit_on_run(id, Event::Corrected { feedback: feedback.into() });
            }
            Verdict::Answer(answer) => {
                self.emit(id, span, Event::Replied { parts: parts.into(), plans: Vec::new(), record });
                // Steering that came during the request has not been heard yet.
                let can_listen = self.active(id).is_some_and(|run| run.speaks_for_root && has_turns_left(run));
                if !can_listen || self.active(MemberId::ROOT).is_none_or(|root| root.steers.is_empty()) {
                    self.finish_run(id, Outcome::Completed(answer));
                }
            }
            Verdict::Calls(planned) => {
                let position = self.position + 1;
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
                    || self.history(id).is_some_and(|h| h.has_wire_id(wire_id))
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

fn has_turns_left(run: &RunState) -> bool {
    run.turns < run.request.config.max_turns
}

fn spent_turns(run: &RunState) -> Option<Failure> {
    let (agent, turns) = (&run.request.agent, run.turns);
    let message = || format!("{agent} had no answer after {turns} turns; raise max_turns");
    (!has_turns_left(run)).then(|| Failure::new(FailureKind::MaxTurns, message()))
}

/// The limit of `run` that forbids another request.
fn spent_budget(run: &RunState) -> Option<Failure> {
    let limits = run.request.config.limits;
    let spent = if let Some(limit) = limits.model_calls.filter(|limit| run.requests >= *limit) {
        format!("{limit} model calls (limits.model_calls)")
    } else if let Some(limit) = limits.total_tokens.filter(|limit| run.usage.total_tokens >= *limit) {
        format!("{limit} tokens (limits.total_tokens)")
    } else {
        // A cost that has become unknown cannot be shown to be within the limit.
        format!("{} (limits.cost)", limits.cost.filter(|limit| run.usage.cost.is_none_or(|cost| cost >= *limit))?)
    };
    Some(Failure::new(FailureKind::Limit, format!("{} reached its limit of {spent}", run.request.agent)))
}
