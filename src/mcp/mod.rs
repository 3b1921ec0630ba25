//! The Model Context Protocol: the tools of other programs for our agents, and our agents as tools for other programs.
//!
//! An [`McpServer`] is a [`Toolset`](crate::tool::Toolset). It connects when it is first used, and again whenever the
//! connection is lost. [`McpFile`] reads the `mcpServers` files of other hosts. [`serve_stdio`] goes the other way.

mod client;
mod connection;
mod content;
mod error;
mod file;
mod http;
mod lines;
mod listing;
mod names;
mod offer;
mod reconnect;
mod repair;
mod requests;
mod schema;
mod serve;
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
pub use serve::{serve, serve_stdio};
pub use server::McpServer;
