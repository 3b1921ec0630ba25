//! Taking a recorded turn again.

use std::sync::Arc;

use serde_json::Value;

use super::difference::Mismatch;
use super::stand_in::RecordedModel;
use crate::agent::AgentScope;
use crate::journal::{CallOutcome, CallPlan, CallResult, Entry, Event, Manifest, RunRequest};
use crate::machine::{CheckedReply, Input, Planned, TurnOrder, Verdict};
use crate::model::ModelInfo;
use crate::turn::Turns;
use crate::{CallId, Failure, Part, RunContext};

const ACCEPTED: &str = "the answer is accepted";

/// Today's agent in one recorded run.
pub(super) struct AgentReplay {
    turns: Turns,
    model: Arc<RecordedModel>,
    approves_all: bool,
    guards_calls: bool,
}

impl AgentReplay {
    pub(super) fn new(scope: &AgentScope, request: &Arc<RunRequest>, context: RunContext) -> Result<Self, Mismatch> {
        let own = scope.linked().agent.model().map(|model| model.info().clone());
        let info = request.options.model.clone().map(ModelInfo::new).or(own).unwrap_or_else(|| ModelInfo::new(""));
        let model = Arc::new(RecordedModel { info, reply: Default::default() });
        Ok(Self {
            turns: Turns::new(scope.clone(), request.clone(), context, model.clone()).map_err(failed_request)?,
            model,
            approves_all: request.options.approve_all,
            guards_calls: scope.chain().any(|agent| !agent.call_guardrails.is_empty()),
        })
    }

    /// Compares the request for `reply`, and what is made of it. `later` has the entries that follow it.
    pub(super) async fn check(
        &mut self,
        order: &TurnOrder,
        manifest: Option<&Manifest>,
        reply: &Entry,
        later: &[Arc<Entry>],
    ) -> Result<(), Mismatch> {
        let (parts, plans) = if let Event::Replied { parts, plans, .. } = &reply.event {
            (&parts[..], &plans[..])
        } else {
            Default::default()
        };
        *self.model.reply.lock() = parts.to_vec();
        let Input::Replied(checked) = self.turns.take(order, &()).await.map_err(failed_request)? else {
            return Err(Mismatch::new("the request", "the history is sent as it is", "the history is shortened first"));
        };
        let CheckedReply { manifest: today, verdict, .. } = *checked;
        if let Some(recorded) = manifest.filter(|recorded| recorded.hash != today.hash) {
            // The first release sorted the keys of every schema.
            let (recorded, is_sorted) =
                (describe(recorded, false), describe(recorded, false) == describe(recorded, true));
            Mismatch::unless_equal("the request", recorded, describe(&today, is_sorted))?;
        }
        let today = match verdict {
            // The words of a discarded reply are not recorded, so it cannot be judged again.
            _ if parts.is_empty() => return Ok(()),
            Verdict::Calls(planned) => return self.check_calls(order, reply.position, parts, plans, &planned, later),
            Verdict::Answer(_) => ACCEPTED.to_owned(),
            Verdict::Correct(feedback) => format!("the answer is sent back: {feedback}"),
            Verdict::Fail(failure) => format!("the run fails: {failure}"),
        };
        let recorded = match later.first().map(|entry| &entry.event) {
            Some(Event::Corrected { feedback }) => format!("the answer is sent back: {feedback}"),
            Some(_) => ACCEPTED.to_owned(),
            None => return Ok(()),
        };
        Mismatch::unless_equal("the verdict on the answer", recorded, today)
    }

    fn check_calls(
        &self,
        order: &TurnOrder,
        position: u64,
        parts: &[Part],
        plans: &[CallPlan],
        planned: &[Planned],
        later: &[Arc<Entry>],
    ) -> Result<(), Mismatch> {
        // Refusals and requests for approval come right after their reply, in the order of its calls.
        let intervention = |entry: &'_ Arc<Entry>| {
            if let Event::Intervened(done) = &entry.event { Some((done.call, done.is_block())) } else { None }
        };
        let interventions: Vec<_> = later.iter().map_while(intervention).collect();
        let mut later = later.iter().skip(interventions.len()).map(|entry| &entry.event).peekable();
        for (index, (call, (plan, planned))) in (0..).zip(Part::calls_of(parts).zip(plans.iter().zip(planned))) {
            let id = CallId { position, index };
            let next = later.next_if(|event| {
                event.pending().is_some_and(|pending| pending.call == id)
                    || event.result().is_some_and(|(call, _)| call == id && *plan == CallPlan::Settled)
            });
            let asks_today = matches!(planned, Planned::Start(_, Some(_))) && !self.approves_all;
            let today = match planned {
                Planned::Start(plan, _) => started(plan, asks_today),
                Planned::Settled(result) => settled(result),
            };
            let recorded = match (next.and_then(Event::result), next.and_then(Event::pending)) {
                // Guardrails do not run, so their recorded verdicts stand.
                (Some((_, result)), _) if self.guards_calls && result.by_guardrail => continue,
                // So do those of middleware, which may also have taken the tool out of the request.
                (Some(_), _) if interventions.contains(&(Some(id), true)) => continue,
                (Some((_, result)), _) if result.outcome == CallOutcome::Blocked && order.history.edits.is_some() => {
                    continue;
                }
                (Some((_, result)), _) => settled(result),
                (_, Some(pending)) => started(plan, asks_today || !pending.may_repeat),
                _ if later.peek().is_none() => continue,
                _ => started(plan, false),
            };
            Mismatch::unless_equal(format!("the call {} {}", call.name, call.arguments), recorded, today)?;
        }
        Ok(())
    }
}

fn failed_request(failure: Failure) -> Mismatch {
    Mismatch::new("the request", "it is sent", format!("the run fails: {failure}"))
}

fn started(plan: &CallPlan, asks: bool) -> String {
    let action = if matches!(plan, CallPlan::Delegate(_)) { "it goes to a worker" } else { "it runs" };
    format!("{action} {}", if asks { "once a person approves" } else { "without approval" })
}

fn settled(result: &CallResult) -> String {
    match result.outcome {
        CallOutcome::Invalid | CallOutcome::Blocked => format!("it is refused: {}", result.content.text),
        _ => "the runtime answers it".to_owned(),
    }
}

fn describe(Manifest { model, system, tools, .. }: &Manifest, sort: bool) -> String {
    let ordered = |mut schema: Value| {
        if sort {
            schema.sort_all_objects();
        }
        schema
    };
    let tools = tools
        .iter()
        .map(|tool| format!("\ntool {}: {}\n{:#}", tool.name, tool.description, ordered(tool.parameters.clone())));
    // An output schema is the last line of the instructions.
    let (start, last) = system.split_at(system.rfind('\n').map_or(0, |at| at + 1));
    let last = serde_json::from_str(last)
        .ok()
        .filter(|_| sort)
        .map_or_else(|| last.to_owned(), |schema| ordered(schema).to_string());
    format!("model: {model}\ninstructions:\n{start}{last}{}", tools.collect::<String>())
}
