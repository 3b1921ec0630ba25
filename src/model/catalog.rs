//! Providers by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::endpoint::ProviderSetup;
use super::provider_config::{Environment, PRESETS};
use super::{Model, Provider, ProviderConfig, SetupError};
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
        let ready =
            |config: &ProviderConfig| config.default_model.is_some() && config.credential(environment).is_some();
        let mut names = PRESETS.preferred.iter().chain(self.providers.keys());
        names.find(|name| self.providers.get(*name).is_some_and(ready)).map(String::as_str)
    }

    fn provider_in(&self, name: &str, environment: Environment<'_>) -> Result<Provider, SetupError> {
        let unknown =
            || SetupError::UnknownProvider { name: name.into(), known: self.providers.keys().cloned().collect() };
        let mut config = self.providers.get(name).cloned().ok_or_else(unknown)?;
        let api = config.api.ok_or_else(|| SetupError::invalid(name, "it needs an `api`, such as \"openai-chat\""))?;
        let moved = config.base_url_env.as_deref().and_then(environment);
        let base_url = moved.or(config.base_url.take());
        let base_url = base_url.ok_or_else(|| SetupError::invalid(name, "it needs a `base_url`"))?;
        let credential = config.credential(environment);
        let variables: Vec<_> =
            config.api_key_env.take().into_iter().flatten().chain(config.token_env.take()).collect();
        if credential.is_none() && !variables.is_empty() && config.key_optional != Some(true) {
            return Err(SetupError::MissingKey { provider: name.into(), variables });
        }
        for (header, variable) in std::mem::take(&mut config.headers_env) {
            config.headers.extend(environment(&variable).map(|value| (header, value)));
        }
        Ok(Provider::configured(ProviderSetup { name: name.into(), api, base_url, credential, config }))
    }
}

impl Provider {
    /// A built-in provider, such as `anthropic` or `ollama`, with its key and address from the environment.
    pub fn preset(name: &str) -> Result<Self, SetupError> {
        Catalog::default().provider(name)
    }

    /// A built-in provider, with a key that does not come from the environment.
    pub fn preset_with_key(name: &str, key: impl Into<Secret>) -> Result<Self, SetupError> {
        let mut catalog = Catalog::default();
        if catalog.providers().any(|(known, _)| known == name) {
            catalog.set(name, ProviderConfig { api_key_env: Some(Vec::new()), ..ProviderConfig::default() });
        }
        Ok(catalog.provider(name)?.api_key(key))
    }
}

#[cfg(test)]
mod tests;
