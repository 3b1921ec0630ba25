//! A server's settings, which every handler shares.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Token;
use crate::doctor::Doctor;
use crate::skill::Skills;
use crate::toolbox::Workspace;
use crate::{AgentHandle, Runtime};

const DEFAULT_MAX_STREAMS: usize = 10_000;

/// Serves a runtime's agents. All its state is in the store, so any number of servers can share one.
#[derive(derive_more::Debug)]
#[debug("Server {{ agent: {agent:?}, .. }}")]
#[must_use]
pub struct Server {
    pub(super) runtime: Runtime,
    pub(super) agent: AgentHandle,
    pub(super) workspace: Option<Workspace>,
    pub(super) skills: Skills,
    pub(super) doctor: Option<Doctor>,
    pub(super) token: Option<Token>,
    pub(super) hosts: Vec<String>,
    pub(super) secure_cookies: bool,
    pub(super) streams: Arc<Semaphore>,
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
            runtime,
            doctor: agent.definition().model().cloned().map(Doctor::new),
            agent,
            workspace: None,
            skills: Skills::new(),
            token: None,
            hosts: Vec::new(),
            secure_cookies: false,
            streams: Arc::new(Semaphore::new(DEFAULT_MAX_STREAMS)),
            max_connections: super::connections::default_limit(),
            last_fault: Mutex::default(),
        }
    }

    /// Shows this folder's files, under the same rule as its tools. Without one, no files are shown.
    pub fn workspace(self, workspace: Workspace) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// Lets clients switch these skills. They should be the ones that the agent was given.
    pub fn skills(self, skills: Skills) -> Self {
        Self { skills, ..self }
    }

    /// Diagnoses runs with this doctor. The default asks the agent's own model; a workflow has none.
    pub fn doctor(self, doctor: Doctor) -> Self {
        Self { doctor: Some(doctor), ..self }
    }

    /// Has every API request carry this token. The server may then listen on any address, under any name.
    pub fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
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

    /// How many event streams may be open at once. More are answered with 429. The default is 10,000.
    pub fn max_streams(self, streams: usize) -> Self {
        Self { streams: Arc::new(Semaphore::new(streams.min(Semaphore::MAX_PERMITS))), ..self }
    }

    /// How many connections [`serve`](Self::serve) keeps open. Beyond that the one that has idled longest is closed, or
    /// if none is idle, new ones wait. The default is half of the process's limit on open files.
    pub fn max_connections(self, connections: usize) -> Self {
        Self { max_connections: connections, ..self }
    }

    pub(super) fn context_window(&self) -> Option<u64> {
        self.agent.definition().model_info().and_then(|model| model.context_window)
    }
}
