//! How a server is reached and used.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::Instant;

use super::McpClient;
use super::http::{Endpoint, HttpClient};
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
    pub(super) trusted: bool,
    pub(super) timeout: Duration,
    pub(super) startup_timeout: Duration,
    pub(super) restart: RestartPolicy,
    pub(super) most_tools: usize,
    /// Kept so that they stay masked while any tool lives.
    pub(super) secrets: Vec<Secret>,
}

impl McpSettings {
    pub(super) fn check(&self) -> Result<(), String> {
        match &self.transport {
            McpTransport::Http(url) => Endpoint::new(url, &self.headers, self.allow_http).map(drop),
            _ if self.headers.is_empty() => Ok(()),
            _ => Err("it has headers, but no url to send them to".to_owned()),
        }
    }

    pub(super) async fn connect(&self, deadline: Instant) -> Connected {
        Ok(match &self.transport {
            McpTransport::Stdio(command) => Arc::new(StdioClient::connect(command, deadline).await?),
            McpTransport::Http(url) => {
                Arc::new(HttpClient::connect(&Endpoint::new(url, &self.headers, self.allow_http)?).await?)
            }
            McpTransport::Custom(connect) => connect().await?,
        })
    }
}
