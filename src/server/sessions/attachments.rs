//! The bytes of an attachment in a journal.

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::MediaSource;
use crate::server::api_error::{ApiError, ApiResult, blocking};
use crate::server::extract::{PathParams, SessionInPath};
use crate::server::openapi::{Responses, ok_with};

#[derive(Deserialize, JsonSchema)]
pub(super) struct AttachmentPlace {
    /// The entry that holds it.
    position: u64,
    /// Its number among that entry's attachments, from 0.
    index: usize,
}

/// It is sent with no type, so that no browser opens a person's upload as a page of this server.
pub(super) struct AttachmentBytes(Vec<u8>);

impl IntoResponse for AttachmentBytes {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

impl OperationOutput for AttachmentBytes {
    type Inner = Self;

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Responses {
        ok_with("application/octet-stream", "The file.")
    }
}

pub(super) async fn read(
    SessionInPath(session): SessionInPath,
    PathParams(AttachmentPlace { position, index }): PathParams<AttachmentPlace>,
) -> ApiResult<AttachmentBytes> {
    let after = position.saturating_sub(1).min(session.head().await?.position);
    let entry = session.node.store.read(session.id(), after, 1).await.map_err(crate::Error::from)?.pop();
    let media = entry.as_ref().filter(|entry| entry.position == position).map(|entry| entry.event.media());
    let Some(MediaSource::Base64(text)) = media.and_then(|media| Some(media.get(index)?.source().clone())) else {
        return Err(ApiError::not_found("the journal holds no such attachment"));
    };
    blocking(move || STANDARD.decode(&*text)).await?.map(AttachmentBytes).map_err(ApiError::internal)
}
