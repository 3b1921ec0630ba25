//! Group commit: whatever queued during the last sync goes into the next.

use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use kameo::Actor;
use kameo::actor::{ActorRef, WeakActorRef};
use kameo::error::ActorStopReason;
use kameo::mailbox::{MailboxReceiver, Signal};
use kameo::message::{Context, Message};
use tokio::sync::oneshot;

use super::supervisor::{Activate, StoreStopped};
use crate::runtime::node::Node;
use crate::runtime::shared::capacity::Reservation;
use crate::store::{Post, Receipt, Refusal, StoreError, Write};

const LARGEST_BATCH: usize = 512;

pub(crate) type WriteResult = Result<Result<Receipt, Refusal>, StoreError>;

pub(crate) struct StoreActor {
    node: Weak<Node>,
    /// Keeps the node alive while a write is in hand, so that input is run even if its sender has gone.
    busy: Option<Arc<Node>>,
    writes: Vec<Write>,
    replies: Vec<(oneshot::Sender<WriteResult>, Option<Reservation>)>,
    has_written: bool,
}

pub(crate) struct Submit {
    pub(crate) write: Write,
    pub(crate) reply: oneshot::Sender<WriteResult>,
    pub(crate) node: Arc<Node>,
}

impl StoreActor {
    pub(crate) fn new(node: Weak<Node>) -> Self {
        Self { node, busy: None, writes: Vec::new(), replies: Vec::new(), has_written: false }
    }

    async fn flush(&mut self, node: Arc<Node>) {
        let batch: Arc<[Write]> = self.writes.drain(..).collect();
        let answers = match node.store.write(node.id, batch.clone()).await {
            Ok(answers) => answers,
            Err(error) => {
                node.must_rescan.store(true, Ordering::Relaxed);
                return self.replies.drain(..).for_each(|(reply, _)| drop(reply.send(Err(error.clone()))));
            }
        };
        self.has_written = true;
        for ((write, mut answer), (reply, slot)) in batch.iter().zip(answers).zip(self.replies.drain(..)) {
            if matches!(write, Write::Post(Post { claim: None, .. })) {
                node.backlog.store(true, Ordering::Relaxed);
            }
            // Activating from here, in the store's own order, means that a claim is never left without an actor and
            // never overtakes the release before it.
            if let (Write::Post(Post { session, .. }) | Write::Claim { session, .. }, Ok(receipt)) =
                (write, &mut answer)
                && let Some((lease, actors)) = receipt.lease.zip(node.started())
            {
                let receipt = Receipt { mail: std::mem::take(&mut receipt.mail), ..receipt.clone() };
                let _ = actors
                    .supervisor
                    .tell(Activate { node: node.clone(), session: session.clone(), lease, receipt, slot })
                    .try_send();
            }
            let _ = reply.send(Ok(answer));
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
        if self.writes.len() < LARGEST_BATCH
            && let Ok(signal) = mailbox.try_recv()
        {
            return Ok(Some(signal));
        }
        if let Some(node) = self.busy.take() {
            self.flush(node).await;
        }
        Ok(mailbox.recv().await)
    }

    async fn on_stop(&mut self, _: WeakActorRef<Self>, reason: ActorStopReason) -> Result<(), Infallible> {
        if let Some(actors) = self.node.upgrade().as_deref().and_then(Node::started) {
            let _ = actors
                .supervisor
                .tell(StoreStopped { reason: reason.to_string(), progressed: self.has_written })
                .try_send();
        }
        Ok(())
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
            Write::Post(Post { claim: Some(_), .. }) | Write::Claim { .. } => Some(node.capacity.reserve()),
            _ => None,
        };
        self.writes.push(write);
        self.replies.push((reply, slot));
        self.busy = Some(node);
    }
}
