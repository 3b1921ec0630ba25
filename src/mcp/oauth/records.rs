//! What is stored of one user for one server. None of it can be printed.

use rmcp::transport::auth::{AuthorizationMetadata, StoredAuthorizationState};
use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AccountRecord {
    pub(super) grant: Option<Grant>,
    pub(super) started: Option<StartedLogin>,
    /// Scopes for want of which the server has refused a request. The next sign-in asks for them.
    pub(super) wanted: Vec<String>,
}

/// What one sign-in gave.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    /// Each sign-in has its own, and with it its own connection.
    pub(super) id: u64,
    pub(super) client: Registration,
    pub(super) scopes: Vec<String>,
    pub(super) tokens: TokenSet,
    /// Until then, one process has the right to use the refresh token.
    pub(super) refreshing_until: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TokenSet {
    pub(super) access: String,
    pub(super) refresh: Option<String>,
    /// A little before the access token expires.
    pub(super) refresh_at: Option<Timestamp>,
    pub(super) expires_at: Option<Timestamp>,
}

/// The authorization server, and who we are to it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Registration {
    pub(super) metadata: AuthorizationMetadata,
    pub(super) client_id: String,
    /// Only one that the authorization server handed out.
    pub(super) client_secret: Option<String>,
    pub(super) challenge: Option<String>,
    /// Whether the server's metadata names it otherwise than its url does.
    pub(super) has_own_resource: bool,
}

/// A sign-in that waits for the user to come back.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StartedLogin {
    pub(super) client: Registration,
    pub(super) state: StoredAuthorizationState,
    pub(super) expires_at: Timestamp,
}
