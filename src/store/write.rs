//! The changes that a store makes, and its answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::TreeSummary;
use crate::journal::{Entry, InboxMessage};
use crate::{RunId, SessionId, Timestamp};

/// Names one runtime for as long as it lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(pub u64);

/// The right to write one tree's journal. Each claim uses a new random one, which fences off the owners before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease(pub u64);

/// One change to a store.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Write {
    /// Adds a message to a tree's inbox.
    Post(Post),
    /// Takes a tree under `lease`, unless a live node holds it. A node that holds it already keeps its lease.
    Claim {
        /// The tree.
        session: SessionId,
        /// The new lease.
        lease: Lease,
    },
    /// Appends to a tree's journal.
    Commit(Commit),
    /// Removes a tree with all that it holds. Its owner's next commit is refused.
    Delete {
        /// The tree.
        session: SessionId,
    },
    /// Removes a tree as `Delete` does, but is refused as [`Busy`](super::Refusal::Busy) unless the tree's runs have
    /// all ended and it was last updated before `before`.
    Prune {
        /// The tree.
        session: SessionId,
        /// The time.
        before: Timestamp,
    },
    /// Sets or removes a value that every node sees.
    Set {
        /// Its name.
        key: String,
        /// The value, or `None` to remove it.
        value: Option<String>,
    },
}

impl Write {
    /// The tree that it concerns. A setting has none.
    pub fn session(&self) -> Option<&SessionId> {
        match self {
            Self::Post(Post { session, .. })
            | Self::Claim { session, .. }
            | Self::Commit(Commit { session, .. })
            | Self::Delete { session }
            | Self::Prune { session, .. } => Some(session),
            Self::Set { .. } => None,
        }
    }

    /// The run id that it is deduplicated by.
    pub fn once(&self) -> Option<RunId> {
        match self {
            Self::Post(Post { once: true, message: InboxMessage::Start { request }, .. }) => Some(request.run),
            _ => None,
        }
    }

    /// The lease under which it takes its tree, if the tree is free.
    pub fn claim(&self) -> Option<Lease> {
        match self {
            Self::Post(post) => post.claim,
            Self::Claim { lease, .. } => Some(*lease),
            _ => None,
        }
    }
}

impl From<Post> for Write {
    fn from(post: Post) -> Self {
        Self::Post(post)
    }
}

impl From<Commit> for Write {
    fn from(commit: Commit) -> Self {
        Self::Commit(commit)
    }
}

/// A message on its way to an inbox.
///
/// A `Start` message sets [`Head::last_posted`](super::Head::last_posted). If the tree's status is a finished one,
/// it also makes the summary say that this run of its agent is running.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Post {
    /// The tree.
    pub session: SessionId,
    /// The message.
    pub message: InboxMessage,
    /// The time.
    pub at: Timestamp,
    /// The agent to create the tree for if it is missing. Without one, a missing tree is refused.
    pub create: Option<Arc<str>>,
    /// Whether a `Start` message is dropped as a duplicate if its run id was posted this way before.
    pub once: bool,
    /// Refuses the message, unless it is a duplicate, if this many messages and queued inputs already wait.
    pub max_waiting: Option<u64>,
    /// Claims the tree in the same step, as [`Write::Claim`] does, even for a duplicate.
    pub claim: Option<Lease>,
}

impl Post {
    /// A message for a tree that exists, with no other effect.
    pub fn new(session: SessionId, message: InboxMessage, at: Timestamp) -> Self {
        Self { session, message, at, create: None, once: false, max_waiting: None, claim: None }
    }
}

/// New entries from a tree's owner.
///
/// Sending it twice is harmless: if the lease is current and the journal already ends at the last of these entries,
/// it is acknowledged without appending.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// The tree.
    pub session: SessionId,
    /// The owner's lease.
    pub lease: Lease,
    /// The position at which the journal must end now.
    pub after: u64,
    /// The entries that follow it. There may be none.
    pub entries: Vec<Arc<Entry>>,
    /// Removes the messages up to this number.
    pub consumed: u64,
    /// The new summary, if it changed.
    pub summary: Option<Box<TreeSummary>>,
    /// The time.
    pub at: Timestamp,
    /// Gives up the lease, unless messages still wait.
    pub release: bool,
}

impl Commit {
    /// A commit that only appends `entries`, which follow the position `after`.
    pub fn new(session: SessionId, lease: Lease, after: u64, entries: Vec<Arc<Entry>>, at: Timestamp) -> Self {
        Self { session, lease, after, entries, consumed: 0, summary: None, at, release: false }
    }
}

/// A message in an inbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InboxItem {
    /// Its place among all the messages ever posted to the tree: 1, 2, 3 and so on.
    pub number: u64,
    /// The message.
    pub message: InboxMessage,
}

/// How a tree stands after a write. `Delete`, `Prune` and `Set` answer with the default.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Receipt {
    /// The position of its last entry.
    pub position: u64,
    /// Its [`TreeSummary::fold_after`].
    pub fold_after: u64,
    /// The lease under which the writing node holds it, if it does.
    pub lease: Option<Lease>,
    /// All its waiting messages, in order, if the writing node holds it.
    pub inbox: Vec<InboxItem>,
    /// Whether a post was dropped as a duplicate.
    pub duplicate: bool,
}
