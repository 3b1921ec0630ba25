//! How a request shows who makes it.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use futures::future::BoxFuture;

use crate::{BoxError, Caller};

pub(super) type Authenticator = Arc<dyn Fn(Parts) -> BoxFuture<'static, Result<Caller, AuthError>> + Send + Sync>;

/// Why an [authenticator](super::Server::authenticate) names no caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuthError {
    /// The request has no valid credentials. The client gets 401 with this text.
    #[error("{0}")]
    Unauthorized(String),
    /// The caller is known, and may not use the server. The client gets 403 with this text.
    #[error("{0}")]
    Forbidden(String),
    /// The credentials cannot be checked now. The client gets 503, and the cause goes only to the log.
    #[error("the credentials cannot be checked: {0}")]
    Unavailable(#[from] BoxError),
}

impl AuthError {
    /// The request has no valid credentials.
    pub fn unauthorized(reason: impl Into<String>) -> Self {
        Self::Unauthorized(reason.into())
    }

    /// Something that the check needs, such as a database, has failed.
    pub fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self::Unavailable(cause.into())
    }
}

/// The token in a request's `Authorization: Bearer TOKEN`.
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
