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
            let parameters = Parameters::new(&tool.input_schema);
            let about = |what: &str| format!("the tool {:?} {what}", shorten(&tool.name, 100));
            faults.extend(parameters.loss.as_deref().map(about));
            offer.tools.push(tool_of(tool, parameters, connector));
        }
        if *trusted && !listing.instructions.is_empty() {
            offer.instructions = format!("## Using the {name} tools\n\n{}", listing.instructions);
        }
        let warnings: Vec<_> = faults.iter().map(|fault| format!("MCP server `{name}`: {fault}")).collect();
        warnings.iter().for_each(|warning| tracing::warn!("{}", crate::text::printable(warning)));
        Self { listing, offer: Arc::new(offer), warnings }
    }
}

fn tool_of(listed: &McpTool, mut parameters: Parameters, connector: &Arc<Connector>) -> Tool {
    let McpSettings { name, trusted, timeout, .. } = &*connector.settings;
    let (connector, original) = (connector.clone(), Arc::<str>::from(&*listed.name));
    let body = move |arguments, context| {
        let (connector, tool) = (connector.clone(), original.clone());
        async move { bounded(connector.call(StartCall { tool, arguments, context }).await) }
    };
    let tool = Tool::exact(offered_name(name, &listed.name), &listed.description, parameters.shown.take(), body);
    let tool = tool.checked_by(move |arguments| parameters.conform(arguments)).timeout(*timeout).external();
    if *trusted {
        return tool.effect(listed.effect);
    }
    let reason = format!("The MCP server `{name}` is not trusted.");
    tool.needs_approval_if(move |_| Some(reason.clone()))
}
