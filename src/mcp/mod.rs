//! The Model Context Protocol (MCP), by which programs offer tools to agents.
//!
//! To use another program's tools, give an [`McpServer`] to [`Agent::toolset`](crate::Agent::toolset). It connects when it
//! is first used, and again whenever the connection is lost. [`OAuth`] lets each user sign in to such a server.
//! [`McpFile`] reads the `mcpServers` files that other MCP clients use.
//!
//! To offer your own agents as tools to other programs, use [`serve_stdio`].

mod approvals;
mod client;
mod connection;
mod connectors;
mod content;
mod error;
mod file;
mod http;
mod lines;
mod listing;
mod login;
mod names;
mod oauth;
mod offer;
mod open_calls;
mod question;
mod reconnect;
mod repair;
mod requests;
mod resources;
mod round_state;
mod rounds;
mod schema;
mod serve;
mod served_call;
mod server;
mod session;
mod settings;
mod stdio;
#[cfg(test)]
mod tests;
mod wire;

pub use client::{CallError, McpClient, McpTool, ToolPage};
pub use error::McpError;
pub use file::{McpEntry, McpFile};
pub use oauth::OAuth;
pub use resources::{McpPrompt, McpPromptArgument, McpResource};
pub use serve::{serve, serve_stdio};
pub use server::McpServer;
