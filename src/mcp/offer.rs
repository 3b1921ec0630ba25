//! Turning what a server lists into tools for an agent.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Value, json};

use super::connection::StartCall;
use super::connectors::Connectors;
use super::content::{bounded, output_of};
use super::listing::ToolList;
use super::names::offered_name;
use super::round_state::RoundOrigin;
use super::rounds::Rounds;
use super::schema::Parameters;
use super::settings::{McpSettings, McpTransport};
use super::wire::call_params;
use super::{CallError, McpTool};
use crate::Tool;
use crate::text::shorten;
use crate::tool::{Arguments, Context, Effect, Offer, Output, ToolError};

pub(super) struct Offered {
    pub(super) listing: Arc<ToolList>,
    pub(super) offer: Arc<Offer>,
    pub(super) warnings: Vec<String>,
}

impl Offered {
    /// No tool is bound to a connection: each call finds that of its own run.
    pub(super) fn new(listing: Arc<ToolList>, connectors: &Arc<Connectors>) -> Self {
        let McpSettings { name, trusted, offers_resources, .. } = &*connectors.settings;
        let (mut offer, mut faults) = (Offer::default(), listing.warnings.clone());
        for tool in &listing.tools {
            let parameters = Parameters::new(&tool.input_schema);
            let about = |what: &str| format!("the tool {:?} {what}", shorten(&tool.name, 100));
            faults.extend(parameters.loss.as_deref().map(about));
            offer.tools.push(tool_of(tool, parameters, connectors));
        }
        offer.tools.extend(offers_resources.then(|| resource_tools(connectors)).into_iter().flatten());
        if *trusted && !listing.instructions.is_empty() {
            offer.instructions = format!("## Using the {name} tools\n\n{}", listing.instructions);
        }
        let warnings: Vec<_> = faults.iter().map(|fault| format!("MCP server `{name}`: {fault}")).collect();
        warnings.iter().for_each(|warning| tracing::warn!("{}", crate::text::printable(warning)));
        Self { listing, offer: Arc::new(offer), warnings }
    }
}

/// What a user who has not signed in is offered. The run goes on, and the model can tell them what to do.
pub(super) fn login_offer(connectors: &Arc<Connectors>) -> Offer {
    let (name, connectors) = (connectors.settings.name.clone(), connectors.clone());
    let description = format!(
        "The tools of {name} are missing, because the user is not signed in there. If you need them, call this to learn \
         how the user signs in, and tell them."
    );
    let body = move |_, context: Context| {
        let connectors = connectors.clone();
        async move {
            let listed = async { connectors.of(&context).await?.listing().await };
            listed.await.map(|_| "The user has signed in, so the tools are on offer now.")
        }
    };
    let tool =
        Tool::raw(offered_name(&name, "sign_in"), description, json!({ "type": "object", "properties": {} }), body);
    Offer { tools: vec![tool.read_only()], ..Offer::default() }
}

/// The tool of a call that has parked. It needs no list, which a server that is away or wants a sign-in would not give.
pub(super) fn parked_tool(connectors: &Arc<Connectors>, name: &str, state: &Value) -> Option<Tool> {
    let RoundOrigin { tool, may_repeat } = RoundOrigin::of(state)?;
    let candidates = match tool {
        Some(tool) => {
            let effect = if may_repeat { Effect::Idempotent } else { Effect::Write };
            let listed = McpTool { effect, ..McpTool::new(tool, "", json!({})) };
            vec![tool_of(&listed, Parameters::new(&listed.input_schema), connectors)]
        }
        None => resource_tools(connectors).into(),
    };
    candidates.into_iter().find(|tool| tool.name() == name)
}

fn tool_of(listed: &McpTool, mut parameters: Parameters, connectors: &Arc<Connectors>) -> Tool {
    let McpSettings { name, trusted, .. } = &*connectors.settings;
    let (shared, original) = (connectors.clone(), Arc::<str>::from(&*listed.name));
    let may_repeat = *trusted && listed.effect != Effect::Write;
    let body =
        move |arguments, context| call(shared.clone(), original.clone(), may_repeat, arguments, context).map(bounded);
    let tool = Tool::exact(offered_name(name, &listed.name), &listed.description, parameters.shown.take(), body);
    governed(tool.checked_by(move |arguments| parameters.conform(arguments)), listed.effect, connectors)
}

async fn call(
    connectors: Arc<Connectors>,
    tool: Arc<str>,
    may_repeat: bool,
    arguments: Arguments,
    context: Context,
) -> Result<Output, ToolError> {
    if !matches!(connectors.settings.transport, McpTransport::Custom(_)) {
        let rounds = Rounds { connectors: &connectors, context: &context };
        return rounds.follow("tools/call", call_params(&tool, &arguments), may_repeat, output_of).await;
    }
    let connector = connectors.of(&context).await?;
    let call = StartCall::new(move |client| {
        let (tool, arguments, context) = (tool.clone(), arguments.clone(), context.clone());
        async move { client.call_tool_exact(&tool, arguments, &context).await }.boxed()
    });
    connector.call(call).await.map_err(CallError::into_tool_error)
}

fn resource_tools(connectors: &Arc<Connectors>) -> [Tool; 2] {
    let (name, shared) = (&connectors.settings.name, connectors.clone());
    let body = move |arguments: Value, context: Context| {
        let connectors = shared.clone();
        async move {
            let rounds = Rounds { connectors: &connectors, context: &context };
            bounded(match arguments["uri"].as_str() {
                Some(uri) => rounds.read_resource(uri).await,
                None => rounds.resources().await.map(|resources| Output::text(json!(resources).to_string())),
            })
        }
    };
    let uri = json!({ "uri": { "type": "string", "description": "As listed, with any {parts} filled in." } });
    let list = format!("Lists the resources of {name}: data that can be read by its uri.");
    let list = ("list_resources", list, json!({ "type": "object", "properties": {}, "additionalProperties": false }));
    let read = format!("Reads a resource of {name}.");
    let read = ("read_resource", read, json!({ "type": "object", "properties": uri, "required": ["uri"] }));
    [list, read].map(|(tool, description, parameters)| {
        governed(
            Tool::raw(offered_name(name, tool), description, parameters, body.clone()),
            Effect::ReadOnly,
            connectors,
        )
    })
}

/// `tool` under its server's settings.
fn governed(tool: Tool, effect: Effect, connectors: &Arc<Connectors>) -> Tool {
    let (McpSettings { name, trusted, timeout, .. }, connectors) = (&*connectors.settings, connectors.clone());
    let tool = tool.timeout(*timeout).external().on_cancel(move |state, context| {
        let connectors = connectors.clone();
        async move { Rounds { connectors: &connectors, context: &context }.cancel(&state).await }
    });
    if *trusted {
        return tool.effect(effect);
    }
    let reason = format!("The MCP server `{name}` is not trusted.");
    tool.needs_approval_if(move |_| Some(reason.clone()))
}
