//! Working off a tree's outbox: one message at a time to each receiver, so that they arrive in order.

use std::collections::BTreeMap;

use kameo::actor::WeakRecipient;
use tokio_util::task::AbortOnDropHandle;

use super::delivery::deliver;
use super::held_tree::HeldTree;
use crate::machine::TreeState;
use crate::runtime::protocol::{TreeMessage, send};
use crate::util::panic::contain;
use crate::{RunId, SessionId};

/// The messages that are on their way, by receiver.
#[derive(Default)]
pub(super) struct Deliveries(BTreeMap<SessionId, (RunId, AbortOnDropHandle<()>)>);

impl Deliveries {
    /// Posts what is next for each receiver. All of `state` must have been committed.
    pub(super) fn start(&mut self, held: &HeldTree, tree: &WeakRecipient<TreeMessage>, state: &TreeState) {
        for message in state.outbox() {
            self.0.entry(message.to.clone()).or_insert_with(|| {
                let (held, tree, message) = (held.clone(), tree.clone(), message.clone());
                let id = message.id;
                let task = tokio::spawn(async move {
                    match (contain(deliver(&held.node, held.session(), &message)).await, tree.upgrade()) {
                        (Ok(refusal), Some(tree)) => send(&tree, TreeMessage::Delivered(id, refusal.err())),
                        (Err(_), Some(tree)) => tree.kill(),
                        (_, None) => {}
                    }
                });
                (id, AbortOnDropHandle::new(task))
            });
        }
    }

    pub(super) fn end(&mut self, message: RunId) {
        self.0.retain(|_, (id, _)| *id != message);
    }
}
