//! What happens to a run's input before the model sees it.

use super::all_tools;
use crate::agent::AgentScope;
use crate::context::{Lookup, gather, select_tools};
use crate::guardrail::check_all;
use crate::journal::{Accepted, RunRequest};
use crate::tool::Host;
use crate::{Failure, FailureKind};

const DEFAULT_CONTEXT_BUDGET: u64 = 4000;

/// Passes the input by its guardrails, then gathers context and chooses tools for it.
pub(crate) async fn prepare(scope: &AgentScope, request: &RunRequest, host: &dyn Host) -> Result<Accepted, Failure> {
    let (definition, text) = (scope.definition(), &request.input.text);
    let blocked = |reason| Failure::new(FailureKind::Guardrail, format!("a guardrail blocked the input: {reason}"));
    check_all(&definition.input_guardrails, text).await.map_err(blocked)?;

    let window = definition.context_window.or_else(|| scope.linked().agent.model()?.info().context_window);
    let share = window.map_or(DEFAULT_CONTEXT_BUDGET, |window| DEFAULT_CONTEXT_BUDGET.min(window / 4));
    let query = Lookup { text: text.clone(), user: request.options.user.clone() };
    let (mut passages, retrievals) =
        gather(&definition.context, &query, definition.context_budget.unwrap_or(share)).await;
    passages.iter_mut().for_each(crate::Passage::mask);

    let mut tools = None;
    if let Some((selector, most)) = &definition.selector {
        let specs: Vec<_> = all_tools(scope, host).await?.iter().map(|tool| tool.spec().clone()).collect();
        if specs.len() > *most {
            let failed = |error| Failure::new(FailureKind::Provider, format!("choosing tools failed: {error}"));
            tools = Some(select_tools(&**selector, text, &specs, *most).await.map_err(failed)?);
        }
    }
    Ok(Accepted { passages, retrievals, tools })
}
