//! One MCP server, as tools for an agent.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use serde_json::Value;

use super::connectors::Connectors;
use super::content::{bounded, plain_text};
use super::listing::ToolList;
use super::offer::{Offered, login_offer, parked_tool};
use super::rounds::Rounds;
use super::settings::{McpSettings, McpTransport};
use super::{McpClient, McpError, McpPrompt, McpResource, OAuth};
use crate::process::Command;
use crate::tool::{ConnectionStatus, Host, Offer, ToolError, Toolset};
use crate::types::secret::expand::credential;
use crate::{BoxError, Content, RestartPolicy, RunContext, Secret, Tool};

/// Users may be shown different tools. Those who are shown the same share one offer.
const KEPT_OFFERS: usize = 16;
const LONGEST_STARTUP: Duration = Duration::from_secs(24 * 60 * 60);

/// The tools of an MCP server, named `SERVER__TOOL`.
///
/// It connects when first used, and again whenever the connection is lost. Clones share the connection, which ends with
/// [`close`](Toolset::close) or when the last clone and the last of its tools are dropped. Changing a setting makes a
/// separate server.
#[derive(Clone, derive_more::Debug)]
#[debug("McpServer {{ name: {:?}, trusted: {}, .. }}", self.name(), connectors.settings.trusted)]
#[must_use]
pub struct McpServer {
    pub(super) connectors: Arc<Connectors>,
    /// The latest first.
    offered: Arc<Mutex<VecDeque<Offered>>>,
    login_offer: Arc<OnceLock<Arc<Offer>>>,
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
            oauth: None,
            trusted: false,
            offers_resources: false,
            timeout: Duration::from_secs(120),
            startup_timeout: Duration::from_secs(30),
            restart: RestartPolicy::default(),
            most_tools: 128,
            secrets: Vec::new(),
        })
    }

    fn new(settings: McpSettings) -> Self {
        Self { connectors: Arc::new(Connectors::new(settings)), offered: Arc::default(), login_offer: Arc::default() }
    }

    fn with(self, change: impl FnOnce(&mut McpSettings)) -> Self {
        let mut settings = McpSettings::clone(&self.connectors.settings);
        change(&mut settings);
        Self::new(settings)
    }

    /// Sends a header with every HTTP request. If its name suggests a credential, its value is masked as a [`Secret`].
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        self.masking(credential(&name, &value)).with(|settings| settings.headers.push((name, value)))
    }

    /// Has each user [sign in](Self::begin_login), and then use the server with their own token and connection.
    pub fn oauth(self, oauth: OAuth) -> Self {
        self.with(|settings| settings.oauth = Some(oauth))
    }

    /// Also offers the tools `SERVER__list_resources` and `SERVER__read_resource`.
    pub fn offer_resources(self) -> Self {
        self.with(|settings| settings.offers_resources = true)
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
        &self.connectors.settings.name
    }

    /// Whether its users [sign in](Self::oauth).
    pub fn has_oauth(&self) -> bool {
        self.connectors.settings.oauth.is_some()
    }

    /// The command that starts it, if it is a program.
    pub fn command(&self) -> Option<&Command> {
        if let McpTransport::Stdio(command) = &self.connectors.settings.transport { Some(command) } else { None }
    }

    /// Its tools as they are now, for calling them yourself or giving an agent only some. Dropping the future does not
    /// stop the server from starting. With OAuth, ask in a user's [scope](RunContext::scope).
    pub async fn tools(&self) -> Result<Vec<Tool>, McpError> {
        self.check()?;
        let connector = self.connectors.of(&RunContext::current().unwrap_or_default()).await?;
        Ok(self.offer_of(connector.listing().await?).tools.clone())
    }

    /// Its resources, and its templates for more. `host` says whose sign-in is used, and `&()` serves without OAuth.
    pub async fn resources(&self, host: &dyn Host) -> Result<Vec<McpResource>, McpError> {
        let context = self.context(host).await?;
        self.in_time(Rounds { connectors: &self.connectors, context: &context }.resources()).await
    }

    /// One resource, as text and attachments.
    pub async fn read_resource(&self, host: &dyn Host, uri: &str) -> Result<Content, McpError> {
        let context = self.context(host).await?;
        let rounds = Rounds { connectors: &self.connectors, context: &context };
        Ok(self.in_time(rounds.read_resource(uri).map(bounded)).await?.content)
    }

    /// Its prompts.
    pub async fn prompts(&self, host: &dyn Host) -> Result<Vec<McpPrompt>, McpError> {
        let context = self.context(host).await?;
        self.in_time(Rounds { connectors: &self.connectors, context: &context }.prompts()).await
    }

    /// One prompt with these arguments filled in, as the input for a run.
    pub async fn prompt(&self, host: &dyn Host, name: &str, arguments: &[(&str, &str)]) -> Result<Content, McpError> {
        let context = self.context(host).await?;
        let rounds = Rounds { connectors: &self.connectors, context: &context };
        Ok(self.in_time(rounds.prompt(name, Value::from_iter(arguments.iter().copied())).map(bounded)).await?.content)
    }

    /// For a request that is no call of a run. It fails unless the server can be reached.
    async fn context(&self, host: &dyn Host) -> Result<crate::tool::Context, McpError> {
        self.check()?;
        let run = host.run();
        self.connectors.of(&run).await?.listing().await?;
        Ok(run.into())
    }

    async fn in_time<T>(&self, request: impl Future<Output = Result<T, ToolError>>) -> Result<T, McpError> {
        let answer = tokio::time::timeout(self.connectors.settings.timeout, request).await;
        let failed = |why: &str| McpError::Request { server: self.name().to_owned(), reason: plain_text(why, 4096) };
        answer.map_err(|_| failed("it timed out"))?.map_err(|error| failed(error.message()))
    }

    /// What was left out of its latest list of tools, and why. This is empty until it has connected.
    pub fn warnings(&self) -> Vec<String> {
        self.offered.lock().front().map(|offered| offered.warnings.clone()).unwrap_or_default()
    }

    /// Fails if the settings are wrong. It starts nothing.
    pub(crate) fn check(&self) -> Result<(), McpError> {
        self.connectors.settings.check().map_err(|reason| McpError::Invalid { server: self.name().to_owned(), reason })
    }

    fn offer_of(&self, listing: Arc<ToolList>) -> Arc<Offer> {
        let mut kept = self.offered.lock();
        let same =
            kept.iter().position(|offered| Arc::ptr_eq(&offered.listing, &listing) || offered.listing == listing);
        let offered = match same.and_then(|place| kept.remove(place)) {
            Some(offered) => Offered { listing, ..offered },
            None => Offered::new(listing, &self.connectors),
        };
        let offer = offered.offer.clone();
        kept.truncate(if self.has_oauth() { KEPT_OFFERS - 1 } else { 0 });
        kept.push_front(offered);
        offer
    }
}

#[async_trait]
impl Toolset for McpServer {
    async fn offer(&self, host: &dyn Host) -> Result<Arc<Offer>, BoxError> {
        if self.offered.lock().is_empty() {
            self.check()?;
        }
        let run = host.run();
        let listed = async { self.connectors.of(&run).await?.latest_listing().await };
        match listed.await {
            Err(needed @ McpError::LoginNeeded { .. }) => {
                let first = || {
                    tracing::warn!("{needed}");
                    Arc::new(login_offer(&self.connectors))
                };
                Ok(self.login_offer.get_or_init(first).clone())
            }
            listed => Ok(self.offer_of(listed?)),
        }
    }

    fn parked_tool(&self, name: &str, state: &Value) -> Option<Tool> {
        parked_tool(&self.connectors, name, state)
    }

    async fn close(&self) {
        self.connectors.close().await;
        self.offered.lock().clear();
    }

    fn connection(&self) -> Option<ConnectionStatus> {
        Some(self.connectors.status())
    }
}
