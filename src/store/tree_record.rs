//! What a store keeps of a tree besides its journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Archive, Head, InboxItem, Label, Lease, NodeId, Posted};
use crate::journal::{Entry, TreeSummary};
use crate::{RunId, SessionId, Timestamp};

/// All of a tree but the parts that grow without bound. A store may keep it in its serialised form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TreeRecord {
    pub(crate) created: Timestamp,
    pub(crate) updated: Timestamp,
    pub(crate) position: u64,
    pub(crate) cut: u64,
    /// The number of the last message ever posted.
    pub(crate) posted: u64,
    pub(crate) last_posted: Option<RunId>,
    pub(crate) holder: Option<(NodeId, Lease)>,
    pub(crate) user: Option<Arc<str>>,
    /// Whether `user` can no longer change.
    pub(crate) is_owned: bool,
    pub(crate) summary: TreeSummary,
    pub(crate) inbox: Vec<InboxItem>,
}

impl TreeRecord {
    pub(super) fn new(agent: Arc<str>, at: Timestamp) -> Self {
        let (position, cut, posted, last_posted, holder, user, is_owned, inbox) = Default::default();
        let summary = TreeSummary::new(agent);
        Self { created: at, updated: at, position, cut, posted, last_posted, holder, user, is_owned, summary, inbox }
    }

    /// The last `count` messages of its inbox.
    #[cfg(any(feature = "sled", feature = "sqlite"))]
    pub(crate) fn newest_messages(&self, count: usize) -> &[InboxItem] {
        &self.inbox[self.inbox.len().saturating_sub(count)..]
    }

    /// The node that holds it, alive or not.
    pub fn holder(&self) -> Option<NodeId> {
        self.holder.map(|(node, _)| node)
    }

    /// Whether some node should hold it now: it has work, or it was taken for a deadline.
    pub fn needs_owner(&self) -> bool {
        self.summary.has_work(!self.inbox.is_empty()) || (self.holder.is_some() && self.summary.due_at().is_some())
    }

    /// When it will next need an owner, if it needs none now.
    pub fn due(&self) -> Option<Timestamp> {
        self.summary.due_at().filter(|_| !self.needs_owner())
    }

    /// Its entry in the index.
    pub fn head(&self, session: &SessionId) -> Head {
        let Self { created, updated, position, cut, last_posted, .. } = *self;
        let (session, user, summary) = (session.clone(), self.user.clone(), self.summary.clone());
        Head { session, created, updated, position, cut, user, unread: self.inbox.len() as u64, last_posted, summary }
    }

    /// The whole tree, given the rest of what the store holds of it.
    pub fn archive(
        &self,
        session: &SessionId,
        entries: Vec<Arc<Entry>>,
        mut once: Vec<Posted>,
        mut labels: Vec<Label>,
        in_use: bool,
    ) -> Archive {
        once.sort_unstable();
        labels.sort_unstable();
        let Self { posted, is_owned, .. } = *self;
        Archive { head: self.head(session), entries, inbox: self.inbox.clone(), posted, once, labels, is_owned, in_use }
    }

    /// The tree that has this head, held by nobody.
    pub(crate) fn from_head(head: Head, posted: u64, is_owned: bool, inbox: Vec<InboxItem>) -> Self {
        let Head { created, updated, position, cut, user, last_posted, summary, .. } = head;
        Self { created, updated, position, cut, posted, last_posted, holder: None, user, is_owned, summary, inbox }
    }
}
