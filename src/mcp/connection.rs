//! The actor that owns one connection and the calls on it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kameo::Actor;
use kameo::actor::{ActorRef, WeakActorRef};
use kameo::error::ActorStopReason;
use kameo::message::{self, Message};
use serde_json::Value;
use tokio::sync::{SetOnce, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::listing::ToolList;
use super::{CallError, McpClient};
use crate::tool::{Context, Output, ToolError};
use crate::util::panic::contain;

const MOST_CALLS: usize = 1024;
const LIST_TIMEOUT: Duration = Duration::from_secs(10);
const LIST_RETRY: Duration = Duration::from_secs(30);
/// An answer that was written just before the connection ended is still worth reading.
const LAST_ANSWERS: Duration = Duration::from_millis(250);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// How a connection has fared, which its supervisor and callers read after it has stopped.
#[derive(Default)]
pub(super) struct ConnectionHealth {
    /// Why it can take no more calls.
    pub(super) lost: SetOnce<String>,
    pub(super) answered: SetOnce<()>,
}

impl ConnectionHealth {
    pub(super) fn reason(&self) -> String {
        self.lost.get().cloned().unwrap_or_else(|| "its connection was closed".to_owned())
    }
}

pub(super) struct Connection {
    client: Arc<dyn McpClient>,
    listing: Arc<ToolList>,
    most_tools: usize,
    /// Set while the last attempt to list the tools has failed.
    list_again_at: Option<Instant>,
    pub(super) health: Arc<ConnectionHealth>,
    calls: JoinSet<()>,
}

impl Connection {
    pub(super) fn new(client: Arc<dyn McpClient>, listing: Arc<ToolList>, most_tools: usize) -> Self {
        Self { client, listing, most_tools, list_again_at: None, health: Arc::default(), calls: JoinSet::new() }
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
        if self.list_again_at.map_or_else(|| self.client.tools_changed(), |time| time <= Instant::now()) {
            let listed = timeout(LIST_TIMEOUT, ToolList::read(&*self.client, self.most_tools)).await;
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

/// Starts a call. The reply is where its result will arrive; dropping that cancels the call.
#[derive(Clone)]
pub(super) struct StartCall {
    pub(super) tool: Arc<str>,
    pub(super) arguments: Value,
    pub(super) context: Context,
}

impl Message<StartCall> for Connection {
    type Reply = Result<oneshot::Receiver<Result<Output, CallError>>, Infallible>;

    async fn handle(&mut self, call: StartCall, _: &mut message::Context<Self, Self::Reply>) -> Self::Reply {
        while self.calls.try_join_next().is_some() {}
        let (mut answer, answered) = oneshot::channel();
        if let Some(reason) = self.health.lost.get() {
            let _ = answer.send(Err(CallError::NotSent(reason.clone())));
        } else if self.calls.len() >= MOST_CALLS {
            let busy = format!("The server is busy with {MOST_CALLS} calls. Try again later.");
            let _ = answer.send(Err(CallError::Failed(ToolError::new(busy))));
        } else {
            let (client, health) = (self.client.clone(), self.health.clone());
            self.calls.spawn(async move {
                let result = tokio::select! {
                    biased;
                    () = answer.closed() => return,
                    result = client.call_tool(&call.tool, call.arguments, &call.context) => result,
                };
                match &result {
                    Err(CallError::NotSent(reason) | CallError::Lost(reason)) => drop(health.lost.set(reason.clone())),
                    Ok(_) | Err(CallError::Failed(_)) => drop(health.answered.set(())),
                }
                let _ = answer.send(result);
            });
        }
        Ok(answered)
    }
}
