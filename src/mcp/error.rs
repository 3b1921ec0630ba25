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
    /// A request to a server failed.
    #[error("the request to the MCP server `{server}` failed: {reason}")]
    Request {
        /// The server's name.
        server: String,
        /// What happened.
        reason: String,
    },
    /// The user must sign in to a server, or do so again.
    #[error("the MCP server `{server}` needs a sign-in: {reason}")]
    LoginNeeded {
        /// The server's name.
        server: String,
        /// Why, and how it is done.
        reason: String,
    },
    /// A sign-in could not be begun or finished.
    #[error("signing in to the MCP server `{server}` failed: {reason}")]
    Login {
        /// The server's name.
        server: String,
        /// What happened.
        reason: String,
    },
    /// A callback belongs to no sign-in of this user, or to one that has expired or been finished.
    #[error("this user has no such sign-in to the MCP server `{server}` under way; begin again")]
    UnknownLogin {
        /// The server's name.
        server: String,
    },
    /// The store that holds the tokens failed.
    #[error(transparent)]
    Store(#[from] crate::store::StoreError),
    /// Our agents could not be served.
    #[error("serving MCP failed: {0}")]
    Serve(String),
}
