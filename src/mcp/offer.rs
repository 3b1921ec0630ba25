//! Turning what a server lists into tools for an agent.

use std::sync::Arc;
use std::time::Duration;

use super::McpTool;
use super::connection::StartCall;
use super::content::bounded;
use super::listing::ToolList;
use super::names::offered_name;
use super::reconnect::Connector;
use super::schema::Parameters;
use crate::Tool;
use crate::text::shorten;
use crate::tool::Offer;

/// How one server's tools are offered.
pub(super) struct OfferSettings<'a> {
    pub(super) name: &'a str,
    pub(super) trusted: bool,
    pub(super) timeout: Duration,
    pub(super) connector: &'a Arc<Connector>,
}

pub(super) struct Offered {
    pub(super) listing: Arc<ToolList>,
    pub(super) offer: Arc<Offer>,
    pub(super) warnings: Vec<String>,
}

impl OfferSettings<'_> {
    pub(super) fn offer(&self, listing: Arc<ToolList>) -> Offered {
        let (mut offer, mut faults) = (Offer::default(), listing.warnings.clone());
        for tool in &listing.tools {
            match self.tool(tool) {
                Ok(tool) => offer.tools.push(tool),
                Err(why) => faults.push(format!("the tool {:?} is left out: {why}", shorten(&tool.name, 100))),
            }
        }
        if self.trusted && !listing.instructions.is_empty() {
            offer.instructions = format!("## Using the {} tools\n\n{}", self.name, listing.instructions);
        }
        let warnings: Vec<_> = faults.iter().map(|fault| format!("MCP server `{}`: {fault}", self.name)).collect();
        warnings.iter().for_each(|warning| tracing::warn!("{}", crate::text::printable(warning)));
        Offered { listing, offer: Arc::new(offer), warnings }
    }

    fn tool(&self, listed: &McpTool) -> Result<Tool, String> {
        let parameters = Parameters::new(&listed.input_schema)?;
        let shown = parameters.shown.clone();
        let (connector, original) = (self.connector.clone(), Arc::<str>::from(&*listed.name));
        let body = move |arguments, context| {
            let checked = parameters.check(&arguments);
            let (connector, tool) = (connector.clone(), original.clone());
            async move {
                checked?;
                bounded(connector.call(StartCall { tool, arguments, context }).await)
            }
        };
        let tool = Tool::raw(offered_name(self.name, &listed.name), &listed.description, shown, body);
        let tool = tool.timeout(self.timeout).external();
        tool.check_definition()?;
        if self.trusted {
            return Ok(tool.effect(listed.effect));
        }
        let reason = format!("The MCP server `{}` is not trusted.", self.name);
        Ok(tool.needs_approval_if(move |_| Some(reason.clone())))
    }
}
