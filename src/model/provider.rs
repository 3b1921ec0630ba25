//! A service that runs models.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::credential::{Auth, Credential};
use super::endpoint::ProviderSetup;
use super::provider_config::PRESETS;
use super::transport::Transport;
use super::{Api, ModelError, ModelErrorKind, Profile, ProviderConfig, RemoteModel, SetupError};
use crate::Secret;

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
#[derive(Clone, derive_more::Debug)]
// The address and the headers may hold credentials.
#[debug("Provider {{ name: {:?}, api: {:?}, .. }}", setup.name, setup.api)]
pub struct Provider {
    setup: Arc<ProviderSetup>,
    /// Made on first use.
    transport: Arc<OnceLock<Result<Arc<Transport>, SetupError>>>,
}

impl Provider {
    /// A provider of your own. It sends no key until it is given one. Its settings are checked by
    /// [`model`](Self::model).
    pub fn new(name: impl Into<String>, api: Api, base_url: impl Into<String>) -> Self {
        let config = ProviderConfig::default();
        Self::configured(ProviderSetup { name: name.into(), api, base_url: base_url.into(), auth: None, config })
    }

    pub(super) fn configured(setup: ProviderSetup) -> Self {
        Self { setup: Arc::new(setup), transport: Arc::default() }
    }

    /// Its name: the part of a model's id before the colon.
    pub fn name(&self) -> &str {
        &self.setup.name
    }

    /// Its wire format.
    pub fn api(&self) -> Api {
        self.setup.api
    }

    /// Sets the key. It goes to the base URL alone, and follows no redirect.
    #[must_use]
    pub fn api_key(self, key: impl Into<Secret>) -> Self {
        // A key read from a file ends in a line break, which is no part of it.
        let key = Secret::new(key.into().expose().trim());
        self.change(|setup| setup.auth = Some(Auth::Key(key)))
    }

    /// Sets a credential that is worked out for each request, in place of any key.
    #[must_use]
    pub fn credential(self, credential: impl Credential) -> Self {
        self.change(|setup| setup.auth = Some(Auth::PerRequest(Arc::new(credential))))
    }

    /// Sets the longest silence, not the longest answer. The default is five minutes.
    #[must_use]
    pub fn timeout(self, idle_timeout: Duration) -> Self {
        self.change(|setup| setup.config.timeout = Some(idle_timeout))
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
        let name = Some(name.trim()).filter(|name| !name.is_empty()).or(self.setup.config.default_model.as_deref());
        let name = name.ok_or_else(|| SetupError::MissingModel { provider: self.setup.name.clone() })?;
        let profile = profile.over(&self.setup.config.profile(name)).over(&PRESETS.facts_of(name));
        RemoteModel::new(&self.setup, self.transport()?.clone(), name, profile)
    }

    /// Posts `body` to `path`, such as `embeddings`, below the API's version, and returns the reply's bytes. The
    /// key, timeout, retries and limiter are those of the models.
    #[cfg_attr(not(feature = "knowledge"), allow(dead_code))]
    pub(crate) async fn post_json(&self, path: &str, body: &impl Serialize) -> Result<Vec<u8>, ModelError> {
        let transport = self.transport().map_err(|error| ModelError::new(ModelErrorKind::Permanent, error))?;
        let body = serde_json::to_vec(body).map_err(|error| ModelError::new(ModelErrorKind::Permanent, error))?;
        transport.fetch(&transport.route(path, path), body.into()).await.map_err(|fault| fault.into_error(self.name()))
    }

    #[cfg(test)]
    pub(super) fn setup(&self) -> &ProviderSetup {
        &self.setup
    }

    fn transport(&self) -> Result<&Arc<Transport>, SetupError> {
        self.transport.get_or_init(|| Transport::new(&self.setup).map(Arc::new)).as_ref().map_err(Clone::clone)
    }

    fn change(self, change: impl FnOnce(&mut ProviderSetup)) -> Self {
        let mut setup = Arc::unwrap_or_clone(self.setup);
        change(&mut setup);
        Self::configured(setup)
    }
}
