//! Group commit: whatever queued during the last sync goes into the next.

use std::convert::Infallible;
use std::sync::{Arc, Weak};

use kameo::Actor;
use kameo::actor::{ActorRef, PreparedActor, WeakActorRef};
use kameo::mailbox::{MailboxReceiver, Signal};
use kameo::message::{Context, Message};
use tokio::sync::oneshot;

use super::activation::activate;
use crate::runtime::shared::active_trees::Reservation;
use crate::runtime::shared::state::{NodeState, Submit, WriteResult};
use crate::store::{Post, Receipt, StoreError, Write};
use crate::supervisor::{ChildName, Crash, Exit, Supervised, prepare_actor, run_actor};
use crate::{RestartPolicy, RuntimeEvent};

const LARGEST_BATCH: usize = 512;
const LARGEST_BATCH_BYTES: usize = 16 << 20;
const MOST_YIELDS: usize = 3;

/// Starts the node's store actor, which lives as long as the node.
pub(crate) fn start(node: &Arc<NodeState>) {
    let mut child = StoreChild { node: Arc::downgrade(node), policy: node.settings.restart, next: None };
    child.next = child.open_mailbox();
    drop(node.supervisor.start(child));
}

struct StoreChild {
    node: Weak<NodeState>,
    policy: RestartPolicy,
    next: Option<PreparedActor<StoreActor>>,
}

impl StoreChild {
    fn open_mailbox(&self) -> Option<PreparedActor<StoreActor>> {
        let prepared = prepare_actor::<StoreActor>();
        *self.node.upgrade()?.writer.write() = Some(prepared.actor_ref().clone().recipient());
        Some(prepared)
    }
}

impl Supervised for StoreChild {
    fn name(&self) -> ChildName {
        ChildName::Store
    }

    fn policy(&self) -> RestartPolicy {
        self.policy
    }

    async fn run(&mut self, _: Option<Crash>) -> Exit {
        let Some(prepared) = self.next.take().or_else(|| self.open_mailbox()) else { return Exit::Finished };
        run_actor(prepared, StoreActor::default(), |actor| actor.has_written).await
    }
}

#[derive(Default)]
struct StoreActor {
    /// The node of the writes in hand.
    busy: Option<Arc<NodeState>>,
    writes: Vec<Write>,
    bytes: usize,
    replies: Vec<(oneshot::Sender<WriteResult>, Option<Reservation>)>,
    has_written: bool,
}

impl StoreActor {
    /// One more message for the batch in hand, if there is room for it and it comes at once.
    async fn next_in_batch(&self, mailbox: &mut MailboxReceiver<Self>) -> Option<Signal<Self>> {
        let has_room = self.writes.len() < LARGEST_BATCH && self.bytes < LARGEST_BATCH_BYTES;
        let node = self.busy.as_ref().filter(|_| has_room)?;
        for _ in 0..MOST_YIELDS {
            match mailbox.try_recv() {
                Ok(signal) => return Some(signal),
                // Another tree may be about to commit, and letting it run costs far less than another sync.
                Err(_) if self.writes.len() < node.trees.count() => tokio::task::yield_now().await,
                Err(_) => return None,
            }
        }
        mailbox.try_recv().ok()
    }

    async fn flush(&mut self, node: Arc<NodeState>) {
        let batch: Arc<[Write]> = self.writes.drain(..).collect();
        self.bytes = 0;
        let written = node.store.write(node.id, batch.clone()).await;
        let was_failing = node.health.note_write(written.as_ref().err());
        let answers = match written {
            Ok(answers) => answers,
            Err(error) => {
                node.note_failed_write();
                if !was_failing {
                    node.emit(|| RuntimeEvent::StoreFault { reason: error.to_string() });
                }
                return self.fail(&node, &batch, error).await;
            }
        };
        self.has_written = true;
        if was_failing {
            node.emit(|| RuntimeEvent::StoreRecovered);
        }
        for ((write, mut answer), (reply, slot)) in batch.iter().zip(answers).zip(self.replies.drain(..)) {
            if matches!(write, Write::Post(Post { claim: None, .. })) {
                node.backlog.ring();
            }
            // Activating from here, in the store's own order, means that a claim is never left without an actor and
            // never overtakes the release before it.
            if let (Write::Post(Post { session, .. }) | Write::Claim { session, .. }, Ok(receipt)) =
                (write, &mut answer)
                && let Some(lease) = receipt.lease
                // An actor that a shutdown has stopped may have a commit on its way, which a second under the same
                // lease would take for its own.
                && (!node.draining.is_cancelled() || write.claim() == Some(lease) || node.trees.get(session).is_some())
            {
                activate(
                    &node,
                    session,
                    lease,
                    Receipt { inbox: std::mem::take(&mut receipt.inbox), ..receipt.clone() },
                );
            }
            drop(slot);
            let _ = reply.send(Ok(answer));
        }
    }

    /// Answers a batch that failed. Its removals are tried again alone if the store is full, since they are the cure.
    async fn fail(&mut self, node: &NodeState, batch: &[Write], error: StoreError) {
        let removals: Arc<[Write]> = batch.iter().filter(|write| write.is_removal()).cloned().collect();
        let mut answers = Vec::new().into_iter();
        if matches!(error, StoreError::Full(_)) && (1..batch.len()).contains(&removals.len()) {
            answers = node.store.write(node.id, removals).await.unwrap_or_default().into_iter();
        }
        for (write, (reply, _)) in batch.iter().zip(self.replies.drain(..)) {
            let answer = write.is_removal().then(|| answers.next()).flatten();
            let _ = reply.send(answer.ok_or_else(|| error.clone()));
        }
    }
}

impl Actor for StoreActor {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(actor: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(actor)
    }

    async fn next(
        &mut self,
        _: WeakActorRef<Self>,
        mailbox: &mut MailboxReceiver<Self>,
    ) -> Result<Option<Signal<Self>>, Infallible> {
        if let Some(signal) = self.next_in_batch(mailbox).await {
            return Ok(Some(signal));
        }
        if let Some(node) = self.busy.take() {
            self.flush(node).await;
        }
        Ok(mailbox.recv().await)
    }
}

impl Message<Submit> for StoreActor {
    type Reply = ();

    async fn handle(&mut self, Submit { mut write, reply, node }: Submit, _: &mut Context<Self, ()>) {
        // Room is judged here, one write at a time, so that a burst of input cannot all claim the same room.
        let slot = match &mut write {
            Write::Post(Post { claim, .. }) if node.room() == 0 => {
                *claim = None;
                None
            }
            Write::Post(Post { claim: Some(_), .. }) | Write::Claim { .. } => Some(node.trees.reserve()),
            _ => None,
        };
        self.bytes += write.weight();
        self.writes.push(write);
        self.replies.push((reply, slot));
        self.busy = Some(node);
    }
}
