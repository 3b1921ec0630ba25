//! Tools and instructions that can change while an agent runs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{RunContext, Tool};
use crate::BoxError;
use crate::util::panic::contain_within;

const OFFER_TIMEOUT: Duration = Duration::from_secs(120);

/// A source of tools and instructions, such as an MCP server or a folder of skills.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Toolset: Send + Sync + 'static {
    /// What is on offer now. This is asked before every model request, so it should be quick, and return the same
    /// `Arc` until something changes. An error fails the run, which can then be resumed.
    async fn offer(&self, host: &dyn Host) -> Result<Arc<Offer>, BoxError>;

    /// The tool to carry on a call that has [parked](super::Wait::then_poll) with `state`, if this toolset can make it
    /// without an offer. The call then does not depend on what is on offer when it wakes.
    fn parked_tool(&self, _name: &str, _state: &serde_json::Value) -> Option<Tool> {
        None
    }

    /// Ends any process or connection. The runtime calls this when it shuts down; a later `offer` may start afresh.
    async fn close(&self) {}

    /// How its connection stands, if it has one. This must not wait, and must start nothing.
    fn connection(&self) -> Option<ConnectionStatus> {
        None
    }
}

/// How a [`Toolset`]'s connection stands, for an operator to see.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ConnectionStatus {
    /// What it connects to, such as the name of an MCP server.
    pub name: String,
    /// Whether it is up.
    pub state: Connectivity,
    /// Why it is down, if it is.
    pub reason: Option<String>,
}

/// Whether a connection is up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Connectivity {
    /// It is made when it is first needed.
    Idle,
    /// It is being made, or made again.
    Connecting,
    /// It is up.
    Connected,
    /// It has been given up until its next use.
    Failed,
}

/// What a [`Toolset`] adds to an agent.
#[derive(Debug, Clone, Default)]
pub struct Offer {
    /// Text for the end of the system prompt.
    pub instructions: String,
    /// Tools. One whose name the agent already has is left out.
    pub tools: Vec<Tool>,
}

/// What a [`Toolset`] can ask of the runtime. `()` has no settings and no run.
#[async_trait]
pub trait Host: Send + Sync {
    /// A value in the store, which is the same on every node. Each tenant has its own.
    async fn setting(&self, key: &str) -> Result<Option<String>, BoxError>;

    /// The run that the offer is for. Outside a run, it has no user and no data.
    fn run(&self) -> RunContext {
        RunContext::default()
    }
}

#[async_trait]
impl Host for () {
    async fn setting(&self, _key: &str) -> Result<Option<String>, BoxError> {
        Ok(None)
    }
}

#[async_trait]
impl Host for RunContext {
    async fn setting(&self, key: &str) -> Result<Option<String>, BoxError> {
        match self.backend() {
            Some(backend) => backend.setting(self.tenant(), key).await,
            None => Ok(None),
        }
    }

    fn run(&self) -> RunContext {
        self.clone()
    }
}

/// A toolset that makes its offer for each run, such as the tools that the caller's role allows.
///
/// `offer` is asked before the run's first request, and again after the run has waited or moved to another process.
pub fn toolset_fn<F>(offer: impl Fn(RunContext) -> F + Send + Sync + 'static) -> impl Toolset
where
    F: Future<Output = Result<Offer, BoxError>> + Send,
{
    struct ForEachRun<C>(C);

    #[async_trait]
    impl<C, F> Toolset for ForEachRun<C>
    where
        C: Fn(RunContext) -> F + Send + Sync + 'static,
        F: Future<Output = Result<Offer, BoxError>> + Send,
    {
        async fn offer(&self, host: &dyn Host) -> Result<Arc<Offer>, BoxError> {
            let make = |run| async {
                let made = contain_within(OFFER_TIMEOUT, async { self.0(run).await }).await;
                Ok(Arc::new(made.map_err(|why| format!("the function for instructions or tools {why}"))??))
            };
            host.run().once(self, make).await
        }
    }

    ForEachRun(offer)
}
