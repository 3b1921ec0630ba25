//! The changes that a store makes, and its answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Label, LabelKey, UsageKey};
use crate::journal::{Entry, InboxMessage, TreeSummary};
use crate::{RunId, SessionId, Timestamp, Usage};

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
        /// The time.
        at: Timestamp,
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
    /// Removes the start of a journal, with its labels, and the keys of the posts before `before`. It is refused as
    /// [`Busy`](super::Refusal::Busy) if the tree still needs those entries.
    Cut {
        /// The tree.
        session: SessionId,
        /// The last entry to remove. A [`HistoryReplaced`](crate::journal::Event::HistoryReplaced) must follow it.
        position: u64,
        /// The time.
        before: Timestamp,
    },
    /// Gives a tree of format 1 the user and the labels that its journal implies.
    Reindex {
        /// The tree.
        session: SessionId,
        /// Its user, unless it has one by now.
        user: Option<Arc<str>>,
        /// Its labels.
        labels: Vec<Label>,
    },
    /// Adds to the ledger outside any commit.
    Spend(UsageKey, Usage),
    /// Sets or removes a value that every node sees.
    Set {
        /// Its name.
        key: String,
        /// The value, or `None` to remove it.
        value: Option<String>,
    },
    /// Like `Set`, but is refused as [`Changed`](super::Refusal::Changed) unless the value is still `expected`.
    Swap {
        /// Its name.
        key: String,
        /// The value that it must have now, or `None` if it must have none.
        expected: Option<String>,
        /// The new value, or `None` to remove it.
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
            | Self::Cut { session, .. }
            | Self::Reindex { session, .. }
            | Self::Prune { session, .. } => Some(session),
            Self::Spend(..) | Self::Set { .. } | Self::Swap { .. } => None,
        }
    }

    /// Whether it only takes things away, so that a full store should still accept it.
    pub fn is_removal(&self) -> bool {
        matches!(self, Self::Delete { .. } | Self::Prune { .. } | Self::Cut { .. })
            || matches!(self, Self::Set { value: None, .. } | Self::Swap { value: None, .. })
    }

    /// About how many bytes it adds.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Post(post) => post.message.weight(),
            Self::Commit(commit) => commit.entries.iter().map(|entry| entry.event.weight()).sum(),
            _ => 0,
        }
    }

    /// The post, if it is one.
    pub fn post(&self) -> Option<&Post> {
        if let Self::Post(post) = self { Some(post) } else { None }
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
    /// A tree that was created after this time counts as missing.
    pub created_by: Option<Timestamp>,
    /// Drops the message as a duplicate if one was posted to the tree under this key before.
    pub key: Option<u64>,
    /// Whose tree it must be, or becomes.
    pub ownership: Ownership,
    /// Labels for the tree.
    pub labels: Vec<Label>,
    /// Counts the message under this key, and refuses it if so many have been counted in all trees together.
    pub quota: Option<(LabelKey, u64)>,
    /// Refuses the message, unless it is a duplicate, if this many of its kind already wait, or 64 MiB of any.
    pub max_waiting: Option<u64>,
    /// Claims the tree in the same step, as [`Write::Claim`] does, even for a duplicate.
    pub claim: Option<Lease>,
    /// Refuses a decision or a result unless its call has been waiting since this time.
    pub requested_at: Option<Timestamp>,
}

impl Post {
    /// A message for a tree that exists, with no other effect.
    pub fn new(session: SessionId, message: InboxMessage, at: Timestamp) -> Self {
        let (create, created_by, key, ownership, labels, quota, max_waiting, claim) = Default::default();
        Self {
            session,
            message,
            at,
            create,
            created_by,
            key,
            ownership,
            labels,
            quota,
            max_waiting,
            claim,
            requested_at: None,
        }
    }
}

/// What a post asks or says about the user of its tree.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ownership {
    /// The tree goes to the user that the message names, unless it has an owner for good.
    #[default]
    Follow,
    /// The tree must be new or this user's, and is then theirs for good. Any other counts as missing.
    Require(Arc<str>),
    /// The tree is nobody's, for good.
    Shared,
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
    /// Labels for the tree.
    pub labels: Vec<Label>,
    /// What the entries add to the ledger.
    pub spent: Vec<(UsageKey, Usage)>,
    /// Gives up the lease, unless messages still wait.
    pub release: bool,
}

impl Commit {
    /// A commit that only appends `entries`, which follow the position `after`.
    pub fn new(session: SessionId, lease: Lease, after: u64, entries: Vec<Arc<Entry>>, at: Timestamp) -> Self {
        let (labels, spent) = Default::default();
        Self { session, lease, after, entries, consumed: 0, summary: None, at, labels, spent, release: false }
    }
}

/// A message in an inbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InboxItem {
    /// Its place among all the messages ever posted to the tree: 1, 2, 3 and so on.
    pub number: u64,
    /// When it was posted. It is never earlier than the tree's last change.
    pub at: Timestamp,
    /// The message.
    pub message: InboxMessage,
}

/// How a tree stands after a write. Writes other than posts, claims and commits answer with the default.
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
    /// When it last changed. No message that is posted later has an earlier time.
    pub updated: Timestamp,
    /// Whether this write took it from a node that had died or frozen.
    pub taken_over: bool,
    /// The run that the first post under the same key asked for, if this one was dropped as a duplicate.
    pub duplicate: Option<RunId>,
}

/// A post that is remembered by its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Posted {
    /// Its [`Post::key`].
    pub key: u64,
    /// The run that it asked for, or 0.
    pub run: RunId,
    /// When it was posted.
    pub at: Timestamp,
}
