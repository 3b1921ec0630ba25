//! What a write does to a store. Every store applies this one transition, and only decides how to keep its result.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Archive, Commit, InboxItem, Lease, NodeId, Post, Receipt, Refusal, StoreError, TreeRecord, Write};
use crate::journal::{Entry, InboxMessage};
use crate::{RunId, SessionId, Status, Usage};

/// A store's data inside one transaction, as [`apply`] reads and changes it.
pub trait Tables {
    /// The tree's record, if it exists. Changes to it are followed by [`save`](Self::save).
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError>;

    /// Takes the record of a new tree. [`save`](Self::save) follows.
    fn insert(&mut self, session: &SessionId, tree: TreeRecord);

    /// Keeps the tree's record as it now is, together with `change`.
    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError>;

    /// Removes the tree with all that it holds, if it exists.
    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError>;

    /// Whether an earlier change to the tree had this [`once`](TreeChange::once).
    fn was_posted(&mut self, session: &SessionId, run: RunId) -> Result<bool, StoreError>;

    /// Whether the node's lease is still running.
    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError>;

    /// Sets or removes a setting.
    fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), StoreError>;
}

/// What a store must keep of a write, besides the tree's record.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TreeChange<'a> {
    /// Entries to append to the journal.
    pub entries: &'a [Arc<Entry>],
    /// Run ids to remember.
    pub once: Vec<RunId>,
    /// How many messages at the end of the inbox are new.
    pub posted: usize,
    /// The numbers of the messages that left the inbox.
    pub consumed: Option<RangeInclusive<u64>>,
    /// Whether more of the record changed than its position and time. Most commits change nothing else.
    pub header: bool,
}

/// Applies one write from `node`. A refused one changes nothing.
pub fn apply(tables: &mut impl Tables, node: NodeId, write: &Write) -> Result<Result<Receipt, Refusal>, StoreError> {
    let session = match write {
        Write::Post(Post { session, .. }) | Write::Claim { session, .. } | Write::Commit(Commit { session, .. }) => {
            return change_tree(tables, node, session, write);
        }
        Write::Set { key, value } => return tables.set(key, value.as_deref()).map(|()| Ok(Receipt::default())),
        Write::Delete { session } => session,
        Write::Prune { session, before } => match tables.tree(session)? {
            Some(tree) if !tree.has_work() && tree.summary.status.is_finished() && tree.updated < *before => session,
            Some(_) => return Ok(Err(Refusal::Busy)),
            None => return Ok(Err(Refusal::Missing)),
        },
    };
    tables.delete(session).map(|()| Ok(Receipt::default()))
}

fn change_tree(
    tables: &mut impl Tables,
    node: NodeId,
    session: &SessionId,
    write: &Write,
) -> Result<Result<Receipt, Refusal>, StoreError> {
    let (mut is_free, mut duplicate) = (false, false);
    if !matches!(write, Write::Commit(_)) {
        let holder = tables.tree(session)?.and_then(|tree| tree.holder());
        is_free = holder.map_or(Ok(true), |holder| Ok::<_, StoreError>(holder != node && !tables.is_alive(holder)?))?;
        duplicate = write.once().map_or(Ok(false), |run| tables.was_posted(session, run))?;
    }
    let mut created = None;
    let tree = match (tables.tree(session)?, write) {
        (Some(tree), _) => tree,
        (None, Write::Post(Post { create: Some(agent), at, .. })) => {
            created.insert(TreeRecord::new(agent.clone(), *at))
        }
        (None, _) => return Ok(Err(Refusal::Missing)),
    };
    let changed = match write {
        Write::Post(post) if !duplicate => tree.post(post, write.once()),
        Write::Commit(commit) => tree.commit(commit),
        _ => Ok(TreeChange::default()),
    };
    let mut change = match changed {
        Ok(change) => change,
        Err(refusal) => return Ok(Err(refusal)),
    };
    if let Some(lease) = write.claim().filter(|_| is_free) {
        (tree.owner, change.header) = (Some((node, lease)), true);
    }
    let lease = tree.lease_of(node);
    let inbox = if lease.is_some() { tree.inbox.clone() } else { Vec::new() };
    let receipt = Receipt { position: tree.position, fold_after: tree.summary.fold_after, lease, inbox, duplicate };
    if let Some(tree) = created {
        tables.insert(session, tree);
    }
    tables.save(session, &change).map(|()| Ok(receipt))
}

impl TreeRecord {
    fn lease_of(&self, node: NodeId) -> Option<Lease> {
        self.owner.filter(|(holder, _)| *holder == node).map(|(_, lease)| lease)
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
        Ok(TreeChange { posted: 1, once: Vec::from_iter(once), header: true, ..TreeChange::default() })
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
        // A repeat must not put its summary back: a message may have started the next run since.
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
}

/// Adds whole trees, as [`Store::import`](super::Store::import) does.
pub fn restore(tables: &mut impl Tables, archives: &[Archive]) -> Result<Vec<bool>, StoreError> {
    archives.iter().try_for_each(Archive::check)?;
    let add = |archive: &Archive| {
        let session = &archive.head.session;
        if tables.tree(session)?.is_some() {
            return Ok(false);
        }
        tables.insert(session, TreeRecord::restore(archive));
        let (entries, once) = (archive.entries.as_slice(), archive.once.clone());
        tables
            .save(session, &TreeChange { entries, once, posted: archive.inbox.len(), consumed: None, header: true })?;
        Ok(true)
    };
    archives.iter().map(add).collect()
}
