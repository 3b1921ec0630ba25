//! A service that runs models.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::transport::Transport;
use super::{Catalog, ModelError, ModelErrorKind, Profile, ProviderConfig, RemoteModel};
use crate::Secret;

/// A wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub enum Api {
    /// OpenAI Chat Completions, which most other servers speak too. The base URL usually ends in `/v1`.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// OpenAI Responses, with nothing stored on the server. The base URL usually ends in `/v1`.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Anthropic Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// Gemini `generateContent`, on `v1beta` unless the base URL ends in a version.
    #[serde(rename = "gemini")]
    Gemini,
}

/// Why a provider or model could not be set up.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// No provider has that name.
    #[error("unknown provider `{name}`: write `provider:model` with one of {}", known.join(", "))]
    UnknownProvider {
        /// The name that was asked for.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// The provider's key is not in the environment.
    #[error("provider `{provider}` has no key: set {}", variables.join(" or "))]
    MissingKey {
        /// The provider's name.
        provider: String,
        /// The variables that were tried.
        variables: Vec<String>,
    },
    /// Only a provider was named, and it has no default model.
    #[error("provider `{provider}` has no default model: name one, as in `{provider}:MODEL`")]
    MissingModel {
        /// The provider's name.
        provider: String,
    },
    /// A setting cannot be used.
    #[error("provider `{provider}` cannot be used: {reason}")]
    Invalid {
        /// The provider's name.
        provider: String,
        /// Which setting, and why.
        reason: String,
    },
}

impl SetupError {
    pub(super) fn invalid(provider: &str, reason: impl fmt::Display) -> Self {
        Self::Invalid { provider: provider.into(), reason: reason.to_string() }
    }
}

/// A service that runs models. It is cheap to clone.
///
/// All models with the same provider name, address and key share their connections and one rate limiter.
///
/// ```
/// use greenroom::model::{Api, Provider};
///
/// let model = Provider::new("local", Api::OpenAiChat, "http://127.0.0.1:8080/v1").max_retries(1).model("qwen3")?;
/// # Ok::<(), greenroom::model::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Provider(Arc<Setup>);

#[derive(Clone)]
pub(super) struct Setup {
    pub(super) name: String,
    pub(super) api: Api,
    pub(super) base_url: String,
    pub(super) credential: Option<Credential>,
    pub(super) config: ProviderConfig,
    transport: OnceLock<Result<Arc<Transport>, SetupError>>,
}

#[derive(Clone)]
pub(super) enum Credential {
    /// Sent in whichever header the API has for keys.
    Key(Secret),
    /// Sent only as a bearer token.
    Token(Secret),
}

impl Credential {
    pub(super) fn expose(&self) -> &str {
        let (Self::Key(secret) | Self::Token(secret)) = self;
        secret.expose()
    }
}

impl Provider {
    /// A provider of your own. It sends no key until it is given one. Its settings are checked by
    /// [`model`](Self::model).
    pub fn new(name: impl Into<String>, api: Api, base_url: impl Into<String>) -> Self {
        Self::configured(name.into(), api, base_url.into(), None, ProviderConfig::default())
    }

    /// A built-in provider, such as `anthropic` or `ollama`, with its key and address from the environment.
    pub fn preset(name: &str) -> Result<Self, SetupError> {
        Catalog::built_in().provider(name)
    }

    /// A built-in provider, with a key that does not come from the environment.
    pub fn preset_with_key(name: &str, key: impl Into<Secret>) -> Result<Self, SetupError> {
        let mut catalog = Catalog::default();
        if catalog.providers().any(|(known, _)| known == name) {
            catalog.set(name, ProviderConfig { api_key_env: Some(Vec::new()), ..ProviderConfig::default() });
        }
        Ok(catalog.provider(name)?.api_key(key))
    }

    pub(super) fn configured(
        name: String,
        api: Api,
        base_url: String,
        credential: Option<Credential>,
        config: ProviderConfig,
    ) -> Self {
        Self(Arc::new(Setup { name, api, base_url, credential, config, transport: OnceLock::new() }))
    }

    /// Its name: the part of a model's id before the colon.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its wire format.
    pub fn api(&self) -> Api {
        self.0.api
    }

    /// Sets the key. It goes to the base URL alone, and follows no redirect.
    #[must_use]
    pub fn api_key(self, key: impl Into<Secret>) -> Self {
        // A key read from a file ends in a line break, which is no part of it.
        let key = Secret::new(key.into().expose().trim());
        self.change(|setup| setup.credential = Some(Credential::Key(key)))
    }

    /// Sets the longest silence, not the longest answer. The default is five minutes.
    #[must_use]
    pub fn timeout(self, silence: Duration) -> Self {
        self.change(|setup| setup.config.timeout = Some(silence))
    }

    /// Sets how often a request is sent again after a fault that may pass. The default is 3.
    #[must_use]
    pub fn max_retries(self, retries: u32) -> Self {
        self.change(|setup| setup.config.max_retries = Some(retries))
    }

    /// Sets the most requests in flight at once; others wait their turn. By default there is no limit.
    #[must_use]
    pub fn max_concurrent(self, requests: usize) -> Self {
        self.change(|setup| setup.config.max_concurrent = Some(requests))
    }

    /// Sets whether replies are streamed, as they are by default.
    #[must_use]
    pub fn stream(self, stream: bool) -> Self {
        self.change(|setup| setup.config.stream = Some(stream))
    }

    /// Adds a header to every request, in place of any standard one of that name.
    #[must_use]
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.change(|setup| setup.config.headers.extend([(name.into(), value.into())]))
    }

    /// Merges a field into every request body. A null removes a field that would be sent.
    #[must_use]
    pub fn body_field(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.change(|setup| setup.config.defaults.body.extend([(name.into(), value.into())]))
    }

    /// One of its models. An empty name stands for its default model. Nothing is sent yet.
    pub fn model(&self, name: &str) -> Result<RemoteModel, SetupError> {
        self.model_with(name, Profile::default())
    }

    /// One of its models, with facts that outrank the catalog's.
    pub fn model_with(&self, name: &str, profile: Profile) -> Result<RemoteModel, SetupError> {
        let name = Some(name.trim()).filter(|name| !name.is_empty()).or(self.0.config.default_model.as_deref());
        let name = name.ok_or_else(|| SetupError::MissingModel { provider: self.0.name.clone() })?;
        let profile = profile.over(&self.0.config.profile(name)).over(&Catalog::built_in().facts_of(name));
        RemoteModel::new(&self.0, self.transport()?.clone(), name, profile)
    }

    /// Posts `body` to `path`, such as `embeddings`, below the API's version, and returns the reply's bytes. The
    /// key, timeout, retries and limiter are those of the models.
    #[cfg_attr(not(feature = "knowledge"), allow(dead_code))]
    pub(crate) async fn post_json(&self, path: &str, body: &impl Serialize) -> Result<Vec<u8>, ModelError> {
        let transport = self.transport().map_err(|error| ModelError::new(ModelErrorKind::Permanent, error))?;
        let body = serde_json::to_vec(body).map_err(|error| ModelError::new(ModelErrorKind::Permanent, error))?;
        transport.fetch(&transport.url(path), body.into()).await.map_err(|fault| fault.into_error(self.name()))
    }

    #[cfg(test)]
    pub(super) fn setup(&self) -> &Setup {
        &self.0
    }

    fn transport(&self) -> Result<&Arc<Transport>, SetupError> {
        self.0.transport.get_or_init(|| Transport::new(&self.0).map(Arc::new)).as_ref().map_err(Clone::clone)
    }

    fn change(mut self, change: impl FnOnce(&mut Setup)) -> Self {
        let setup = Arc::make_mut(&mut self.0);
        setup.transport = OnceLock::new();
        change(setup);
        self
    }
}

impl fmt::Debug for Provider {
    // The address and the headers may hold credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("name", &self.0.name).field("api", &self.0.api).finish_non_exhaustive()
    }
}
