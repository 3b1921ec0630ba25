//! One MCP server, as tools for an agent.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;

use super::listing::ToolList;
use super::offer::Offered;
use super::reconnect::Connector;
use super::settings::{McpSettings, McpTransport};
use super::{McpClient, McpError};
use crate::process::Command;
use crate::process::env_expand::credential;
use crate::tool::{Host, Offer, Toolset};
use crate::{BoxError, RestartPolicy, Secret, Tool};

const LONGEST_STARTUP: Duration = Duration::from_secs(24 * 60 * 60);

/// The tools of an MCP server, named `SERVER__TOOL`.
///
/// It connects when first used, and again whenever the connection is lost. Clones share the connection, which ends with
/// [`close`](Toolset::close) or when the last clone and the last of its tools are dropped. Changing a setting makes a
/// separate server.
#[derive(Clone, derive_more::Debug)]
#[debug("McpServer {{ name: {:?}, trusted: {}, .. }}", self.name(), connector.settings.trusted)]
#[must_use]
pub struct McpServer {
    connector: Arc<Connector>,
    offered: Arc<Mutex<Option<Offered>>>,
}

impl McpServer {
    /// A server that `command` starts, spoken to on its standard input and output.
    pub fn stdio(name: impl Into<Arc<str>>, command: Command) -> Self {
        Self::on(name.into(), McpTransport::Stdio(command))
    }

    /// A server at `url`, spoken to by streamable HTTP.
    pub fn http(name: impl Into<Arc<str>>, url: impl Into<String>) -> Self {
        Self::on(name.into(), McpTransport::Http(url.into()))
    }

    /// A server behind a client of your own. `connect` is called for the first connection and for each later one.
    pub fn custom<C, F>(name: impl Into<Arc<str>>, connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        C: McpClient,
        F: Future<Output = Result<C, BoxError>> + Send + 'static,
    {
        let connect = move || connect().map_ok(|client| Arc::new(client) as Arc<dyn McpClient>).boxed();
        Self::on(name.into(), McpTransport::Custom(Arc::new(connect)))
    }

    fn on(name: Arc<str>, transport: McpTransport) -> Self {
        Self::new(McpSettings {
            name,
            transport,
            headers: Vec::new(),
            allow_http: false,
            trusted: false,
            timeout: Duration::from_secs(120),
            startup_timeout: Duration::from_secs(30),
            restart: RestartPolicy::default(),
            most_tools: 128,
            secrets: Vec::new(),
        })
    }

    fn new(settings: McpSettings) -> Self {
        Self { connector: Arc::new(Connector::new(settings)), offered: Arc::default() }
    }

    fn with(self, change: impl FnOnce(&mut McpSettings)) -> Self {
        let mut settings = McpSettings::clone(&self.connector.settings);
        change(&mut settings);
        Self::new(settings)
    }

    /// Sends a header with every HTTP request. If its name suggests a credential, its value is masked as a [`Secret`].
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        self.masking(credential(&name, &value)).with(|settings| settings.headers.push((name, value)))
    }

    /// Allows `http://` to a host other than this one.
    pub fn allow_http(self) -> Self {
        self.with(|settings| settings.allow_http = true)
    }

    /// Asks no approval for its tools, believes its read-only and idempotent hints, and shows its instructions to the
    /// model. Otherwise each tool counts as a write and needs approval.
    pub fn trusted(self) -> Self {
        self.with(|settings| settings.trusted = true)
    }

    /// Ends a call that takes longer. The default is two minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.timeout = timeout)
    }

    /// Gives up on a server that takes longer to connect and list its tools. The default is 30 seconds.
    pub fn startup_timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.startup_timeout = timeout.min(LONGEST_STARTUP))
    }

    /// How soon a lost server is started again, and after how many crashes in a row that waits for the next use.
    pub fn restart(self, policy: RestartPolicy) -> Self {
        self.with(|settings| settings.restart = policy)
    }

    /// Takes at most this many of its tools, and warns of the rest. The default is 128.
    pub fn max_tools(self, tools: usize) -> Self {
        self.with(|settings| settings.most_tools = tools)
    }

    pub(super) fn masking(self, secrets: impl IntoIterator<Item = Secret>) -> Self {
        self.with(|settings| settings.secrets.extend(secrets))
    }

    /// The name that its tools start with.
    pub fn name(&self) -> &str {
        &self.connector.settings.name
    }

    /// The command that starts it, if it is a program.
    pub fn command(&self) -> Option<&Command> {
        if let McpTransport::Stdio(command) = &self.connector.settings.transport { Some(command) } else { None }
    }

    /// Its tools as they are now, for calling them yourself or giving an agent only some. Dropping the future does not
    /// stop the server from starting.
    pub async fn tools(&self) -> Result<Vec<Tool>, McpError> {
        self.check()?;
        Ok(self.offer_of(self.connector.listing().await?).tools.clone())
    }

    /// What was left out of its latest list of tools, and why. This is empty until it has connected.
    pub fn warnings(&self) -> Vec<String> {
        self.offered.lock().as_ref().map(|offered| offered.warnings.clone()).unwrap_or_default()
    }

    /// Fails if the settings are wrong. It starts nothing.
    pub(super) fn check(&self) -> Result<(), McpError> {
        self.connector.settings.check().map_err(|reason| McpError::Invalid { server: self.name().to_owned(), reason })
    }

    fn offer_of(&self, listing: Arc<ToolList>) -> Arc<Offer> {
        let mut offered = self.offered.lock();
        let same = |offered: &&mut Offered| Arc::ptr_eq(&offered.listing, &listing) || offered.listing == listing;
        if let Some(offered) = offered.as_mut().filter(same) {
            offered.listing = listing;
            return offered.offer.clone();
        }
        offered.insert(Offered::new(listing, &self.connector)).offer.clone()
    }
}

#[async_trait]
impl Toolset for McpServer {
    async fn offer(&self, host: &dyn Host) -> Result<Arc<Offer>, BoxError> {
        let Self { connector, offered } = self;
        host.supervisor().into_iter().for_each(|supervisor| connector.supervise_under(supervisor));
        let Some(known) = offered.lock().as_ref().map(|offered| offered.offer.clone()) else {
            self.check()?;
            return Ok(self.offer_of(connector.listing().await?));
        };
        // While the server is away its tools stay on offer, so the run goes on and the prompt stays the same.
        Ok(connector.listing_if_connected().await.map_or(known, |listing| self.offer_of(listing)))
    }

    async fn close(&self) {
        self.connector.close().await;
        self.offered.lock().take();
    }
}
