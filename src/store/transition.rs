//! What a write does to a store. Every store applies this one transition, and only decides how to keep its result.

use super::{
    Archive, Commit, NodeId, Ownership, Post, Receipt, Refusal, StoreError, Tables, TreeChange, TreeRecord, Write,
};
use crate::journal::{InboxMessage, READER, TreeSummary};
use crate::{SessionId, Status};

/// Why a write stopped: it alone was refused, or the store failed.
enum Halt {
    Refused(Refusal),
    Failed(StoreError),
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

/// Applies one write from `node`. A refused one changes nothing, except that a tree found damaged is set aside.
pub fn apply(tables: &mut impl Tables, node: NodeId, write: &Write) -> Result<Result<Receipt, Refusal>, StoreError> {
    match try_apply(tables, node, write) {
        Ok(receipt) => Ok(Ok(receipt)),
        Err(Halt::Refused(refusal)) => Ok(Err(refusal)),
        Err(Halt::Failed(error)) => Err(error),
    }
}

fn try_apply(tables: &mut impl Tables, node: NodeId, write: &Write) -> Result<Receipt, Halt> {
    match write {
        Write::Post(post) => return post_to(tables, node, post, write),
        Write::Claim { session, .. } => {
            check_usable(tables, session)?;
            return finish(tables, node, session, write, TreeChange::default());
        }
        Write::Commit(commit) => {
            let (change, is_new) = check_usable(tables, &commit.session)?.commit(commit)?;
            commit.spent.iter().filter(|_| is_new).for_each(|(key, usage)| tables.spend(key, *usage));
            return finish(tables, node, &commit.session, write, change);
        }
        Write::Delete { session } => tables.delete(session)?,
        Write::Prune { session, before } => {
            let tree = find(tables, session)?.ok_or(Refusal::Missing)?;
            let is_done = !tree.needs_owner() && tree.summary.wake_at.is_none() && tree.summary.status.is_finished();
            if !is_done || tree.summary.damage().is_some() || tree.updated >= *before {
                return Err(Refusal::Busy.into());
            }
            tables.delete(session)?;
        }
        Write::Cut { session, position, before } => {
            let tree = check_usable(tables, session)?;
            if *position > tree.summary.fold_after || *position >= tree.position {
                return Err(Refusal::Busy.into());
            }
            tree.cut = tree.cut.max(*position);
            let cut = Some((tree.cut, *before));
            tables.save(session, &TreeChange { cut, header: true, ..TreeChange::default() })?;
        }
        Write::Reindex { session, user, labels } => {
            let tree = check_usable(tables, session)?;
            tree.user = tree.user.take().or_else(|| user.clone().filter(|_| !tree.is_owned));
            tables.save(session, &TreeChange { labels: labels.clone(), header: true, ..TreeChange::default() })?;
        }
        Write::Spend(key, usage) => tables.spend(key, *usage),
        Write::Set { key, value } => tables.set(key, value.as_deref())?,
        Write::Swap { key, expected, .. } if tables.get(key)? != *expected => return Err(Refusal::Changed.into()),
        Write::Swap { key, value, .. } => tables.set(key, value.as_deref())?,
    }
    Ok(Receipt::default())
}

/// The tree, if it exists. One that cannot be read costs only the write that is for it.
fn find<'a>(tables: &'a mut impl Tables, session: &SessionId) -> Result<Option<&'a mut TreeRecord>, Halt> {
    tables.tree(session).map_err(|error| match error {
        StoreError::Damaged(_) => Refusal::Unusable(error).into(),
        other => other.into(),
    })
}

fn check_usable<'a>(tables: &'a mut impl Tables, session: &SessionId) -> Result<&'a mut TreeRecord, Halt> {
    let tree = find(tables, session)?.ok_or(Refusal::Missing)?;
    if tree.summary.reader > READER {
        return Err(Refusal::Unusable(StoreError::TooNew { found: tree.summary.reader, supported: READER }).into());
    }
    if let Some(damage) = tree.summary.damage().map(|damage| damage.message.clone()) {
        // The damage may have been found just now, and then the indexes still offer the tree to every node.
        tree.holder = None;
        tables.save(session, &TreeChange { header: true, ..TreeChange::default() })?;
        return Err(Refusal::Unusable(StoreError::Damaged(damage)).into());
    }
    Ok(find(tables, session)?.ok_or(Refusal::Missing)?)
}

fn post_to(tables: &mut impl Tables, node: NodeId, post: &Post, write: &Write) -> Result<Receipt, Halt> {
    let session = &post.session;
    let mut created = None;
    match (find(tables, session)?, &post.create, &post.ownership) {
        (None, Some(agent), _) => created = Some(TreeRecord::new(agent.clone(), post.at)),
        (None, None, _) => return Err(Refusal::Missing.into()),
        (Some(tree), ..) if post.created_by.is_some_and(|time| tree.created > time) => {
            return Err(Refusal::Missing.into());
        }
        (Some(tree), _, Ownership::Require(user)) if tree.user.as_ref() != Some(user) => {
            return Err(Refusal::Missing.into());
        }
        // The summary is made from the journal, so an owner that can read all of that repairs the tree.
        (Some(tree), ..) if tree.summary.damage().is_some() && matches!(post.message, InboxMessage::Reopen { .. }) => {
            (tree.summary.problem, tree.summary.status, tree.summary.fold_after) = (None, Status::Running, tree.cut);
        }
        (Some(_), ..) => drop(check_usable(tables, session)?),
    }
    if let Some(run) = post.key.filter(|_| created.is_none()).map_or(Ok(None), |key| tables.posted(session, key))? {
        return Ok(Receipt { duplicate: Some(run), ..finish(tables, node, session, write, TreeChange::default())? });
    }
    if post.quota.map_or(Ok(false), |(key, most)| tables.count(key).map(|count| count >= most))? {
        return Err(Refusal::OverQuota.into());
    }
    let change = match &mut created {
        Some(tree) => tree.post(post)?,
        None => find(tables, session)?.ok_or(Refusal::Missing)?.post(post)?,
    };
    created.into_iter().for_each(|tree| tables.insert(session, tree));
    finish(tables, node, session, write, change)
}

/// Takes the tree if `write` claims it and it is free, and saves it.
fn finish(
    tables: &mut impl Tables,
    node: NodeId,
    session: &SessionId,
    write: &Write,
    mut change: TreeChange<'_>,
) -> Result<Receipt, Halt> {
    let (mut lease, mut taken_over) = (write.claim(), false);
    if lease.is_some()
        && let Some(holder) = find(tables, session)?.and_then(|tree| tree.holder())
    {
        taken_over = holder != node && !tables.is_alive(holder)?;
        lease = lease.filter(|_| taken_over);
    }
    let tree = find(tables, session)?.ok_or(Refusal::Missing)?;
    if let Some(lease) = lease {
        (tree.holder, change.header) = (Some((node, lease)), true);
        // From here on no message can be dated before a deadline that the new owner sees as passed.
        if let (Write::Claim { at, .. }, Some(_)) = (write, tree.summary.wake_at) {
            tree.updated = tree.updated.max(*at);
        }
    }
    let lease = tree.holder.filter(|(holder, _)| *holder == node).map(|(_, lease)| lease);
    let inbox = if lease.is_some() { tree.inbox.clone() } else { Vec::new() };
    let (position, fold_after, updated) = (tree.position, tree.summary.fold_after, tree.updated);
    if change.header || matches!(write, Write::Commit(_)) {
        tables.save(session, &change)?;
    }
    Ok(Receipt { position, fold_after, lease, inbox, updated, taken_over, duplicate: None })
}

impl TreeRecord {
    /// What the commit changes, and whether its entries are new.
    fn commit<'a>(&mut self, commit: &'a Commit) -> Result<(TreeChange<'a>, bool), Refusal> {
        let mut positions = commit.entries.iter().map(|entry| entry.position);
        let end =
            positions.try_fold(commit.after, |last, next| Some(next).filter(|_| last.checked_add(1) == Some(next)));
        let is_owner = self.holder.is_some_and(|(_, lease)| lease == commit.lease);
        let end = end.filter(|end| is_owner && [commit.after, *end].contains(&self.position)).ok_or(Refusal::Fenced)?;

        let mut change = TreeChange::default();
        // A repeat must not put its summary back: a message may have started the next run since.
        if self.position == commit.after {
            (change.entries, change.labels) = (&commit.entries, commit.labels.clone());
            (self.position, self.updated) = (end, self.updated.max(commit.at));
            if let Some(summary) = commit.summary.as_deref().filter(|summary| **summary != self.summary) {
                // A journal that has had no input names no agent.
                let agent = if summary.agent.is_empty() { &self.summary.agent } else { &summary.agent };
                self.summary = TreeSummary { agent: agent.clone(), ..summary.clone() };
                change.header = true;
            }
        }
        if let Some(first) = self.inbox.first().filter(|item| item.number <= commit.consumed) {
            change.consumed = Some(first.number..=commit.consumed.min(self.posted));
            change.header = true;
            self.inbox.retain(|item| item.number > commit.consumed);
            self.inbox.shrink_to_fit();
        }
        if commit.release && (self.inbox.is_empty() || self.summary.damage().is_some()) {
            (self.holder, change.header) = (None, true);
        }
        let is_new = !change.entries.is_empty();
        Ok((change, is_new))
    }
}

/// Adds whole trees, as [`Store::import`](super::Store::import) does.
pub fn restore(tables: &mut impl Tables, archives: &[Archive]) -> Result<Vec<bool>, StoreError> {
    archives.iter().try_for_each(Archive::check)?;
    let add = |Archive { head, entries, inbox, posted, once, labels, is_owned, .. }: &Archive| {
        if tables.tree(&head.session)?.is_some() {
            return Ok(false);
        }
        tables.insert(&head.session, TreeRecord::from_head(head.clone(), *posted, *is_owned, inbox.clone()));
        let (once, labels, posted) = (once.clone(), labels.clone(), inbox.len());
        tables.save(
            &head.session,
            &TreeChange { entries, once, labels, posted, header: true, ..TreeChange::default() },
        )?;
        Ok(true)
    };
    archives.iter().map(add).collect()
}
