//! The card by which other agents find one of ours.

use aide::OperationIo;
use axum::Json;
use axum::extract::{FromRequestParts, NestedPath};
use axum::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::MediaType;
use crate::a2a::wire::{Interface, VERSION};
use crate::server::App;
use crate::server::access::Requester;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::front_ends::thread::ServedAgent;

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The server's address as this client knows it, with the query that a request to it needs.
#[derive(OperationIo)]
#[aide(input)]
pub(super) struct OwnAddress {
    base: String,
    query: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for OwnAddress {
    type Rejection = ApiError;

    /// No card is cached, so a client that forges these headers misleads only itself.
    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let nested = NestedPath::from_request_parts(parts, state).await.ok();
        let header = |name| parts.headers.get(name)?.to_str().ok()?.split(',').next().map(str::trim);
        let host = header("x-forwarded-host").or(header("host")).or(parts.uri.authority().map(|it| it.as_str()));
        let host = host.ok_or_else(|| ApiError::bad_request("the request has no `Host`"))?;
        let scheme = if header("x-forwarded-proto") == Some("https") { "https" } else { "http" };
        let prefixes = [header("x-forwarded-prefix"), nested.as_ref().map(NestedPath::as_str)];
        let prefix: String = prefixes.into_iter().flatten().map(|prefix| prefix.trim_end_matches('/')).collect();
        Ok(Self {
            base: format!("{scheme}://{host}{prefix}"),
            query: parts.uri.query().map(|query| format!("?{query}")),
        })
    }
}

pub(super) async fn of_default_agent(server: App, requester: Requester, address: OwnAddress) -> ApiResult<Json<Value>> {
    let agent = ServedAgent::named(requester, server.agent.name())?;
    Ok(of_agent(server, agent, address).await)
}

pub(super) async fn of_agent(server: App, agent: ServedAgent, address: OwnAddress) -> Json<Value> {
    let (name, definition) = (agent.handle.name(), agent.handle.definition());
    let description = Some(definition.get_description()).filter(|text| !text.is_empty()).unwrap_or(name);
    let interface = Interface {
        url: format!(
            "{}/a2a/{}{}",
            address.base,
            utf8_percent_encode(name, IN_PATH),
            address.query.unwrap_or_default()
        ),
        protocol_binding: "JSONRPC".to_owned(),
        protocol_version: VERSION.to_owned(),
        ..Interface::default()
    };
    let attached = MediaType::ALL.iter().map(|kind| kind.as_str());
    let input_modes = Vec::from_iter(["text/plain", "application/json"].into_iter().chain(attached));
    let mut card = json!({
        "name": name,
        "description": description,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [interface],
        "capabilities": { "streaming": true, "pushNotifications": false },
        "defaultInputModes": input_modes,
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [{ "id": name, "name": name, "description": description, "tags": ["agent"] }],
    });
    if server.token.is_some() || server.authenticator.is_some() {
        card["securitySchemes"] = json!({ "bearer": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } });
        card["securityRequirements"] = json!([{ "schemes": { "bearer": {} } }]);
    }
    Json(card)
}
