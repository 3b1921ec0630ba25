//! What a write does to a tree. Every store applies this one transition, and only decides how to keep its result.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Archive, Commit, Head, InboxItem, Lease, NodeId, Post, Receipt, Refusal, TreeSummary, Write};
use crate::journal::{Entry, InboxMessage};
use crate::{RunId, SessionId, Status, Timestamp, Usage};

/// All of a tree but its journal and its deduplicated run ids, which grow without bound.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tree {
    pub(crate) created: Timestamp,
    pub(crate) updated: Timestamp,
    pub(crate) position: u64,
    /// The number of the last letter ever posted.
    pub(crate) posted: u64,
    pub(crate) last_posted: Option<RunId>,
    pub(crate) owner: Option<(NodeId, Lease)>,
    pub(crate) summary: TreeSummary,
    pub(crate) inbox: Vec<InboxItem>,
}

/// What the store looked up for a write.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Facts {
    /// Whether the write's [`rival`] is alive.
    pub(crate) rival_is_alive: bool,
    /// Whether the write's [`once`] was posted to the tree before.
    pub(crate) posted_before: bool,
}

/// What a store must keep of a write, besides the tree itself.
#[derive(Debug, Default)]
pub(crate) struct TreeChange<'a> {
    /// Entries to append to the journal.
    pub(crate) entries: &'a [Arc<Entry>],
    /// Whether the last letter of the inbox is new.
    #[cfg_attr(not(any(feature = "sled", feature = "sqlite")), allow(dead_code))]
    pub(crate) posted: bool,
    /// The numbers of the letters that left the inbox.
    pub(crate) consumed: Option<RangeInclusive<u64>>,
    /// A run id to remember.
    pub(crate) once: Option<RunId>,
    /// Whether any field of the tree changed but `position` and `updated`. Most commits change no other.
    pub(crate) header: bool,
}

/// The run id that `write` is deduplicated by.
pub(crate) fn once(write: &Write) -> Option<RunId> {
    match write {
        Write::Post(Post { once: true, message: InboxMessage::Start { request }, .. }) => Some(request.run),
        _ => None,
    }
}

/// The other node that `write` would take `tree` from.
pub(crate) fn rival(tree: &Tree, node: NodeId, write: &Write) -> Option<NodeId> {
    let claims = matches!(write, Write::Claim { .. } | Write::Post(Post { claim: Some(_), .. }));
    tree.holder().filter(|holder| claims && *holder != node)
}

/// The tree that `write` creates where there is none. The store keeps it only if the write is then accepted.
pub(crate) fn create(write: &Write) -> Result<Tree, Refusal> {
    let Write::Post(Post { create: Some(agent), at, .. }) = write else { return Err(Refusal::Missing) };
    Ok(Tree {
        created: *at,
        updated: *at,
        position: 0,
        posted: 0,
        last_posted: None,
        owner: None,
        summary: TreeSummary::new(agent.clone()),
        inbox: Vec::new(),
    })
}

impl Tree {
    /// Applies a post, claim or commit from `node`, or says whether a prune may go ahead. A refusal leaves the tree as it was.
    pub(crate) fn apply<'a>(
        &mut self,
        node: NodeId,
        write: &'a Write,
        facts: Facts,
    ) -> Result<(Receipt, TreeChange<'a>), Refusal> {
        let change = match write {
            Write::Post(post) => {
                let mut change =
                    if facts.posted_before { TreeChange::default() } else { self.post(post, once(write))? };
                change.header |= post.claim.is_some_and(|lease| self.claim(node, lease, facts));
                change
            }
            Write::Claim { lease, .. } => {
                TreeChange { header: self.claim(node, *lease, facts), ..TreeChange::default() }
            }
            Write::Commit(commit) => self.commit(commit)?,
            Write::Prune { before, .. }
                if self.has_work() || !self.summary.status.is_finished() || self.updated >= *before =>
            {
                return Err(Refusal::Busy);
            }
            Write::Prune { .. } | Write::Delete { .. } | Write::Set { .. } => return Ok(Default::default()),
        };
        let lease = self.owner.filter(|(holder, _)| *holder == node).map(|(_, lease)| lease);
        let receipt = Receipt {
            position: self.position,
            fold_after: self.summary.fold_after,
            lease,
            mail: if lease.is_some() { self.inbox.clone() } else { Vec::new() },
            duplicate: facts.posted_before,
        };
        Ok((receipt, change))
    }

    fn post(&mut self, post: &Post, once: Option<RunId>) -> Result<TreeChange<'static>, Refusal> {
        let waiting = self.summary.queued.saturating_add(self.inbox.len() as u64);
        if post.max_waiting.is_some_and(|most| waiting >= most) {
            return Err(Refusal::QueueFull);
        }
        if let InboxMessage::Start { request } = &post.message {
            self.last_posted = Some(request.run);
            if self.summary.status.is_finished() {
                self.summary.agent = request.agent.clone();
                self.summary.run = Some(request.run);
                self.summary.status = Status::Running;
                self.summary.usage = Usage::default();
            }
        }
        self.posted += 1;
        self.inbox.push(InboxItem { number: self.posted, message: post.message.clone() });
        self.updated = self.updated.max(post.at);
        Ok(TreeChange { posted: true, once, header: true, ..TreeChange::default() })
    }

    fn claim(&mut self, node: NodeId, lease: Lease, facts: Facts) -> bool {
        let free = self.holder().is_none_or(|holder| holder != node && !facts.rival_is_alive);
        if free {
            self.owner = Some((node, lease));
        }
        free
    }

    fn commit<'a>(&mut self, commit: &'a Commit) -> Result<TreeChange<'a>, Refusal> {
        let end = commit
            .entries
            .iter()
            .try_fold(commit.after, |last, entry| last.checked_add(1).filter(|next| *next == entry.position));
        let is_owner = self.owner.is_some_and(|(_, lease)| lease == commit.lease);
        let end = end
            .filter(|end| is_owner && (self.position == commit.after || self.position == *end))
            .ok_or(Refusal::Fenced)?;

        let mut change = TreeChange::default();
        // A repeat must not put its standing back: a letter may have started the next run since.
        if self.position == commit.after {
            change.entries = &commit.entries;
            self.position = end;
            self.updated = self.updated.max(commit.at);
            if let Some(summary) = commit.summary.as_deref().filter(|summary| **summary != self.summary) {
                self.summary.clone_from(summary);
                change.header = true;
            }
        }
        if let Some(first) = self.inbox.first().filter(|mail| mail.number <= commit.consumed) {
            change.consumed = Some(first.number..=commit.consumed.min(self.posted));
            change.header = true;
            self.inbox.retain(|mail| mail.number > commit.consumed);
            self.inbox.shrink_to_fit();
        }
        if commit.release && self.inbox.is_empty() {
            self.owner = None;
            change.header = true;
        }
        Ok(change)
    }

    pub(crate) fn holder(&self) -> Option<NodeId> {
        self.owner.map(|(node, _)| node)
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.inbox.is_empty() || self.summary.status == Status::Running
    }

    pub(crate) fn head(&self, session: &SessionId) -> Head {
        Head {
            session: session.clone(),
            created: self.created,
            updated: self.updated,
            position: self.position,
            mail: self.inbox.len() as u64,
            last_posted: self.last_posted,
            summary: self.summary.clone(),
        }
    }

    pub(crate) fn archive(
        &self,
        session: &SessionId,
        entries: Vec<Arc<Entry>>,
        mut once: Vec<RunId>,
        in_use: bool,
    ) -> Archive {
        once.sort_unstable();
        Archive { head: self.head(session), entries, mail: self.inbox.clone(), posted: self.posted, once, in_use }
    }

    /// The tree in `archive`, held by nobody.
    pub(crate) fn restore(archive: &Archive) -> Self {
        Self {
            created: archive.head.created,
            updated: archive.head.updated,
            position: archive.head.position,
            posted: archive.posted,
            last_posted: archive.head.last_posted,
            owner: None,
            summary: archive.head.summary.clone(),
            inbox: archive.mail.clone(),
        }
    }
}
