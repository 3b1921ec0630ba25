//! Signing a user in to a server, and out again.

use super::http::Endpoint;
use super::oauth::McpAccount;
use super::{McpError, McpServer};
use crate::tool::Host;

/// Each of these acts for the tenant and user of `host`, such as `&runtime.for_caller(caller)`, and keeps what it gets
/// in that runtime's store. They need [`oauth`](McpServer::oauth).
impl McpServer {
    /// Begins a sign-in, and gives the address that the user must open. From there their browser is sent to
    /// `redirect_url`, with a query. They have 15 minutes.
    pub async fn begin_login(&self, host: &dyn Host, redirect_url: &str) -> Result<String, McpError> {
        let (account, settings) = (self.account(host)?, &self.connectors.settings);
        let endpoint = settings.authorizer().map(|it| Endpoint::new(&it.url, &settings.headers, it.allow_http));
        let challenge = if let Some(Ok(endpoint)) = endpoint { endpoint.challenge().await } else { None };
        account.begin(challenge, redirect_url).await
    }

    /// Finishes it, in this or any other process. `callback_url` is the whole address to which the browser was sent.
    /// It fails for any other user than the one who began.
    pub async fn finish_login(&self, host: &dyn Host, callback_url: &str) -> Result<(), McpError> {
        self.account(host)?.finish(callback_url).await
    }

    /// Whether the user has tokens that can still be used or refreshed, as far as is known without asking.
    pub async fn is_logged_in(&self, host: &dyn Host) -> Result<bool, McpError> {
        match self.account(host)?.signed_in().await {
            Err(McpError::LoginNeeded { .. }) => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Removes the user's tokens, and asks the authorization server to revoke them. It says whether there were any.
    pub async fn logout(&self, host: &dyn Host) -> Result<bool, McpError> {
        let account = self.account(host)?;
        account.end().await.inspect(|_| self.connectors.forget(&account.holder()))
    }

    fn account(&self, host: &dyn Host) -> Result<McpAccount, McpError> {
        self.check()?;
        let settings = &self.connectors.settings;
        let reason = "it has no sign-in; set `oauth = true` for it".to_owned();
        let authorizer =
            settings.authorizer().ok_or_else(|| McpError::Invalid { server: self.name().to_owned(), reason })?;
        McpAccount::of(settings.name.clone(), authorizer, &host.run())
    }
}
