//! What the actors say to each other.

use kameo::actor::Recipient;
use tokio::sync::OwnedSemaphorePermit;

use crate::machine::{ActorKind, Input};
use crate::policy::webhook::Undelivered;
use crate::store::InboxItem;
use crate::{MemberId, RunId};

/// Everything that a tree's actor is told.
pub(crate) enum TreeMessage {
    Inbox(Vec<InboxItem>),
    /// One of its sessions' actors has found something out.
    Found(Incarnation, Input),
    /// One of those actors has stopped.
    Crashed(Incarnation, ActorKind, String),
    /// The receiver has taken a message of its outbox, or has not.
    Delivered(RunId, Result<(), Undelivered>),
    /// Its turn has come among the trees that may be what kills their process.
    Admitted(OwnedSemaphorePermit),
    /// The runtime's state has changed.
    Wake,
    /// The lease may be gone: find out.
    Check,
    /// The lease is gone.
    Fenced,
    #[cfg(test)]
    Kill(MemberId, ActorKind),
}

/// Names one life of one actor, so that what an earlier life still says is ignored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Incarnation {
    pub(crate) member: MemberId,
    pub(crate) number: u64,
}

/// Sends without waiting. A message to an actor that has stopped is dropped: its successor starts from the store.
pub(crate) fn send<M: Send>(actor: &Recipient<M>, message: M) {
    let _ = actor.tell(message).try_send();
}
