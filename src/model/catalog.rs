//! Providers by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::endpoint::ProviderSetup;
use super::provider_config::{Environment, PRESETS};
use super::{Api, Model, Provider, ProviderConfig, SetupError, cloud};
use crate::Secret;

fn process_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The model named `provider:model`, or the default model of `provider`, with its key from the environment.
///
/// ```no_run
/// let model = greenroom::model::from_env("anthropic:claude-sonnet-5-6")?;
/// # Ok::<(), greenroom::model::SetupError>(())
/// ```
pub fn from_env(name: &str) -> Result<Arc<dyn Model>, SetupError> {
    Catalog::default().model(name)
}

/// The providers that names such as `openai:gpt-6.2-sol` refer to. The default holds the built-in presets.
///
/// ```
/// use greenroom::model::{Api, Catalog, ProviderConfig};
///
/// let mut catalog = Catalog::default();
/// let base_url = Some("http://127.0.0.1:8080/v1".into());
/// catalog.set("local", ProviderConfig { api: Some(Api::OpenAiChat), base_url, ..Default::default() });
/// assert_eq!(&*catalog.model("local:qwen3:8b")?.info().id, "local:qwen3:8b");
/// # Ok::<(), greenroom::model::SetupError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Catalog {
    providers: BTreeMap<String, ProviderConfig>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self { providers: PRESETS.providers.clone() }
    }
}

impl Catalog {
    /// Adds a provider, or changes the parts of a known one that `config` sets.
    pub fn set(&mut self, name: impl Into<String>, config: ProviderConfig) {
        let known = self.providers.entry(name.into()).or_default();
        *known = config.over(std::mem::take(known));
    }

    /// Every provider, by name.
    pub fn providers(&self) -> impl Iterator<Item = (&str, &ProviderConfig)> {
        self.providers.iter().map(|(name, config)| (name.as_str(), config))
    }

    /// The name of the first provider that has a default model and whose key is set.
    pub fn first_with_key(&self) -> Option<&str> {
        self.first_with_key_in(&process_environment)
    }

    /// The provider of that name, with its key and address from the environment.
    pub fn provider(&self, name: &str) -> Result<Provider, SetupError> {
        self.provider_in(name, &process_environment)
    }

    /// The model named `provider:model`, split at the first colon, or the default model of `provider`.
    pub fn model(&self, name: &str) -> Result<Arc<dyn Model>, SetupError> {
        let (provider, model) = name.trim().split_once(':').unwrap_or((name.trim(), ""));
        Ok(Arc::new(self.provider(provider)?.model(model)?))
    }

    fn first_with_key_in(&self, environment: Environment<'_>) -> Option<&str> {
        let ready = |config: &ProviderConfig| config.default_model.is_some() && config.auth(environment).is_some();
        let mut names = PRESETS.preferred.iter().chain(self.providers.keys());
        names.find(|name| self.providers.get(*name).is_some_and(ready)).map(String::as_str)
    }

    fn provider_in(&self, name: &str, environment: Environment<'_>) -> Result<Provider, SetupError> {
        let unknown =
            || SetupError::UnknownProvider { name: name.into(), known: self.providers.keys().cloned().collect() };
        let mut config = self.providers.get(name).cloned().ok_or_else(unknown)?;
        let api = config.api.ok_or_else(|| SetupError::invalid(name, "it needs an `api`, such as \"openai-chat\""))?;
        let moved = config.base_url_env.as_deref().and_then(environment);
        let invalid = |reason| SetupError::invalid(name, reason);
        let may_look_up = config.default_credential.unwrap_or(config.base_url.is_none());
        let base_url = match (moved.or(config.base_url.take()), config.cloud) {
            (Some(base_url), _) => base_url,
            (None, Some(cloud)) => cloud::address(cloud, api, &config, environment).map_err(invalid)?,
            (None, None) => return Err(invalid("it needs a `base_url`".into())),
        };
        let auth = match config.auth(environment) {
            None if may_look_up => cloud::default_auth(&config, environment).map_err(invalid)?,
            key => key,
        };
        let variables: Vec<_> =
            config.api_key_env.take().into_iter().flatten().chain(config.token_env.take()).collect();
        if auth.is_none() && !variables.is_empty() && config.key_optional != Some(true) {
            return Err(SetupError::MissingKey { provider: name.into(), variables });
        }
        for (header, variable) in std::mem::take(&mut config.headers_env) {
            config.headers.extend(environment(&variable).map(|value| (header, value)));
        }
        Ok(Provider::configured(ProviderSetup { name: name.into(), api, base_url, auth, config }))
    }
}

impl Provider {
    /// A built-in provider, such as `anthropic` or `ollama`, with its key and address from the environment.
    pub fn preset(name: &str) -> Result<Self, SetupError> {
        Catalog::default().provider(name)
    }

    /// A built-in provider, with a key that does not come from the environment.
    pub fn preset_with_key(name: &str, key: impl Into<Secret>) -> Result<Self, SetupError> {
        Ok(Self::keyless_preset(name, ProviderConfig::default())?.api_key(key))
    }

    /// Azure OpenAI or Claude in Foundry, in the resource of that name. A model is named by its deployment. Give it an
    /// [`api_key`](Self::api_key) or a [`credential`](Self::credential).
    pub fn azure(api: Api, resource: impl Into<String>) -> Result<Self, SetupError> {
        let name = if api == Api::Anthropic { "azure-anthropic" } else { "azure" };
        Self::keyless_preset(
            name,
            ProviderConfig { api: Some(api), resource: Some(resource.into()), ..Default::default() },
        )
    }

    /// Amazon Bedrock in that region. With the `cloud` feature it uses this machine's AWS credentials, until it is
    /// given an [`api_key`](Self::api_key) or a [`credential`](Self::credential) such as [`SigV4`](super::SigV4).
    pub fn bedrock(api: Api, region: impl Into<String>) -> Result<Self, SetupError> {
        let name = if api == Api::Anthropic { "bedrock" } else { "bedrock-openai" };
        let (api, region) = (Some(api), Some(region.into()));
        Self::keyless_preset(name, ProviderConfig { api, region, ..Default::default() })
    }

    /// Vertex AI in that project and region. With the `cloud` feature it uses this machine's Google credentials, until
    /// it is given a [`credential`](Self::credential).
    pub fn vertex(api: Api, project: impl Into<String>, region: impl Into<String>) -> Result<Self, SetupError> {
        let name = if api == Api::Anthropic { "vertex-anthropic" } else { "vertex" };
        let (api, project, region) = (Some(api), Some(project.into()), Some(region.into()));
        Self::keyless_preset(name, ProviderConfig { api, project, region, ..Default::default() })
    }

    fn keyless_preset(name: &str, changes: ProviderConfig) -> Result<Self, SetupError> {
        let mut catalog = Catalog::default();
        if catalog.providers.contains_key(name) {
            catalog.set(name, ProviderConfig { api_key_env: Some(Vec::new()), ..changes });
        }
        catalog.provider(name)
    }
}

#[cfg(test)]
mod tests;
