//! Working off a tree's outbox: one message at a time to each receiver, so that they arrive in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use kameo::actor::WeakRecipient;
use tokio_util::task::AbortOnDropHandle;

use super::delivery::{deliver, deliver_input};
use super::held_tree::HeldTree;
use super::notices::{call_webhook, cancel_job};
use crate::journal::{InboxMessage, Outgoing, OutgoingBody};
use crate::machine::Machine;
use crate::policy::webhook::Undelivered;
use crate::runtime::protocol::{TreeMessage, send};
use crate::util::panic::contain;
use crate::{RunId, Secret, SessionId};

/// A session, or else the name of a webhook or a tool.
type Receiver = (Option<SessionId>, Option<Arc<str>>);

/// The messages that are on their way, by receiver.
#[derive(Default)]
pub(super) struct Deliveries(BTreeMap<Receiver, (RunId, AbortOnDropHandle<()>)>);

impl Deliveries {
    /// Posts what is next for each receiver. All that `machine` has decided must have been committed.
    pub(super) fn start(&mut self, held: &HeldTree, tree: &WeakRecipient<TreeMessage>, machine: &Machine) {
        for message in machine.due_messages() {
            let receiver = (message.to.clone(), message.outside_receiver().cloned());
            self.0.entry(receiver).or_insert_with(|| {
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
    let to = || message.to.as_ref().unwrap_or(from).in_tenant(from.tenant());
    let outside = match &message.body {
        OutgoingBody::Input(request) => {
            return deliver_input(node, from, to(), message, request).await.map_err(Undelivered::ForGood);
        }
        OutgoingBody::Answer { run, outcome } => {
            return deliver(node, &to(), message.id, InboxMessage::Answer { run: *run, outcome: outcome.clone() })
                .await;
        }
        OutgoingBody::Cancel(run) => {
            return deliver(
                node,
                &to(),
                message.id,
                InboxMessage::Cancel { run: *run, sender: Some(from.in_tenant("")) },
            )
            .await;
        }
        OutgoingBody::Webhook { name, body } => call_webhook(node, name, message.id, body).await,
        OutgoingBody::CancelJob(job) => cancel_job(node, from, job).await,
    };
    if let Err(Undelivered::ForNow(why) | Undelivered::ForGood(why)) = &outside {
        tracing::warn!("session {from}: {}", crate::text::printable(&Secret::mask(why)));
    }
    outside
}
