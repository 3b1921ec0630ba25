//! Which nodes are alive, for stores that one process has to itself.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::store::NodeId;

/// When each node last renewed, for how long, and what it said about itself.
#[derive(Debug, Default)]
pub(crate) struct Liveness(HashMap<NodeId, (Instant, Duration, String)>);

impl Liveness {
    pub(crate) fn renew(&mut self, node: NodeId, lease: Duration, about: String) {
        self.0.retain(|_, (renewed, lease, _)| renewed.elapsed() < *lease);
        self.0.insert(node, (Instant::now(), lease, about));
    }

    pub(crate) fn leave(&mut self, node: NodeId) {
        self.0.remove(&node);
    }

    pub(crate) fn is_alive(&self, node: NodeId) -> bool {
        self.0.get(&node).is_some_and(|(renewed, lease, _)| renewed.elapsed() < *lease)
    }

    pub(crate) fn alive(&self) -> std::collections::BTreeMap<NodeId, String> {
        self.0
            .iter()
            .filter(|(node, _)| self.is_alive(**node))
            .map(|(node, (.., about))| (*node, about.clone()))
            .collect()
    }
}
