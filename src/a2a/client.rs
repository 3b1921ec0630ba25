//! Requests to one A2A agent, over JSON-RPC.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::wire::{A2aMessage, CARD_PATH, Interface, Task, VERSION, VERSION_HEADER, code};
use crate::util::http::{cause, client_for, is_loopback, read_body, sensitive_header};
use crate::{EndpointError, Secret, TraceParent};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_ANSWER_MIB: usize = 16;

/// Why a request gave no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum RequestError {
    /// It had no effect, and may work later.
    #[error("{0}")]
    NotTaken(String),
    /// It may have had its effect.
    #[error("{0}")]
    Lost(String),
    /// The agent has read it and said no.
    #[error("{0}")]
    Refused(String),
}

/// What an agent answers a message with.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Sent {
    Task(Task),
    Message(A2aMessage),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Card {
    supported_interfaces: Vec<Interface>,
}

#[derive(Deserialize)]
struct RpcResponse<T> {
    result: Option<T>,
    error: Option<RpcError>,
}

#[derive(Deserialize)]
struct RpcError {
    code: i64,
    #[serde(default)]
    message: String,
}

#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    card: Url,
    headers: HeaderMap,
    /// They are masked for as long as they are held.
    secrets: Vec<Secret>,
    /// The address and the tenant that the card names.
    interface: Arc<OnceCell<(Url, String)>>,
}

impl Client {
    /// `url` is the agent's card, or the address below which that lies.
    pub(super) fn new(mut url: Url) -> Result<Self, EndpointError> {
        if !url.path().ends_with(".json") {
            url.set_path(&format!("{}/{CARD_PATH}", url.path().trim_end_matches('/')));
        }
        let headers =
            HeaderMap::from_iter([(HeaderName::from_static(VERSION_HEADER), HeaderValue::from_static(VERSION))]);
        let (http, secrets) = (client_for(&url, REQUEST_TIMEOUT)?, vec![Secret::setting("", url.as_str())]);
        Ok(Self { http, card: url, headers, secrets, interface: Arc::default() })
    }

    pub(super) fn add_header(&mut self, name: &str, value: &str) -> Result<(), EndpointError> {
        let (header, parsed) = sensitive_header(name, value)?;
        self.headers.insert(header, parsed);
        self.secrets.push(Secret::setting(name, value));
        Ok(())
    }

    pub(super) async fn send(&self, message: A2aMessage, span: Option<TraceParent>) -> Result<Sent, RequestError> {
        let configuration = json!({ "returnImmediately": true, "historyLength": 0 });
        self.call("SendMessage", json!({ "message": message, "configuration": configuration }), span).await
    }

    pub(super) async fn task(&self, id: &str) -> Result<Task, RequestError> {
        self.call("GetTask", json!({ "id": id, "historyLength": 0 }), None).await
    }

    pub(super) async fn cancel(&self, id: &str) -> Result<Task, RequestError> {
        self.call("CancelTask", json!({ "id": id }), None).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        mut params: Value,
        span: Option<TraceParent>,
    ) -> Result<T, RequestError> {
        let (url, tenant) =
            self.interface.get_or_try_init(|| self.read_card()).await.map_err(RequestError::NotTaken)?;
        if !tenant.is_empty() {
            params["tenant"] = tenant.as_str().into();
        }
        let request =
            self.http.post(url.clone()).json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        let request = span.iter().fold(request, |request, span| request.header("traceparent", span.to_string()));
        let (status, body) = self.fetch(request).await?;
        let answered = format!("it answered {status}");
        match serde_json::from_slice(&body) {
            _ if [401, 403, 408, 429].contains(&status.as_u16()) => Err(RequestError::NotTaken(answered)),
            Ok(RpcResponse { result: Some(result), .. }) => Ok(result),
            _ if status.is_server_error() => Err(RequestError::Lost(answered)),
            Ok(RpcResponse { error: Some(RpcError { code: code::INTERNAL, .. }), .. }) => {
                Err(RequestError::Lost("it had an internal error".to_owned()))
            }
            Ok(RpcResponse { error: Some(RpcError { code, message }), .. }) => {
                Err(RequestError::Refused(format!("{message} (error {code})")))
            }
            _ if status.is_success() => Err(RequestError::Lost("its answer is not one of A2A 1.0".to_owned())),
            _ => Err(RequestError::NotTaken(answered)),
        }
    }

    async fn read_card(&self) -> Result<(Url, String), String> {
        let unusable = |why: String| format!("its card cannot be read: {why}");
        let (status, body) =
            self.fetch(self.http.get(self.card.clone())).await.map_err(|it| unusable(it.to_string()))?;
        if !status.is_success() {
            return Err(unusable(format!("it answered {status}")));
        }
        let card: Card = serde_json::from_slice(&body).map_err(|error| unusable(error.to_string()))?;
        let is_ours = |it: &Interface| it.protocol_binding == "JSONRPC" && it.protocol_version.starts_with("1.");
        let found = card.supported_interfaces.into_iter().find(is_ours);
        let Interface { url, tenant, .. } = found.ok_or("its card does not offer A2A 1.0 over JSON-RPC")?;
        let url = self.card.join(&url).map_err(|error| unusable(error.to_string()))?;
        // A card must not be able to point our headers, or our place in the network, at another service.
        let local_port = |url: &Url| url.host_str().filter(|host| is_loopback(host)).and(url.port_or_known_default());
        if url.origin() != self.card.origin()
            && local_port(&url).is_none_or(|port| Some(port) != local_port(&self.card))
        {
            return Err(format!(
                "its card points to another site, {}; use that as its url",
                url.origin().ascii_serialization()
            ));
        }
        Ok((url, tenant))
    }

    async fn fetch(&self, request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), RequestError> {
        let failed = |error: reqwest::Error| match error.is_connect() {
            true => RequestError::NotTaken(cause(&error.without_url())),
            false => RequestError::Lost(cause(&error.without_url())),
        };
        let response = request.headers(self.headers.clone()).send().await.map_err(failed)?;
        let status = response.status();
        match read_body(response, LARGEST_ANSWER_MIB << 20).await.map_err(failed)? {
            (body, false) => Ok((status, body)),
            (_, true) => Err(RequestError::Lost(format!("it answered with over {LARGEST_ANSWER_MIB} MiB"))),
        }
    }
}
