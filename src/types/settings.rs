//! How a model should answer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// How a model should answer. What is not set is not sent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The most tokens in a reply, reasoning included.
    pub max_output_tokens: Option<u64>,
    /// The sampling temperature. Many current models refuse any.
    pub temperature: Option<f64>,
    /// How hard to think, in the provider's words: `low`, `medium`, `high` and so on.
    pub reasoning_effort: Option<String>,
    /// Whether the reply must call a tool, or must not.
    pub tool_choice: ToolChoice,
}

/// What a reply must do about tools. The runtime holds the reply to it, even if the provider does not.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must answer in words.
    None,
    /// It must call a tool of its choice.
    Required,
    /// It must call this tool, and no other.
    Tool(Arc<str>),
}

impl ToolChoice {
    /// The reply must call the tool or worker of this name.
    pub fn tool(name: impl Into<Arc<str>>) -> Self {
        Self::Tool(name.into())
    }

    /// Whether the reply may call `tool`.
    pub(crate) fn allows(&self, tool: &str) -> bool {
        match self {
            Self::Auto | Self::Required => true,
            Self::None => false,
            Self::Tool(name) => **name == *tool,
        }
    }

    /// What a model is told if it must make a call.
    pub(crate) fn demand(&self) -> Option<String> {
        match self {
            Self::Auto | Self::None => None,
            Self::Required => Some("Call one of your tools now.".to_owned()),
            Self::Tool(name) => Some(format!("Call the tool {name} now.")),
        }
    }
}
