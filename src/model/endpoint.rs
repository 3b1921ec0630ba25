//! Where each API is found, and how it is told the key.

use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};

use super::credential::{self, Auth};
use super::{Api, Cloud, ProviderConfig};
use crate::Secret;

const ANTHROPIC_VERSION: &str = "2023-06-01";

/// A provider's settings, with what the environment adds to them.
#[derive(Clone)]
pub(super) struct ProviderSetup {
    pub(super) name: String,
    pub(super) api: Api,
    pub(super) base_url: String,
    pub(super) auth: Option<Auth>,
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
    let in_cloud = setup.config.cloud.is_some() && path.is_empty();
    let version = match setup.api {
        // Its version comes ahead of the project.
        _ if setup.config.cloud == Some(Cloud::Vertex) => "",
        Api::Anthropic if in_cloud => "/anthropic/v1",
        Api::OpenAiChat | Api::OpenAiResponses if in_cloud => "/openai/v1",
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
    if setup.api == Api::Anthropic && setup.config.cloud != Some(Cloud::Vertex) {
        headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
    }
    let bearer = |secret: &Secret| ("authorization", format!("Bearer {}", secret.expose()));
    let named = |header, key: &Secret| (header, key.expose().to_owned());
    let on_azure = setup.config.cloud == Some(Cloud::Azure);
    let auth = match (&setup.auth, setup.api) {
        (None | Some(Auth::PerRequest(_)), _) => Vec::new(),
        (Some(Auth::Key(secret) | Auth::Token(secret)), _) if secret.expose().is_empty() => Vec::new(),
        (Some(Auth::Key(key)), Api::Anthropic) if on_azure => vec![named("api-key", key), named("x-api-key", key)],
        (Some(Auth::Key(key)), _) if on_azure => vec![named("api-key", key)],
        (Some(Auth::Key(key)), Api::Gemini) => vec![named("x-goog-api-key", key)],
        // Anthropic reads either header, and each server that imitates it reads at least one.
        (Some(Auth::Key(key)), Api::Anthropic) if setup.config.cloud.is_none() => {
            vec![named("x-api-key", key), bearer(key)]
        }
        (Some(Auth::Key(secret) | Auth::Token(secret)), _) => vec![bearer(secret)],
    };
    let extra = setup.config.headers.iter().map(|(name, value)| (name.as_str(), value.clone()));
    for (name, value) in auth.into_iter().chain(extra) {
        credential::insert(&mut headers, name, &value)?;
    }
    Ok(headers)
}
