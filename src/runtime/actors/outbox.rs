//! Working off a tree's outbox: one message at a time to each receiver, so that they arrive in order.

use std::collections::BTreeMap;

use kameo::actor::WeakRecipient;
use tokio_util::task::AbortOnDropHandle;

use super::delivery::{deliver, deliver_input};
use super::held_tree::HeldTree;
use super::notices::{call_webhook, cancel_job};
use crate::journal::{InboxMessage, Outgoing, OutgoingBody, Receiver};
use crate::machine::Machine;
use crate::policy::webhook::Undelivered;
use crate::runtime::protocol::{TreeMessage, send};
use crate::util::panic::contain;
use crate::{RunId, Secret, SessionId};

/// The messages that are on their way, by receiver.
#[derive(Default)]
pub(super) struct Deliveries(BTreeMap<Receiver, (RunId, AbortOnDropHandle<()>)>);

impl Deliveries {
    /// Posts what is next for each receiver. All that `machine` has decided must have been committed.
    pub(super) fn start(&mut self, held: &HeldTree, tree: &WeakRecipient<TreeMessage>, machine: &Machine) {
        for message in machine.due_messages() {
            self.0.entry(message.receiver()).or_insert_with(|| {
                let (held, tree, message) = (held.clone(), tree.clone(), message.clone());
                let id = message.id;
                let task = tokio::spawn(async move {
                    match (contain(try_once(&held, &message)).await, tree.upgrade()) {
                        (Ok(outcome), Some(tree)) => send(&tree, TreeMessage::Delivered(id, outcome)),
                        (Err(_), Some(tree)) => tree.kill(),
                        (_, None) => {}
                    }
                });
                (id, AbortOnDropHandle::new(task))
            });
        }
    }

    pub(super) fn end(&mut self, machine: &mut Machine, message: RunId, outcome: Result<(), Undelivered>) {
        self.0.retain(|_, (id, _)| *id != message);
        match outcome {
            Ok(()) => machine.handle_delivery(message, None),
            Err(Undelivered::ForGood(refusal)) => machine.handle_delivery(message, Some(refusal)),
            Err(Undelivered::ForNow(error)) => machine.handle_failed_notice(message, Secret::mask(&error).into_owned()),
        }
    }
}

async fn try_once(held: &HeldTree, message: &Outgoing) -> Result<(), Undelivered> {
    let (node, from) = (&held.node, held.session());
    let in_tenant = |to: &SessionId| to.in_tenant(from.tenant());
    let outside = match &message.body {
        OutgoingBody::Input { to, is_shared, request } => {
            let delivery = deliver_input(node, from, in_tenant(to), message.id, *is_shared, request);
            return delivery.await.map_err(Undelivered::ForGood);
        }
        OutgoingBody::Answer { to, run, outcome } => {
            let answer = InboxMessage::Answer { run: *run, outcome: outcome.clone() };
            return deliver(node, &in_tenant(to), message.id, answer).await;
        }
        OutgoingBody::Cancel { to, run } => {
            let cancel = InboxMessage::Cancel { run: *run, sender: Some(from.in_tenant("")) };
            return deliver(node, &in_tenant(to), message.id, cancel).await;
        }
        OutgoingBody::Webhook { name, body } => call_webhook(node, name, message.id, body).await,
        OutgoingBody::CancelJob(job) => cancel_job(node, from, job).await,
    };
    if let Err(Undelivered::ForNow(why) | Undelivered::ForGood(why)) = &outside {
        tracing::warn!("session {from}: {}", crate::text::printable(&Secret::mask(why)));
    }
    outside
}
