//! The Model Context Protocol: the tools of other programs for our agents, and our agents as tools for other programs.
//!
//! An [`McpServer`] is a [`Toolset`](crate::tool::Toolset). It connects when it is first used, and again whenever the
//! connection is lost. [`OAuth`] has its users sign in. [`McpFile`] reads the `mcpServers` files of
//! other hosts. [`serve_stdio`] goes the other way.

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
