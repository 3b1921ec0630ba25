//! Why a config cannot be used.

use std::fmt::Display;
use std::path::PathBuf;

use crate::knowledge::KnowledgeError;
use crate::mcp::McpError;
use crate::model::SetupError;
use crate::store::StoreError;

/// Why a config could not be read, or something in it could not be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum ConfigError {
    /// The file cannot be opened, is not TOML, or has a key or a kind of value that is not known.
    #[error("cannot read {}: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    /// The setting at `key`, such as `agents.lead.tools`, cannot be used. `reason` says what to change.
    #[error("`{key}` in the config: {reason}")]
    Invalid { key: String, reason: String },
    /// An agent was asked for that is not among those that the config defines.
    #[error("there is no agent `{name}`; the config has {}", known.join(", "))]
    UnknownAgent { name: String, known: Vec<String> },
    /// An agent names no model, and none can be chosen for it.
    #[error("agent `{agent}` has no model: name one as `provider:model`, or set a key such as ANTHROPIC_API_KEY")]
    NoModel { agent: String },
    /// A model's provider is unknown, or its key is not set.
    #[error(transparent)]
    Model(#[from] SetupError),
    /// An MCP server is described wrongly.
    #[error(transparent)]
    Mcp(#[from] McpError),
    /// The store did not open.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The index of documents and memories did not open.
    #[error(transparent)]
    Knowledge(#[from] KnowledgeError),
}

impl ConfigError {
    pub(super) fn invalid(key: impl Display, reason: impl Display) -> Self {
        Self::Invalid { key: key.to_string(), reason: reason.to_string() }
    }

    /// Whether the fix lies in the file or the environment, rather than in the store.
    pub fn is_mistake(&self) -> bool {
        !matches!(self, Self::Store(_) | Self::Knowledge(_))
    }
}
