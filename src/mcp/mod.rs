//! The Model Context Protocol: the tools of other programs for our agents.
//!
//! An [`McpServer`] is a [`Toolset`](crate::tool::Toolset). It connects when it is first used, and again whenever the
//! connection is lost. [`McpFile`] reads the `mcpServers` files of other hosts.

mod client;
mod connection;
mod content;
mod error;
mod file;
mod http;
mod listing;
mod names;
mod requests;
mod schema;
mod server;
mod session;
mod stdio;
mod supervisor;
#[cfg(test)]
mod tests;

pub use client::{CallError, McpClient, McpTool, ToolPage};
pub use error::McpError;
pub use file::{McpEntry, McpFile};
pub use server::McpServer;
