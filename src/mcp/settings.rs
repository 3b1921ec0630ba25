//! How a server is reached and used.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::Instant;

use super::McpClient;
use super::http::{Endpoint, HttpClient};
use super::oauth::{Authorizer, OAuth, SignedIn};
use super::stdio::StdioClient;
use crate::process::Command;
use crate::{BoxError, RestartPolicy, Secret};

type Connected = Result<Arc<dyn McpClient>, BoxError>;

#[derive(Clone)]
pub(super) enum McpTransport {
    Stdio(Command),
    Http(String),
    Custom(Arc<dyn Fn() -> BoxFuture<'static, Connected> + Send + Sync>),
}

#[derive(Clone)]
pub(super) struct McpSettings {
    pub(super) name: Arc<str>,
    pub(super) transport: McpTransport,
    pub(super) headers: Vec<(String, String)>,
    pub(super) allow_http: bool,
    pub(super) oauth: Option<OAuth>,
    pub(super) trusted: bool,
    pub(super) offers_resources: bool,
    pub(super) timeout: Duration,
    pub(super) startup_timeout: Duration,
    pub(super) restart: RestartPolicy,
    pub(super) most_tools: usize,
    /// Kept so that they stay masked while any tool lives.
    pub(super) secrets: Vec<Secret>,
}

impl McpSettings {
    pub(super) fn check(&self) -> Result<(), String> {
        self.oauth.iter().try_for_each(OAuth::check)?;
        let has_token = self.headers.iter().any(|(name, _)| name.trim().eq_ignore_ascii_case("authorization"));
        match &self.transport {
            _ if has_token && self.oauth.is_some() => {
                Err("it has both `oauth` and an `Authorization` header; remove one".to_owned())
            }
            McpTransport::Http(url) => {
                Endpoint::new(url, &self.headers, self.allow_http).map(drop).map_err(|error| error.to_string())
            }
            _ if self.oauth.is_some() => Err("`oauth` is for a `url`, and there is none".to_owned()),
            _ if self.headers.is_empty() => Ok(()),
            _ => Err("it has headers, but no url to send them to".to_owned()),
        }
    }

    /// What gets its users' tokens, if they sign in.
    pub(super) fn authorizer(&self) -> Option<Authorizer> {
        let McpTransport::Http(url) = &self.transport else { return None };
        let options = self.oauth.clone()?;
        Some(Authorizer { url: url.trim().to_owned(), options, allow_http: self.allow_http })
    }

    pub(super) async fn connect(&self, login: Option<Arc<SignedIn>>, deadline: Instant) -> Connected {
        Ok(match &self.transport {
            McpTransport::Stdio(command) => Arc::new(StdioClient::connect(command, deadline).await?),
            McpTransport::Http(url) => {
                Arc::new(HttpClient::connect(&Endpoint::new(url, &self.headers, self.allow_http)?, login).await?)
            }
            McpTransport::Custom(connect) => connect().await?,
        })
    }
}
