//! Queries.

use std::collections::BTreeMap;
use std::sync::Arc;

use rusqlite::Row;

use super::database::Database;
use crate::journal::Entry;
use crate::store::support::record::{self, Page};
use crate::store::support::sql::{clamped, signed, unsigned};
use crate::store::{Archive, Head, Lease, NodeId, Query, StoreError, TreeRecord};
use crate::{RunId, SessionId, Timestamp};

/// A tree, and where its rows are.
pub(super) struct Stored {
    /// Its row in `trees`, or 0 before it has one.
    pub(super) id: i64,
    pub(super) last_commit: i64,
    pub(super) tree: TreeRecord,
}

/// A row of `trees` with its tip.
struct TreeRow {
    session: SessionId,
    id: i64,
    created: Timestamp,
    mail: u64,
    posted: u64,
    last_posted: Option<RunId>,
    owner: Option<(NodeId, Lease)>,
    summary: Vec<u8>,
    position: u64,
    updated: Timestamp,
    last_commit: i64,
}

/// The query for [`TreeRow`]s. A lost tip gives nulls, which are reported as damage.
macro_rules! select_trees {
    ($($rest:literal),+) => {
        concat!(
            "SELECT session, id, created, mail, posted, last_posted, node, lease, standing, position, updated, last_commit
             FROM trees ", $($rest),+
        )
    };
}

impl TreeRow {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let number = |column: usize| row.get(column).map(unsigned);
        let optional = |column: usize| row.get(column).map(|value: Option<i64>| value.map(unsigned));
        Ok(Self {
            session: row.get::<_, String>(0)?.into(),
            id: row.get(1)?,
            created: Timestamp(number(2)?),
            mail: number(3)?,
            posted: number(4)?,
            last_posted: optional(5)?.map(RunId),
            owner: optional(6)?.map(NodeId).zip(optional(7)?.map(Lease)),
            summary: row.get(8)?,
            position: number(9)?,
            updated: Timestamp(number(10)?),
            last_commit: row.get(11)?,
        })
    }

    fn head(self) -> Result<Head, StoreError> {
        let Self { session, created, updated, position, mail, last_posted, .. } = self;
        let summary = record::decode(&self.summary, &session, "standing")?;
        Ok(Head { session, created, updated, position, unread: mail, last_posted, summary })
    }
}

fn session(row: &Row<'_>) -> rusqlite::Result<SessionId> {
    row.get::<_, String>(0).map(SessionId::from)
}

impl Database {
    fn tree_row(&self, session: &SessionId) -> Result<Option<TreeRow>, StoreError> {
        self.row(select_trees!("LEFT JOIN tips ON tree = id WHERE session = ?"), [session.as_str()], TreeRow::read)
    }

    pub(super) fn load(&self, session: &SessionId) -> Result<Option<Stored>, StoreError> {
        let Some(row) = self.tree_row(session)? else { return Ok(None) };
        let messages = match row.mail {
            0 => Vec::new(),
            _ => self.rows("SELECT letter FROM mail WHERE tree = ? ORDER BY number", [row.id], |row| row.get(0))?,
        };
        let tree = TreeRecord {
            created: row.created,
            updated: row.updated,
            position: row.position,
            posted: row.posted,
            last_posted: row.last_posted,
            owner: row.owner,
            summary: record::decode(&row.summary, session, "standing")?,
            inbox: record::inbox(session, &messages, row.mail, row.posted)?,
        };
        Ok(Some(Stored { id: row.id, last_commit: row.last_commit, tree }))
    }

    pub(super) fn entries(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let Some(tree) = self.tree_row(session)? else { return Ok(Vec::new()) };
        let mut page = Page::new(session, after, limit, tree.position);
        if page.is_full() {
            return page.finish();
        }
        let end = signed(page.end);
        let sql = "SELECT commit_id FROM marks WHERE tree = ? AND position >= ? ORDER BY position LIMIT 1";
        let mut next = self.row(sql, (tree.id, end), |row| row.get(0))?.unwrap_or(tree.last_commit);

        // Walk back to the first commit wanted. Requiring `previous < id` ends the walk even in a damaged chain.
        let sql = "SELECT after, previous, CASE WHEN after < ? THEN entries END FROM commits
                   WHERE id = ? AND tree = ? AND previous < id";
        let read = |row: &Row<'_>| Ok((unsigned(row.get(0)?), row.get(1)?, row.get::<_, Option<Vec<u8>>>(2)?));
        let mut records = Vec::new();
        loop {
            let commit = self.row(sql, (end, next, tree.id), read)?;
            let (begins_after, previous, entries) =
                commit.ok_or_else(|| record::damaged(session, "its journal has a gap"))?;
            records.extend(entries);
            if begins_after <= after {
                break;
            }
            next = previous;
        }
        records.into_iter().rev().try_for_each(|record| page.add(&record))?;
        page.finish()
    }

    pub(super) fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        sessions.iter().map(|session| self.tree_row(session)?.map(TreeRow::head).transpose()).collect()
    }

    pub(super) fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        macro_rules! listing {
            ($index:literal, $filter:literal) => {
                select_trees!(
                    "INDEXED BY ",
                    $index,
                    " LEFT JOIN tips ON tree = id WHERE ",
                    $filter,
                    " AND (created, session) < (?2, ?3) AND coalesce(updated, 0) < ?4
                     ORDER BY created DESC, session DESC LIMIT ?5"
                )
            };
        }
        let sql = match query.status {
            _ if query.pending => listing!("trees_pending", "pending AND (?1 IS NULL OR status = ?1)"),
            Some(_) => listing!("trees_by_status", "status = ?1"),
            None => listing!("trees_by_age", "?1 IS NULL"),
        };
        let (created, session) = query.bound();
        let updated = query.updated_before.map_or(i64::MAX, |time| clamped(time.0));
        let params =
            (query.status.map(|status| status.as_str()), clamped(created.0), session, updated, clamped(query.limit));
        self.rows(sql, params, TreeRow::read)?.into_iter().map(TreeRow::head).collect()
    }

    pub(super) fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        // Hop from holder to holder, so that the trees of live nodes are never visited.
        let sql = "SELECT node FROM trees INDEXED BY trees_with_work WHERE work AND node >= ? ORDER BY node LIMIT 1";
        let mut holders = vec![None];
        let mut next = Some(i64::MIN);
        while let Some(from) = next
            && let Some(node) = self.row(sql, [from], |row| row.get(0))?
        {
            if !self.is_alive(NodeId(unsigned(node)))? {
                holders.push(Some(node));
            }
            next = node.checked_add(1);
        }

        let sql = "SELECT session, created FROM trees INDEXED BY trees_with_work
                   WHERE work AND node IS ? AND agent = ? ORDER BY created, session LIMIT ?";
        let mut found = Vec::new();
        for holder in holders {
            for agent in agents {
                found.extend(
                    self.rows(sql, (holder, &**agent, clamped(limit)), |row| {
                        Ok((unsigned(row.get(1)?), session(row)?))
                    })?,
                );
            }
        }
        Ok(crate::store::support::index::oldest(found, limit))
    }

    pub(super) fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        let sql = "SELECT session FROM trees INDEXED BY trees_held WHERE node = ? AND mail >= ?";
        self.rows(sql, (signed(node.0), only_unread), session)
    }

    pub(super) fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.row("SELECT value FROM settings WHERE key = ?", [key], |row| row.get(0))
    }

    pub(super) fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.rows("SELECT key, value FROM settings", [], |row| Ok((row.get(0)?, row.get(1)?))).map(BTreeMap::from_iter)
    }

    pub(super) fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let Some(Stored { id, tree, .. }) = self.load(session)? else { return Ok(None) };
        let once = self.rows("SELECT run FROM once WHERE tree = ?", [id], |row| Ok(RunId(unsigned(row.get(0)?))))?;
        let in_use = tree.holder().map_or(Ok(false), |node| self.is_alive(node))?;
        Ok(Some(tree.archive(session, self.entries(session, 0, usize::MAX)?, once, in_use)))
    }
}
