//! Keeps one server connected: starts it on first use, and again after a pause whenever it is lost.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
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
use super::{CallError, McpClient, McpError};
use crate::tool::{Output, ToolError};
use crate::util::panic::contain;
use crate::{BoxError, RestartPolicy, Secret};

/// A connection that lasts this long was no crash on start, even if it had no call to answer.
const SETTLED: Duration = Duration::from_secs(60);
/// Lets a client that keeps the deadline itself say why it was missed.
const LAST_WORD: Duration = Duration::from_millis(100);
const MOST_SENDS: usize = 3;

/// Opens a connection before the deadline.
pub(super) type Connect = dyn Fn(Instant) -> BoxFuture<'static, Result<Arc<dyn McpClient>, BoxError>> + Send + Sync;

/// What is needed to connect, and to connect again.
#[derive(Clone)]
pub(super) struct ConnectionSpec {
    pub(super) name: Arc<str>,
    pub(super) connect: Arc<Connect>,
    pub(super) startup_timeout: Duration,
    pub(super) restart: RestartPolicy,
    pub(super) most_tools: usize,
    /// Kept so that they stay masked while any tool lives.
    pub(super) _secrets: Vec<Secret>,
}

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
pub(super) struct Supervisor {
    plan: ConnectionSpec,
    watching: Mutex<Option<Watching>>,
}

struct Watching {
    state: watch::Receiver<ConnectionState>,
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Supervisor {
    pub(super) fn new(plan: ConnectionSpec) -> Self {
        Self { plan, watching: Mutex::new(None) }
    }

    /// The tools, waiting for a connection if there is none.
    pub(super) async fn listing(&self) -> Result<Arc<ToolList>, McpError> {
        let live = self.live().await?;
        Ok(live.actor.ask(ListTools).await.unwrap_or(live.first_listing))
    }

    /// The tools if the server is connected. If it is not, connecting goes on in the background.
    pub(super) async fn listing_if_connected(&self) -> Option<Arc<ToolList>> {
        let ConnectionState::Ready(live) = self.watch().borrow().clone() else { return None };
        live.actor.ask(ListTools).await.ok()
    }

    /// A call that may have reached the server is never sent again.
    pub(super) async fn call(&self, call: StartCall) -> Result<Output, ToolError> {
        let name = &self.plan.name;
        let lost = |reason| ToolError::outcome_unknown(format!("the MCP server `{name}` was lost: {reason}"));
        let mut reason = String::new();
        for _ in 0..MOST_SENDS {
            let live = self.live().await.map_err(not_sent)?;
            let result = match live.actor.ask(call.clone()).await {
                Ok(answer) => answer.await.unwrap_or_else(|_| Err(CallError::Lost(live.health.reason()))),
                Err(SendError::ActorNotRunning(_)) => Err(CallError::NotSent(live.health.reason())),
                Err(_) => Err(CallError::Lost(live.health.reason())),
            };
            match result {
                Ok(output) => return Ok(output),
                Err(CallError::Failed(error)) => return Err(error),
                Err(CallError::Lost(reason)) => return Err(lost(reason)),
                Err(CallError::NotSent(why)) => reason = why,
            }
            let _ = live.health.lost.set(reason.clone());
        }
        Err(not_sent(self.unavailable(&reason)))
    }

    /// Ends the connection and waits for that. The next use starts afresh.
    pub(super) async fn close(&self) {
        let Some(Watching { stop, task, .. }) = self.watching.lock().take() else { return };
        stop.cancel();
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
        let task = AbortOnDropHandle::new(tokio::spawn(supervise(self.plan.clone(), publish, stop.clone())));
        watching.insert(Watching { state, stop, task }).state.clone()
    }

    fn unavailable(&self, reason: &str) -> McpError {
        McpError::Unavailable { server: self.plan.name.to_string(), reason: plain_text(reason, 4096) }
    }
}

fn not_sent(error: McpError) -> ToolError {
    ToolError::new(format!("The call was not sent, because {error}"))
}

async fn supervise(plan: ConnectionSpec, publish: watch::Sender<ConnectionState>, stop: CancellationToken) {
    let mut crashes = 0;
    loop {
        let deadline = Instant::now() + plan.startup_timeout;
        let Some(started) = stop.run_until_cancelled(start(&plan, deadline)).await else { return };
        // Another try after a timeout would only make the caller wait as long again.
        let timed_out = started.is_err() && Instant::now() >= deadline;
        let reason = match started {
            Ok((client, listing)) => {
                let since = Instant::now();
                let health = run(&plan, client, listing, &publish, &stop).await;
                if health.has_answered() || since.elapsed() >= SETTLED {
                    crashes = 0;
                }
                health.reason()
            }
            Err(error) => error.to_string(),
        };
        crashes += 1;
        if stop.is_cancelled() || timed_out || crashes >= plan.restart.max_crashes {
            publish.send_replace(ConnectionState::Stopped(reason));
            return;
        }
        tracing::warn!(server = %plan.name, crashes, reason = plain_text(&reason, 500), "restarting an MCP server");
        publish.send_replace(ConnectionState::Starting);
        if stop.run_until_cancelled(tokio::time::sleep(plan.restart.pause(crashes))).await.is_none() {
            return;
        }
    }
}

/// Connecting is done here and not in `on_start`, which nothing can interrupt.
async fn start(plan: &ConnectionSpec, deadline: Instant) -> Result<(Arc<dyn McpClient>, ToolList), BoxError> {
    let starting = contain(async {
        let client = (plan.connect)(deadline).await?;
        let listing = ToolList::read(&*client, plan.most_tools).await?;
        Ok((client, listing))
    });
    let started = timeout_at(deadline + LAST_WORD, starting).await;
    started.map_err(|_| "it did not answer within its startup timeout")?.map_err(|_| "its client panicked")?
}

/// Runs one connection's actor until it has stopped.
async fn run(
    plan: &ConnectionSpec,
    client: Arc<dyn McpClient>,
    listing: ToolList,
    publish: &watch::Sender<ConnectionState>,
    stop: &CancellationToken,
) -> Arc<ConnectionHealth> {
    let (prepared, health, listing) = (Connection::prepare(), Arc::<ConnectionHealth>::default(), Arc::new(listing));
    let actor = prepared.actor_ref().clone();
    let connection = Connection::new(client.clone(), listing.clone(), plan.most_tools, health.clone());
    let mut running = AbortOnDropHandle::new(prepared.spawn(connection));
    actor.wait_for_startup().await;
    publish.send_replace(ConnectionState::Ready(LiveConnection {
        actor: actor.clone(),
        health: health.clone(),
        first_listing: listing,
    }));
    let panicked = || "its client panicked".to_owned();
    let reason = tokio::select! {
        _ = &mut running => {
            let _ = health.lost.set(panicked());
            return health;
        }
        reason = contain(client.lost()) => reason.unwrap_or_else(|_| panicked()),
        reason = health.lost.wait() => reason.clone(),
        () = stop.cancelled() => "it was closed".to_owned(),
    };
    let _ = health.lost.set(reason);
    let _ = actor.stop_gracefully().await;
    let _ = running.await;
    health
}
