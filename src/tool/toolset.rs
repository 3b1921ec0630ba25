//! Tools and instructions that can change while an agent runs.

use std::sync::Arc;

use async_trait::async_trait;

use super::Tool;
use crate::BoxError;

/// A source of tools and instructions, such as an MCP server or a folder of skills.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Toolset: Send + Sync + 'static {
    /// What is on offer now. This is asked before every model request, so it should be quick, and return the same
    /// `Arc` until something changes. An error fails the run, which can then be resumed.
    async fn offer(&self, host: &dyn Host) -> Result<Arc<Offer>, BoxError>;

    /// Ends any process or connection. The runtime calls this when it shuts down; a later `offer` may start afresh.
    async fn close(&self) {}
}

/// What a [`Toolset`] adds to an agent.
#[derive(Debug, Clone, Default)]
pub struct Offer {
    /// Text for the end of the system prompt.
    pub instructions: String,
    /// Tools. One whose name the agent already has is left out.
    pub tools: Vec<Tool>,
}

/// What a [`Toolset`] can ask of the runtime. `()` has no settings.
#[async_trait]
pub trait Host: Send + Sync {
    /// A value in the store, which is the same on every node.
    async fn setting(&self, key: &str) -> Result<Option<String>, BoxError>;

    /// What restarts the connections that greenroom's own toolsets make.
    #[doc(hidden)]
    fn supervisor(&self) -> Option<&crate::supervisor::Supervisor> {
        None
    }
}

#[async_trait]
impl Host for () {
    async fn setting(&self, _key: &str) -> Result<Option<String>, BoxError> {
        Ok(None)
    }
}
