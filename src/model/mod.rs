//! Language models.
//!
//! [`from_env`] gives a model by a name such as `anthropic` or `openai:MODEL`, with its key from the environment. Use a
//! [`Provider`] to set the key, address or timeouts in code, and [`Fallback`] to turn to another model when one is down.
//!
//! [`ScriptedModel`] plays replies that you write, so that tests need no key. To bring any other model, implement
//! [`Model`].

mod catalog;
mod cloud;
mod credential;
mod cut;
mod endpoint;
mod error;
mod fallback;
mod fault;
mod limiter;
mod profile;
mod provider;
mod provider_config;
mod quirks;
mod remote;
mod reply;
mod request;
mod retries;
mod scripted;
mod transport;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
pub use catalog::{Catalog, from_env};
#[cfg(feature = "cloud")]
pub use cloud::DefaultCredential;
pub use cloud::SigV4;
pub use credential::{Credential, OutgoingRequest};
pub use error::{ModelError, ModelErrorKind, SetupError};
pub use fallback::Fallback;
pub use profile::{Price, Profile, StructuredOutput};
pub use provider::Provider;
pub use provider_config::{Api, Cloud, ProviderConfig};
pub use remote::RemoteModel;
pub use reply::{Listener, Reply, Stop};
pub use request::{Request, Scratch};
pub use scripted::ScriptedModel;

pub use crate::types::settings::{Settings, ToolChoice};

/// Answers one request at a time, for any number of sessions at once.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Model: Send + Sync + 'static {
    /// What is known of the model.
    fn info(&self) -> &ModelInfo;

    /// Gets a whole reply, telling `listener` of text as it arrives. Retries happen in here, and nowhere above.
    ///
    /// Dropping the future ends the request.
    async fn complete(&self, request: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError>;
}

/// What is known of a model.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Its name, as `provider:model`.
    pub id: Arc<str>,
    /// How many tokens a request and its reply may have together.
    pub context_window: Option<u64>,
    /// The output limit of a request that sets none.
    pub max_output_tokens: Option<u64>,
    /// Whether every reply comes with its cost.
    pub priced: bool,
    /// Whether it can enforce an output schema only in a request that offers no tools.
    pub schema_excludes_tools: bool,
    /// Its ordinary rates, where they are known.
    pub price: Option<Price>,
}

impl ModelInfo {
    /// A model of which only the name is known.
    pub fn new(id: impl Into<Arc<str>>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests;
