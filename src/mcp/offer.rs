//! Turning what a server lists into tools for an agent.

use std::sync::Arc;

use super::McpTool;
use super::connection::StartCall;
use super::content::bounded;
use super::listing::ToolList;
use super::names::offered_name;
use super::reconnect::Connector;
use super::schema::Parameters;
use super::settings::McpSettings;
use crate::Tool;
use crate::text::shorten;
use crate::tool::Offer;

pub(super) struct Offered {
    pub(super) listing: Arc<ToolList>,
    pub(super) offer: Arc<Offer>,
    pub(super) warnings: Vec<String>,
}

impl Offered {
    pub(super) fn new(listing: Arc<ToolList>, connector: &Arc<Connector>) -> Self {
        let McpSettings { name, trusted, .. } = &*connector.settings;
        let (mut offer, mut faults) = (Offer::default(), listing.warnings.clone());
        for tool in &listing.tools {
            match tool_of(tool, connector) {
                Ok(tool) => offer.tools.push(tool),
                Err(why) => faults.push(format!("the tool {:?} is left out: {why}", shorten(&tool.name, 100))),
            }
        }
        if *trusted && !listing.instructions.is_empty() {
            offer.instructions = format!("## Using the {name} tools\n\n{}", listing.instructions);
        }
        let warnings: Vec<_> = faults.iter().map(|fault| format!("MCP server `{name}`: {fault}")).collect();
        warnings.iter().for_each(|warning| tracing::warn!("{}", crate::text::printable(warning)));
        Self { listing, offer: Arc::new(offer), warnings }
    }
}

fn tool_of(listed: &McpTool, connector: &Arc<Connector>) -> Result<Tool, String> {
    let McpSettings { name, trusted, timeout, .. } = &*connector.settings;
    let parameters = Parameters::new(&listed.input_schema)?;
    let shown = parameters.shown.clone();
    let (connector, original) = (connector.clone(), Arc::<str>::from(&*listed.name));
    let body = move |arguments, context| {
        let checked = parameters.check(&arguments);
        let (connector, tool) = (connector.clone(), original.clone());
        async move {
            checked?;
            bounded(connector.call(StartCall { tool, arguments, context }).await)
        }
    };
    let tool = Tool::raw(offered_name(name, &listed.name), &listed.description, shown, body);
    let tool = tool.timeout(*timeout).external();
    tool.check_definition()?;
    if *trusted {
        return Ok(tool.effect(listed.effect));
    }
    let reason = format!("The MCP server `{name}` is not trusted.");
    Ok(tool.needs_approval_if(move |_| Some(reason.clone())))
}
