//! Leaving nothing in the files of what was deleted.
//!
//! SQLite overwrites each row as it deletes it. A removal only lists its commits as garbage, so that a long journal
//! can be deleted a part at a time, on a full disk and between others' writes. Then the log is emptied of old pages.

use super::database::Database;
use super::writer::SqliteWriter;
use crate::SessionId;
use crate::store::StoreError;
use crate::store::support::sql::unsigned;

/// How much one transaction overwrites, counting a page for each row.
const SWEEP_BYTES: i64 = 8 << 20;
const ROW_BYTES: i64 = 4096;

impl Database {
    /// Lists commit `last` of a tree as garbage, with all those before it.
    pub(super) fn discard_commits(&self, tree: i64, last: i64) -> Result<(), StoreError> {
        let sql = "WITH RECURSIVE chain (id, previous) AS (
                       SELECT id, previous FROM commits WHERE id = ?2 AND tree = ?1
                       UNION SELECT c.id, c.previous FROM chain JOIN commits c ON c.id = chain.previous WHERE tree = ?1
                   ) INSERT OR IGNORE INTO garbage SELECT id FROM chain";
        self.execute(sql, (tree, last))?;
        self.execute("UPDATE upkeep SET removals = removals + 1", [])
    }

    /// Lists all of a tree's commits as garbage. It decodes nothing, since the tree may be damaged.
    pub(super) fn discard_journal(&self, session: &SessionId, tree: i64) -> Result<(), StoreError> {
        let sql = "SELECT last_commit, position, cut, problem FROM trees JOIN tips ON tree = id WHERE id = ?";
        let tip = self.row(sql, [tree], |row| Ok(<(i64, i64, i64, bool)>::try_from(row).ok()))?.flatten();
        let is_whole = tip.is_some_and(|(last, position, cut, has_problem)| {
            let chain = || self.commits_between(session, (tree, last), unsigned(cut), unsigned(i64::MAX));
            !has_problem && (position == 0 || chain().is_ok())
        });
        if !is_whole {
            // The chain may not lead to them all.
            self.execute("INSERT OR IGNORE INTO garbage SELECT id FROM commits WHERE tree = ?", [tree])?;
        }
        self.discard_commits(tree, tip.map_or(0, |(last, ..)| last))
    }

    /// The number of the last removal, unless it has been purged.
    pub(super) fn unpurged(&self) -> Result<Option<i64>, StoreError> {
        self.row("SELECT removals FROM upkeep WHERE removals > purged", [], |row| row.get(0))
    }
}

impl SqliteWriter {
    /// Deletes some of the garbage, and says whether there may be more.
    pub(super) fn sweep(&mut self) -> Result<bool, StoreError> {
        let budget = self.database.room()?.map_or(SWEEP_BYTES, |room| SWEEP_BYTES.min(room.reserve / 4));
        self.upkeep(|database| {
            let sql = "SELECT commit_id, coalesce(octet_length(entries), 0) FROM garbage
                       LEFT JOIN commits ON id = commit_id ORDER BY commit_id LIMIT ?";
            let mut left = budget;
            for (id, bytes) in database.rows(sql, [budget / ROW_BYTES + 1], |row| <(i64, i64)>::try_from(row))? {
                database.execute("DELETE FROM commits WHERE id = ?", [id])?;
                database.execute("DELETE FROM garbage WHERE commit_id = ?", [id])?;
                left -= bytes + ROW_BYTES;
                if left <= 0 {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// Finishes the purge of the removals up to number `removal`, whose garbage has been swept.
    pub(super) fn finish_purge(&mut self, removal: i64) -> Result<(), StoreError> {
        if self.database.unpurged()?.is_none() {
            return Ok(());
        }
        let can_finish = self.database.number("SELECT must_vacuum FROM upkeep")? == 0 || self.vacuum(removal)?;
        let path = self.database.path.clone();
        if !self.database.checkpoint(true)? {
            return Err(StoreError::Unavailable(format!(
                "what was deleted stays in the files of {} until another process has finished reading it",
                path.display()
            )));
        }
        if !can_finish {
            return Err(StoreError::Full(format!(
                "what was deleted stays in {} until its disk has room for two copies of the rest",
                path.display()
            )));
        }
        self.upkeep(|database| database.execute("UPDATE upkeep SET purged = max(purged, ?)", [removal]))
    }

    /// Rewrites the whole database, and says whether there was room to.
    fn vacuum(&mut self, removal: i64) -> Result<bool, StoreError> {
        if !self.database.has_room_to_vacuum()? {
            return Ok(false);
        }
        let vacuumed = self.database.script("PRAGMA temp_store = FILE; VACUUM");
        self.database.script("PRAGMA temp_store = MEMORY").and(vacuumed)?;
        let done = "UPDATE upkeep SET must_vacuum = 0 WHERE removals = ?";
        self.upkeep(|database| database.execute(done, [removal])).map(|()| true)
    }
}
