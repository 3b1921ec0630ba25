//! What a batch of writes does to the tables.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::database::Database;
use super::read::Stored;
use crate::journal::Entry;
use crate::store::support::cache::Cache;
use crate::store::support::record;
use crate::store::support::sql::{add_counts, counts, signed, unsigned};
use crate::store::{InboxItem, Label, LabelKey, NodeId, Posted, StoreError, Tables, TreeChange, TreeRecord, UsageKey};
use crate::{RunId, SessionId, Timestamp, Usage};

/// A commit is marked when it takes its journal past a multiple of this.
const ENTRIES_PER_MARK: u64 = 128;

pub(super) struct SqliteTables<'a> {
    database: &'a Database,
    cache: &'a mut Cache<Stored>,
    /// Summed here, so that a batch writes each row of the ledger once.
    spent: BTreeMap<UsageKey, Usage>,
}

impl<'a> SqliteTables<'a> {
    /// Runs `work` inside the transaction that `database` has open.
    pub(super) fn run<T>(
        database: &'a Database,
        cache: &'a mut Cache<Stored>,
        work: impl FnOnce(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut tables = Self { database, cache, spent: BTreeMap::new() };
        let done = work(&mut tables)?;
        tables.spent.into_iter().try_for_each(|(key, usage)| database.spend(&key, usage)).map(|()| done)
    }
}

impl Tables for SqliteTables<'_> {
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError> {
        Ok(self.cache.get_or_load(session, || self.database.load(session))?.map(|stored| &mut stored.tree))
    }

    fn insert(&mut self, session: &SessionId, tree: TreeRecord) {
        self.cache.insert(session, Stored { id: 0, last_commit: 0, tree });
    }

    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError> {
        let (database, Some(stored)) = (self.database, self.cache.get(session)) else { return Ok(()) };
        if change.header {
            database.save_header(session, stored)?;
        }
        record::split(change.entries).try_for_each(|entries| database.append(stored, entries))?;
        database.save_tip(stored)?;
        if let Some(numbers) = &change.consumed {
            database.execute("DELETE FROM mail WHERE tree = ? AND number <= ?", (stored.id, signed(*numbers.end())))?;
        }
        stored
            .tree
            .newest_messages(change.posted)
            .iter()
            .try_for_each(|item| database.save_message(stored.id, item))?;
        for Posted { key, run, at } in &change.once {
            let row = (stored.id, signed(*key), signed(run.0), signed(at.0));
            database.execute("INSERT OR IGNORE INTO once VALUES (?, ?, ?, ?)", row)?;
        }
        for Label { key, position } in &change.labels {
            database
                .execute("INSERT OR IGNORE INTO labels VALUES (?, ?, ?)", (key.0, session.key(), signed(*position)))?;
        }
        if let Some((position, before)) = change.cut {
            database.cut(session, stored, position, before)?;
        }
        // A tree that nobody holds may never be written again.
        if stored.tree.holder.is_none() {
            self.cache.remove(session);
        }
        Ok(())
    }

    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError> {
        self.cache.remove(session);
        self.database.delete(session)
    }

    fn posted(&mut self, session: &SessionId, key: u64) -> Result<Option<RunId>, StoreError> {
        let sql = "SELECT coalesce(asked, run) FROM trees JOIN once ON tree = id WHERE session = ? AND run = ?";
        self.database.row(sql, (session.key(), signed(key)), |row| Ok(RunId(unsigned(row.get(0)?))))
    }

    fn count(&mut self, key: LabelKey) -> Result<u64, StoreError> {
        let count = self.database.row("SELECT count(*) FROM labels WHERE key = ?", [key.0], |row| row.get(0))?;
        Ok(count.map_or(0, unsigned))
    }

    fn spend(&mut self, key: &UsageKey, usage: Usage) {
        *self.spent.entry(key.clone()).or_default() += usage;
    }

    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError> {
        self.database.is_alive(node)
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, StoreError> {
        self.database.setting(key)
    }

    fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), StoreError> {
        match value {
            Some(value) => self.database.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (key, value)),
            None => {
                // The next purge then takes its value out of the log too.
                let sql =
                    "UPDATE upkeep SET removals = removals + 1 WHERE EXISTS (SELECT 1 FROM settings WHERE key = ?)";
                self.database.execute(sql, [key])?;
                self.database.execute("DELETE FROM settings WHERE key = ?", [key])
            }
        }
    }
}

impl Database {
    fn find(&self, session: &SessionId) -> Result<Option<i64>, StoreError> {
        self.row("SELECT id FROM trees WHERE session = ?", [session.key()], |row| row.get(0))
    }

    fn save_header(&self, session: &SessionId, stored: &mut Stored) -> Result<(), StoreError> {
        let tree = &stored.tree;
        let summary = record::encode(&tree.summary)?;
        let columns = rusqlite::params![
            &*tree.summary.agent,
            tree.summary.status.as_str(),
            !tree.summary.pending.is_empty(),
            tree.needs_owner(),
            signed(tree.inbox.len() as u64),
            signed(tree.posted),
            tree.last_posted.map(|run| signed(run.0)),
            tree.holder.map(|(node, _)| signed(node.0)),
            tree.holder.map(|(_, lease)| signed(lease.0)),
            summary,
            tree.user,
            tree.is_owned,
            tree.summary.problem.is_some(),
            tree.due().map(|due| signed(due.0)),
            signed(tree.cut),
            tree.summary.reader,
        ];
        if stored.id == 0 {
            let sql =
                "INSERT INTO trees (session, created, tenant, instance, agent, status, pending, work, mail, posted,
                           last_posted, node, lease, standing, owner, owned, problem, due, cut, reader)
                       VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
            let tenant = Some(session.tenant()).filter(|tenant| !tenant.is_empty());
            let fixed = rusqlite::params![session.key(), signed(tree.created.0), tenant, session.instance().is_some()];
            stored.id = self.insert(sql, &*[fixed, columns].concat())?;
            return Ok(());
        }
        let sql =
            "UPDATE trees SET agent = ?, status = ?, pending = ?, work = ?, mail = ?, posted = ?, last_posted = ?,
                   node = ?, lease = ?, standing = ?, owner = ?, owned = ?, problem = ?, due = ?, cut = ?, reader = ? WHERE id = ?";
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
        let sql = "INSERT INTO tips VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET position = ?2, updated = ?3, last_commit = ?4";
        self.execute(sql, tip)
    }

    fn save_message(&self, tree: i64, mail: &InboxItem) -> Result<(), StoreError> {
        self.execute("INSERT INTO mail VALUES (?, ?, ?)", (tree, signed(mail.number), record::encode_message(mail)?))
    }

    fn spend(&self, UsageKey { tenant, time, user, agent, model }: &UsageKey, usage: Usage) -> Result<(), StoreError> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            format!(
                "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT {}",
                add_counts("usage")
            )
        });
        let [a, b, c, d, e, f, g, h] = counts(usage);
        self.execute(&SQL, (tenant, signed(time.0), user, agent, model, a, b, c, d, e, f, g, h))
    }

    fn cut(&self, session: &SessionId, stored: &Stored, position: u64, before: Timestamp) -> Result<(), StoreError> {
        let (_, last) = self.commits_between(session, (stored.id, stored.last_commit), position, position + 1)?;
        self.discard_commits(stored.id, last)?;
        self.execute("DELETE FROM marks WHERE tree = ? AND position <= ?", (stored.id, signed(position)))?;
        self.execute("DELETE FROM once WHERE tree = ? AND at < ?", (stored.id, signed(before.0)))?;
        self.execute(
            "DELETE FROM labels WHERE session = ? AND position BETWEEN 1 AND ?",
            (session.key(), signed(position)),
        )
    }

    /// Decodes nothing, so that a damaged tree can be deleted.
    fn delete(&self, session: &SessionId) -> Result<(), StoreError> {
        let Some(id) = self.find(session)? else { return Ok(()) };
        self.discard_journal(session, id)?;
        self.execute("DELETE FROM labels WHERE session = ?", [session.key()])?;
        let statements = [
            "DELETE FROM marks WHERE tree = ?",
            "DELETE FROM mail WHERE tree = ?",
            "DELETE FROM once WHERE tree = ?",
            "DELETE FROM tips WHERE tree = ?",
            "DELETE FROM trees WHERE id = ?",
        ];
        statements.into_iter().try_for_each(|sql| self.execute(sql, [id]))
    }
}
