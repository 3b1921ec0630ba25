//! One runtime's state, and its way to the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kameo::actor::Recipient;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::active_trees::ActiveTrees;
use super::alarm::Alarm;
use super::health::StoreHealth;
use super::registry::{NodeInfo, Registry};
use super::settings::RuntimeSettings;
use super::watchers::WatcherRegistry;
use crate::journal::InboxMessage;
use crate::model::Model;
use crate::runtime::protocol::send;
use crate::store::{Commit, Head, Lease, NodeId, Post, Receipt, Refusal, Store, StoreError, Write};
use crate::supervisor::{RuntimeEvent, Supervisor};
use crate::tool::Overruns;
use crate::util::random::random;
use crate::{BoxError, SessionId, Timestamp};

pub(crate) const RECOVERY_SLOTS: u32 = 64;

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
    pub(crate) overruns: Arc<Overruns>,
    /// The store's actor, once the node has started.
    pub(crate) writer: RwLock<Option<Recipient<Submit>>>,
    /// The background loops, which end with the node.
    pub(crate) loops: Mutex<Vec<AbortOnDropHandle<()>>>,
    /// Cancelled when shutdown begins, and when it has ended.
    pub(crate) draining: CancellationToken,
    pub(crate) stopped: CancellationToken,
    /// Rung when the store may hold work that nobody is doing, when a tree is due, and when one gets an actor.
    pub(crate) backlog: Arc<Alarm>,
    pub(crate) timers: Arc<Alarm>,
    pub(crate) activity: Arc<Alarm>,
    /// Rung when the store may still hold something that was deleted.
    pub(crate) unpurged: Arc<Alarm>,
    /// Rung when a write has failed, and so may still land.
    pub(crate) failed_writes: Arc<Alarm>,
    pub(crate) health: StoreHealth,
    /// Whether agents have been defined anew, so that blocked runs are worth another try.
    pub(crate) must_recheck: AtomicBool,
    /// Room for the trees that may be what killed their last process.
    pub(crate) recovery_slots: Arc<Semaphore>,
    /// Whether a failed write may have left this node holding a tree without knowing.
    pub(crate) must_rescan: AtomicBool,
    /// When the store last renewed this node's lease, by the time at which it was asked.
    renewed: Mutex<Instant>,
}

impl NodeState {
    pub(crate) fn new(store: Arc<dyn Store>, settings: RuntimeSettings) -> Self {
        Self {
            id: NodeId(random()),
            store,
            trees: ActiveTrees::new(settings.capacity),
            settings,
            registry: Registry::default(),
            watchers: WatcherRegistry::default(),
            supervisor: Supervisor::default(),
            overruns: Arc::default(),
            writer: RwLock::default(),
            loops: Mutex::default(),
            draining: CancellationToken::new(),
            stopped: CancellationToken::new(),
            backlog: Arc::default(),
            timers: Arc::default(),
            activity: Arc::default(),
            unpurged: Arc::default(),
            failed_writes: Arc::default(),
            health: StoreHealth::default(),
            must_recheck: AtomicBool::new(false),
            recovery_slots: Arc::new(Semaphore::new(RECOVERY_SLOTS as usize)),
            must_rescan: AtomicBool::new(false),
            renewed: Mutex::new(Instant::now()),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.settings.clock)()
    }

    pub(crate) async fn head(&self, session: &SessionId) -> Result<Option<Head>, StoreError> {
        Ok(self.store.heads(std::slice::from_ref(session)).await?.pop().flatten())
    }

    /// The live nodes. This one counts, whatever the store last heard of it.
    pub(crate) async fn nodes(&self) -> Result<BTreeMap<NodeId, NodeInfo>, StoreError> {
        let others = self
            .store
            .nodes()
            .await?
            .into_iter()
            .map(|(id, about)| (id, serde_json::from_str(&about).unwrap_or_default()));
        Ok(others.chain([(self.id, self.registry.describe())]).collect())
    }

    pub(crate) fn emit(&self, event: impl FnOnce() -> RuntimeEvent) {
        self.supervisor.events.emit(event);
    }

    /// Notes that a write may have landed without its answer, or may land yet.
    pub(crate) fn note_failed_write(&self) {
        self.failed_writes.ring();
        self.rescan();
    }

    /// Has the next poll look for trees that this node holds without knowing.
    pub(crate) fn rescan(&self) {
        self.must_rescan.store(true, Ordering::Relaxed);
        self.backlog.ring();
    }

    pub(crate) async fn renew(&self) -> Result<(), StoreError> {
        let asked = Instant::now();
        self.store
            .renew(self.id, self.settings.lease, &serde_json::json!(self.registry.describe()).to_string())
            .await?;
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
            self.note_failed_write();
            Err(StoreError::Unavailable("its actor is restarting".to_owned()))
        })
    }

    /// Takes a tree if nobody else holds it. The store's actor has it activated, or passes it its messages.
    pub(crate) async fn claim(self: &Arc<Self>, session: SessionId) -> WriteResult {
        self.submit(Write::Claim { session, lease: Lease(random()), at: self.now() }).await
    }

    /// Claims these trees in one batch, and says how many this node now holds.
    pub(crate) async fn claim_all(
        self: &Arc<Self>,
        sessions: impl IntoIterator<Item = SessionId>,
    ) -> Result<usize, StoreError> {
        let answers = futures::future::join_all(sessions.into_iter().map(|session| self.claim(session))).await;
        answers.into_iter().map(|answer| Ok(usize::from(answer?.is_ok_and(|receipt| receipt.lease.is_some())))).sum()
    }

    /// A message for an existing tree, which this node takes if it has room.
    pub(crate) fn post(&self, session: &SessionId, message: InboxMessage) -> Post {
        Post { claim: Some(Lease(random())), ..Post::new(session.clone(), message, self.now()) }
    }
}
