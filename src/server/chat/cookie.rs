//! The cookie that selects a conversation.

use std::convert::Infallible;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::ParamLocation;
use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;

use crate::server::Server;
use crate::server::openapi::add_text_parameter;
use crate::{Session, SessionId};

const NAME: &str = "session_id";
pub(super) const SESSION_PREFIX: &str = "chat-";

/// The request's cookie, if it has one that is long enough not to be guessed.
pub(super) struct Cookie(Option<String>);

impl Cookie {
    pub(super) fn session(&self, server: &Server) -> Option<Session> {
        self.0.as_deref().map(|value| session_of(server, value))
    }

    /// The session of this cookie or of a new one, and the `Set-Cookie` header that renews it.
    pub(super) fn renew(self, server: &Server) -> (Session, String) {
        let value = self.0.unwrap_or_else(|| SessionId::random().to_string());
        let secure = if server.secure_cookies { "; Secure" } else { "" };
        (session_of(server, &value), format!("{NAME}={value}; HttpOnly; Max-Age=86400; Path=/; SameSite=lax{secure}"))
    }
}

/// The id is a hash, so that no cookie opens a session from elsewhere, and a list of sessions gives away no cookie.
fn session_of(server: &Server, cookie: &str) -> Session {
    let hex = crate::util::digest::short_hash(cookie.as_bytes(), 16);
    server.agent.session(format!("{SESSION_PREFIX}{hex}"))
}

impl<S: Sync> FromRequestParts<S> for Cookie {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        // Other cookies of the site need not be text.
        let pairs =
            parts.headers.get_all(header::COOKIE).into_iter().flat_map(|all| all.as_bytes().split(|b| *b == b';'));
        let mut values =
            pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(NAME)?.strip_prefix('='));
        let value = values.find(|value| value.len() == 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit()));
        Ok(Self(value.map(str::to_owned)))
    }
}

impl OperationInput for Cookie {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let description = "The 32 hex digits that `/api/chat/stream` issued.";
        add_text_parameter(context, operation, ParamLocation::Cookie, NAME, description);
    }
}
