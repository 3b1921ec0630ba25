//! What happens to a run's input before the model sees it.

use super::all_tools;
use crate::agent::AgentScope;
use crate::context::{Lookup, gather, select_tools};
use crate::guardrail::check_all;
use crate::journal::{Accepted, RunRequest};
use crate::{Failure, FailureKind, RunContext};

const DEFAULT_CONTEXT_BUDGET: u64 = 4000;

/// Passes input by the guardrails of the run's agent, and of the one that speaks for it.
pub(crate) async fn guard_input(scope: &AgentScope, run: &RunContext, text: &str) -> Result<(), String> {
    for linked in scope.lead_and_speaker() {
        check_all(&linked.agent.0.input_guardrails, text, run).await?;
    }
    Ok(())
}

/// Passes a run's input by those guardrails, and another agent's message by the schema too.
pub(crate) async fn check_input(scope: &AgentScope, request: &RunRequest, run: &RunContext) -> Result<(), Failure> {
    let is_message = request.cause.as_ref().is_some_and(|cause| cause.sender.is_some() && !cause.is_reply);
    let lead = scope.lead_and_speaker().next().filter(|_| is_message);
    lead.map_or(Ok(()), |lead| lead.check_input(&request.input.text))
        .map_err(|problem| Failure::new(FailureKind::Guardrail, problem))?;
    let blocked = |reason| Failure::new(FailureKind::Guardrail, format!("a guardrail blocked the input: {reason}"));
    guard_input(scope, run, &request.input.text).await.map_err(blocked)
}

/// Passes the input by its guardrails, then gathers context and chooses tools for it.
pub(crate) async fn prepare(scope: &AgentScope, request: &RunRequest, run: &RunContext) -> Result<Accepted, Failure> {
    let (definition, text) = (scope.definition(), &request.input.text);
    check_input(scope, request, run).await?;

    let window = definition.context_window.or_else(|| scope.linked().agent.model()?.info().context_window);
    let share = window.map_or(DEFAULT_CONTEXT_BUDGET, |window| DEFAULT_CONTEXT_BUDGET.min(window / 4));
    let query = Lookup::in_run(text.clone(), run.clone());
    let (mut passages, retrievals) =
        gather(&definition.context, &query, definition.context_budget.unwrap_or(share)).await;
    passages.iter_mut().for_each(crate::Passage::mask);

    let mut tools = None;
    if let Some((selector, most)) = &definition.selector {
        let specs: Vec<_> = all_tools(scope, run).await?.iter().map(|tool| tool.spec().clone()).collect();
        if specs.len() > *most {
            let failed = |error| Failure::new(FailureKind::Provider, format!("choosing tools failed: {error}"));
            tools = Some(select_tools(&**selector, text, &specs, *most).await.map_err(failed)?);
        }
    }
    Ok(Accepted { passages, retrievals, tools })
}
