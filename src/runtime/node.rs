//! Starting and stopping one runtime's actors.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::Error;
use super::actors::{background, observers, store};
use super::protocol::{TreeMessage, send};
use super::shared::settings::RuntimeSettings;
use super::shared::state::NodeState;
use super::shared::watchers::Watchers;
use crate::journal::InboxMessage;
use crate::store::{Lease, Post, Receipt, Store, StoreError, Write};
use crate::{SessionId, Timestamp};

/// How long shutting down waits for each of its last duties.
const SHUTDOWN_STEP_TIMEOUT: Duration = Duration::from_secs(3);

/// A runtime's state, as its handles hold it.
#[derive(Clone)]
pub(crate) struct Node {
    state: Arc<NodeState>,
    started: Arc<OnceCell<()>>,
}

impl std::ops::Deref for Node {
    type Target = Arc<NodeState>;

    fn deref(&self) -> &Self::Target {
        &self.state
    }
}

impl Node {
    pub(crate) fn new(store: Arc<dyn Store>, settings: RuntimeSettings) -> Self {
        Self { state: Arc::new(NodeState::new(store, settings)), started: Arc::default() }
    }

    /// Starts the actors, unless they have been started.
    pub(crate) async fn start(&self) -> Result<(), StoreError> {
        if !self.started.initialized() {
            let start = async || {
                self.renew().await?;
                store::start(self);
                background::start(self);
                Ok::<_, StoreError>(())
            };
            Box::pin(self.started.get_or_try_init(start)).await?;
        }
        Ok(())
    }

    /// Says why waiting on `watchers` is of no use, if it is not.
    pub(crate) fn check_alive(&self, watchers: &Watchers) -> Result<(), Error> {
        if self.stopped.is_cancelled() {
            return Err(Error::ShutDown);
        }
        watchers.fault().map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// A write on a host's behalf.
    pub(crate) async fn write(&self, write: Write) -> Result<Receipt, Error> {
        if self.stopped.is_cancelled() {
            return Err(Error::ShutDown);
        }
        self.start().await?;
        let session = write.session().cloned();
        self.submit(write).await?.map_err(|refusal| Error::refused(&session.unwrap_or_else(|| "".into()), refusal))
    }

    /// A message for an existing tree, which this node takes if it has room.
    pub(crate) fn post(&self, session: &SessionId, message: InboxMessage) -> Post {
        Post { claim: Some(Lease(rand::random())), ..Post::new(session.clone(), message, Timestamp::now()) }
    }

    pub(crate) async fn shutdown(&self) {
        self.draining.cancel();
        self.supervisor.close();
        if self.started.initialized() {
            self.trees.all().iter().for_each(|tree| send(tree, TreeMessage::Wake));
            if timeout(self.settings.grace, self.trees.until_empty()).await.is_err() {
                self.trees.all().iter().for_each(|tree| tree.kill());
                let _ = timeout(SHUTDOWN_STEP_TIMEOUT, self.trees.until_empty()).await;
            }
            self.loops.lock().clear();
            if let Ok(Err(error)) = timeout(SHUTDOWN_STEP_TIMEOUT, self.store.leave(self.id)).await {
                tracing::warn!("unfinished runs will wait for this process's lease to end: {error}");
            }
        }
        let teams = self.registry.teams();
        let toolsets: Vec<_> =
            teams.iter().flat_map(|team| team.definitions()).flat_map(|agent| agent.toolsets.clone()).collect();
        let _ = timeout(SHUTDOWN_STEP_TIMEOUT, futures::future::join_all(toolsets.iter().map(|set| set.close()))).await;
        let flushes = self.settings.hooks.iter().filter(|_| !self.stopped.is_cancelled()).cloned().map(|hook| {
            tokio::task::spawn_blocking(move || {
                observers::call(|| hook.flush());
            })
        });
        let _ = timeout(self.settings.grace.max(SHUTDOWN_STEP_TIMEOUT), futures::future::join_all(flushes)).await;
        self.stopped.cancel();
        self.watchers.wake_all();
    }
}
