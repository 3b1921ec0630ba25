//! The trees that have an actor on this node, and the room for more.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use kameo::actor::Recipient;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::SessionId;
use crate::runtime::protocol::{TreeMessage, send};
use crate::store::Lease;

pub(crate) struct ActiveTrees {
    capacity: usize,
    trees: Mutex<BTreeMap<SessionId, (Lease, Recipient<TreeMessage>)>>,
    reserved: Arc<AtomicUsize>,
    emptied: Notify,
}

/// Room for one tree, held from when it is claimed until it is active or the claim has failed.
pub(crate) struct Reservation(Arc<AtomicUsize>);

impl ActiveTrees {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, trees: Mutex::default(), reserved: Arc::default(), emptied: Notify::new() }
    }

    pub(crate) fn count(&self) -> usize {
        self.trees.lock().len()
    }

    pub(crate) fn room(&self) -> usize {
        // A tree becomes active before its reservation is dropped, so in this order it is never missed.
        let reserved = self.reserved.load(SeqCst);
        self.capacity.saturating_sub(reserved + self.count())
    }

    pub(crate) fn reserve(&self) -> Reservation {
        self.reserved.fetch_add(1, SeqCst);
        Reservation(self.reserved.clone())
    }

    pub(crate) fn get(&self, session: &SessionId) -> Option<(Lease, Recipient<TreeMessage>)> {
        self.trees.lock().get(session).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Recipient<TreeMessage>> {
        self.trees.lock().values().map(|(_, actor)| actor.clone()).collect()
    }

    /// Notes a tree's actor. One under an earlier lease has released or lost the tree, and is told so.
    pub(crate) fn insert(&self, session: SessionId, lease: Lease, actor: Recipient<TreeMessage>) {
        if let Some((_, earlier)) = self.trees.lock().insert(session, (lease, actor)) {
            send(&earlier, TreeMessage::Fenced);
        }
    }

    /// Puts `actor` in the place of the one under `lease`, or with `None` leaves the place empty. Returns `false`,
    /// and does neither, if the tree has been claimed anew.
    pub(crate) fn replace(&self, session: &SessionId, lease: Lease, actor: Option<Recipient<TreeMessage>>) -> bool {
        let mut trees = self.trees.lock();
        if trees.get(session).is_none_or(|(held, _)| *held != lease) {
            return false;
        }
        trees.remove(session);
        trees.extend(actor.map(|actor| (session.clone(), (lease, actor))));
        if trees.is_empty() {
            self.emptied.notify_waiters();
        }
        true
    }

    pub(crate) async fn until_empty(&self) {
        loop {
            let emptied = self.emptied.notified();
            if self.count() == 0 {
                return;
            }
            emptied.await;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
