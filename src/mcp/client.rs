//! What a connection must do, so that a host can bring its own.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::content::output_of;
use crate::BoxError;
use crate::tool::{Arguments, Context, Effect, Output, ToolError};

/// One open connection to a server. Give your own to [`McpServer::custom`](super::McpServer::custom), which adds
/// restarts, paging, names, limits and approvals.
#[async_trait]
pub trait McpClient: Send + Sync + 'static {
    /// One page of tools: the first, or the one at `cursor`.
    async fn list_tools(&self, cursor: Option<String>) -> Result<ToolPage, BoxError>;

    /// Calls a tool by the server's name for it. Calls overlap, and one that is cancelled is dropped.
    /// By default it is sent as a [`request`](Self::request).
    async fn call_tool(&self, name: &str, arguments: Value, context: &Context) -> Result<Output, CallError> {
        let result = self.request("tools/call", json!({ "name": name, "arguments": arguments }), context).await?;
        output_of(&result).map_err(CallError::Failed)
    }

    /// What is really called. Implement it too if your client can send a number of any length: by default, a call
    /// with a whole number that a [`Value`] cannot hold is refused.
    async fn call_tool_exact(&self, name: &str, arguments: Arguments, context: &Context) -> Result<Output, CallError> {
        self.call_tool(name, arguments.into_value().map_err(|why| CallError::Failed(why.into()))?, context).await
    }

    /// Sends one request, such as `resources/read`, and gives the JSON of its result. Resources and prompts need this.
    async fn request(&self, method: &str, _params: Value, _context: &Context) -> Result<String, CallError> {
        Err(CallError::Failed(ToolError::new(format!("This server's client cannot send {method}."))))
    }

    /// Whether the tools may have changed since the first page was last listed. This is asked before each model request.
    fn tools_changed(&self) -> bool {
        false
    }

    /// The server's advice on using its tools.
    fn instructions(&self) -> Option<String> {
        None
    }

    /// Resolves with the reason when the connection is lost, so that it is replaced before the next call.
    async fn lost(&self) -> String {
        std::future::pending().await
    }

    /// Says goodbye. The client is dropped afterwards, or when this has taken three seconds.
    async fn close(&self) {}
}

/// Part of a server's list of tools.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ToolPage {
    /// The tools on this page.
    pub tools: Vec<McpTool>,
    /// Where the next page starts, if there is one.
    pub next_cursor: Option<String>,
}

/// A tool as its server describes it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct McpTool {
    /// The server's name for it.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// What the server says that it does to the world. Only a trusted server is believed.
    pub effect: Effect,
}

impl McpTool {
    /// A tool that writes.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        Self { name: name.into(), description: description.into(), input_schema, effect: Effect::Write }
    }
}

/// Why a call has no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// This call failed, and the connection is still good.
    #[error("{}", .0.message())]
    Failed(ToolError),
    /// The call was turned away unread, as for want of a token or over a rate limit. The connection is still good.
    #[error("{0}")]
    TryLater(String),
    /// The connection was gone before the server could have seen the call, which is therefore sent on a new one.
    #[error("the call was not sent: {0}")]
    NotSent(String),
    /// The connection was lost, and the server may have acted on the call. It is not sent again.
    #[error("the connection was lost: {0}")]
    Lost(String),
}

impl CallError {
    /// What the model is told.
    pub(super) fn into_tool_error(self) -> ToolError {
        match self {
            Self::Failed(error) => error,
            Self::TryLater(why) => ToolError::new(format!("The call was not made: {why}.")),
            Self::NotSent(why) => ToolError::new(format!("The call was not sent, because {why}")),
            Self::Lost(why) => ToolError::outcome_unknown(why),
        }
    }
}
