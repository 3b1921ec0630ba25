//! A tree's journal as a stream that can be resumed.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use futures::{StreamExt, future};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Named;
use crate::Update;
use crate::server::route::{ApiError, ApiResult, Describe, Events, Frame, Operation, Params, StreamSlot};

/// The id of the last event that the client has.
#[derive(Deserialize, JsonSchema)]
pub(in crate::server) struct Resume {
    /// Start after the event with this id. `Last-Event-ID` wins over it.
    #[serde(default)]
    after: u64,
}

impl<S: Sync> FromRequestParts<S> for Resume {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let Some(id) = parts.headers.get("last-event-id").filter(|id| !id.is_empty()) else {
            return Ok(Params::from_request_parts(parts, state).await?.0);
        };
        let after = id.to_str().ok().and_then(|id| id.parse().ok());
        Ok(Self { after: after.ok_or_else(|| ApiError::bad_request("Last-Event-ID must be the id of an event"))? })
    }
}

impl Describe for Resume {
    fn describe(operation: &mut Operation<'_>) {
        operation.fields::<Self>("query");
        operation.text("header", "Last-Event-ID", "Start after the event with this id.");
    }
}

pub(in crate::server) async fn events(Named(session): Named, resume: Resume, slot: StreamSlot) -> ApiResult<Events> {
    if resume.after > session.head().await?.position {
        let message = format!("the session has no event {}; it may have been deleted and made again", resume.after);
        return Err(ApiError::new(StatusCode::CONFLICT, message));
    }
    Ok(slot.send(session.updates_after(resume.after).filter_map(|update| future::ready(frame(update)))))
}

fn frame(update: Update) -> Option<Frame> {
    Some(match update {
        // The entry that asked for it has been sent.
        Update::Approval(_) => return None,
        Update::Entry(entry) => Frame::new("entry", &entry).id(entry.position),
        Update::Text { member, text, .. } => Frame::new("text", json!({ "member": member, "text": text })),
        Update::Reasoning { member, text } => Frame::new("reasoning", json!({ "member": member, "text": text })),
        Update::Discard { member } => Frame::new("discard", json!({ "member": member })),
        Update::Progress { member, call, text } => {
            Frame::new("progress", json!({ "member": member, "call": call, "text": text }))
        }
    })
}
