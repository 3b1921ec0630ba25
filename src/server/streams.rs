//! Streams of server-sent events, and the permission to open one.

use std::convert::Infallible;
use std::sync::Arc;

use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::{OperationIo, OperationOutput};
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use serde::Serialize;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::Server;
use super::access::Requester;
use super::api_error::{ApiError, ApiResult};
use super::openapi::{Responses, ok_with};
use super::user_streams::UserStream;

/// One server-sent event, whose data is a line of JSON.
pub(super) struct SseEvent(Event);

impl SseEvent {
    pub(super) fn new(name: &'static str, data: impl Serialize) -> Self {
        let event = Event::default().event(name).json_data(data);
        Self(event.unwrap_or_else(|error| Event::default().event("error").data(json!(error.to_string()).to_string())))
    }

    pub(super) fn unnamed(line: String) -> Self {
        Self(Event::default().data(line))
    }

    pub(super) fn id(self, id: u64) -> Self {
        Self(self.0.id(id.to_string()))
    }
}

/// Permission to open one stream.
#[derive(OperationIo)]
#[aide(input)]
pub(super) struct StreamSlot {
    permits: (OwnedSemaphorePermit, Option<UserStream>),
    revoked: BoxFuture<'static, ()>,
}

impl StreamSlot {
    /// Resolves once the client's credentials no longer hold. It is then for the caller to end the stream.
    pub(super) fn take_revocation(&mut self) -> BoxFuture<'static, ()> {
        std::mem::replace(&mut self.revoked, Box::pin(std::future::pending()))
    }

    /// Sends `events` as fast as the client reads them, and holds the slot until either side stops or the client's
    /// credentials no longer hold.
    pub(super) fn send(self, events: impl Stream<Item = SseEvent> + Send + 'static) -> EventStream {
        let Self { permits, revoked } = self;
        let events = events.take_until(revoked).map(move |event| {
            let _held = &permits;
            Ok(event.0)
        });
        EventStream(events.boxed())
    }
}

impl FromRequestParts<Arc<Server>> for StreamSlot {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> ApiResult<Self> {
        let full = || ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many streams are open; try again shortly");
        let requester = Requester::from_request_parts(parts, server).await?;
        let user = requester.caller().filter(|_| !requester.has_tenant());
        let of_user = user.map(|caller| server.user_streams.open(caller).ok_or_else(full)).transpose()?;
        let of_server = server.streams.clone().try_acquire_owned().map_err(|_| full())?;
        Ok(Self { permits: (of_server, of_user), revoked: requester.revoked(server, parts) })
    }
}

/// A stream of server-sent events.
pub(super) struct EventStream(BoxStream<'static, Result<Event, Infallible>>);

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        // Otherwise nginx holds events back.
        ([("x-accel-buffering", "no")], Sse::new(self.0).keep_alive(KeepAlive::new())).into_response()
    }
}

impl OperationOutput for EventStream {
    type Inner = Self;

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Responses {
        ok_with("text/event-stream", "Events, each with one line of JSON.")
    }
}
