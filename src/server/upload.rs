//! Images and PDFs that come with a message.

use schemars::JsonSchema;
use serde::Deserialize;

use super::api_error::{ApiError, ApiResult, blocking};
use crate::{Content, Media, MediaType};

const MOST_ATTACHMENTS: usize = 20;

/// An image or PDF, given as `data` or as a `url`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Attachment {
    /// `image/png`, `image/jpeg`, `image/gif`, `image/webp` or `application/pdf`.
    media_type: String,
    /// The file in base64.
    data: Option<String>,
    /// Where the provider can fetch it.
    url: Option<String>,
}

impl Attachment {
    fn media(self) -> ApiResult<Media> {
        let media_type: MediaType = serde_json::from_value(self.media_type.into())
            .map_err(|error| ApiError::bad_request(format!("an attachment's media_type is not supported: {error}")))?;
        match (self.data, self.url) {
            (Some(data), None) => Media::from_base64(&data).map_err(ApiError::bad_request),
            (None, Some(url)) => Media::from_typed_url(&url, media_type).map_err(ApiError::bad_request),
            _ => Err(ApiError::bad_request("an attachment needs either `data` or `url`")),
        }
    }
}

pub(super) async fn content(text: String, attachments: Vec<Attachment>) -> ApiResult<Content> {
    content_of(text, attachments, Attachment::media).await
}

/// The same for attachments of any form, which `read` decodes.
pub(super) async fn content_of<A: Send + 'static>(
    text: String,
    attachments: Vec<A>,
    read: fn(A) -> ApiResult<Media>,
) -> ApiResult<Content> {
    if attachments.len() > MOST_ATTACHMENTS {
        return Err(ApiError::bad_request(format!("a message may have at most {MOST_ATTACHMENTS} attachments")));
    }
    if attachments.is_empty() {
        return Ok(text.into());
    }
    let media = blocking(move || attachments.into_iter().map(read).collect::<ApiResult<_>>()).await??;
    Ok(Content::new(text, media))
}
