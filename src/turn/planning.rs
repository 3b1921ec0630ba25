//! Deciding what is to be done with each call of a reply.

use super::Turns;
use super::clearance::{approval, check_call, check_task};
use super::tool_table::{Action, ToolTable};
use crate::context::select_tools;
use crate::journal::{CallOutcome, CallPlan, CallResult, Delegation};
use crate::machine::{Planned, TurnOrder, read_page};
use crate::policy::permissions::Permission;
use crate::text::shorten;
use crate::tool::{Arguments, Schema};
use crate::types::secret::MASK_IN_CALL;
use crate::{Part, Secret, ToolCall};

/// How many tools one search adds.
const FOUND_TOOLS: usize = 5;

impl Turns {
    /// A call whose arguments had to be interpreted is rewritten, so that the journal, an approver and the tool all get
    /// the same ones.
    pub(super) async fn plan(&self, parts: &mut [Part], order: &TurnOrder, table: &ToolTable) -> Vec<Planned> {
        let mut planned = Vec::new();
        for part in parts {
            let Part::Call(call) = part else { continue };
            let plan = self.plan_call(planned.len() as u32, call, order, table).await;
            planned.push(
                plan.unwrap_or_else(|(outcome, text)| Planned::Settled(CallResult::new(outcome, Secret::mask(&text)))),
            );
        }
        planned
    }

    async fn plan_call(
        &self,
        index: u32,
        call: &mut ToolCall,
        order: &TurnOrder,
        table: &ToolTable,
    ) -> Result<Planned, (CallOutcome, String)> {
        let invalid = |text: String| (CallOutcome::Invalid, text);
        let permission = self.scope.permission(&call.name);
        let action = table.actions.get(&call.name).ok_or_else(|| no_such_tool(&call.name, permission, table))?;
        if self.is_intercepted {
            Box::pin(self.intercept_call(index, call, action, table)).await?;
        }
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
            Action::Tool(tool) => {
                let effect = tool.declared_effect();
                let effect = if tool.is_stood_in(&self.context) { effect.of_stand_in() } else { effect };
                (CallPlan::Run { effect, approvers: tool.approval_terms().1.to_vec() }, Some(tool))
            }
            Action::Delegate => {
                let worker =
                    self.scope.worker(&call.name).ok_or_else(|| no_such_tool(&call.name, permission, table))?;
                check_task(&worker, &arguments).map_err(invalid)?;
                let delegation = Delegation {
                    takes_arguments: worker.linked().takes_arguments(),
                    takes_attachments: worker.definition().takes_attachments,
                    ..Delegation::new(call.name.clone(), worker.config())
                };
                (CallPlan::Delegate(Box::new(delegation)), None)
            }
            Action::ReadMore => {
                let offset = arguments["offset"].as_f64().map_or(0, |offset| offset as usize);
                return Ok(Planned::Settled(read_page(
                    &order.overflows,
                    text_argument("id")?,
                    offset,
                    self.page(order),
                )));
            }
            Action::SearchTools => return Box::pin(self.search_tools(text_argument("query")?, table)).await,
        };

        if let Err(reason) = check_call(&self.scope, &self.context, &call.name, &arguments).await {
            let text = format!("Not run: a guardrail blocked this call: {reason}");
            return Ok(Planned::Settled(CallResult {
                by_guardrail: true,
                ..CallResult::new(CallOutcome::Blocked, text)
            }));
        }
        Ok(Planned::Start(plan, approval(&self.scope, &self.context, &call.name, tool, &arguments).await))
    }

    /// Holds a call to what its request allowed, and lets middleware change it.
    async fn intercept_call(
        &self,
        index: u32,
        call: &mut ToolCall,
        action: &Action,
        table: &ToolTable,
    ) -> Result<(), (CallOutcome, String)> {
        if self.control.lock().as_ref().is_some_and(|control| !control.allows(&call.name)) {
            return Err((
                CallOutcome::Blocked,
                format!("Not run: the tool {:?} cannot be used in this turn.", call.name),
            ));
        }
        if let Some(arguments) = self.before_call(index, call, read_arguments(call, action, table).ok()).await? {
            call.arguments = arguments;
            Secret::mask_reply(&mut call.arguments, MASK_IN_CALL);
        }
        Ok(())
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
