//! Deciding what is to be done with each call of a reply.

use serde_json::{Value, json};

use super::Turns;
use super::tool_table::{Action, ToolTable};
use crate::context::select_tools;
use crate::guardrail::check_all;
use crate::journal::{Approval, CallOutcome, CallPlan, CallResult, Delegation};
use crate::machine::{Ask, Planned, read_page};
use crate::policy::permissions::Permission;
use crate::text::shorten;
use crate::tool::{Arguments, Schema};
use crate::types::secret::MASK_IN_CALL;
use crate::util::json_text::object;
use crate::util::panic::contain_now;
use crate::{Part, Secret, Tool, ToolCall};

/// How many tools one search adds.
const FOUND_TOOLS: usize = 5;

impl Turns {
    /// A call whose arguments had to be interpreted is rewritten, so that the journal, an approver and the tool all get
    /// the same ones.
    pub(super) async fn plan(&self, parts: &mut [Part], ask: &Ask, table: &ToolTable) -> Vec<Planned> {
        let mut planned = Vec::new();
        for part in parts {
            let Part::Call(call) = part else { continue };
            planned.push(
                self.plan_call(call, ask, table)
                    .await
                    .unwrap_or_else(|(outcome, text)| Planned::Settled(CallResult::new(outcome, Secret::mask(&text)))),
            );
        }
        planned
    }

    async fn plan_call(
        &self,
        call: &mut ToolCall,
        ask: &Ask,
        table: &ToolTable,
    ) -> Result<Planned, (CallOutcome, String)> {
        let invalid = |text: String| (CallOutcome::Invalid, text);
        let permission = self.scope.permission(&call.name);
        let action = table.actions.get(&call.name).ok_or_else(|| no_such_tool(&call.name, permission, table))?;
        let arguments = read_arguments(call, action, table);
        if let Some(read) = arguments.as_ref().ok().filter(|read| !read.are_written_as(&call.arguments)) {
            call.arguments = read.as_str().into();
            Secret::mask_reply(&mut call.arguments, MASK_IN_CALL);
        }
        if call.arguments.contains(MASK_IN_CALL) {
            // With the secret it could leak it, and with the mask it would do something else.
            let text = "Not run: its arguments hold a key or password. Refer to it by name, or ask the user.";
            return Err((CallOutcome::Blocked, text.to_owned()));
        }
        let arguments = arguments.map_err(invalid)?;
        let text_argument = |name: &str| {
            let text = arguments[name].as_str().filter(|text| !text.trim().is_empty());
            text.ok_or_else(|| invalid(format!("Invalid arguments: {name:?} is required, and must be text")))
        };
        let (plan, tool) = match action {
            Action::Tool(tool) => (CallPlan::Run { effect: tool.declared_effect() }, Some(tool)),
            Action::Delegate => {
                text_argument("task")?;
                let worker =
                    self.scope.worker(&call.name).ok_or_else(|| no_such_tool(&call.name, permission, table))?;
                let config = worker.definition().config();
                let delegation = Delegation::new(call.name.clone(), config);
                (CallPlan::Delegate(Box::new(delegation)), None)
            }
            Action::ReadMore => {
                let offset = arguments["offset"].as_f64().map_or(0, |offset| offset as usize);
                return Ok(Planned::Settled(read_page(&ask.overflows, text_argument("id")?, offset, self.page(ask))));
            }
            Action::SearchTools => return Box::pin(self.search_tools(text_argument("query")?, table)).await,
        };

        for definition in self.scope.chain().filter(|definition| !definition.call_guardrails.is_empty()) {
            let (agent, tool) = (json!(self.request.agent).to_string(), json!(call.name).to_string());
            let text = object([("agent", &*agent), ("tool", &tool), ("arguments", arguments.as_str())]);
            if let Err(reason) = Box::pin(check_all(&definition.call_guardrails, &text)).await {
                let text = format!("Not run: a guardrail blocked this call: {}", Secret::mask(&reason));
                let result = CallResult { by_guardrail: true, ..CallResult::new(CallOutcome::Blocked, text) };
                return Ok(Planned::Settled(result));
            }
        }
        Ok(Planned::Start(plan, approval(tool, permission, &arguments)))
    }

    async fn search_tools(&self, query: &str, table: &ToolTable) -> Result<Planned, (CallOutcome, String)> {
        let found = match &self.scope.definition().selector {
            Some((selector, _)) => select_tools(&**selector, query, &table.selectable, FOUND_TOOLS).await,
            None => Ok(Vec::new()),
        };
        let reveals = found.map_err(|error| (CallOutcome::Failed, format!("The search failed: {error}")))?;
        let text = if reveals.is_empty() {
            "No tool matches. Try other words.".to_owned()
        } else {
            format!("You can now call: {}.", reveals.join(", "))
        };
        Ok(Planned::Settled(CallResult { reveals, ..CallResult::new(CallOutcome::Succeeded, text) }))
    }
}

fn read_arguments(call: &ToolCall, action: &Action, table: &ToolTable) -> Result<Arguments, String> {
    let arguments = Arguments::parse(&call.arguments)?;
    match (action, table.manifest.tools.iter().find(|spec| spec.name == call.name)) {
        (Action::Tool(tool), _) => tool.conform(arguments),
        (Action::ReadMore, Some(spec)) => Schema::compile(&spec.parameters)?.conform(arguments),
        _ => Ok(arguments),
    }
}

fn no_such_tool(name: &str, permission: Option<Permission>, table: &ToolTable) -> (CallOutcome, String) {
    let name = shorten(name, 80);
    if permission == Some(Permission::Deny) {
        return (CallOutcome::Blocked, format!("Not run: the tool {name:?} is not permitted here."));
    }
    let names: Vec<_> = table.manifest.tools.iter().map(|spec| &*spec.name).collect();
    let choice =
        if names.is_empty() { "You have none.".to_owned() } else { format!("Your tools are: {}.", names.join(", ")) };
    (CallOutcome::Invalid, format!("There is no tool named {name:?}. {choice}"))
}

fn approval(tool: Option<&Tool>, permission: Option<Permission>, arguments: &Value) -> Option<Approval> {
    if permission == Some(Permission::Allow) {
        return None;
    }
    // A rule that panics has not said that the call is harmless.
    let own = contain_now(|| tool?.approval_reason(arguments))
        .unwrap_or_else(|panic| Some(format!("The tool's approval rule panicked: {panic}")));
    let reason =
        own.or_else(|| permission.map(|_| "The agent's permissions ask for approval of this tool.".to_owned()))?;
    let preview = contain_now(|| tool?.preview_of(arguments)).ok().flatten();
    let masked = |text: String| Secret::mask(&text).into_owned();
    Some(Approval { reason: masked(reason), preview: preview.map(masked) })
}
