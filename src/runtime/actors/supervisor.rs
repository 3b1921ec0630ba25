//! Starts trees, and restarts what crashes.
//!
//! kameo's own supervision keeps every finished child, has no backoff, and stops all siblings at its limit.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Weak};

use kameo::Actor;
use kameo::actor::ActorRef;
use kameo::message::{Context, Message};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::store::StoreActor;
use super::tree::{Crash, STORE_RETRY, TreeActor, TreeMessage};
use crate::SessionId;
use crate::runtime::node::{Node, spawn_actor};
use crate::runtime::shared::capacity::Reservation;
use crate::store::{Lease, Receipt, StoreError};

pub(crate) struct Supervisor {
    node: Weak<Node>,
    trees: HashMap<SessionId, (Lease, ActorRef<TreeActor>)>,
    /// Trees that have crashed since they last made progress.
    crashes: HashMap<SessionId, Crash>,
    store_crashes: u32,
    restarts: JoinSet<()>,
    drained: Vec<oneshot::Sender<()>>,
}

/// This node holds a tree: start its actor, or pass it the mail in `receipt`.
pub(crate) struct Activate {
    pub(crate) node: Arc<Node>,
    pub(crate) session: SessionId,
    pub(crate) lease: Lease,
    pub(crate) receipt: Receipt,
    pub(crate) slot: Option<Reservation>,
}

pub(crate) struct TreeStopped {
    pub(crate) node: Arc<Node>,
    pub(crate) session: SessionId,
    pub(crate) lease: Lease,
    /// Why, unless it stopped of its own accord.
    pub(crate) crash: Option<String>,
    pub(crate) progressed: bool,
}

pub(crate) struct StoreStopped {
    pub(crate) reason: String,
    pub(crate) progressed: bool,
}

/// Has every tree wind down, and says when none is left.
pub(crate) struct Drain {
    pub(crate) done: oneshot::Sender<()>,
}

pub(crate) struct KillTrees;

/// The tree has been deleted, so its work is to stop now rather than at its next commit.
pub(crate) struct Deleted(pub(crate) SessionId);

impl Supervisor {
    pub(crate) fn new(node: Weak<Node>) -> Self {
        Self {
            node,
            trees: HashMap::new(),
            crashes: HashMap::new(),
            store_crashes: 0,
            restarts: JoinSet::new(),
            drained: Vec::new(),
        }
    }

    fn later(&mut self, restart: impl Future<Output = ()> + Send + 'static) {
        while self.restarts.try_join_next().is_some() {}
        self.restarts.spawn(restart);
    }

    fn count(&mut self, node: &Node) {
        node.capacity.set_active(self.trees.len());
        if self.trees.is_empty() {
            self.drained.drain(..).for_each(|done| _ = done.send(()));
        }
    }

    fn restart_tree(&mut self, node: Arc<Node>, session: SessionId, reason: String, crashes: u32) {
        let policy = node.settings.restart;
        tracing::error!("session {session} crashed: {reason}");
        // At the limit it is started once more, only to record its failure. If even that crashes, all we can do is say so.
        if crashes > policy.max_crashes {
            node.watchers
                .open(&session)
                .report_fault(Some(StoreError::Other(format!("the session keeps crashing: {reason}"))));
        }
        self.crashes.insert(session.clone(), Crash { reason, count: crashes });
        self.later(async move {
            tokio::time::sleep(policy.pause(crashes)).await;
            let mut failures = 0;
            while !node.draining.is_cancelled() && node.claim(session.clone()).await.is_err() {
                failures += 1;
                tokio::time::sleep(STORE_RETRY.pause(failures)).await;
            }
        });
    }
}

impl Actor for Supervisor {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(actor: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(actor)
    }
}

impl Message<Activate> for Supervisor {
    type Reply = ();

    async fn handle(&mut self, Activate { node, session, lease, receipt, slot }: Activate, _: &mut Context<Self, ()>) {
        // A tree under an earlier lease has released it or lost it, and stops by itself.
        if let Some((_, tree)) = self.trees.get(&session).filter(|(held, _)| *held == lease) {
            if !receipt.mail.is_empty() {
                let _ = tree.tell(TreeMessage::Inbox(receipt.mail)).try_send();
            }
            return;
        }
        let crash = self.crashes.get(&session).cloned();
        let tree =
            spawn_actor(|me| TreeActor::new(me.downgrade(), node.clone(), session.clone(), lease, receipt, crash));
        if let Some((_, earlier)) = self.trees.insert(session, (lease, tree)) {
            let _ = earlier.tell(TreeMessage::Fenced).try_send();
        }
        self.count(&node);
        drop(slot);
    }
}

impl Message<TreeStopped> for Supervisor {
    type Reply = ();

    async fn handle(
        &mut self,
        TreeStopped { node, session, lease, crash, progressed }: TreeStopped,
        _: &mut Context<Self, ()>,
    ) {
        if self.trees.get(&session).is_none_or(|(held, _)| *held != lease) {
            return;
        }
        self.trees.remove(&session);
        self.count(&node);
        let earlier = self.crashes.remove(&session).filter(|_| !progressed).map_or(0, |crash| crash.count);
        if let Some(reason) = crash.filter(|_| !node.draining.is_cancelled()) {
            self.restart_tree(node, session, reason, earlier + 1);
        }
    }
}

impl Message<StoreStopped> for Supervisor {
    type Reply = ();

    async fn handle(&mut self, StoreStopped { reason, progressed }: StoreStopped, _: &mut Context<Self, ()>) {
        let Some(node) = self.node.upgrade() else { return };
        tracing::error!("the store's actor crashed: {reason}");
        self.store_crashes = if progressed { 1 } else { self.store_crashes + 1 };
        let pause = node.settings.restart.pause(self.store_crashes);
        self.later(async move {
            tokio::time::sleep(pause).await;
            if let Some(actors) = node.started() {
                *actors.store.write() = spawn_actor(|_| StoreActor::new(Arc::downgrade(&node)));
            }
        });
    }
}

impl Message<Drain> for Supervisor {
    type Reply = ();

    async fn handle(&mut self, Drain { done }: Drain, _: &mut Context<Self, ()>) {
        self.trees.values().for_each(|(_, tree)| _ = tree.tell(TreeMessage::Wake).try_send());
        self.drained.push(done);
        if let Some(node) = self.node.upgrade() {
            self.count(&node);
        }
    }
}

impl Message<KillTrees> for Supervisor {
    type Reply = ();

    async fn handle(&mut self, _: KillTrees, _: &mut Context<Self, ()>) {
        self.trees.values().for_each(|(_, tree)| tree.kill());
    }
}

impl Message<Deleted> for Supervisor {
    type Reply = ();

    async fn handle(&mut self, Deleted(session): Deleted, _: &mut Context<Self, ()>) {
        if let Some((_, tree)) = self.trees.get(&session) {
            let _ = tree.tell(TreeMessage::Check).try_send();
        }
    }
}

#[cfg(test)]
pub(crate) struct FindTree(pub(crate) SessionId);

#[cfg(test)]
impl Message<FindTree> for Supervisor {
    type Reply = Option<ActorRef<TreeActor>>;

    async fn handle(&mut self, FindTree(session): FindTree, _: &mut Context<Self, Self::Reply>) -> Self::Reply {
        self.trees.get(&session).map(|(_, tree)| tree.clone())
    }
}
