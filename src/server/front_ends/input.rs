//! A person's message, as any of the protocols posts it.

use serde::Serialize;
use serde_json::json;

use crate::server::api_error::{ApiError, ApiResult};
use crate::server::upload::content_of;
use crate::types::id::stable_hash;
use crate::{Content, Media};

#[derive(Default, Serialize)]
pub(super) struct PostedInput {
    /// The client's name for it, if its protocol has one.
    id: String,
    text: String,
    files: Vec<PostedFile>,
}

#[derive(Serialize)]
struct PostedFile {
    /// A web address, a `data:` URL or Base64.
    source: String,
    media_type: Option<String>,
}

impl PostedInput {
    pub(super) fn named(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }

    pub(super) fn add_text(&mut self, text: &str) {
        self.text.push_str(if self.text.is_empty() { "" } else { "\n\n" });
        self.text.push_str(text);
    }

    pub(super) fn add_file(&mut self, source: String, media_type: Option<String>) {
        self.files.push(PostedFile { source, media_type });
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.files.is_empty()
    }

    /// The same whenever this message is posted again. An edited message keeps its id, and is new all the same.
    pub(super) fn key(&self) -> String {
        fingerprint(self)
    }

    pub(super) async fn content(self) -> ApiResult<Content> {
        content_of(self.text, self.files, PostedFile::media).await
    }
}

impl PostedFile {
    fn media(self) -> ApiResult<Media> {
        let is_link = ["http://", "https://"].iter().any(|scheme| self.source.starts_with(scheme));
        let media = match self.media_type.and_then(|name| serde_json::from_value(name.into()).ok()) {
            _ if !is_link => Media::from_base64(&self.source),
            Some(media_type) => Media::from_typed_url(&self.source, media_type),
            None => Media::from_url(&self.source),
        };
        media.map_err(ApiError::bad_request)
    }
}

/// A short name for `value` that is the same on every node.
pub(super) fn fingerprint(value: impl Serialize) -> String {
    format!("{:016x}", stable_hash([json!(value).to_string().as_bytes()]))
}
