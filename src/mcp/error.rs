//! Why a server cannot be used.

use std::path::PathBuf;

/// Why an MCP server could not be configured, reached or served.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// A file of servers could not be read.
    #[error("cannot read MCP servers from {}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// A server's settings are wrong.
    #[error("the MCP server `{server}` cannot be used: {reason}")]
    Invalid {
        /// The server's name.
        server: String,
        /// What to change.
        reason: String,
    },
    /// A server could not be started or reached. The next use tries again.
    #[error("the MCP server `{server}` is not available: {reason}")]
    Unavailable {
        /// The server's name.
        server: String,
        /// What happened, with the end of a program's standard error.
        reason: String,
    },
    /// Our agents could not be served.
    #[error("serving MCP failed: {0}")]
    Serve(String),
}
