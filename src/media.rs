//! Images and documents that travel with text.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The kinds of attachment that providers take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MediaType {
    /// `image/png`
    #[serde(rename = "image/png")]
    Png,
    /// `image/jpeg`
    #[serde(rename = "image/jpeg")]
    Jpeg,
    /// `image/gif`
    #[serde(rename = "image/gif")]
    Gif,
    /// `image/webp`
    #[serde(rename = "image/webp")]
    Webp,
    /// `application/pdf`
    #[serde(rename = "application/pdf")]
    Pdf,
}

/// Where an attachment's bytes are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MediaSource {
    /// Here, in standard base64.
    Base64(Arc<str>),
    /// At an address that the provider fetches.
    Url(Arc<str>),
}

/// An image or PDF that was checked on entry, so that it cannot make a provider refuse a whole session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Media {
    media_type: MediaType,
    #[serde(flatten)]
    source: MediaSource,
}

impl Media {
    /// What kind of file this is.
    pub fn media_type(&self) -> MediaType {
        self.media_type
    }

    /// Where its bytes are.
    pub fn source(&self) -> &MediaSource {
        &self.source
    }
}
