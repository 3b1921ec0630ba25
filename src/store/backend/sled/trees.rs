//! Trees as keys and values. The keys of `index` live beside these:
//!
//! | Key | Value |
//! |---|---|
//! | `t` session | the tree's [`TreeHeader`] |
//! | `j` session position updated | the entries of the commits that end at that position |
//! | `m` session number | a message |
//! | `o` session run | none: the run id was posted once |
//! | `v` name | a setting |

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::database::{KeyEdits, SledDatabase};
use super::packing::JOURNAL;
use crate::journal::Entry;
use crate::store::support::cache::Cache;
use crate::store::support::index::{self, Facets, Key, KeyIndex, end_of, number_in};
use crate::store::support::liveness::Liveness;
use crate::store::support::record::{self, Page};
use crate::store::{
    Archive, Head, InboxItem, Lease, NodeId, Receipt, Refusal, StoreError, Tables, TreeChange, TreeRecord, TreeSummary,
    Write, apply, restore,
};
use crate::{RunId, SessionId, Timestamp};

const HEADER: u8 = b't';
const MAIL: u8 = b'm';
const ONCE: u8 = b'o';
const SETTING: u8 = b'v';

/// A commit that only appends leaves this alone, so the last journal key may have a later position and time.
#[derive(Serialize, Deserialize)]
struct TreeHeader<'a> {
    created: Timestamp,
    updated: Timestamp,
    position: u64,
    mail: u64,
    posted: u64,
    last_posted: Option<RunId>,
    owner: Option<(NodeId, Lease)>,
    #[serde(rename = "standing")]
    summary: Cow<'a, TreeSummary>,
}

fn key(kind: u8, name: &str, numbers: &[u64]) -> Key {
    let mut key = Vec::with_capacity(name.len() + 18);
    key.push(kind);
    key.extend(name.as_bytes());
    key.push(index::END);
    numbers.iter().for_each(|number| key.extend(number.to_be_bytes()));
    key
}

/// The bounds of all keys of one kind and name.
fn span(kind: u8, name: &str) -> (Key, Key) {
    let start = key(kind, name, &[]);
    let end = end_of(&start);
    (start, end)
}

pub(super) struct Trees {
    pub(super) database: SledDatabase,
    /// Kept in memory only, so the nodes of earlier processes are dead.
    pub(super) nodes: Liveness,
    cache: Cache<CachedTree>,
    /// The fault that left memory ahead of the disk. Nothing that it says can be trusted after that.
    pub(super) broken: Option<StoreError>,
}

impl Trees {
    pub(super) fn new(database: SledDatabase) -> Self {
        Self { database, nodes: Liveness::default(), cache: Cache::new(), broken: None }
    }

    pub(super) fn write(&mut self, node: NodeId, batch: &[Write]) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let answers = batch.iter().map(|write| apply(self, node, write)).collect();
        self.sync().and(answers)
    }

    pub(super) fn import(&mut self, archives: &[Archive]) -> Result<Vec<bool>, StoreError> {
        let answers = restore(self, archives);
        self.sync().and(answers)
    }

    /// Done even after a fault, since the writes before it can already be read.
    fn sync(&mut self) -> Result<(), StoreError> {
        self.database.sync().inspect_err(|error| self.broken = Some(error.clone()))
    }
}

/// A tree, with what the keys say of it.
struct CachedTree {
    tree: TreeRecord,
    facets: Option<Facets>,
    updated: Timestamp,
}

impl Tables for Trees {
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError> {
        let cached = |tree: TreeRecord| CachedTree { facets: Some(Facets::of(&tree)), updated: tree.updated, tree };
        let found = self.cache.get_or_load(session, || Ok(self.database.load(session)?.map(cached)))?;
        Ok(found.map(|cached| &mut cached.tree))
    }

    fn insert(&mut self, session: &SessionId, tree: TreeRecord) {
        self.cache.insert(session, CachedTree { facets: None, updated: tree.updated, tree });
    }

    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError> {
        let Some(CachedTree { tree, facets, updated }) = self.cache.get(session) else { return Ok(()) };
        let (name, mut edits) = (session.as_str(), KeyEdits::default());
        if change.header || (change.entries.is_empty() && tree.updated != *updated) {
            self.database.put_header(session, facets.as_ref(), tree, &mut edits)?;
        }
        for entries in change.entries.chunks(record::ENTRIES_PER_RECORD) {
            put_entries(name, entries, tree.updated, &mut edits)?;
        }
        for number in change.consumed.clone().into_iter().flatten() {
            self.database.remove(&key(MAIL, name, &[number]), &mut edits)?;
        }
        tree.newest_messages(change.posted).iter().try_for_each(|item| put_message(name, item, &mut edits))?;
        change.once.iter().for_each(|run| edits.mark(key(ONCE, name, &[run.0]), true));
        self.database.apply(edits);
        (*facets, *updated) = (Some(Facets::of(tree)), tree.updated);
        // A tree that nobody holds may never be written again.
        if tree.owner.is_none() {
            self.cache.remove(session);
        }
        Ok(())
    }

    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError> {
        self.cache.remove(session);
        let (before, mut edits) = (self.database.load(session)?.as_ref().map(Facets::of), KeyEdits::default());
        index::update(session, before.as_ref(), None, |key, present| edits.mark(key, present));
        for kind in [HEADER, JOURNAL, MAIL, ONCE] {
            self.database.clear(key(kind, session.as_str(), &[]), &mut edits)?;
        }
        self.database.apply(edits);
        Ok(())
    }

    fn was_posted(&mut self, session: &SessionId, run: RunId) -> Result<bool, StoreError> {
        self.database.contains(&key(ONCE, session.as_str(), &[run.0]))
    }

    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError> {
        Ok(self.nodes.is_alive(node))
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

impl SledDatabase {
    fn put_header(
        &self,
        session: &SessionId,
        before: Option<&Facets>,
        tree: &TreeRecord,
        edits: &mut KeyEdits,
    ) -> Result<(), StoreError> {
        let TreeRecord { created, updated, position, posted, last_posted, owner, .. } = *tree;
        let (mail, summary) = (tree.inbox.len() as u64, Cow::Borrowed(&tree.summary));
        let key = key(HEADER, session.as_str(), &[]);
        if before.is_some() {
            // The old header may have had more pieces.
            self.remove(&key, edits)?;
        }
        edits.put(
            &key,
            &record::encode(&TreeHeader { created, updated, position, mail, posted, last_posted, owner, summary })?,
        );
        index::update(session, before, Some(&Facets::of(tree)), |key, present| edits.mark(key, present));
        Ok(())
    }

    fn value(&self, kind: u8, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let (start, end) = span(kind, name);
        Ok(self.values(start, end).next().transpose()?.map(|(_, value)| value))
    }

    /// The tree's header, brought up to its last commit.
    fn header(&self, session: &SessionId) -> Result<Option<TreeHeader<'static>>, StoreError> {
        let Some(bytes) = self.value(HEADER, session.as_str())? else { return Ok(None) };
        let mut header: TreeHeader<'_> = record::decode(&bytes, session, "standing")?;
        let (start, end) = span(JOURNAL, session.as_str());
        let offset = start.len();
        if let Some(last) = self.keys(start, end).next_back().transpose()? {
            header.position = header.position.max(number_in(&last, offset)?);
            header.updated = header.updated.max(Timestamp(number_in(&last, offset + 8)?));
        }
        Ok(Some(header))
    }

    fn load(&self, session: &SessionId) -> Result<Option<TreeRecord>, StoreError> {
        let Some(header) = self.header(session)? else { return Ok(None) };
        let TreeHeader { created, updated, position, mail, posted, last_posted, owner, summary } = header;
        let (start, end) = span(MAIL, session.as_str());
        let messages = self.values(start, end).map(|value| Ok(value?.1)).collect::<Result<Vec<_>, StoreError>>()?;
        let inbox = record::inbox(session, &messages, mail, posted)?;
        Ok(Some(TreeRecord {
            created,
            updated,
            position,
            posted,
            last_posted,
            owner,
            summary: summary.into_owned(),
            inbox,
        }))
    }

    pub(super) fn entries(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let mut page = Page::new(session, after, limit, self.header(session)?.map_or(0, |header| header.position));
        let (_, end) = span(JOURNAL, session.as_str());
        let mut records = self.values(key(JOURNAL, session.as_str(), &[after.saturating_add(1)]), end);
        while !page.is_full()
            && let Some((_, record)) = records.next().transpose()?
        {
            page.add(&record)?;
        }
        page.finish()
    }

    pub(super) fn setting(&self, name: &str) -> Result<Option<String>, StoreError> {
        self.value(SETTING, name)?.map(|bytes| Ok(decode_setting(&bytes)?.1)).transpose()
    }

    pub(super) fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.values(vec![SETTING], vec![SETTING + 1]).map(|value| decode_setting(&value?.1)).collect()
    }

    pub(super) fn export(&self, session: &SessionId, nodes: &Liveness) -> Result<Option<Archive>, StoreError> {
        let Some(tree) = self.load(session)? else { return Ok(None) };
        let (start, end) = span(ONCE, session.as_str());
        let offset = start.len();
        let once = self.keys(start, end).map(|key| number_in(&key?, offset).map(RunId)).collect::<Result<_, _>>()?;
        let in_use = tree.holder().is_some_and(|node| nodes.is_alive(node));
        Ok(Some(tree.archive(session, self.entries(session, 0, usize::MAX)?, once, in_use)))
    }
}

fn put_entries(name: &str, entries: &[Arc<Entry>], updated: Timestamp, edits: &mut KeyEdits) -> Result<(), StoreError> {
    if let Some(last) = entries.last() {
        edits.put(&key(JOURNAL, name, &[last.position, updated.0]), &record::encode(entries)?);
    }
    Ok(())
}

fn put_message(name: &str, mail: &InboxItem, edits: &mut KeyEdits) -> Result<(), StoreError> {
    record::encode(&mail.message).map(|message| edits.put(&key(MAIL, name, &[mail.number]), &message))
}

fn decode_setting(bytes: &[u8]) -> Result<(String, String), StoreError> {
    record::parse(bytes).map_err(|fault| StoreError::Damaged(format!("a setting {fault}")))
}

impl KeyIndex for Trees {
    fn keys(&self, start: Key, end: Key) -> impl DoubleEndedIterator<Item = Result<impl AsRef<[u8]>, StoreError>> {
        self.database.keys(start, end)
    }

    fn head(&self, session: &SessionId) -> Result<Option<Head>, StoreError> {
        Ok(self.database.header(session)?.map(
            |TreeHeader { created, updated, position, mail, last_posted, summary, .. }| Head {
                session: session.clone(),
                created,
                updated,
                position,
                unread: mail,
                last_posted,
                summary: summary.into_owned(),
            },
        ))
    }

    fn is_alive(&self, node: NodeId) -> bool {
        self.nodes.is_alive(node)
    }
}
