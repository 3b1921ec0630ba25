//! The clouds that serve models in formats that we speak: where they are, and who is asking.

#[cfg(feature = "cloud")]
mod default_credential;
mod sigv4;

#[cfg(feature = "cloud")]
pub use default_credential::DefaultCredential;
pub use sigv4::SigV4;

use super::credential::Auth;
use super::provider_config::Environment;
use super::{Api, Cloud, ProviderConfig};

/// A part of an address: the setting that gives it, and the variables that the cloud's own tools read it from.
struct AddressPart(&'static str, &'static [&'static str]);

const AZURE_RESOURCE: AddressPart = AddressPart("resource", &[]);
const FOUNDRY_RESOURCE: AddressPart = AddressPart("resource", &["ANTHROPIC_FOUNDRY_RESOURCE"]);
const AWS_REGION: AddressPart = AddressPart("region", &["AWS_REGION", "AWS_DEFAULT_REGION"]);
const GOOGLE_REGION: AddressPart = AddressPart("region", &["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]);
const GOOGLE_PROJECT: AddressPart = AddressPart("project", &["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"]);

impl AddressPart {
    fn find(&self, set: Option<&String>, environment: Environment<'_>) -> Option<String> {
        let found = set.cloned().or_else(|| self.1.iter().find_map(|variable| environment(variable)));
        found.map(|name| name.trim().to_ascii_lowercase())
    }

    /// Only a plain name will do, or a credential could be sent to another host.
    fn check(&self, name: Option<String>) -> Result<String, String> {
        let Self(key, variables) = self;
        let or_set = variables.first().map(|variable| format!(", or set {variable}")).unwrap_or_default();
        let name = name.ok_or_else(|| format!("it needs a `{key}`{or_set}"))?;
        // Older projects are named `example.com:name`, and go only into the path.
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '-' || *key == "project" && matches!(c, '.' | ':');
        if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_legal) {
            return Ok(name);
        }
        Err(format!("its `{key}` must be a name of letters, digits and hyphens"))
    }

    fn get(&self, set: Option<&String>, environment: Environment<'_>) -> Result<String, String> {
        self.check(self.find(set, environment))
    }
}

/// The base URL of a provider in `cloud`.
pub(super) fn address(
    cloud: Cloud,
    api: Api,
    config: &ProviderConfig,
    environment: Environment<'_>,
) -> Result<String, String> {
    let (resource, region) = (config.resource.as_ref(), config.region.as_ref());
    Ok(match (cloud, api) {
        (Cloud::Azure, Api::Anthropic) => {
            format!("https://{}.services.ai.azure.com", FOUNDRY_RESOURCE.get(resource, environment)?)
        }
        (Cloud::Azure, Api::OpenAiChat | Api::OpenAiResponses) => {
            let or_set =
                config.base_url_env.as_ref().map(|variable| format!(", or set {variable}")).unwrap_or_default();
            let resource = AZURE_RESOURCE.get(resource, environment);
            format!("https://{}.openai.azure.com", resource.map_err(|reason| reason + &or_set)?)
        }
        (Cloud::Bedrock, Api::Anthropic | Api::OpenAiChat | Api::OpenAiResponses) => {
            format!("https://bedrock-mantle.{}.api.aws", AWS_REGION.get(region, environment)?)
        }
        (Cloud::Vertex, Api::Anthropic | Api::Gemini) => {
            let project = GOOGLE_PROJECT.get(config.project.as_ref(), environment)?;
            let region = GOOGLE_REGION.check(GOOGLE_REGION.find(region, environment).or(Some("global".into())))?;
            let host = match region.as_str() {
                "global" => "aiplatform".into(),
                "us" | "eu" => format!("aiplatform.{region}.rep"),
                _ => format!("{region}-aiplatform"),
            };
            let version = if api == Api::Gemini { "v1beta1" } else { "v1" };
            format!("https://{host}.googleapis.com/{version}/projects/{project}/locations/{region}")
        }
        _ => return Err(format!("{cloud:?} does not serve the {api:?} format")),
    })
}

/// The credential that the cloud's own tools would use. Nothing is looked up until the first request.
#[cfg(feature = "cloud")]
pub(super) fn default_auth(config: &ProviderConfig, environment: Environment<'_>) -> Result<Option<Auth>, String> {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    // One for the process, so that all models share its tokens and one rate limiter.
    static SHARED: parking_lot::Mutex<BTreeMap<Option<String>, Auth>> = parking_lot::Mutex::new(BTreeMap::new());
    let aws_region = match config.cloud {
        Some(Cloud::Bedrock) => Some(AWS_REGION.get(config.region.as_ref(), environment)?),
        Some(Cloud::Vertex) => None,
        Some(Cloud::Azure) | None => return Ok(None),
    };
    let credential = aws_region.clone().map_or_else(DefaultCredential::google, DefaultCredential::aws);
    Ok(Some(SHARED.lock().entry(aws_region).or_insert(Auth::PerRequest(Arc::new(credential))).clone()))
}

#[cfg(not(feature = "cloud"))]
pub(super) fn default_auth(_: &ProviderConfig, _: Environment<'_>) -> Result<Option<Auth>, String> {
    Ok(None)
}
