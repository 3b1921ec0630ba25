//! Providers and their models, as data.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use super::provider::Credential;
use super::{Api, Model, Profile, Provider, SetupError};

static BUILT_IN: LazyLock<Catalog> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        preferred: Vec<String>,
        providers: BTreeMap<String, ProviderConfig>,
    }
    let file: File = toml::from_str(include_str!("catalog.toml")).expect("the built-in catalog is valid");
    Catalog { preferred: file.preferred, providers: file.providers }
});

/// Reads an environment variable. Tests bring their own, since a process has only one environment.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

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
    BUILT_IN.model(name)
}

/// How to reach a provider: one `[providers.NAME]` table. Over a preset, whatever is left unset stays as it was.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    /// The wire format.
    pub api: Option<Api>,
    /// Where it is. Setting this over a preset drops the preset's variables, so that its key goes nowhere else.
    pub base_url: Option<String>,
    /// A variable that replaces `base_url` when it is set.
    pub base_url_env: Option<String>,
    /// The variables that may hold the key, in order. With none, no key is sent.
    #[serde(deserialize_with = "one_or_more")]
    pub api_key_env: Option<Vec<String>>,
    /// A variable that may hold a bearer token, to be used when none of those holds a key.
    pub token_env: Option<String>,
    /// Whether to go without a key when none of those variables is set.
    pub key_optional: Option<bool>,
    /// The longest silence, written like `"5m"`.
    #[serde(deserialize_with = "duration")]
    pub timeout: Option<Duration>,
    /// How often a request is sent again after a fault that may pass.
    pub max_retries: Option<u32>,
    /// The most requests in flight at once.
    pub max_concurrent: Option<usize>,
    /// Whether replies are streamed.
    pub stream: Option<bool>,
    /// Headers for every request.
    pub headers: BTreeMap<String, String>,
    /// Headers to send when a variable is set: the header's name, then the variable's.
    pub headers_env: BTreeMap<String, String>,
    /// The model that the provider's name alone stands for.
    pub default_model: Option<String>,
    /// What holds for all of its models.
    pub defaults: Profile,
    /// What holds for single models, by name.
    pub models: BTreeMap<String, Profile>,
}

impl ProviderConfig {
    fn over(self, mut base: Self) -> Self {
        if self.base_url.is_some() {
            (base.base_url_env, base.api_key_env) = (None, None);
            base.headers_env.clear();
        }
        if self.base_url.is_some() || self.api_key_env.is_some() {
            base.token_env = None;
        }
        base.headers.extend(self.headers);
        base.headers_env.extend(self.headers_env);
        // The user's defaults outrank the catalog's facts about single models.
        for known in base.models.values_mut() {
            *known = self.defaults.clone().over(known);
        }
        for (name, profile) in self.models {
            let known = base.models.entry(name).or_default();
            *known = profile.over(known);
        }
        Self {
            api: self.api.or(base.api),
            base_url: self.base_url.or(base.base_url),
            base_url_env: self.base_url_env.or(base.base_url_env),
            key_optional: self.key_optional.or(base.key_optional.filter(|_| self.api_key_env.is_none())),
            api_key_env: self.api_key_env.or(base.api_key_env),
            token_env: self.token_env.or(base.token_env),
            timeout: self.timeout.or(base.timeout),
            max_retries: self.max_retries.or(base.max_retries),
            max_concurrent: self.max_concurrent.or(base.max_concurrent),
            stream: self.stream.or(base.stream),
            default_model: self.default_model.or(base.default_model),
            defaults: self.defaults.over(&base.defaults),
            ..base
        }
    }

    /// Everything that this table says of `model`.
    pub(super) fn profile(&self, model: &str) -> Profile {
        self.listed(model).cloned().unwrap_or_default().over(&self.defaults)
    }

    /// The entry for `model`, or else for its name without a date such as `-20251001` or `-2025-04-14`.
    fn listed(&self, model: &str) -> Option<&Profile> {
        let undated = [9, 11].into_iter().find_map(|length| {
            let (name, date) = model.split_at_checked(model.len().checked_sub(length)?)?;
            (date.starts_with("-20") && date.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())).then_some(name)
        });
        self.models.get(model).or_else(|| self.models.get(undated?))
    }

    fn credential(&self, environment: Environment<'_>) -> Option<Credential> {
        let key = self.api_key_env.iter().flatten().find_map(|variable| environment(variable));
        let token = || self.token_env.as_deref().and_then(environment).map(|token| Credential::Token(token.into()));
        key.map(|key| Credential::Key(key.into())).or_else(token)
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected the name of a variable, or a list of names")]
    enum ModelNames {
        One(String),
        More(Vec<String>),
    }
    Ok(Some(match ModelNames::deserialize(deserializer)? {
        ModelNames::One(name) => vec![name],
        ModelNames::More(names) => names,
    }))
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    humantime::parse_duration(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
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
    preferred: Vec<String>,
    providers: BTreeMap<String, ProviderConfig>,
}

impl Default for Catalog {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl Catalog {
    pub(super) fn built_in() -> &'static Self {
        &BUILT_IN
    }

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

    /// The window and quirks of a listed model that is reached by another route, where its price may differ.
    pub(super) fn facts_of(&self, model: &str) -> Profile {
        let listed = self.providers.values().find_map(|provider| provider.listed(model)).cloned();
        Profile { price: None, long_prompt: None, long_price: None, ..listed.unwrap_or_default() }
    }

    fn first_with_key_in(&self, environment: Environment<'_>) -> Option<&str> {
        let ready =
            |config: &ProviderConfig| config.default_model.is_some() && config.credential(environment).is_some();
        let mut names = self.preferred.iter().chain(self.providers.keys());
        names.find(|name| self.providers.get(*name).is_some_and(ready)).map(String::as_str)
    }

    fn provider_in(&self, name: &str, environment: Environment<'_>) -> Result<Provider, SetupError> {
        let Some(mut config) = self.providers.get(name).cloned() else {
            let known = self.providers.keys().cloned().collect();
            return Err(SetupError::UnknownProvider { name: name.into(), known });
        };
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
        Ok(Provider::configured(name.into(), api, base_url, credential, config))
    }
}

#[cfg(test)]
mod tests;
