//! One runtime's state, and its way to the store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use kameo::actor::Recipient;
use parking_lot::{Mutex, RwLock};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::active_trees::ActiveTrees;
use super::registry::Registry;
use super::settings::RuntimeSettings;
use super::watchers::WatcherRegistry;
use crate::model::Model;
use crate::runtime::protocol::send;
use crate::store::{Commit, Lease, NodeId, Query, Receipt, Refusal, Store, StoreError, Write};
use crate::supervisor::Supervisor;
use crate::tool::Host;
use crate::{BoxError, RestartPolicy, SessionId, Status, Timestamp};

/// How often a store that is away is tried again.
pub(crate) const STORE_RETRY: RestartPolicy =
    RestartPolicy::unlimited(Duration::from_millis(50), Duration::from_secs(1));

pub(crate) type WriteResult = Result<Result<Receipt, Refusal>, StoreError>;

/// A write for the store's actor. It keeps its node alive, so that input is run even if its sender has gone.
pub(crate) struct Submit {
    pub(crate) write: Write,
    pub(crate) reply: oneshot::Sender<WriteResult>,
    pub(crate) node: Arc<NodeState>,
}

pub(crate) struct NodeState {
    pub(crate) id: NodeId,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) settings: RuntimeSettings,
    pub(crate) registry: Registry,
    pub(crate) watchers: WatcherRegistry,
    pub(crate) trees: ActiveTrees,
    pub(crate) supervisor: Supervisor,
    /// The store's actor, once the node has started.
    pub(crate) writer: RwLock<Option<Recipient<Submit>>>,
    /// The background loops, which end with the node.
    pub(crate) loops: Mutex<Vec<AbortOnDropHandle<()>>>,
    /// Cancelled when shutdown begins, and when it has ended.
    pub(crate) draining: CancellationToken,
    pub(crate) stopped: CancellationToken,
    /// Whether the store may hold work that nobody is doing, for a reason of this node's own.
    pub(crate) backlog: AtomicBool,
    /// Whether a failed write may have left this node holding a tree without knowing.
    pub(crate) must_rescan: AtomicBool,
    /// When the store last renewed this node's lease, by the time at which it was asked.
    renewed: Mutex<Instant>,
}

impl NodeState {
    pub(crate) fn new(store: Arc<dyn Store>, settings: RuntimeSettings) -> Self {
        Self {
            id: NodeId(rand::random()),
            store,
            trees: ActiveTrees::new(settings.capacity),
            settings,
            registry: Registry::default(),
            watchers: WatcherRegistry::default(),
            supervisor: Supervisor::default(),
            writer: RwLock::default(),
            loops: Mutex::default(),
            draining: CancellationToken::new(),
            stopped: CancellationToken::new(),
            backlog: AtomicBool::new(false),
            must_rescan: AtomicBool::new(false),
            renewed: Mutex::new(Instant::now()),
        }
    }

    pub(crate) async fn renew(&self) -> Result<(), StoreError> {
        let asked = Instant::now();
        self.store.renew(self.id, self.settings.lease).await?;
        *self.renewed.lock() = asked;
        Ok(())
    }

    /// Whether others may soon take this node's trees, so that it should start no more work on them.
    pub(crate) fn lease_expiring(&self) -> bool {
        self.store.is_shared() && self.renewed.lock().elapsed() > self.settings.lease.mul_f64(0.8)
    }

    pub(crate) fn model(&self, name: &Arc<str>) -> Result<Arc<dyn Model>, BoxError> {
        self.registry.model(name, &self.settings.find_model)
    }

    /// How many more trees this node will take.
    pub(crate) fn room(&self) -> usize {
        if self.draining.is_cancelled() { 0 } else { self.trees.room() }
    }

    /// Joins the next group commit. Once submitted, the write goes ahead even if the future is dropped.
    pub(crate) async fn submit(self: &Arc<Self>, write: Write) -> WriteResult {
        // Only writes that take or release a tree need the order that the store's actor gives them.
        if matches!(write, Write::Commit(Commit { release: false, .. }))
            && let Some(answer) = self.store.write_now(self.id, &write)
        {
            return Ok(answer);
        }
        let (reply, answer) = oneshot::channel();
        let submit = Submit { write, reply, node: self.clone() };
        match &*self.writer.read() {
            Some(writer) => send(writer, submit),
            None => drop(submit),
        }
        answer.await.unwrap_or_else(|_| {
            self.must_rescan.store(true, Ordering::Relaxed);
            Err(StoreError::Unavailable("its actor is restarting".to_owned()))
        })
    }

    /// Takes a tree if nobody else holds it. The store's actor has it activated, or passes it its messages.
    pub(crate) async fn claim(self: &Arc<Self>, session: SessionId) -> WriteResult {
        self.submit(Write::Claim { session, lease: Lease(rand::random()) }).await
    }

    pub(crate) async fn prune(self: &Arc<Self>, age: Duration) -> Result<usize, StoreError> {
        let age = u64::try_from(age.as_micros()).unwrap_or(u64::MAX);
        let before = Timestamp(Timestamp::now().0.saturating_sub(age));
        let mut deleted = 0;
        for status in Status::ALL.into_iter().filter(|status| status.is_finished()) {
            let mut query = Query { status: Some(status), updated_before: Some(before), ..Query::default() };
            loop {
                let page = self.store.list(&query).await?;
                let Some(last) = page.last() else { break };
                query.after = Some((last.created, last.session.clone()));
                // The store checks again, since input may have come since the listing.
                let prunes = page.into_iter().map(|head| self.submit(Write::Prune { session: head.session, before }));
                deleted += futures::future::try_join_all(prunes).await?.iter().flatten().count();
            }
        }
        Ok(deleted)
    }
}

#[async_trait]
impl Host for NodeState {
    async fn setting(&self, key: &str) -> Result<Option<String>, BoxError> {
        // No run fails because the store is away for a while.
        let mut failures = 0;
        loop {
            match self.store.setting(key).await {
                Err(error) if error.is_transient() => failures += 1,
                result => return Ok(result?),
            }
            tokio::time::sleep(STORE_RETRY.pause(failures)).await;
        }
    }

    fn supervisor(&self) -> Option<&Supervisor> {
        Some(&self.supervisor)
    }
}
