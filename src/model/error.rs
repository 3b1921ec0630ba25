//! How a request fails.

use std::fmt;

use crate::Secret;

/// A request that got no reply.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// What can be done about it.
    pub kind: ModelErrorKind,
    /// The cause, in the provider's own words where it gave any.
    pub message: String,
}

impl ModelError {
    /// An error, with any secrets in its message masked.
    pub fn new(kind: ModelErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: Secret::mask(&message.to_string()).into_owned() }
    }
}

/// The kinds of [`ModelError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// It may pass: an overload, a rate limit, a timeout or a broken stream.
    Transient,
    /// The request is too large for the model, so the history must be shortened.
    Overflow {
        /// The model's window in tokens, if the provider said.
        window: Option<u64>,
    },
    /// The provider cannot take an attachment in the history, so attachments must be dropped.
    Media,
    /// Asking again will not help: a bad key, no credit, or an invalid request.
    Permanent,
}
