//! Keeps one server connected: starts it on first use, and again after a pause whenever it is lost.

use std::sync::Arc;
use std::time::Duration;

use kameo::actor::{ActorRef, Spawn};
use kameo::error::SendError;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, ConnectionHealth, ListTools, StartCall};
use super::content::plain_text;
use super::listing::ToolList;
use super::oauth::SignedIn;
use super::settings::McpSettings;
use super::{CallError, McpClient, McpError};
use crate::supervisor::{ChildName, Crash, Exit, Supervised, Supervisor};
use crate::tool::{ConnectionStatus, Connectivity};
use crate::util::panic::contain;
use crate::{BoxError, RestartPolicy};

/// A connection that lasts this long was no crash on start, even if it had no call to answer.
const SETTLED: Duration = Duration::from_secs(60);
/// Lets a client that keeps the deadline itself say why it was missed.
const START_GRACE: Duration = Duration::from_millis(100);
const MOST_SENDS: usize = 3;

#[derive(Clone)]
enum ConnectionState {
    Starting,
    Ready(LiveConnection),
    /// Given up until the next use, for this reason.
    Stopped(String),
}

#[derive(Clone)]
struct LiveConnection {
    actor: ActorRef<Connection>,
    health: Arc<ConnectionHealth>,
    first_listing: Arc<ToolList>,
}

/// Dropping it ends the connection at once.
pub(super) struct Connector {
    settings: Arc<McpSettings>,
    /// The sign-in that it is for, on a server with OAuth.
    login: Option<Arc<SignedIn>>,
    last_listing: Mutex<Option<Arc<ToolList>>>,
    /// That of the runtime that last used the server, or else one of its own.
    supervisor: Mutex<Supervisor>,
    watching: Mutex<Option<Watching>>,
}

struct Watching {
    state: watch::Receiver<ConnectionState>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Connector {
    pub(super) fn new(settings: Arc<McpSettings>, login: Option<Arc<SignedIn>>) -> Self {
        let (last_listing, supervisor, watching) = Default::default();
        Self { settings, login, last_listing, supervisor, watching }
    }

    pub(super) fn supervise_under(&self, supervisor: &Supervisor) {
        self.supervisor.lock().clone_from(supervisor);
    }

    /// The tools, waiting for a connection if there is none.
    pub(super) async fn listing(&self) -> Result<Arc<ToolList>, McpError> {
        let refusal = || self.login.as_ref().and_then(|login| login.refusal());
        let live = self.live().await.map_err(|error| refusal().unwrap_or(error))?;
        let listing = live.actor.ask(ListTools).await.unwrap_or(live.first_listing);
        Ok(self.last_listing.lock().insert(listing).clone())
    }

    /// The tools, without waiting for a server that has listed them before. While it is away they stay the same, so the
    /// run goes on with the same prompt, and connecting goes on in the background.
    pub(super) async fn latest_listing(&self) -> Result<Arc<ToolList>, McpError> {
        let Some(known) = self.last_listing.lock().clone() else { return self.listing().await };
        let ConnectionState::Ready(live) = self.watch().borrow().clone() else { return Ok(known) };
        let listing = live.actor.ask(ListTools).await.unwrap_or(known);
        Ok(self.last_listing.lock().insert(listing).clone())
    }

    /// A call that may have reached the server is never sent again.
    pub(super) async fn call<T: Clone + Send + 'static>(&self, call: StartCall<T>) -> Result<T, CallError> {
        let name = &self.settings.name;
        let lost = |reason| CallError::Lost(format!("the MCP server `{name}` was lost: {reason}"));
        let not_sent = |error: McpError| CallError::NotSent(error.to_string());
        let mut reason = String::new();
        for _ in 0..MOST_SENDS {
            let live = self.live().await.map_err(not_sent)?;
            let result = match live.actor.ask(call.clone()).await {
                Ok(answer) => answer.await.unwrap_or_else(|_| Err(CallError::Lost(live.health.reason()))),
                Err(SendError::ActorNotRunning(_)) => Err(CallError::NotSent(live.health.reason())),
                Err(_) => Err(CallError::Lost(live.health.reason())),
            };
            match result {
                Err(CallError::Lost(reason)) => return Err(lost(reason)),
                Err(CallError::NotSent(why)) => reason = why,
                ended => return ended,
            }
            let _ = live.health.lost.set(reason.clone());
        }
        Err(not_sent(self.unavailable(&reason)))
    }

    pub(super) fn status(&self) -> ConnectionStatus {
        let (state, reason) = match self.watching.lock().as_ref().map(|watching| watching.state.borrow().clone()) {
            None => (Connectivity::Idle, None),
            Some(ConnectionState::Starting) => (Connectivity::Connecting, None),
            Some(ConnectionState::Ready(_)) => (Connectivity::Connected, None),
            Some(ConnectionState::Stopped(reason)) => (Connectivity::Failed, Some(plain_text(&reason, 400))),
        };
        ConnectionStatus { name: self.settings.name.to_string(), state, reason }
    }

    /// Ends the connection and waits for that. The next use starts afresh.
    pub(super) async fn close(&self) {
        *self.supervisor.lock() = Supervisor::default();
        self.last_listing.lock().take();
        let Some(Watching { stop, task, state }) = self.watching.lock().take() else { return };
        stop.cancel();
        // Between two lives there is nothing to wind down.
        if matches!(*state.borrow(), ConnectionState::Starting) {
            task.abort();
        }
        let _ = task.await;
    }

    async fn live(&self) -> Result<LiveConnection, McpError> {
        let mut states = self.watch();
        // A lost connection is about to be replaced or given up. If it is given up, this is the next use.
        let is_lost =
            |state: &ConnectionState| matches!(state, ConnectionState::Ready(live) if live.health.lost.initialized());
        if is_lost(&states.borrow()) {
            let _ = states.wait_for(|state| !is_lost(state)).await;
            if self.watching.lock().is_some() {
                states = self.watch();
            }
        }
        match states.wait_for(|state| !matches!(state, ConnectionState::Starting)).await.as_deref() {
            Ok(ConnectionState::Ready(live)) => Ok(live.clone()),
            Ok(ConnectionState::Stopped(reason)) => Err(self.unavailable(reason)),
            _ => Err(self.unavailable("it was closed")),
        }
    }

    /// Starts supervising, unless that is under way.
    fn watch(&self) -> watch::Receiver<ConnectionState> {
        let mut watching = self.watching.lock();
        let under_way = |watching: &&Watching| {
            !watching.task.is_finished() && !matches!(*watching.state.borrow(), ConnectionState::Stopped(_))
        };
        if let Some(watching) = watching.as_ref().filter(under_way) {
            return watching.state.clone();
        }
        let (publish, state) = watch::channel(ConnectionState::Starting);
        let stop = CancellationToken::new();
        let (settings, login) = (self.settings.clone(), self.login.clone());
        let child = McpChild { settings, login, publish, stop: stop.clone(), timed_out: false };
        let task = AbortOnDropHandle::new(self.supervisor.lock().start(child));
        watching.insert(Watching { state, stop, task }).state.clone()
    }

    fn unavailable(&self, reason: &str) -> McpError {
        McpError::Unavailable { server: self.settings.name.to_string(), reason: plain_text(reason, 4096) }
    }
}

/// One server, as its supervisor sees it.
struct McpChild {
    settings: Arc<McpSettings>,
    login: Option<Arc<SignedIn>>,
    publish: watch::Sender<ConnectionState>,
    stop: CancellationToken,
    timed_out: bool,
}

impl Supervised for McpChild {
    fn name(&self) -> ChildName {
        ChildName::Mcp(self.settings.name.clone())
    }

    fn policy(&self) -> RestartPolicy {
        self.settings.restart
    }

    async fn run(&mut self, _: Option<Crash>) -> Exit {
        let deadline = Instant::now() + self.settings.startup_timeout;
        match self.stop.run_until_cancelled(start(&self.settings, self.login.clone(), deadline)).await {
            None => Exit::Finished,
            Some(Err(error)) => {
                self.timed_out = Instant::now() >= deadline;
                Exit::Crashed { reason: error.to_string(), progressed: false }
            }
            Some(Ok((client, listing))) => {
                let since = Instant::now();
                let health = self.serve(client, listing).await;
                let progressed = health.answered.initialized() || since.elapsed() >= SETTLED;
                if self.stop.is_cancelled() {
                    Exit::Finished
                } else {
                    Exit::Crashed { reason: health.reason(), progressed }
                }
            }
        }
    }

    fn restarts_after(&mut self, crash: &Crash) -> bool {
        // Another try after a timeout would only make the caller wait as long again.
        let is_refused = self.login.as_ref().is_some_and(|login| login.refusal().is_some());
        let again = !self.timed_out && !is_refused && crash.count < self.settings.restart.max_crashes;
        let state = if again { ConnectionState::Starting } else { ConnectionState::Stopped(crash.reason.clone()) };
        self.publish.send_replace(state);
        again
    }
}

/// Connecting is done here and not in `on_start`, which nothing can interrupt.
async fn start(
    settings: &McpSettings,
    login: Option<Arc<SignedIn>>,
    deadline: Instant,
) -> Result<(Arc<dyn McpClient>, ToolList), BoxError> {
    let starting = contain(async {
        let client = settings.connect(login, deadline).await?;
        let listing = ToolList::read(&*client, settings.most_tools).await?;
        Ok((client, listing))
    });
    let started = timeout_at(deadline + START_GRACE, starting).await;
    started.map_err(|_| "it did not answer within its startup timeout")?.map_err(|_| "its client panicked")?
}

impl McpChild {
    /// Runs one connection's actor until it has stopped.
    async fn serve(&self, client: Arc<dyn McpClient>, listing: ToolList) -> Arc<ConnectionHealth> {
        let (prepared, first_listing) = (Connection::prepare(), Arc::new(listing));
        let connection = Connection::new(client.clone(), first_listing.clone(), self.settings.clone());
        let (actor, health) = (prepared.actor_ref().clone(), connection.health.clone());
        let mut running = AbortOnDropHandle::new(prepared.spawn(connection));
        actor.wait_for_startup().await;
        let live = LiveConnection { actor: actor.clone(), health: health.clone(), first_listing };
        self.publish.send_replace(ConnectionState::Ready(live));
        let panicked = || "its client panicked".to_owned();
        let reason = tokio::select! {
            _ = &mut running => {
                let _ = health.lost.set(panicked());
                return health;
            }
            reason = contain(client.lost()) => reason.unwrap_or_else(|_| panicked()),
            reason = health.lost.wait() => reason.clone(),
            () = self.stop.cancelled() => "it was closed".to_owned(),
        };
        let _ = health.lost.set(reason);
        let _ = actor.stop_gracefully().await;
        let _ = running.await;
        health
    }
}
