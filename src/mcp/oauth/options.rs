//! How greenroom presents itself to an authorization server.

use crate::Secret;

/// How users sign in to an [`McpServer`](crate::mcp::McpServer). The default suits most hosted servers: the
/// authorization server and the scopes are discovered, and greenroom registers itself there as a client.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct OAuth {
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<Secret>,
    pub(super) client_metadata_url: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) issuer: Option<String>,
    pub(super) login_page: Option<String>,
    pub(super) allow_private: bool,
}

impl OAuth {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses a client that you have registered with the authorization server.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// The secret of [that client](Self::client_id). It needs an [`issuer`](Self::issuer), and is never stored.
    pub fn client_secret(self, secret: impl Into<Secret>) -> Self {
        Self { client_secret: Some(secret.into()), ..self }
    }

    /// Uses the client metadata document that you host at this address, where the authorization server takes one.
    pub fn client_metadata_url(self, url: impl Into<String>) -> Self {
        Self { client_metadata_url: Some(url.into()), ..self }
    }

    /// Asks for these scopes, in place of those that the server names.
    pub fn scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes: scopes.into_iter().map(Into::into).collect(), ..self }
    }

    /// Refuses any other authorization server than this one, whichever the MCP server names.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), ..self }
    }

    /// The page of your app at which users sign in. Those who have not done so are sent there.
    pub fn login_page(self, url: impl Into<String>) -> Self {
        Self { login_page: Some(url.into()), ..self }
    }

    /// Allows an authorization server at a private address, such as a company's own.
    pub fn allow_private(self) -> Self {
        Self { allow_private: true, ..self }
    }

    pub(in crate::mcp) fn check(&self) -> Result<(), String> {
        // Without an issuer, the MCP server would choose who is sent the secret.
        if self.client_secret.is_some() && (self.client_id.is_none() || self.issuer.is_none()) {
            return Err("a `client_secret` needs its `client_id`, and the `issuer` that gave it out".to_owned());
        }
        Ok(())
    }
}
