//! Which nodes are alive, for stores that one process has to itself.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::store::NodeId;

/// When each node last renewed, and for how long.
#[derive(Debug, Default)]
pub(crate) struct Liveness(HashMap<NodeId, (Instant, Duration)>);

impl Liveness {
    pub(crate) fn renew(&mut self, node: NodeId, lease: Duration) {
        self.0.retain(|_, (renewed, lease)| renewed.elapsed() < *lease);
        self.0.insert(node, (Instant::now(), lease));
    }

    pub(crate) fn leave(&mut self, node: NodeId) {
        self.0.remove(&node);
    }

    pub(crate) fn is_alive(&self, node: NodeId) -> bool {
        self.0.get(&node).is_some_and(|(renewed, lease)| renewed.elapsed() < *lease)
    }
}
