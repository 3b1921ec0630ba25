//! The part of a client that is the same on both transports.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientConfig, CustomRequest, CustomResult, ElicitationCapability, ErrorCode,
    FormElicitationCapability, Implementation, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
    SubscriptionFilter, UrlElicitationCapability,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, InboundStreamOrigin, NotificationContext,
    RequestContext, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::IntoTransport;
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::RwLock;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::open_calls::{OpenCalls, TICKET};
use super::wire::{ELICITATION, UNREADABLE};
use super::{McpTool, ToolPage};
use crate::text::answer_text;
use crate::tool::{Context, Effect, ToolError};

/// A server may say that its list is never fresh; it is still not listed again for every turn.
const SHORTEST_FRESHNESS: Duration = Duration::from_secs(5);
/// Makes up for a notice of change that was never sent or never arrived.
const LONGEST_FRESHNESS: Duration = Duration::from_secs(300);

/// The two generations of the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Generation {
    /// Up to 2025-11-25: `initialize` opens a session.
    Initialize,
    /// From 2026-07-28: `server/discover`, and every request stands alone.
    Discover,
}

/// When the list of tools must be read again.
#[derive(Clone)]
struct Expiry(Arc<Mutex<Instant>>);

impl Expiry {
    fn within(&self, time: Duration) {
        let mut expiry = self.0.lock();
        *expiry = (Instant::now() + time).min(*expiry);
    }
}

/// Takes what a server sends unasked.
struct McpHandler {
    expiry: Expiry,
    calls: Arc<OpenCalls>,
}

impl ClientHandler for McpHandler {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::builder().enable_tasks().build();
        let forms = ElicitationCapability::new().with_form(FormElicitationCapability::new());
        capabilities.elicitation = Some(forms.with_url(UrlElicitationCapability::new()));
        let mut info = ClientConfig::new(capabilities, implementation());
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.expiry.within(Duration::ZERO);
    }

    async fn on_progress(&self, notice: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.calls.report(notice).await;
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<CustomResult, ErrorData> {
        if request.method != ELICITATION {
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None));
        }
        let origin = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id),
            _ => None,
        };
        let asked = context.ct.run_until_cancelled(self.calls.ask(origin, request.params.unwrap_or_default())).await;
        let unasked =
            "nobody was asked: the call has ended, or several are open and the question does not say whose it is";
        asked.flatten().map(CustomResult).ok_or_else(|| ErrorData::invalid_request(unasked, None))
    }
}

pub(super) fn implementation() -> Implementation {
    Implementation::new("greenroom", env!("CARGO_PKG_VERSION"))
}

/// A connection whose handshake is done.
pub(super) struct McpSession {
    /// Calls share it; closing takes it alone.
    service: RwLock<RunningService<RoleClient, McpHandler>>,
    calls: Arc<OpenCalls>,
    peer: Peer<RoleClient>,
    expiry: Expiry,
    _listener: Option<AbortOnDropHandle<()>>,
}

impl McpSession {
    pub(super) async fn open<E: Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        generation: Generation,
    ) -> Result<Self, Box<ClientInitializeError>> {
        let lifecycle = match generation {
            Generation::Initialize => ClientLifecycleMode::Initialize,
            Generation::Discover => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
        };
        let expiry = Expiry(Arc::new(Mutex::new(Instant::now())));
        let calls = Arc::<OpenCalls>::default();
        let handler = McpHandler { expiry: expiry.clone(), calls: calls.clone() };
        let service = serve_client_with_lifecycle(handler, transport, lifecycle).await?;
        service.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let must_subscribe = service.peer_info().is_some_and(|server| {
            let announces = server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
            announces && !server.protocol_version.has_initialize()
        });
        let peer = service.peer().clone();
        let listener = must_subscribe.then(|| tokio::spawn(listen(peer.clone(), expiry.clone())));
        Ok(Self { service: RwLock::new(service), calls, peer, expiry, _listener: listener.map(AbortOnDropHandle::new) })
    }

    pub(super) fn peer(&self) -> &Peer<RoleClient> {
        &self.peer
    }

    pub(super) async fn list_tools(&self, cursor: Option<String>) -> Result<ToolPage, ServiceError> {
        if cursor.is_none() {
            // Before the request, so that a change announced meanwhile is not forgotten.
            *self.expiry.0.lock() = Instant::now() + LONGEST_FRESHNESS;
        }
        let page = match self.peer().list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await {
            Err(ServiceError::McpError(_)) if !self.declares_tools() => return Ok(ToolPage::default()),
            page => page?,
        };
        if let Some(ttl) = page.ttl_ms {
            self.expiry.within(Duration::from_millis(ttl).clamp(SHORTEST_FRESHNESS, LONGEST_FRESHNESS));
        }
        Ok(ToolPage { tools: page.tools.into_iter().map(described).collect(), next_cursor: page.next_cursor })
    }

    fn declares_tools(&self) -> bool {
        self.peer().peer_info().is_some_and(|server| server.capabilities.tools.is_some())
    }

    /// The JSON of the result. Dropping the future tells the server that the call is cancelled.
    pub(super) async fn request(
        &self,
        method: &str,
        mut params: Value,
        context: &Context,
    ) -> Result<String, ServiceError> {
        let _open = self.service.read().await;
        if let Some(ticket) = params["requestState"].as_str().filter(|state| state.starts_with(TICKET)) {
            return self.calls.resume(ticket, &params["inputResponses"], context).await;
        }
        context
            .trace_parent()
            .into_iter()
            .for_each(|parent| params["_meta"]["traceparent"] = parent.to_string().into());
        let request = serde_json::from_value(json!({ "method": method, "params": params }));
        let request =
            request.map_err(|error| ServiceError::McpError(ErrorData::invalid_params(error.to_string(), None)))?;
        match self.calls.send(&self.peer, request, context).await {
            // A server that has no resources or prompts need not know how to list them.
            Err(ServiceError::McpError(error))
                if error.code == ErrorCode::METHOD_NOT_FOUND && method.ends_with("/list") =>
            {
                Ok("{}".to_owned())
            }
            result => result,
        }
    }

    pub(super) fn tools_changed(&self) -> bool {
        *self.expiry.0.lock() <= Instant::now()
    }

    pub(super) fn instructions(&self) -> Option<String> {
        self.peer().peer_info()?.instructions.clone()
    }

    /// Closes the transport, which ends a program's input or deletes an HTTP session.
    pub(super) async fn close(&self) {
        let _ = self.service.write().await.close().await;
    }
}

async fn listen(peer: Peer<RoleClient>, expiry: Expiry) {
    let mut filter = SubscriptionFilter::default();
    filter.tools_list_changed = Some(true);
    loop {
        match peer.listen(filter.clone()).await {
            Ok(mut changes) => {
                while let Ok(Some(_)) = changes.next().await {
                    expiry.within(Duration::ZERO);
                }
            }
            Err(ServiceError::McpError(_)) => return,
            Err(_) => {}
        }
        expiry.within(SHORTEST_FRESHNESS);
        tokio::time::sleep(SHORTEST_FRESHNESS).await;
    }
}

fn described(tool: rmcp::model::Tool) -> McpTool {
    let effect = match &tool.annotations {
        Some(hints) if hints.read_only_hint == Some(true) => Effect::ReadOnly,
        Some(hints) if hints.idempotent_hint == Some(true) => Effect::Idempotent,
        _ => Effect::Write,
    };
    let input_schema = tool.schema_as_json_value();
    let description = tool.description.map(String::from).unwrap_or_default();
    McpTool { name: tool.name.into(), description, input_schema, effect }
}

/// Servers often keep the useful half of an error, such as which argument was wrong, in its `data`.
pub(super) fn words_of(error: &ErrorData) -> String {
    let data = error.data.iter().filter(|data| !data.is_null()).map(|data| format!(" {}", answer_text(data)));
    error.message.to_string() + &data.collect::<String>()
}

/// A failed call on a connection that is still good. Only the server's own refusal says that nothing happened.
pub(super) fn failure(error: ServiceError) -> ToolError {
    match error {
        ServiceError::McpError(error) if error.code == UNREADABLE => {
            ToolError::outcome_unknown(format!("the answer could not be read: {}", error.message))
        }
        ServiceError::McpError(error) => ToolError::new(format!("The server answered: {}", words_of(&error))),
        other => ToolError::outcome_unknown(format!("the answer could not be read: {other}")),
    }
}
