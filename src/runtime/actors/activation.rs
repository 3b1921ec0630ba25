//! Giving a claimed tree an actor, and another if that one crashes.

use std::sync::Arc;

use kameo::actor::PreparedActor;

use super::held_tree::HeldTree;
use super::tree::TreeActor;
use crate::runtime::protocol::{TreeMessage, send};
use crate::runtime::shared::state::NodeState;
use crate::runtime::shared::store_retry::Backoff;
use crate::store::{Lease, Receipt, StoreError};
use crate::supervisor::{ChildName, Crash, Exit, Supervised, prepare_actor, run_actor};
use crate::{RestartPolicy, RuntimeEvent, SessionId};

/// This node holds a tree under `lease`: starts its actor, or passes it the inbox in `receipt`.
pub(super) fn activate(node: &Arc<NodeState>, session: &SessionId, lease: Lease, receipt: Receipt) {
    match node.trees.get(session).filter(|(held, _)| *held == lease) {
        Some(_) if receipt.inbox.is_empty() => {}
        Some((_, tree)) => send(&tree, TreeMessage::Inbox(receipt.inbox)),
        None => {
            let prepared = prepare_actor::<Box<TreeActor>>();
            node.trees.insert(session.clone(), lease, prepared.actor_ref().clone().recipient());
            node.activity.ring();
            node.emit(|| RuntimeEvent::Activated { session: session.clone() });
            if receipt.taken_over {
                node.emit(|| RuntimeEvent::TakenOver { session: session.clone() });
            }
            let held = HeldTree { node: node.clone(), watchers: node.watchers.open(session).owned(), lease };
            drop(node.supervisor.start(Activation { held, first: Some(Box::new((prepared, receipt))) }));
        }
    }
}

/// The mailbox of a tree's next actor, and what the claim found.
type ClaimedTree = (PreparedActor<Box<TreeActor>>, Receipt);

/// One tree under one lease.
struct Activation {
    held: HeldTree,
    first: Option<Box<ClaimedTree>>,
}

impl Activation {
    /// Learns how the tree stands after a crash, unless it has been released or lost meanwhile.
    async fn claim_again(&mut self) -> Option<Box<ClaimedTree>> {
        let prepared = prepare_actor::<Box<TreeActor>>();
        let actor = prepared.actor_ref().clone().recipient();
        self.held.node.trees.replace(self.held.session(), self.held.lease, Some(actor)).then_some(())?;
        let mut backoff = Backoff::default();
        while !self.held.node.draining.is_cancelled() {
            if let Ok(answer) = self.held.node.claim(self.held.session().clone()).await {
                return Some(Box::new((
                    prepared,
                    answer.ok().filter(|receipt| receipt.lease == Some(self.held.lease))?,
                )));
            }
            backoff.wait().await;
        }
        None
    }
}

impl Supervised for Activation {
    fn name(&self) -> ChildName {
        ChildName::Tree(self.held.session().clone())
    }

    fn policy(&self) -> RestartPolicy {
        self.held.node.settings.restart
    }

    async fn run(&mut self, crash: Option<Crash>) -> Exit {
        if self.first.is_none() {
            self.first = Box::pin(self.claim_again()).await;
        }
        let Some(life) = self.first.take().map(|first| {
            let (prepared, receipt) = *first;
            let me = prepared.actor_ref().clone().recipient().downgrade();
            let tree = Box::new(TreeActor::new(me, self.held.clone(), receipt, crash));
            Box::pin(run_actor(prepared, tree, |tree| tree.has_progressed()))
        }) else {
            return Exit::Finished;
        };
        life.await
    }

    // At the limit it is started once more, only to record its failure. If even that crashes, we can only say so.
    fn restarts_after(&mut self, crash: &Crash) -> bool {
        if crash.count > self.policy().max_crashes {
            let fault = StoreError::Other(format!("the session keeps crashing: {}", crash.reason));
            self.held.watchers.report_fault(Some(fault));
        }
        true
    }
}

impl Drop for Activation {
    fn drop(&mut self) {
        self.held.node.trees.replace(self.held.session(), self.held.lease, None);
        self.held.watchers.disown();
    }
}
