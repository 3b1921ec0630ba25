//! Trees as keys and values. The keys of `index` live beside these:
//!
//! | Key | Value |
//! |---|---|
//! | `t` session | the tree's [`TreeHeader`] |
//! | `j` session position updated | the entries of the commits that end at that position |
//! | `m` session number | a letter |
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
use crate::store::transition::{self, Facts, Tree};
use crate::store::{
    Archive, Commit, Head, InboxItem, Lease, NodeId, Post, Receipt, Refusal, StoreError, TreeSummary, Write,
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
    database: SledDatabase,
    /// Kept in memory only, so the nodes of earlier processes are dead.
    pub(super) nodes: Liveness,
    cache: Cache<Tree>,
    /// The fault that left memory ahead of the disk. Nothing that it says can be trusted after that.
    pub(super) broken: Option<StoreError>,
}

impl Trees {
    pub(super) fn new(database: SledDatabase) -> Self {
        Self { database, nodes: Liveness::default(), cache: Cache::new(), broken: None }
    }

    pub(super) fn write(&mut self, node: NodeId, batch: &[Write]) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let answers = batch.iter().map(|write| self.write_one(node, write)).collect();
        self.sync().and(answers)
    }

    pub(super) fn import(&mut self, archives: &[Archive]) -> Result<Vec<bool>, StoreError> {
        archives.iter().try_for_each(Archive::check)?;
        let answers = archives.iter().map(|archive| self.import_one(archive)).collect();
        self.sync().and(answers)
    }

    /// Done even after a fault, since the writes before it can already be read.
    fn sync(&mut self) -> Result<(), StoreError> {
        self.database.sync().inspect_err(|error| self.broken = Some(error.clone()))
    }

    fn write_one(&mut self, node: NodeId, write: &Write) -> Result<Result<Receipt, Refusal>, StoreError> {
        let mut edits = KeyEdits::default();
        match write {
            Write::Post(Post { session, .. })
            | Write::Claim { session, .. }
            | Write::Commit(Commit { session, .. }) => {
                return self.change(node, session, write);
            }
            Write::Prune { session, .. } => match self.change(node, session, write)? {
                Ok(_) => self.delete(session, &mut edits)?,
                refused => return Ok(refused),
            },
            Write::Delete { session } => self.delete(session, &mut edits)?,
            Write::Set { key: name, value } => {
                self.database.clear(key(SETTING, name, &[]), &mut edits)?;
                if let Some(value) = value {
                    edits.put(&key(SETTING, name, &[]), &record::encode(&(name, value))?);
                }
            }
        }
        self.database.apply(edits);
        Ok(Ok(Receipt::default()))
    }

    fn change(
        &mut self,
        node: NodeId,
        session: &SessionId,
        write: &Write,
    ) -> Result<Result<Receipt, Refusal>, StoreError> {
        let name = session.as_str();
        let found = match self.cache.take(session) {
            Some(tree) => Some(tree),
            None => self.load(session)?.map(Box::new),
        };
        let before = found.as_deref().map(Facets::of);
        let mut tree = match found.map_or_else(|| transition::create(write).map(Box::new), Ok) {
            Ok(tree) => tree,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let facts = Facts {
            rival_is_alive: transition::rival(&tree, node, write).is_some_and(|rival| self.nodes.is_alive(rival)),
            posted_before: transition::once(write)
                .map_or(Ok(false), |run| self.database.contains(&key(ONCE, name, &[run.0])))?,
        };
        let updated = tree.updated;
        let (receipt, change) = match tree.apply(node, write, facts) {
            Ok(applied) => applied,
            Err(refusal) => return Ok(Err(refusal)),
        };

        let mut edits = KeyEdits::default();
        if change.header || (change.entries.is_empty() && tree.updated != updated) {
            self.put_header(session, before.as_ref(), &tree, &mut edits)?;
        }
        put_entries(name, change.entries, tree.updated, &mut edits)?;
        for number in change.consumed.into_iter().flatten() {
            self.database.remove(&key(MAIL, name, &[number]), &mut edits)?;
        }
        if let Some(mail) = tree.inbox.last().filter(|_| change.posted) {
            put_mail(name, mail, &mut edits)?;
        }
        if let Some(run) = change.once {
            edits.mark(key(ONCE, name, &[run.0]), true);
        }
        self.database.apply(edits);
        self.cache.put(session, tree);
        Ok(Ok(receipt))
    }

    fn import_one(&mut self, archive: &Archive) -> Result<bool, StoreError> {
        let session = &archive.head.session;
        let name = session.as_str();
        if self.value(HEADER, name)?.is_some() {
            return Ok(false);
        }
        let mut edits = KeyEdits::default();
        self.put_header(session, None, &Tree::restore(archive), &mut edits)?;
        for entries in archive.entries.chunks(record::IMPORTED_TOGETHER) {
            put_entries(name, entries, archive.head.updated, &mut edits)?;
        }
        archive.mail.iter().try_for_each(|mail| put_mail(name, mail, &mut edits))?;
        archive.once.iter().for_each(|run| edits.mark(key(ONCE, name, &[run.0]), true));
        self.database.apply(edits);
        Ok(true)
    }

    fn delete(&mut self, session: &SessionId, edits: &mut KeyEdits) -> Result<(), StoreError> {
        self.cache.take(session);
        let before = self.load(session)?.as_ref().map(Facets::of);
        index::update(session, before.as_ref(), None, |key, present| edits.mark(key, present));
        [HEADER, JOURNAL, MAIL, ONCE]
            .into_iter()
            .try_for_each(|kind| self.database.clear(key(kind, session.as_str(), &[]), edits))
    }

    fn put_header(
        &self,
        session: &SessionId,
        before: Option<&Facets>,
        tree: &Tree,
        edits: &mut KeyEdits,
    ) -> Result<(), StoreError> {
        let Tree { created, updated, position, posted, last_posted, owner, .. } = *tree;
        let (mail, summary) = (tree.inbox.len() as u64, Cow::Borrowed(&tree.summary));
        let key = key(HEADER, session.as_str(), &[]);
        if before.is_some() {
            // The old header may have had more pieces.
            self.database.remove(&key, edits)?;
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
        Ok(self.database.values(start, end).next().transpose()?.map(|(_, value)| value))
    }

    /// The tree's header, brought up to its last commit.
    fn header(&self, session: &SessionId) -> Result<Option<TreeHeader<'static>>, StoreError> {
        let Some(bytes) = self.value(HEADER, session.as_str())? else { return Ok(None) };
        let mut header: TreeHeader<'_> = record::decode(&bytes, session, "standing")?;
        let (start, end) = span(JOURNAL, session.as_str());
        let offset = start.len();
        if let Some(last) = self.database.keys(start, end).next_back().transpose()? {
            header.position = header.position.max(number_in(&last, offset)?);
            header.updated = header.updated.max(Timestamp(number_in(&last, offset + 8)?));
        }
        Ok(Some(header))
    }

    fn load(&self, session: &SessionId) -> Result<Option<Tree>, StoreError> {
        let Some(header) = self.header(session)? else { return Ok(None) };
        let TreeHeader { created, updated, position, mail, posted, last_posted, owner, summary } = header;
        let (start, end) = span(MAIL, session.as_str());
        let messages =
            self.database.values(start, end).map(|value| Ok(value?.1)).collect::<Result<Vec<_>, StoreError>>()?;
        let inbox = record::inbox(session, &messages, mail, posted)?;
        Ok(Some(Tree { created, updated, position, posted, last_posted, owner, summary: summary.into_owned(), inbox }))
    }

    pub(super) fn entries(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let mut page = Page::new(session, after, limit, self.header(session)?.map_or(0, |header| header.position));
        let (_, end) = span(JOURNAL, session.as_str());
        let mut records = self.database.values(key(JOURNAL, session.as_str(), &[after.saturating_add(1)]), end);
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
        self.database.values(vec![SETTING], vec![SETTING + 1]).map(|value| decode_setting(&value?.1)).collect()
    }

    pub(super) fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let Some(tree) = self.load(session)? else { return Ok(None) };
        let (start, end) = span(ONCE, session.as_str());
        let offset = start.len();
        let once =
            self.database.keys(start, end).map(|key| number_in(&key?, offset).map(RunId)).collect::<Result<_, _>>()?;
        let in_use = tree.holder().is_some_and(|node| self.is_alive(node));
        Ok(Some(tree.archive(session, self.entries(session, 0, usize::MAX)?, once, in_use)))
    }
}

fn put_entries(name: &str, entries: &[Arc<Entry>], updated: Timestamp, edits: &mut KeyEdits) -> Result<(), StoreError> {
    if let Some(last) = entries.last() {
        edits.put(&key(JOURNAL, name, &[last.position, updated.0]), &record::encode(entries)?);
    }
    Ok(())
}

fn put_mail(name: &str, mail: &InboxItem, edits: &mut KeyEdits) -> Result<(), StoreError> {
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
        Ok(self.header(session)?.map(
            |TreeHeader { created, updated, position, mail, last_posted, summary, .. }| Head {
                session: session.clone(),
                created,
                updated,
                position,
                mail,
                last_posted,
                summary: summary.into_owned(),
            },
        ))
    }

    fn is_alive(&self, node: NodeId) -> bool {
        self.nodes.is_alive(node)
    }
}
