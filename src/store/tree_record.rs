//! What a store keeps of a tree besides its journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Archive, Head, InboxItem, Lease, NodeId};
use crate::journal::{Entry, TreeSummary};
use crate::{RunId, SessionId, Status, Timestamp};

/// All of a tree but the parts that grow without bound. A store may keep it in its serialised form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TreeRecord {
    pub(crate) created: Timestamp,
    pub(crate) updated: Timestamp,
    pub(crate) position: u64,
    /// The number of the last message ever posted.
    pub(crate) posted: u64,
    pub(crate) last_posted: Option<RunId>,
    pub(crate) owner: Option<(NodeId, Lease)>,
    pub(crate) summary: TreeSummary,
    pub(crate) inbox: Vec<InboxItem>,
}

impl TreeRecord {
    pub(super) fn new(agent: Arc<str>, at: Timestamp) -> Self {
        let (summary, inbox) = (TreeSummary::new(agent), Vec::new());
        Self { created: at, updated: at, position: 0, posted: 0, last_posted: None, owner: None, summary, inbox }
    }

    /// The last `count` messages of its inbox.
    #[cfg(any(feature = "sled", feature = "sqlite"))]
    pub(crate) fn newest_messages(&self, count: usize) -> &[InboxItem] {
        &self.inbox[self.inbox.len().saturating_sub(count)..]
    }

    /// The node that holds it, alive or not.
    pub fn holder(&self) -> Option<NodeId> {
        self.owner.map(|(node, _)| node)
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.inbox.is_empty() || self.summary.status == Status::Running
    }

    /// Its entry in the index.
    pub fn head(&self, session: &SessionId) -> Head {
        Head {
            session: session.clone(),
            created: self.created,
            updated: self.updated,
            position: self.position,
            unread: self.inbox.len() as u64,
            last_posted: self.last_posted,
            summary: self.summary.clone(),
        }
    }

    /// The whole tree, given its journal and the run ids that were posted to it once.
    pub fn archive(
        &self,
        session: &SessionId,
        entries: Vec<Arc<Entry>>,
        mut once: Vec<RunId>,
        in_use: bool,
    ) -> Archive {
        once.sort_unstable();
        Archive { head: self.head(session), entries, inbox: self.inbox.clone(), posted: self.posted, once, in_use }
    }

    /// The tree in `archive`, held by nobody.
    pub(super) fn restore(archive: &Archive) -> Self {
        Self {
            created: archive.head.created,
            updated: archive.head.updated,
            position: archive.head.position,
            posted: archive.posted,
            last_posted: archive.head.last_posted,
            owner: None,
            summary: archive.head.summary.clone(),
            inbox: archive.inbox.clone(),
        }
    }
}
