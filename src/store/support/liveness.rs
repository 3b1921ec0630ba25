//! Which nodes are alive, for stores that one process has to itself.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::store::NodeId;

/// The nodes of one store. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Liveness {
    renewals: Arc<Mutex<HashMap<NodeId, Renewal>>>,
    /// Each running node holds a receiver.
    changes: watch::Sender<()>,
}

#[derive(Debug)]
struct Renewal {
    at: Instant,
    lease: Duration,
    about: String,
}

impl Renewal {
    fn is_current(&self) -> bool {
        self.at.elapsed() < self.lease
    }
}

impl Liveness {
    pub(crate) fn renew(&self, node: NodeId, lease: Duration, about: String) {
        let mut renewals = self.renewals.lock();
        renewals.retain(|_, renewal| renewal.is_current());
        renewals.insert(node, Renewal { at: Instant::now(), lease, about });
    }

    pub(crate) fn leave(&self, node: NodeId) {
        self.renewals.lock().remove(&node);
    }

    pub(crate) fn is_alive(&self, node: NodeId) -> bool {
        self.renewals.lock().get(&node).is_some_and(Renewal::is_current)
    }

    pub(crate) fn alive(&self) -> BTreeMap<NodeId, String> {
        let renewals = self.renewals.lock();
        let current = renewals.iter().filter(|(_, renewal)| renewal.is_current());
        current.map(|(node, renewal)| (*node, renewal.about.clone())).collect()
    }

    /// Whether there is a second node. An idle one has let its lease lapse, and one that was dropped still has it.
    pub(crate) fn has_several(&self) -> bool {
        let renewals = self.renewals.lock();
        self.changes.receiver_count() > 1
            || (renewals.len() > 1 && renewals.values().filter(|renewal| renewal.is_current()).count() > 1)
    }

    /// Tells the nodes that one of them has come or written.
    pub(crate) fn announce(&self) {
        if self.changes.receiver_count() > 1 {
            self.changes.send_replace(());
        }
    }

    pub(crate) fn changes(&self) -> BoxStream<'static, ()> {
        let receiver = self.changes.subscribe();
        self.announce();
        Box::pin(stream::unfold(receiver, async |mut receiver| Some((receiver.changed().await.ok()?, receiver))))
    }
}
