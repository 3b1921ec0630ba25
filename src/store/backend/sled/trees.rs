//! Changing trees.

use std::collections::BTreeMap;

use super::database::{KeyEdits, SledDatabase};
use super::keys::{
    HEADER, INBOX, LABEL, POSTED, POSTED_IN_FORMAT_1, SETTING, TreeHeader, key, label_of_tree, ledger_key,
};
use super::packing::JOURNAL;
use super::read::{LedgerRow, decode_shared};
use crate::store::support::cache::Cache;
use crate::store::support::index::{self, Facets, Key, KeyIndex};
use crate::store::support::liveness::Liveness;
use crate::store::support::record;
use crate::store::{Head, Label, LabelKey, NodeId, StoreError, Tables, TreeChange, TreeRecord, UNINDEXED, UsageKey};
use crate::{RunId, SessionId, Timestamp, Usage};

pub(super) struct Trees {
    pub(super) database: SledDatabase,
    /// Kept in memory only, so the nodes of earlier processes are dead.
    pub(super) nodes: Liveness,
    cache: Cache<CachedTree>,
    /// Summed here, so that a batch writes each row of the ledger once.
    spent: BTreeMap<UsageKey, Usage>,
    /// The fault that left memory ahead of the disk. Nothing that it says can be trusted after that.
    pub(super) broken: Option<StoreError>,
}

/// A tree, with what the keys say of it.
struct CachedTree {
    tree: TreeRecord,
    indexed: Indexed,
    updated: Timestamp,
}

enum Indexed {
    Not,
    As(Facets),
    /// It is damaged, so its record may not say which keys it has.
    Unknown,
}

impl Trees {
    pub(super) fn open(database: SledDatabase) -> Result<Self, StoreError> {
        let (nodes, spent) = Default::default();
        let mut trees = Self { database, nodes, cache: Cache::new(), spent, broken: None };
        // The new format and this setting land together.
        if trees.database.upgrade() {
            trees.transaction(|trees| trees.set(UNINDEXED, Some("yes")))?;
            // An older version reads the format before the redo file, so sled itself must have it.
            trees.database.flush()?;
        }
        Ok(trees)
    }

    /// Runs `work`, and syncs even after a fault, since the writes before it can already be read.
    pub(super) fn transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let done = work(self).inspect_err(|_| self.cache.clear());
        let spent =
            std::mem::take(&mut self.spent).into_iter().try_for_each(|(key, usage)| self.add_to_ledger(key, usage));
        self.database.sync().inspect_err(|error| self.broken = Some(error.clone())).and(spent).and(done)
    }

    fn add_to_ledger(&mut self, row: UsageKey, mut usage: Usage) -> Result<(), StoreError> {
        let (key, mut edits) = (ledger_key(&row), KeyEdits::default());
        if let Some(bytes) = self.database.value(key.clone())? {
            usage += Usage::from_counts(decode_shared::<LedgerRow>(&bytes)?.counts);
        }
        let UsageKey { tenant, time, user, agent, model } = row;
        edits.put(&key, &record::encode(&LedgerRow { tenant, time, user, agent, model, counts: usage.to_counts() })?);
        self.database.apply(edits);
        Ok(())
    }
}

impl Tables for Trees {
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError> {
        let cached = |tree: TreeRecord| CachedTree { indexed: Indexed::of(&tree), updated: tree.updated, tree };
        let found = self.cache.get_or_load(session, || Ok(self.database.load(session)?.map(cached)))?;
        Ok(found.map(|cached| &mut cached.tree))
    }

    fn insert(&mut self, session: &SessionId, tree: TreeRecord) {
        self.cache.insert(session, CachedTree { indexed: Indexed::Not, updated: tree.updated, tree });
    }

    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError> {
        let Some(CachedTree { tree, indexed, updated }) = self.cache.get(session) else { return Ok(()) };
        let (database, name, mut edits) = (&mut self.database, session.key(), KeyEdits::default());
        if change.header || (change.entries.is_empty() && tree.updated != *updated) {
            if !matches!(indexed, Indexed::Not) {
                // The old header may have had more pieces.
                database.remove(&key(HEADER, name, &[]), &mut edits)?;
            }
            edits.put(&key(HEADER, name, &[]), &record::encode(&header_of(tree))?);
            let facets = Facets::of(tree);
            database.reindex(session, indexed, Some(&facets), &mut edits)?;
            *indexed = Indexed::As(facets);
        }
        for entries in record::split(change.entries) {
            let end = entries.last().map_or(0, |entry| entry.position);
            edits.put(&key(JOURNAL, name, &[end, tree.updated.0]), &record::encode(entries)?);
        }
        for number in change.consumed.clone().into_iter().flatten() {
            database.remove(&key(INBOX, name, &[number]), &mut edits)?;
        }
        for item in tree.newest_messages(change.posted) {
            edits.put(&key(INBOX, name, &[item.number]), &record::encode_message(item)?);
        }
        for posted in &change.once {
            edits.put(&key(POSTED, name, &[posted.key]), &record::encode(posted)?);
        }
        change.labels.iter().for_each(|label| mark_label(session, *label, true, &mut edits));
        if let Some((position, before)) = change.cut {
            database.cut(session, position, before, &mut edits)?;
        }
        database.apply(edits);
        *updated = tree.updated;
        // A tree that nobody holds may never be written again.
        if tree.holder.is_none() {
            self.cache.remove(session);
        }
        Ok(())
    }

    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError> {
        self.cache.remove(session);
        let (indexed, mut edits) =
            (self.database.load(session)?.as_ref().map_or(Indexed::Not, Indexed::of), KeyEdits::default());
        self.database.reindex(session, &indexed, None, &mut edits)?;
        self.database.labels(session)?.into_iter().for_each(|label| mark_label(session, label, false, &mut edits));
        for kind in [HEADER, JOURNAL, INBOX, POSTED, POSTED_IN_FORMAT_1, LABEL] {
            self.database.clear(key(kind, session.key(), &[]), &mut edits)?;
        }
        self.database.apply(edits);
        Ok(())
    }

    fn posted(&mut self, session: &SessionId, key: u64) -> Result<Option<RunId>, StoreError> {
        self.database.posted(session, key)
    }

    fn count(&mut self, key: LabelKey) -> Result<u64, StoreError> {
        Ok(self.labelled(key, None, usize::MAX)?.len() as u64)
    }

    fn spend(&mut self, key: &UsageKey, usage: Usage) {
        *self.spent.entry(key.clone()).or_default() += usage;
    }

    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError> {
        Ok(self.nodes.is_alive(node))
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, StoreError> {
        self.database.setting(key)
    }

    fn set(&mut self, name: &str, value: Option<&str>) -> Result<(), StoreError> {
        let mut edits = KeyEdits::default();
        self.database.clear(key(SETTING, name, &[]), &mut edits)?;
        if let Some(value) = value {
            edits.put(&key(SETTING, name, &[]), &record::encode(&(name, value))?);
        }
        self.database.apply(edits);
        Ok(())
    }
}

impl Indexed {
    fn of(tree: &TreeRecord) -> Self {
        if tree.summary.damage().is_some() { Self::Unknown } else { Self::As(Facets::of(tree)) }
    }
}

impl SledDatabase {
    fn reindex(
        &self,
        session: &SessionId,
        before: &Indexed,
        after: Option<&Facets>,
        edits: &mut KeyEdits,
    ) -> Result<(), StoreError> {
        if matches!(before, Indexed::Unknown) {
            self.index_keys_of(session)?.into_iter().for_each(|key| edits.mark(key, false));
        }
        let before = if let Indexed::As(facets) = before { Some(facets) } else { None };
        index::update(session, before, after, |key, present| edits.mark(key, present));
        Ok(())
    }

    fn cut(
        &self,
        session: &SessionId,
        position: u64,
        before: Timestamp,
        edits: &mut KeyEdits,
    ) -> Result<(), StoreError> {
        let name = session.key();
        for old in self.keys(key(JOURNAL, name, &[]), key(JOURNAL, name, &[position + 1])) {
            edits.mark(old?.to_vec(), false);
        }
        for posted in self.all_posted(session)?.into_iter().filter(|posted| posted.at < before) {
            self.remove(&key(POSTED, name, &[posted.key]), edits)?;
        }
        let labels = self.labels(session)?.into_iter().filter(|label| (1..=position).contains(&label.position));
        labels.for_each(|label| mark_label(session, label, false, edits));
        Ok(())
    }
}

fn mark_label(session: &SessionId, label: Label, present: bool, edits: &mut KeyEdits) {
    edits.mark(index::label_key(session, label), present);
    edits.mark(label_of_tree(session, label), present);
}

fn header_of(tree: &TreeRecord) -> TreeHeader<&crate::journal::TreeSummary> {
    let TreeRecord { created, updated, position, cut, posted, last_posted, holder, is_owned, ref summary, .. } = *tree;
    let (unread, user) = (tree.inbox.len() as u64, tree.user.clone());
    TreeHeader { created, updated, position, unread, posted, last_posted, holder, summary, cut, user, is_owned }
}

impl KeyIndex for Trees {
    fn keys(&self, start: Key, end: Key) -> impl DoubleEndedIterator<Item = Result<impl AsRef<[u8]>, StoreError>> {
        self.database.keys(start, end)
    }

    fn head(&self, session: &SessionId) -> Result<Option<Head>, StoreError> {
        self.database.head(session)
    }

    fn is_alive(&self, node: NodeId) -> bool {
        self.nodes.is_alive(node)
    }
}
