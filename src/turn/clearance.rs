//! What a call must pass before it runs: guardrails, and perhaps a person.

use std::time::Duration;

use serde_json::{Value, json};

use super::find_tool;
use crate::agent::AgentScope;
use crate::guardrail::check_all;
use crate::journal::Approval;
use crate::machine::Clearance;
use crate::policy::permissions::Permission;
use crate::text::answer_text;
use crate::tool::{ApprovalRule, Arguments};
use crate::util::json_text::object;
use crate::util::panic::{contain_now, contain_within};
use crate::{RunContext, Secret, Tool};

const RULE_TIMEOUT: Duration = Duration::from_secs(120);

/// Passes a call by the call guardrails of its agent and those above it.
pub(super) async fn check_call(
    scope: &AgentScope,
    run: &RunContext,
    tool: &str,
    arguments: &Arguments,
) -> Result<(), String> {
    for definition in scope.chain().filter(|definition| !definition.call_guardrails.is_empty()) {
        let (agent, tool) = (json!(scope.definition().name).to_string(), json!(tool).to_string());
        let text = object([("agent", &*agent), ("tool", &tool), ("arguments", arguments.as_str())]);
        Box::pin(check_all(&definition.call_guardrails, &text, run))
            .await
            .map_err(|reason| Secret::mask(&reason).into_owned())?;
    }
    Ok(())
}

/// Says what is wrong with the arguments of a call to `worker`.
pub(super) fn check_task(worker: &AgentScope, arguments: &Value) -> Result<(), String> {
    let task = if worker.linked().takes_arguments() { arguments } else { &arguments["task"] };
    let is_typed = worker.definition().input_schema.is_some();
    if !is_typed && task.as_str().is_none_or(|text| text.trim().is_empty()) {
        return Err("Invalid arguments: \"task\" is required, and must be text".to_owned());
    }
    worker.linked().check_input(&answer_text(task)).map_err(|problem| format!("Invalid arguments: {problem}"))
}

/// The arguments that a call is to run with when an approver gives it these, or why it may not.
pub(crate) async fn check_changed_arguments(
    scope: &AgentScope,
    name: &str,
    json: &str,
    run: &RunContext,
) -> Result<Arguments, String> {
    let arguments = Arguments::parse(json)?;
    let arguments = match (scope.worker(name), find_tool(scope, name, run).await.map_err(|failure| failure.message)?) {
        (Some(worker), _) => check_task(&worker, &arguments).map(|()| arguments)?,
        (None, Some(tool)) => tool.conform(arguments)?,
        (None, None) => return Err(format!("The tool {name:?} is no longer available")),
    };
    check_call(scope, run, name, &arguments).await.map_err(|reason| format!("A guardrail blocked them: {reason}"))?;
    Ok(arguments)
}

/// The approval that a call needs, if it needs one. A call to a worker has no `tool`.
pub(super) async fn approval(
    scope: &AgentScope,
    run: &RunContext,
    name: &str,
    tool: Option<&Tool>,
    arguments: &Value,
) -> Option<Approval> {
    let permission = scope.permission(name);
    if permission == Some(Permission::Allow) || tool.is_some_and(|tool| tool.is_stood_in(run)) {
        return None;
    }
    let own = match tool.and_then(Tool::approval_rule) {
        None => Ok(None),
        Some(ApprovalRule::OnArguments(rule)) => {
            contain_now(|| rule(arguments)).map_err(|panic| format!("panicked: {panic}"))
        }
        Some(ApprovalRule::OnRun(rule)) => {
            Box::pin(contain_within(RULE_TIMEOUT, async { rule(arguments.clone(), run.clone()).await }))
                .await
                .and_then(|found| found.map_err(|error| format!("failed: {error}")))
        }
    };
    // A rule that breaks has not said that the call is harmless.
    let own = own.unwrap_or_else(|why| Some(format!("The tool's approval rule {why}")));
    let reason =
        own.or_else(|| permission.map(|_| "The agent's permissions ask for approval of this tool.".to_owned()))?;
    Some(request(scope, tool, arguments, &reason))
}

fn request(scope: &AgentScope, tool: Option<&Tool>, arguments: &Value, reason: &str) -> Approval {
    let preview = contain_now(|| tool?.preview_of(arguments)).ok().flatten();
    let (timeout, approvers) = tool.map(Tool::approval_terms).unwrap_or_default();
    Approval {
        reason: Secret::mask(reason).into_owned(),
        preview: preview.map(|text| Secret::mask(&text).into_owned()),
        timeout: timeout.or_else(|| scope.approval_timeout()),
        approvers: approvers.to_vec(),
        schema: None,
    }
}

/// The approval that a call turns out to need just before it runs, since the world or the code has changed.
pub(crate) async fn approval_again(
    scope: &AgentScope,
    run: &RunContext,
    tool: &Tool,
    arguments: &Value,
    clearance: &Clearance,
) -> Option<Approval> {
    match clearance {
        Clearance::Given => None,
        Clearance::Stale => approval(scope, run, tool.name(), Some(tool), arguments).await,
        Clearance::Previewed(seen) => {
            let again =
                request(scope, Some(tool), arguments, "What this call would do has changed since it was approved.");
            Some(again).filter(|again| again.preview.as_ref() != Some(seen))
        }
    }
}
