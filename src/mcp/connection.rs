//! The actor that owns one connection and the calls on it.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use kameo::Actor;
use kameo::actor::{ActorRef, WeakActorRef};
use kameo::error::ActorStopReason;
use kameo::message::{self, Message};
use tokio::sync::{RwLock, SetOnce, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::listing::ToolList;
use super::settings::McpSettings;
use super::{CallError, McpClient};
use crate::util::panic::contain;

const MOST_CALLS: usize = 1024;
const LIST_TIMEOUT: Duration = Duration::from_secs(10);
const LIST_RETRY: Duration = Duration::from_secs(30);
/// An answer that was written just before the connection ended is still worth reading.
const LAST_ANSWERS: Duration = Duration::from_millis(250);
/// How long a server may stay silent once its calls have run out of time.
const DEADLINE_GRACE: Duration = Duration::from_secs(2);
const LONGEST_SILENCE: Duration = Duration::from_secs(24 * 60 * 60);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// How a connection has fared, which its supervisor and callers read after it has stopped.
#[derive(Default)]
pub(super) struct ConnectionHealth {
    /// Why it can take no more calls.
    pub(super) lost: SetOnce<String>,
    pub(super) answered: SetOnce<()>,
    /// Calls share it. Whoever doubts the server takes it alone, which keeps new calls back.
    in_use: RwLock<()>,
    /// Set when the tools were listed only to hear from the server, which may have hidden a change from us.
    was_probed: AtomicBool,
}

impl ConnectionHealth {
    /// Gives the connection up if the server, which has left a call unanswered, says nothing else either.
    ///
    /// A server that does one thing at a time is silent while it works. So it has until `deadline`, when that call's
    /// time is up, and until the other calls on it have ended.
    async fn probe(&self, client: &dyn McpClient, deadline: Instant) {
        let silence = async {
            let _no_new_calls = self.in_use.write().await;
            sleep_until(deadline.max(Instant::now()) + DEADLINE_GRACE).await;
            let _ = self.lost.set("it stopped answering".to_owned());
        };
        tokio::select! {
            biased;
            // Every server answers this, which is not so of a ping.
            _ = client.list_tools(None) => self.was_probed.store(true, Ordering::Relaxed),
            _ = self.lost.wait() => {}
            () = silence => {}
        }
    }

    pub(super) fn reason(&self) -> String {
        self.lost.get().cloned().unwrap_or_else(|| "its connection was closed".to_owned())
    }
}

pub(super) struct Connection {
    client: Arc<dyn McpClient>,
    listing: Arc<ToolList>,
    settings: Arc<McpSettings>,
    /// Set while the last attempt to list the tools has failed.
    list_again_at: Option<Instant>,
    pub(super) health: Arc<ConnectionHealth>,
    calls: JoinSet<()>,
}

impl Connection {
    pub(super) fn new(client: Arc<dyn McpClient>, listing: Arc<ToolList>, settings: Arc<McpSettings>) -> Self {
        Self { client, listing, settings, list_again_at: None, health: Arc::default(), calls: JoinSet::new() }
    }
}

impl Actor for Connection {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(connection: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(connection)
    }

    async fn on_stop(&mut self, _: WeakActorRef<Self>, _: ActorStopReason) -> Result<(), Infallible> {
        let _ = timeout(LAST_ANSWERS, async { while self.calls.join_next().await.is_some() {} }).await;
        self.calls.shutdown().await;
        let _ = timeout(CLOSE_TIMEOUT, contain(self.client.close())).await;
        Ok(())
    }
}

/// Asks for the tools as they are now.
pub(super) struct ListTools;

impl Message<ListTools> for Connection {
    type Reply = Result<Arc<ToolList>, Infallible>;

    async fn handle(&mut self, _: ListTools, _: &mut message::Context<Self, Self::Reply>) -> Self::Reply {
        let may_have_changed = || self.health.was_probed.swap(false, Ordering::Relaxed) || self.client.tools_changed();
        if self.list_again_at.map_or_else(may_have_changed, |time| time <= Instant::now()) {
            let listed = timeout(LIST_TIMEOUT, ToolList::read(&*self.client, self.settings.most_tools)).await;
            self.list_again_at = None;
            match listed.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(listing) => self.listing = Arc::new(listing),
                Err(error) => {
                    tracing::warn!(%error, "keeping an MCP server's old tools, as it did not list them again");
                    self.list_again_at = Some(Instant::now() + LIST_RETRY);
                }
            }
        }
        Ok(self.listing.clone())
    }
}

type CallBody<T> = dyn Fn(Arc<dyn McpClient>) -> BoxFuture<'static, Result<T, CallError>> + Send + Sync;

/// Starts a call. The reply is where its result will arrive; dropping that cancels the call.
#[derive(Clone)]
pub(super) struct StartCall<T>(Arc<CallBody<T>>);

impl<T> StartCall<T> {
    pub(super) fn new(
        body: impl Fn(Arc<dyn McpClient>) -> BoxFuture<'static, Result<T, CallError>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(body))
    }
}

impl<T: Send + 'static> Message<StartCall<T>> for Connection {
    type Reply = Result<oneshot::Receiver<Result<T, CallError>>, Infallible>;

    async fn handle(&mut self, call: StartCall<T>, _: &mut message::Context<Self, Self::Reply>) -> Self::Reply {
        while self.calls.try_join_next().is_some() {}
        let (answer, answered) = oneshot::channel();
        if self.calls.len() >= MOST_CALLS {
            let busy = format!("the server is busy with {MOST_CALLS} calls; try again later");
            let _ = answer.send(Err(CallError::TryLater(busy)));
        } else {
            self.calls.spawn(run(call, self.client.clone(), self.health.clone(), self.settings.timeout, answer));
        }
        Ok(answered)
    }
}

async fn run<T>(
    StartCall(body): StartCall<T>,
    client: Arc<dyn McpClient>,
    health: Arc<ConnectionHealth>,
    time_allowed: Duration,
    mut answer: oneshot::Sender<Result<T, CallError>>,
) {
    let in_use = tokio::select! {
        biased;
        () = answer.closed() => return,
        reason = health.lost.wait() => return drop(answer.send(Err(CallError::NotSent(reason.clone())))),
        in_use = health.in_use.read() => in_use,
    };
    let deadline = Instant::now() + time_allowed.min(LONGEST_SILENCE);
    let result = tokio::select! {
        biased;
        () = answer.closed() => None,
        result = body(client.clone()) => Some(result),
    };
    drop(in_use);
    let Some(result) = result else { return health.probe(&*client, deadline).await };
    match &result {
        Err(CallError::NotSent(reason) | CallError::Lost(reason)) => drop(health.lost.set(reason.clone())),
        Ok(_) | Err(CallError::Failed(_) | CallError::TryLater(_)) => drop(health.answered.set(())),
    }
    let _ = answer.send(result);
}
