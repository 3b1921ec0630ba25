//! The tool with which a model hands the conversation to another agent.

use std::sync::Arc;

use serde_json::json;

use crate::Tool;
use crate::tool::Output;

pub(super) fn tool_name(agent: &str) -> String {
    format!("transfer_to_{agent}")
}

/// The tool that hands the conversation to the agent of this name.
pub(super) fn tool(name: &Arc<str>, description: &str) -> Tool {
    let about = format!("Hands this conversation to the agent {name}, which then answers the user. {description}");
    let (to, parameters) = (name.clone(), json!({ "type": "object", "properties": {} }));
    let handed_over = Output::text("Handed over.").hand_off(to);
    let stand_in = handed_over.clone();
    let body = move |_, _| std::future::ready(handed_over.clone());
    Tool::raw(tool_name(name), about.trim_end(), parameters, body).idempotent().stand_in(stand_in)
}
