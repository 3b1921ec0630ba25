//! Providers and their models, as data.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use conflate::Merge;
use serde::{Deserialize, Deserializer, de};

use super::Profile;
use super::credential::Auth;

/// Reads an environment variable. Tests bring their own, since a process has only one environment.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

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

/// A cloud that serves models.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cloud {
    /// Azure OpenAI, and Claude in Microsoft Foundry.
    Azure,
    /// Amazon Bedrock.
    Bedrock,
    /// Google's Vertex AI.
    Vertex,
}

/// How to reach a provider: one `[providers.NAME]` table. Over a preset, whatever is left unset stays as it was.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Merge)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = conflate::option::overwrite_none)]
pub struct ProviderConfig {
    /// The wire format.
    pub api: Option<Api>,
    /// Where it is. Setting this over a preset drops the preset's variables, so that its key goes nowhere else.
    pub base_url: Option<String>,
    /// A variable that replaces `base_url` when it is set.
    pub base_url_env: Option<String>,
    /// The cloud that it is in, which gives it an address if it has none.
    pub cloud: Option<Cloud>,
    /// Azure: the name of the resource.
    pub resource: Option<String>,
    /// Bedrock and Vertex: the region. On Vertex the default is `global`.
    pub region: Option<String>,
    /// Vertex: the id of the project.
    pub project: Option<String>,
    /// Whether this machine's credential for that cloud is used when there is no key. By default it is, unless
    /// `base_url` is set.
    pub default_credential: Option<bool>,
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
    #[merge(skip)]
    pub headers: BTreeMap<String, String>,
    /// Headers to send when a variable is set: the header's name, then the variable's.
    #[merge(skip)]
    pub headers_env: BTreeMap<String, String>,
    /// The model that the provider's name alone stands for.
    pub default_model: Option<String>,
    /// What holds for all of its models.
    #[merge(skip)]
    pub defaults: Profile,
    /// What holds for single models, by name.
    #[merge(skip)]
    pub models: BTreeMap<String, Profile>,
}

impl ProviderConfig {
    pub(super) fn over(mut self, mut base: Self) -> Self {
        if self.base_url.is_some() {
            (base.base_url_env, base.api_key_env, base.token_env) = (None, None, None);
            base.headers_env.clear();
        }
        if self.resource.is_some() {
            base.base_url_env = None;
        }
        if self.api_key_env.is_some() {
            (base.token_env, base.key_optional) = (None, None);
        }
        self.merge(base.clone());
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
        let Self { headers, headers_env, models, defaults, .. } = base;
        Self { headers, headers_env, models, defaults: self.defaults.over(&defaults), ..self }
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

    /// The key or token in its variables.
    pub(super) fn auth(&self, environment: Environment<'_>) -> Option<Auth> {
        let key = self.api_key_env.iter().flatten().find_map(|variable| environment(variable));
        let token = || self.token_env.as_deref().and_then(environment).map(|token| Auth::Token(token.into()));
        key.map(|key| Auth::Key(key.into())).or_else(token)
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected the name of a variable, or a list of names")]
    enum VariableNames {
        One(String),
        More(Vec<String>),
    }
    Ok(Some(match VariableNames::deserialize(deserializer)? {
        VariableNames::One(name) => vec![name],
        VariableNames::More(names) => names,
    }))
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    humantime::parse_duration(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
}

pub(super) static PRESETS: LazyLock<Presets> =
    LazyLock::new(|| toml::from_str(include_str!("catalog.toml")).expect("the built-in catalog is valid"));

/// The built-in providers.
#[derive(Deserialize)]
pub(super) struct Presets {
    /// The order in which they are tried when no model is named.
    pub(super) preferred: Vec<String>,
    pub(super) providers: BTreeMap<String, ProviderConfig>,
}

impl Presets {
    /// The window and quirks of a listed model that is reached by another route, where its price may differ.
    pub(super) fn facts_of(&self, model: &str) -> Profile {
        // Clouds and routers put the maker before the name, and Vertex its version after it.
        let makers = ["anthropic.", "anthropic/", "openai.", "openai/", "google/"];
        let bare = makers.iter().find_map(|maker| Some(model.split_once(maker)?.1)).unwrap_or(model);
        let names = [model, bare.split_once('@').map_or(bare, |(name, _)| name)];
        let listed =
            names.iter().find_map(|name| self.providers.values().find_map(|known| known.listed(name))).cloned();
        Profile { price: None, long_prompt: None, long_price: None, ..listed.unwrap_or_default() }
    }
}
