//! Batches of writes, each in one transaction.

use std::sync::Arc;

use super::database::Database;
use super::nodes::NodeLocks;
use super::read::Stored;
use crate::journal::Entry;
use crate::store::support::cache::Cache;
use crate::store::support::record;
use crate::store::support::sql::signed;
use crate::store::transition::{self, Facts, Tree};
use crate::store::{Archive, Commit, InboxItem, NodeId, Post, Receipt, Refusal, StoreError, Write};
use crate::{RunId, SessionId};

/// A commit is marked when it takes its journal past a multiple of this.
const ENTRIES_PER_MARK: u64 = 128;

/// The connection that writes, with what it remembers between batches.
pub(super) struct Writer {
    pub(super) database: Database,
    pub(super) locks: NodeLocks,
    cache: Cache<Stored>,
    /// SQLite's `data_version` as of the cache. It moves when another connection commits.
    cached_at: Option<i64>,
}

impl Writer {
    pub(super) fn new(database: Database) -> Self {
        Self { database, locks: NodeLocks::default(), cache: Cache::new(), cached_at: None }
    }

    pub(super) fn write(&mut self, node: NodeId, batch: &[Write]) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let Self { database, cache, cached_at, .. } = self;
        let answers = database.writing(|| {
            let version = database.row("PRAGMA data_version", [], |row| row.get(0))?;
            if version != *cached_at {
                cache.clear();
                // That other connection may be a newer greenroom, which has upgraded the store.
                database.check_format()?;
                *cached_at = version;
            }
            batch.iter().map(|write| database.write(cache, node, write)).collect()
        });
        answers.inspect_err(|_| cache.clear())
    }

    pub(super) fn import(&self, archives: &[Archive]) -> Result<Vec<bool>, StoreError> {
        archives.iter().try_for_each(Archive::check)?;
        self.database.writing(|| {
            self.database.check_format()?;
            archives.iter().map(|archive| self.database.import(archive)).collect()
        })
    }
}

impl Database {
    fn write(
        &self,
        cache: &mut Cache<Stored>,
        node: NodeId,
        write: &Write,
    ) -> Result<Result<Receipt, Refusal>, StoreError> {
        match write {
            Write::Post(Post { session, .. })
            | Write::Claim { session, .. }
            | Write::Commit(Commit { session, .. }) => {
                return self.change(cache, node, session, write);
            }
            Write::Prune { session, .. } => {
                let verdict = self.change(cache, node, session, write)?;
                let delete = |_| self.write(cache, node, &Write::Delete { session: session.clone() });
                return verdict.map_or_else(|refusal| Ok(Err(refusal)), delete);
            }
            Write::Delete { session } => {
                cache.take(session);
                self.delete(session)?;
            }
            Write::Set { key, value: Some(value) } => {
                self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, value))?
            }
            Write::Set { key, value: None } => self.execute("DELETE FROM settings WHERE key = ?", [key])?,
        }
        Ok(Ok(Receipt::default()))
    }

    fn change(
        &self,
        cache: &mut Cache<Stored>,
        node: NodeId,
        session: &SessionId,
        write: &Write,
    ) -> Result<Result<Receipt, Refusal>, StoreError> {
        let found = match cache.take(session) {
            Some(stored) => Some(stored),
            None => self.load(session)?.map(Box::new),
        };
        let create = || transition::create(write).map(|tree| Box::new(Stored { id: 0, last_commit: 0, tree }));
        let mut stored = match found.map_or_else(create, Ok) {
            Ok(stored) => stored,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let facts = Facts {
            rival_is_alive: transition::rival(&stored.tree, node, write)
                .map_or(Ok(false), |rival| self.is_alive(rival))?,
            posted_before: transition::once(write).map_or(Ok(false), |run| self.was_posted(stored.id, run))?,
        };
        let (receipt, change) = match stored.tree.apply(node, write, facts) {
            Ok(applied) => applied,
            Err(refusal) => return Ok(Err(refusal)),
        };

        if change.header {
            self.save_header(session, &mut stored)?;
        }
        self.append(&mut stored, change.entries)?;
        if !matches!(write, Write::Claim { .. }) {
            self.save_tip(&stored)?;
        }
        if let Some(numbers) = change.consumed {
            self.execute("DELETE FROM mail WHERE tree = ? AND number <= ?", (stored.id, signed(*numbers.end())))?;
        }
        if let Some(mail) = stored.tree.inbox.last().filter(|_| change.posted) {
            self.save_mail(stored.id, mail)?;
        }
        if let Some(run) = change.once {
            self.save_once(stored.id, run)?;
        }
        cache.put(session, stored);
        Ok(Ok(receipt))
    }

    fn import(&self, archive: &Archive) -> Result<bool, StoreError> {
        let session = &archive.head.session;
        if self.find(session)?.is_some() {
            return Ok(false);
        }
        let mut stored = Stored { id: 0, last_commit: 0, tree: Tree::restore(archive) };
        self.save_header(session, &mut stored)?;
        archive.entries.chunks(record::IMPORTED_TOGETHER).try_for_each(|entries| self.append(&mut stored, entries))?;
        self.save_tip(&stored)?;
        archive.mail.iter().try_for_each(|mail| self.save_mail(stored.id, mail))?;
        archive.once.iter().try_for_each(|run| self.save_once(stored.id, *run))?;
        Ok(true)
    }

    fn find(&self, session: &SessionId) -> Result<Option<i64>, StoreError> {
        self.row("SELECT id FROM trees WHERE session = ?", [session.as_str()], |row| row.get(0))
    }

    fn was_posted(&self, tree: i64, run: RunId) -> Result<bool, StoreError> {
        Ok(self.row("SELECT 1 FROM once WHERE tree = ? AND run = ?", (tree, signed(run.0)), |_| Ok(()))?.is_some())
    }

    fn save_header(&self, session: &SessionId, stored: &mut Stored) -> Result<(), StoreError> {
        let tree = &stored.tree;
        let summary = record::encode(&tree.summary)?;
        let columns = rusqlite::params![
            &*tree.summary.agent,
            tree.summary.status.as_str(),
            !tree.summary.pending.is_empty(),
            tree.has_work(),
            signed(tree.inbox.len() as u64),
            signed(tree.posted),
            tree.last_posted.map(|run| signed(run.0)),
            tree.owner.map(|(node, _)| signed(node.0)),
            tree.owner.map(|(_, lease)| signed(lease.0)),
            summary,
        ];
        if stored.id == 0 {
            let sql = "INSERT INTO trees VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
            stored.id =
                self.insert(sql, &*[rusqlite::params![session.as_str(), signed(tree.created.0)], columns].concat())?;
            return Ok(());
        }
        let sql =
            "UPDATE trees SET agent = ?, status = ?, pending = ?, work = ?, mail = ?, posted = ?, last_posted = ?,
                   node = ?, lease = ?, standing = ? WHERE id = ?";
        self.execute(sql, &*[columns, rusqlite::params![stored.id]].concat())
    }

    fn append(&self, stored: &mut Stored, entries: &[Arc<Entry>]) -> Result<(), StoreError> {
        let Some(end) = entries.last().map(|entry| entry.position) else { return Ok(()) };
        let after = end - entries.len() as u64;
        let commit = (stored.id, signed(after), stored.last_commit, record::encode(entries)?);
        stored.last_commit = self.insert("INSERT INTO commits VALUES (NULL, ?, ?, ?, ?)", commit)?;
        if after / ENTRIES_PER_MARK != end / ENTRIES_PER_MARK {
            self.execute("INSERT INTO marks VALUES (?, ?, ?)", (stored.id, signed(end), stored.last_commit))?;
        }
        Ok(())
    }

    fn save_tip(&self, Stored { id, last_commit, tree }: &Stored) -> Result<(), StoreError> {
        let tip = (id, signed(tree.position), signed(tree.updated.0), last_commit);
        self.execute("INSERT OR REPLACE INTO tips VALUES (?, ?, ?, ?)", tip)
    }

    fn save_mail(&self, tree: i64, mail: &InboxItem) -> Result<(), StoreError> {
        self.execute("INSERT INTO mail VALUES (?, ?, ?)", (tree, signed(mail.number), record::encode(&mail.message)?))
    }

    fn save_once(&self, tree: i64, run: RunId) -> Result<(), StoreError> {
        self.execute("INSERT OR IGNORE INTO once VALUES (?, ?)", (tree, signed(run.0)))
    }

    /// Decodes nothing, so that a damaged tree can be deleted.
    fn delete(&self, session: &SessionId) -> Result<(), StoreError> {
        let Some(id) = self.find(session)? else { return Ok(()) };
        let statements = [
            "WITH RECURSIVE chain (id) AS (
                 SELECT last_commit FROM tips WHERE tree = ?1
                 UNION SELECT previous FROM commits JOIN chain USING (id) WHERE tree = ?1
             ) DELETE FROM commits WHERE id IN chain AND tree = ?1",
            "DELETE FROM marks WHERE tree = ?",
            "DELETE FROM mail WHERE tree = ?",
            "DELETE FROM once WHERE tree = ?",
            "DELETE FROM tips WHERE tree = ?",
            "DELETE FROM trees WHERE id = ?",
        ];
        statements.into_iter().try_for_each(|sql| self.execute(sql, [id]))
    }
}
