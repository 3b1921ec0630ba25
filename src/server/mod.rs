//! Agents behind HTTP: chat endpoints, a session API with resumable streams, and a web UI.
//!
//! ```no_run
//! # async fn serve(lead: greenroom::Agent) -> Result<(), greenroom::BoxError> {
//! use greenroom::{Runtime, server::Server, store::MemoryStore};
//!
//! let runtime = Runtime::new(MemoryStore::new());
//! let lead = runtime.spawn(lead).await?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
//! Server::new(runtime, lead).serve(listener, std::future::pending()).await?;
//! # Ok(()) }
//! ```

mod agent;
mod chat;
mod files;
mod guard;
mod markdown;
mod route;
mod sessions;
mod table;
mod token;
mod trace;
mod web;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use axum::Router;
use axum::serve::ListenerExt;
pub use token::Token;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::token::SHORTEST_TOKEN;
use crate::doctor::Doctor;
use crate::skill::Skills;
use crate::toolbox::Workspace;
use crate::{AgentHandle, Runtime};

const DEFAULT_MAX_STREAMS: usize = 10_000;
/// How long open requests may take once the runtime has stopped. Only a reader that has stalled needs it all.
const LAST_RESPONSES: Duration = Duration::from_secs(2);

/// Serves a runtime's agents. All its state is in the store, so any number of servers can share one.
#[must_use]
pub struct Server {
    runtime: Runtime,
    agent: AgentHandle,
    workspace: Option<Workspace>,
    skills: Skills,
    doctor: Option<Doctor>,
    token: Option<Token>,
    hosts: Vec<String>,
    secure_cookies: bool,
    streams: Arc<Semaphore>,
}

/// What every handler is given.
type App = axum::extract::State<Arc<Server>>;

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

    /// The routes, to mount in an axum app. A prefix must end in a slash: `app.nest("/agents/", router)`.
    ///
    /// A router cannot see which address it is served on. Unless that is loopback, give it a [token](Self::token) or
    /// authenticate in front of it.
    pub fn router(self) -> Router {
        let server = Arc::new(self);
        table::routes().layer(axum::middleware::from_fn_with_state(server.clone(), guard::check)).with_state(server)
    }

    /// Checks, as [`serve`](Self::serve) will, that a server may listen on `address`: without a token, only on loopback.
    pub fn check_address(address: SocketAddr, token: Option<&Token>) -> Result<(), ServeError> {
        if token.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(ServeError::Exposed(address));
        }
        Ok(())
    }

    /// Serves until `stop` resolves. Then it takes no more requests and [shuts the runtime down](Runtime::shutdown),
    /// so that started writes finish and the rest is left for the next process.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> Result<(), ServeError> {
        Self::check_address(listener.local_addr()?, self.token.as_ref())?;
        let (runtime, closing) = (self.runtime.clone(), CancellationToken::new());
        // Events are small, and must not wait for a full packet.
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serving = axum::serve(listener, self.router()).with_graceful_shutdown(closing.clone().cancelled_owned());
        let abandon = CancellationToken::new();
        let (served, ()) = tokio::join!(
            async {
                let served = abandon.run_until_cancelled(serving.into_future()).await;
                abandon.cancel();
                served
            },
            async {
                stop.await;
                closing.cancel();
                runtime.shutdown().await;
                abandon.run_until_cancelled(tokio::time::sleep(LAST_RESPONSES)).await;
                abandon.cancel();
            }
        );
        Ok(served.unwrap_or(Ok(()))?)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("agent", &self.agent).finish_non_exhaustive()
    }
}

/// Why a [`Server`] cannot serve.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// It has no token, and the address is not loopback.
    #[error("{0} can be reached from other machines, so it needs a token; set GREENROOM_TOKEN or use 127.0.0.1")]
    Exposed(SocketAddr),
    /// The token could be guessed, or cannot be sent in a header.
    #[error("the token must be at least {SHORTEST_TOKEN} visible ASCII characters; try `openssl rand -hex 24`")]
    WeakToken,
    /// The socket failed.
    #[error("the server's socket failed: {0}")]
    Io(#[from] io::Error),
}
