//! A server's settings, which every handler shares.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::request::Parts;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::auth::Authenticator;
use super::user_streams::UserStreams;
use super::{AuthError, Jwt, ServeError, Token};
use crate::doctor::Doctor;
use crate::skill::Skills;
use crate::toolbox::Workspace;
use crate::{Agent, AgentHandle, Caller, Runtime};

const DEFAULT_MAX_STREAMS: usize = 10_000;

/// Serves a runtime's agents. All its state is in the store, so any number of servers can share one.
#[derive(derive_more::Debug)]
#[debug("Server {{ agent: {:?}, .. }}", agent.name())]
#[must_use]
pub struct Server {
    /// It reaches everyone's sessions, so handlers take theirs from the request's `Requester`.
    pub(super) whole_runtime: Runtime,
    pub(super) agent: Agent,
    pub(super) workspace: Option<Workspace>,
    pub(super) skills: BTreeMap<String, Skills>,
    #[cfg(feature = "mcp")]
    pub(super) mcp_logins: Vec<crate::mcp::McpServer>,
    pub(super) doctor: Option<Doctor>,
    pub(super) token: Option<Token>,
    pub(super) authenticator: Option<Authenticator>,
    pub(super) caller_agents: Option<Arc<[String]>>,
    pub(super) owner_signals: Vec<String>,
    pub(super) cors_origins: Vec<String>,
    pub(super) hosts: Vec<String>,
    pub(super) secure_cookies: bool,
    pub(super) streams: Arc<Semaphore>,
    pub(super) user_streams: UserStreams,
    pub(super) max_connections: usize,
    /// Why it was unhealthy when last asked, so that this is logged once.
    pub(super) last_fault: Mutex<Option<String>>,
}

/// What every handler is given.
pub(super) type App = axum::extract::State<Arc<Server>>;

impl Server {
    /// A server for all of `runtime`'s agents. `agent` answers the chat endpoints, and input that names no agent.
    pub fn new(runtime: Runtime, agent: AgentHandle) -> Self {
        Self {
            whole_runtime: runtime,
            doctor: agent.model().map(Doctor::new),
            agent: agent.definition().clone(),
            workspace: None,
            skills: BTreeMap::new(),
            #[cfg(feature = "mcp")]
            mcp_logins: Vec::new(),
            token: None,
            authenticator: None,
            caller_agents: None,
            owner_signals: Vec::new(),
            cors_origins: Vec::new(),
            hosts: Vec::new(),
            secure_cookies: false,
            streams: Arc::new(Semaphore::new(DEFAULT_MAX_STREAMS)),
            user_streams: UserStreams::default(),
            max_connections: super::connections::default_limit(),
            last_fault: Mutex::default(),
        }
    }

    /// Shows this folder's files, under the same rule as its tools. Without one, no files are shown.
    pub fn workspace(self, workspace: Workspace) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// Lets clients switch these skills. They should be the ones that the default agent was given.
    pub fn skills(self, skills: Skills) -> Self {
        let agent = self.agent.name().to_owned();
        self.agent_skills(agent, skills)
    }

    /// Lets callers sign in to this MCP server, if it has [OAuth](crate::mcp::McpServer::oauth), under `/api/mcp`.
    #[cfg(feature = "mcp")]
    pub fn mcp_login(mut self, server: crate::mcp::McpServer) -> Self {
        self.mcp_logins.extend(Some(server).filter(crate::mcp::McpServer::has_oauth));
        self
    }

    /// Like [`skills`](Self::skills), for the agent of this name.
    pub fn agent_skills(mut self, agent: impl Into<String>, skills: Skills) -> Self {
        self.skills.insert(agent.into(), skills);
        self
    }

    /// Diagnoses runs with this doctor. The default asks the [model that speaks](AgentHandle::model) for the
    /// default agent.
    pub fn doctor(self, doctor: Doctor) -> Self {
        Self { doctor: Some(doctor), ..self }
    }

    /// Sets the operator's key to everything. Every API request must carry it, unless an
    /// [authenticator](Self::authenticate) accepts the request. The server may then listen on any address, under any name.
    pub fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Has `identify` say who makes each API request, given its headers and extensions. A caller reaches only the
    /// sessions that they own, and the calls that one of their roles may decide. The role `admin` has its whole tenant.
    ///
    /// The caller must name a user. Their roles and data go with each run that they start. An open stream is checked
    /// again every minute, and ends if its request would no longer be let in.
    pub fn authenticate<F>(self, identify: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Caller, AuthError>> + Send + 'static,
    {
        Self { authenticator: Some(Arc::new(move |request| identify(request).boxed())), ..self }
    }

    /// [Authenticates](Self::authenticate) requests by their bearer JWTs.
    pub fn jwt(self, jwt: Jwt) -> Self {
        self.authenticate(move |request| {
            let jwt = jwt.clone();
            async move { jwt.authenticate(&request).await }
        })
    }

    /// Keeps callers to the default agent and these, so that none can go around a lead by naming one of its workers.
    /// Admins can use every agent, as all callers can without this.
    pub fn caller_agents(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).chain([self.agent.name().to_owned()]).collect();
        Self { caller_agents: Some(names), ..self }
    }

    /// Lets a session's owner send it the signal of this name. Any other needs an admin, since a run trusts a signal such
    /// as `paid`.
    pub fn owner_signal(mut self, name: impl Into<String>) -> Self {
        self.owner_signals.push(name.into());
        self
    }

    /// Lets the pages of this origin, such as `https://app.example.com`, use the API, with their cookies.
    pub fn cors_origin(mut self, origin: &str) -> Result<Self, ServeError> {
        let invalid = || ServeError::InvalidOrigin(origin.to_owned());
        self.cors_origins.push(crate::util::http::origin(origin).ok_or_else(invalid)?);
        Ok(self)
    }

    /// Accepts this `name` or `name:port` in `Host` and `Origin`, for a server with no token that sits behind a proxy
    /// or inside an app that does its own authentication.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Marks the chat cookie `Secure`, for a server that is reached over HTTPS.
    pub fn secure_cookies(self, secure: bool) -> Self {
        Self { secure_cookies: secure, ..self }
    }

    /// How many event streams may be open at once. More are answered with 429. The default is 10,000. One caller
    /// may have 100 of them, unless they are an admin.
    pub fn max_streams(self, streams: usize) -> Self {
        Self { streams: Arc::new(Semaphore::new(streams.min(Semaphore::MAX_PERMITS))), ..self }
    }

    /// How many connections [`serve`](Self::serve) keeps open. Beyond that the one that has idled longest is closed, or
    /// if none is idle, new ones wait. The default is half of the process's limit on open files.
    pub fn max_connections(self, connections: usize) -> Self {
        Self { max_connections: connections, ..self }
    }

    pub(super) fn context_window(&self) -> Option<u64> {
        self.agent.model_info().and_then(|model| model.context_window)
    }
}
