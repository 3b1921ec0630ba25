//! Where each API is found, and how it is told the key.

use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::provider_config::Credential;
use super::{Api, ProviderConfig};
use crate::Secret;

const ANTHROPIC_VERSION: &str = "2023-06-01";

/// A provider's settings, with what the environment adds to them.
#[derive(Clone)]
pub(super) struct ProviderSetup {
    pub(super) name: String,
    pub(super) api: Api,
    pub(super) base_url: String,
    pub(super) credential: Option<Credential>,
    pub(super) config: ProviderConfig,
}

/// The base URL, with the API's version.
pub(super) fn root(setup: &ProviderSetup) -> Result<Url, String> {
    let mut url = Url::parse(setup.base_url.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("its base URL must be a whole address that starts with http:// or https://")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("its base URL holds a user or password: give it a key or a header instead".into());
    }
    let path = url.path().trim_end_matches('/');
    let versioned = matches!(path.rsplit('/').next(), Some("v1" | "v1beta" | "v1alpha"));
    let version = match setup.api {
        Api::Anthropic if !versioned => "/v1",
        Api::Gemini if !versioned => "/v1beta",
        // Local servers are usually named by their port alone, and all of them serve this API below /v1.
        Api::OpenAiChat | Api::OpenAiResponses if path.is_empty() && url.port().is_some() => "/v1",
        _ => "",
    };
    url.set_path(&format!("{path}{version}"));
    Ok(url)
}

pub(super) fn headers(setup: &ProviderSetup) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if setup.api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
    }
    let bearer = |secret: &Secret| ("authorization", format!("Bearer {}", secret.expose()));
    let auth = match (setup.credential.as_ref().filter(|credential| !credential.expose().is_empty()), setup.api) {
        (None, _) => Vec::new(),
        (Some(Credential::Key(key)), Api::Gemini) => vec![("x-goog-api-key", key.expose().to_owned())],
        // Anthropic reads either header, and each server that imitates it reads at least one.
        (Some(Credential::Key(key)), Api::Anthropic) => vec![("x-api-key", key.expose().to_owned()), bearer(key)],
        (Some(Credential::Key(secret) | Credential::Token(secret)), _) => vec![bearer(secret)],
    };
    let extra = setup.config.headers.iter().map(|(name, value)| (name.as_str(), value.clone()));
    for (name, value) in auth.into_iter().chain(extra) {
        let header = HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| format!("the value for its `{name}` header holds a line break or a control character"))?;
        value.set_sensitive(true);
        headers.insert(header, value);
    }
    Ok(headers)
}
