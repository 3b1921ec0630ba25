//! Which nodes are alive, for stores that one process has to itself.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::NodeId;

/// When each node last renewed, and for how long.
#[derive(Debug, Default)]
pub(super) struct Liveness(HashMap<NodeId, (Instant, Duration)>);

impl Liveness {
    pub(super) fn renew(&mut self, node: NodeId, lease: Duration) {
        self.0.retain(|_, (renewed, lease)| renewed.elapsed() < *lease);
        self.0.insert(node, (Instant::now(), lease));
    }

    pub(super) fn leave(&mut self, node: NodeId) {
        self.0.remove(&node);
    }

    pub(super) fn is_alive(&self, node: NodeId) -> bool {
        self.0.get(&node).is_some_and(|(renewed, lease)| renewed.elapsed() < *lease)
    }
}
