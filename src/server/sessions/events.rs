//! A tree's journal as a stream that can be resumed.

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::ParamLocation::Header;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures::{StreamExt, future};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::Update;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::{QueryParams, SessionInPath};
use crate::server::openapi::add_text_parameter;
use crate::server::streams::{EventStream, SseEvent, StreamSlot};

/// The id of the last event that the client has.
#[derive(Deserialize, JsonSchema)]
pub(super) struct LastEventId {
    /// Start after the event with this id. `Last-Event-ID` wins over it.
    #[serde(default)]
    after: u64,
}

impl<S: Send + Sync> FromRequestParts<S> for LastEventId {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let Some(id) = parts.headers.get("last-event-id").filter(|id| !id.is_empty()) else {
            return Ok(QueryParams::from_request_parts(parts, state).await?.0);
        };
        let after = id.to_str().ok().and_then(|id| id.parse().ok());
        Ok(Self { after: after.ok_or_else(|| ApiError::bad_request("Last-Event-ID must be the id of an event"))? })
    }
}

impl OperationInput for LastEventId {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        QueryParams::<Self>::operation_input(context, operation);
        add_text_parameter(context, operation, Header, "Last-Event-ID", "Start after the event with this id.");
    }
}

pub(super) async fn events(
    SessionInPath(session): SessionInPath,
    last: LastEventId,
    slot: StreamSlot,
) -> ApiResult<EventStream> {
    if last.after > session.head().await?.position {
        let message = format!("the session has no event {}; it may have been deleted and made again", last.after);
        return Err(ApiError::new(StatusCode::CONFLICT, message));
    }
    Ok(slot.send(session.updates_after(last.after).filter_map(|update| future::ready(sse_event(update)))))
}

fn sse_event(update: Update) -> Option<SseEvent> {
    Some(match update {
        // The entry that asked for it has been sent.
        Update::Approval(_) | Update::Question(_) => return None,
        Update::Entry(entry) => SseEvent::new("entry", &entry).id(entry.position),
        Update::Text { member, text, .. } => SseEvent::new("text", json!({ "member": member, "text": text })),
        Update::Reasoning { member, text } => SseEvent::new("reasoning", json!({ "member": member, "text": text })),
        Update::Discard { member } => SseEvent::new("discard", json!({ "member": member })),
        Update::Progress { member, call, text } => {
            SseEvent::new("progress", json!({ "member": member, "call": call, "text": text }))
        }
    })
}
