//! The cookie that selects a conversation.

use std::sync::Arc;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::ParamLocation;
use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;

use crate::server::Server;
use crate::server::access::Requester;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::openapi::add_text_parameter;
use crate::{AgentHandle, Session, SessionId};

const NAME: &str = "session_id";
pub(super) const SESSION_PREFIX: &str = "chat-";

/// The conversation that a request means.
pub(super) struct Cookie {
    /// The cookie's value, if there is one that is long enough not to be guessed.
    value: Option<String>,
    agent: AgentHandle,
    user: Option<Arc<str>>,
}

impl Cookie {
    pub(super) fn session(&self) -> Option<Session> {
        self.value.as_deref().map(|value| self.session_of(value))
    }

    /// The session of this cookie or of a new one, and the `Set-Cookie` header that renews it.
    pub(super) fn renew(self, server: &Server) -> (Session, String) {
        let value = self.value.clone().unwrap_or_else(|| SessionId::random().to_string());
        let secure = if server.secure_cookies { "; Secure" } else { "" };
        (self.session_of(&value), format!("{NAME}={value}; HttpOnly; Max-Age=86400; Path=/; SameSite=lax{secure}"))
    }

    /// The id is a hash, so that no cookie opens a session from elsewhere, and a list of sessions gives away no cookie.
    /// Callers who share a browser each have their own.
    fn session_of(&self, cookie: &str) -> Session {
        let whose = [cookie, self.user.as_deref().unwrap_or_default()].concat();
        self.agent.session(format!("{SESSION_PREFIX}{}", crate::util::digest::short_hash(whose.as_bytes(), 16)))
    }
}

impl FromRequestParts<Arc<Server>> for Cookie {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> ApiResult<Self> {
        let requester = Requester::from_request_parts(parts, server).await?;
        let (agent, user) = (requester.chosen_agent(server, None)?, requester.user().cloned());
        // Other cookies of the site need not be text.
        let pairs =
            parts.headers.get_all(header::COOKIE).into_iter().flat_map(|all| all.as_bytes().split(|b| *b == b';'));
        let mut values =
            pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(NAME)?.strip_prefix('='));
        let value = values.find(|value| value.len() == 32 && value.bytes().all(|byte| byte.is_ascii_hexdigit()));
        Ok(Self { value: value.map(str::to_owned), agent, user })
    }
}

impl OperationInput for Cookie {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let description = "The 32 hex digits that `/api/chat/stream` issued.";
        add_text_parameter(context, operation, ParamLocation::Cookie, NAME, description);
    }
}
