//! A server that is reached by streamable HTTP.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{ACCEPT, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{StatusCode, Url};
use rmcp::ServiceError;
use rmcp::model::{ClientRequest, ErrorCode, PingRequest};
use rmcp::service::ClientInitializeError;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::content::plain_text;
use super::oauth::SignedIn;
use super::requests::{NO_TOKEN, Requests};
use super::session::{Generation, McpSession, failure, words_of};
use super::{CallError, McpClient, ToolPage};
use crate::tool::{Context, ToolError};
use crate::util::http::{client_builder_for, sensitive_header, service_url};
use crate::{BoxError, EndpointError};

/// How long a probe is waited for, since an old server may never answer it.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const CHALLENGE_TIMEOUT: Duration = Duration::from_secs(15);
const MOST_REDIRECTS: usize = 5;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// A checked address, with its headers.
pub(super) struct Endpoint {
    url: Url,
    headers: HashMap<HeaderName, HeaderValue>,
}

impl Endpoint {
    pub(super) fn new(url: &str, headers: &[(String, String)], allow_http: bool) -> Result<Self, EndpointError> {
        let headers = headers.iter().map(|(name, value)| sensitive_header(name, value));
        Ok(Self { url: service_url(url, allow_http)?, headers: headers.collect::<Result<_, _>>()? })
    }

    fn client(&self) -> reqwest::Result<reqwest::Client> {
        // A server may close an idle connection as a call is written to it, which would leave the outcome unknown.
        client_builder_for(&self.url)
            .pool_idle_timeout(Duration::from_secs(1))
            .redirect(Policy::custom(redirect))
            .build()
    }

    /// What the server tells a client that has no token about how to get one.
    pub(super) async fn challenge(&self) -> Option<String> {
        let request = self.client().ok()?.post(self.url.clone()).headers(self.headers.clone().into_iter().collect());
        let request = request.header(ACCEPT, "text/event-stream, application/json").timeout(CHALLENGE_TIMEOUT);
        let response = request.json(&json!({ "jsonrpc": "2.0", "id": 0, "method": "tools/list" })).send().await.ok()?;
        Some(response.headers().get(WWW_AUTHENTICATE)?.to_str().ok()?.to_owned())
    }

    async fn open(&self, client: &Requests, generation: Generation) -> Result<McpSession, String> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str());
        config.custom_headers = self.headers.clone();
        // By default a broken stream is resumed for ever, and its call would hang while the server is down.
        let mut resume = ExponentialBackoff::default();
        (resume.max_times, resume.base_duration) = (Some(3), Duration::from_millis(100));
        config.retry_config = Arc::new(resume);
        let transport = StreamableHttpClientTransport::with_client(client.clone(), config);
        McpSession::open(transport, generation).await.map_err(|error| match *error {
            error if error.is_authorization_required() => UNAUTHORISED.to_owned(),
            ClientInitializeError::TransportError { error, .. } => explain(&*error.error),
            other => other.to_string(),
        })
    }
}

const UNAUTHORISED: &str =
    "it wants authorisation; give a valid token in an `Authorization` header, or set `oauth = true` and sign in";

pub(super) struct HttpClient {
    session: McpSession,
    /// Whether the server keeps a session that a ping can check.
    pinged: bool,
    generation: Generation,
}

impl HttpClient {
    pub(super) async fn connect(endpoint: &Endpoint, login: Option<Arc<SignedIn>>) -> Result<Self, BoxError> {
        let client = Requests { client: endpoint.client()?, login };
        let stateless = |session| Self { session, pinged: false, generation: Generation::Discover };
        let probe = match timeout(PROBE_TIMEOUT, endpoint.open(&client, Generation::Discover)).await {
            Ok(Ok(session)) => return Ok(stateless(session)),
            failed => failed,
        };
        match endpoint.open(&client, Generation::Initialize).await {
            Ok(session) => {
                let pinged = matches!(timeout(PROBE_TIMEOUT, ping(&session)).await, Ok(Ok(())));
                Ok(Self { session, pinged, generation: Generation::Initialize })
            }
            // It was new and slow, not old and silent.
            Err(error) if probe.is_err() => {
                Ok(stateless(endpoint.open(&client, Generation::Discover).await.map_err(|_| error)?))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A restarted server has forgotten our session, and servers say so in ways that look like a failed call. Asking
    /// first tells the two apart, so that a call is moved to a new session only if it was never sent.
    async fn check_session(&self) -> Result<(), CallError> {
        if self.session.peer().is_transport_closed() {
            return Err(CallError::NotSent("the connection was closed".to_owned()));
        }
        if self.pinged
            && let Ok(Err(error)) = timeout(PROBE_TIMEOUT, ping(&self.session)).await
            && !matches!(http_error(&error), Some(StreamableHttpError::HttpStatus(_) | StreamableHttpError::Io(_)))
        {
            return Err(CallError::NotSent(describe(&error)));
        }
        Ok(())
    }

    fn classify(&self, error: ServiceError) -> CallError {
        let refused = |why: &str| CallError::Failed(ToolError::new(format!("The server refused the call: {why}.")));
        match (&error, http_error(&error)) {
            (_, Some(StreamableHttpError::Io(no_token))) if no_token.kind() == NO_TOKEN => {
                CallError::TryLater(no_token.to_string())
            }
            _ if error.is_authorization_required() => refused(UNAUTHORISED),
            (_, Some(StreamableHttpError::HttpStatus(http))) if http.status == 429 => {
                CallError::TryLater("the server has had too many requests".to_owned())
            }
            (_, Some(StreamableHttpError::HttpStatus(http))) if http.status < 500 => refused(&describe(&error)),
            (_, Some(StreamableHttpError::Client(http))) if http.is_connect() => CallError::NotSent(describe(&error)),
            (ServiceError::TransportClosed | ServiceError::TransportSend(_), _) => {
                // One broken request need not end the others, if the next call can find out whether the server is there.
                let unchecked = self.generation == Generation::Initialize && !self.pinged;
                let why = describe(&error);
                if unchecked { CallError::Lost(why) } else { CallError::Failed(ToolError::outcome_unknown(why)) }
            }
            // The transport reports a session that expired during the call with this code, too.
            (ServiceError::McpError(answer), _) if answer.code == ErrorCode::INTERNAL_ERROR => {
                CallError::Failed(ToolError::outcome_unknown(format!("the server failed: {}", words_of(answer))))
            }
            _ => CallError::Failed(failure(error)),
        }
    }
}

#[async_trait]
impl McpClient for HttpClient {
    async fn list_tools(&self, cursor: Option<String>) -> Result<ToolPage, BoxError> {
        self.session.list_tools(cursor).await.map_err(|error| describe(&error).into())
    }

    async fn request(&self, method: &str, params: Value, context: &Context) -> Result<String, CallError> {
        self.check_session().await?;
        self.session.request(method, params, context).await.map_err(|error| self.classify(error))
    }

    fn tools_changed(&self) -> bool {
        self.session.tools_changed()
    }

    fn instructions(&self) -> Option<String> {
        self.session.instructions()
    }

    async fn close(&self) {
        let _ = timeout(CLOSE_TIMEOUT, self.session.close()).await;
    }
}

/// Follows only a redirect that keeps the request as it is, and takes its headers to no other server.
fn redirect(attempt: Attempt<'_>) -> Action {
    let keeps_body = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_body && stays && attempt.previous().len() <= MOST_REDIRECTS { attempt.follow() } else { attempt.stop() }
}

async fn ping(session: &McpSession) -> Result<(), ServiceError> {
    match session.peer().send_request(ClientRequest::PingRequest(PingRequest::default())).await {
        Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => Ok(()),
        answer => answer.map(drop),
    }
}

fn http_error(error: &ServiceError) -> Option<&StreamableHttpError<reqwest::Error>> {
    if let ServiceError::TransportSend(error) = error { error.error.downcast_ref() } else { None }
}

fn describe(error: &ServiceError) -> String {
    match error {
        ServiceError::TransportSend(error) => explain(&*error.error),
        ServiceError::TransportClosed => "the connection to the server broke".to_owned(),
        other => other.to_string(),
    }
}

/// The root cause, without the address, whose path or query may hold a key.
fn explain(error: &(dyn Error + 'static)) -> String {
    let http = match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(http)) => http,
        Some(StreamableHttpError::Io(error)) => return plain_text(&error.to_string(), 1000),
        Some(StreamableHttpError::HttpStatus(http)) if http.status == 401 => return UNAUTHORISED.to_owned(),
        Some(StreamableHttpError::HttpStatus(http)) if http.status < 400 => {
            return format!(
                "it redirects with HTTP {} to an address that is not followed; set that as its url",
                http.status
            );
        }
        _ => return plain_text(&error.to_string(), 500),
    };
    let cause = std::iter::successors(http.source(), |&cause| cause.source()).last();
    let cause = cause.map(ToString::to_string).or_else(|| http.status().map(|status| status.to_string()));
    let host = http.url().and_then(Url::host_str).unwrap_or("the server");
    format!("the request to {host} failed: {}", cause.as_deref().unwrap_or("no reason was given"))
}
