//! What all the actors and handles of one runtime share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use dashmap::DashMap;
use futures::future::BoxFuture;
use kameo::actor::{ActorRef, PreparedActor};
use kameo::{Actor, mailbox};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{OnceCell, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Error;
use super::actors::store::{StoreActor, Submit, WriteResult};
use super::actors::supervisor::{Drain, KillTrees, Supervisor};
use super::actors::{background, observers};
use super::api::builder::RuntimeSettings;
use super::shared::capacity::Capacity;
use super::shared::watchers::{WatcherRegistry, Watchers};
use crate::agent::Team;
use crate::journal::InboxMessage;
use crate::model::Model;
use crate::store::{Commit, Lease, NodeId, Post, Query, Receipt, Store, StoreError, Write};
use crate::tool::Host;
use crate::{BoxError, SessionId, Status, Timestamp};

/// How long shutting down waits for each of its last duties.
const SHUTDOWN_STEP_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Node {
    pub(crate) id: NodeId,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) settings: RuntimeSettings,
    pub(crate) watchers: WatcherRegistry,
    /// Cancelled when shutdown begins, and when it has ended.
    pub(crate) draining: CancellationToken,
    pub(crate) stopped: CancellationToken,
    pub(crate) capacity: Capacity,
    /// Whether the store may hold work that nobody is doing, for a reason of this node's own.
    pub(crate) backlog: AtomicBool,
    /// Whether a failed write may have left this node holding a tree without knowing.
    pub(crate) must_rescan: AtomicBool,
    /// When the store last renewed this node's lease, by the time at which it was asked.
    renewed: Mutex<Instant>,
    teams: DashMap<Arc<str>, Arc<Team>>,
    models: DashMap<Arc<str>, Arc<dyn Model>>,
    actors: OnceCell<Actors>,
}

pub(crate) struct Actors {
    pub(crate) supervisor: ActorRef<Supervisor>,
    pub(crate) store: RwLock<ActorRef<StoreActor>>,
    pub(crate) tasks: [AbortOnDropHandle<()>; 3],
}

/// Spawns an actor whose mailbox never makes a sender wait.
pub(crate) fn spawn_actor<A: Actor<Args = A>>(build: impl FnOnce(&ActorRef<A>) -> A) -> ActorRef<A> {
    let prepared = PreparedActor::new(mailbox::unbounded());
    let actor_ref = prepared.actor_ref().clone();
    // Its end is reported from `on_stop`, so the task's own handle is not needed.
    drop(prepared.spawn(build(&actor_ref)));
    actor_ref
}

impl Node {
    pub(crate) fn new(store: Arc<dyn Store>, settings: RuntimeSettings) -> Self {
        Self {
            id: NodeId(rand::random()),
            store,
            capacity: Capacity::new(settings.capacity),
            settings,
            watchers: WatcherRegistry::default(),
            draining: CancellationToken::new(),
            stopped: CancellationToken::new(),
            backlog: AtomicBool::new(false),
            must_rescan: AtomicBool::new(false),
            renewed: Mutex::new(Instant::now()),
            teams: DashMap::new(),
            models: DashMap::new(),
            actors: OnceCell::new(),
        }
    }

    /// The node's actors, which start on first use.
    pub(crate) async fn actors(self: &Arc<Self>) -> Result<&Actors, StoreError> {
        match self.actors.get() {
            Some(actors) => Ok(actors),
            None => self.start_once().await,
        }
    }

    // Boxed, since the tasks that it starts come back to it.
    fn start_once<'a>(self: &'a Arc<Self>) -> BoxFuture<'a, Result<&'a Actors, StoreError>> {
        Box::pin(self.actors.get_or_try_init(|| self.start()))
    }

    pub(crate) fn started(&self) -> Option<&Actors> {
        self.actors.get()
    }

    async fn start(self: &Arc<Self>) -> Result<Actors, StoreError> {
        self.renew().await?;
        let node = Arc::downgrade(self);
        let tasks = [
            tokio::spawn(background::renew_lease(node.clone(), self.settings.lease)),
            tokio::spawn(background::poll_store(node.clone())),
            tokio::spawn(background::prune_old(node.clone(), self.settings.retention)),
        ];
        Ok(Actors {
            supervisor: spawn_actor(|_| Supervisor::new(node.clone())),
            store: RwLock::new(spawn_actor(|_| StoreActor::new(node))),
            tasks: tasks.map(AbortOnDropHandle::new),
        })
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

    pub(crate) fn add_team(&self, team: Arc<Team>) {
        self.teams.insert(team.lead().0.name.clone(), team);
        self.backlog.store(true, Ordering::Relaxed);
    }

    pub(crate) fn team(&self, name: &str) -> Option<Arc<Team>> {
        self.teams.get(name).map(|team| team.clone())
    }

    pub(crate) fn knows(&self, agent: &str) -> bool {
        self.teams.contains_key(agent)
    }

    pub(crate) fn agent_names(&self) -> Vec<Arc<str>> {
        self.teams.iter().map(|team| team.key().clone()).collect()
    }

    /// The model of that name. It is kept, so that its runs share connections and a limiter.
    pub(crate) fn model(&self, name: &Arc<str>) -> Result<Arc<dyn Model>, BoxError> {
        Ok(self.models.entry(name.clone()).or_try_insert_with(|| (self.settings.find_model)(name))?.clone())
    }

    /// How many more trees this node will take.
    pub(crate) fn room(&self) -> usize {
        if self.draining.is_cancelled() { 0 } else { self.capacity.room() }
    }

    /// Says why waiting on `watchers` is of no use, if it is not.
    pub(crate) fn check_alive(&self, watchers: &Watchers) -> Result<(), Error> {
        if self.stopped.is_cancelled() {
            return Err(Error::ShutDown);
        }
        watchers.fault().map_or(Ok(()), |fault| Err(fault.into()))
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
        let actors = self.actors().await?;
        let _ = actors.store.read().tell(Submit { write, reply, node: self.clone() }).try_send();
        answer.await.unwrap_or_else(|_| {
            self.must_rescan.store(true, Ordering::Relaxed);
            Err(StoreError::Unavailable("its actor is restarting".to_owned()))
        })
    }

    /// A write on a host's behalf.
    pub(crate) async fn write(self: &Arc<Self>, write: Write) -> Result<Receipt, Error> {
        if self.stopped.is_cancelled() {
            return Err(Error::ShutDown);
        }
        let session = write.session().cloned();
        self.submit(write).await?.map_err(|refusal| Error::refused(&session.unwrap_or_else(|| "".into()), refusal))
    }

    /// A letter for an existing tree, which this node takes if it has room.
    pub(crate) fn post(&self, session: &SessionId, message: InboxMessage) -> Post {
        Post {
            session: session.clone(),
            message,
            at: Timestamp::now(),
            create: None,
            once: false,
            max_waiting: None,
            claim: Some(Lease(rand::random())),
        }
    }

    /// Takes a tree if nobody else holds it. The store's actor has it activated, or passes it its mail.
    pub(crate) async fn claim(self: &Arc<Self>, session: SessionId) -> WriteResult {
        self.submit(Write::Claim { session, lease: Lease(rand::random()) }).await
    }

    pub(crate) async fn prune(self: &Arc<Self>, age: Duration) -> Result<usize, Error> {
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

    pub(crate) async fn shutdown(&self) {
        self.draining.cancel();
        if let Some(actors) = self.actors.get() {
            let drained = |limit| async move {
                let (done, all_stopped) = oneshot::channel();
                let _ = actors.supervisor.tell(Drain { done }).try_send();
                tokio::time::timeout(limit, all_stopped).await.is_ok()
            };
            if !drained(self.settings.grace).await {
                let _ = actors.supervisor.tell(KillTrees).try_send();
                drained(SHUTDOWN_STEP_TIMEOUT).await;
            }
            actors.tasks.iter().for_each(AbortOnDropHandle::abort);
            if let Ok(Err(error)) = tokio::time::timeout(SHUTDOWN_STEP_TIMEOUT, self.store.leave(self.id)).await {
                tracing::warn!("unfinished runs will wait for this process's lease to end: {error}");
            }
        }
        let teams: Vec<_> = self.teams.iter().map(|team| team.clone()).collect();
        let toolsets: Vec<_> =
            teams.iter().flat_map(|team| team.definitions()).flat_map(|agent| agent.toolsets.clone()).collect();
        let _ = tokio::time::timeout(
            SHUTDOWN_STEP_TIMEOUT,
            futures::future::join_all(toolsets.iter().map(|set| set.close())),
        )
        .await;
        let flushes = self.settings.hooks.iter().filter(|_| !self.stopped.is_cancelled()).cloned().map(|hook| {
            tokio::task::spawn_blocking(move || {
                observers::call(|| hook.flush());
            })
        });
        let _ =
            tokio::time::timeout(self.settings.grace.max(SHUTDOWN_STEP_TIMEOUT), futures::future::join_all(flushes))
                .await;
        self.stopped.cancel();
        self.watchers.wake_all();
    }
}

#[async_trait]
impl Host for Node {
    async fn setting(&self, key: &str) -> Result<Option<String>, BoxError> {
        // No run fails because the store is away for a while.
        let mut failures = 0;
        loop {
            match self.store.setting(key).await {
                Err(error) if error.is_transient() => failures += 1,
                result => return Ok(result?),
            }
            tokio::time::sleep(super::actors::tree::STORE_RETRY.pause(failures)).await;
        }
    }
}
