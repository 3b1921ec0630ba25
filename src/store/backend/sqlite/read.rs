//! Queries.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use rusqlite::types::{Assign, FromSql};
use rusqlite::{Row, ToSql, params_from_iter};

use super::database::Database;
use crate::journal::{Entry, READER};
use crate::store::head::Narrowest;
use crate::store::support::index::earliest;
use crate::store::support::record::{self, Page};
use crate::store::support::sql::{Param, SqlFilter, clamped, signed, unsigned, usage_statement};
use crate::store::{
    Archive, Head, Label, LabelKey, Lease, NodeId, Posted, Query, StoreError, TreeRecord, UsageKey, UsageQuery,
};
use crate::{RunId, SessionId, Timestamp, Usage};

const LONGEST_WALK: usize = 512;

/// A tree, and where its rows are.
pub(super) struct Stored {
    /// Its row in `trees`, or 0 before it has one.
    pub(super) id: i64,
    pub(super) last_commit: i64,
    pub(super) tree: TreeRecord,
}

/// A row of `trees` with its tip.
struct TreeRow {
    head: Head,
    id: i64,
    posted: u64,
    holder: Option<(NodeId, Lease)>,
    is_owned: bool,
    last_commit: i64,
}

/// The start of a query for [`TreeRow`]s.
const SELECT_TREES: &str = "SELECT session, id, created, mail, posted, last_posted, node, lease, standing, position,
    updated, last_commit, agent, owner, owned, cut FROM trees";

impl TreeRow {
    /// A tree is set aside if any of its columns cannot be read, so that it can still be listed and deleted.
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let is_whole = Cell::new(true);
        fn column<T: FromSql + Default>(row: &Row<'_>, index: usize, is_whole: &Cell<bool>) -> T {
            row.get(index).inspect_err(|_| is_whole.set(false)).unwrap_or_default()
        }
        let number = |index| unsigned(column(row, index, &is_whole));
        let optional = |index| column::<Option<i64>>(row, index, &is_whole).map(unsigned);
        let (session, created) = (session(row)?, Timestamp(number(2)));
        let updated = Timestamp(number(10)).max(created);
        let stored = row.get_ref(8)?.as_bytes().unwrap_or_default();
        let mut head = Head {
            summary: record::summary(stored, &session, row.get_ref(12)?.as_str().unwrap_or_default(), updated),
            session,
            created,
            updated,
            position: number(9),
            cut: number(15),
            user: column(row, 13, &is_whole),
            unread: number(3),
            last_posted: optional(5).map(RunId),
        };
        let holder = optional(6).map(NodeId).zip(optional(7).map(Lease));
        let (posted, is_owned, last_commit) = (number(4), column(row, 14, &is_whole), column(row, 11, &is_whole));
        if !is_whole.get() {
            head.summary.set_aside(format_args!("in session {:?}, part of its row is lost", head.session));
        }
        Ok(Self { head, id: row.get(1)?, posted, holder, is_owned, last_commit })
    }
}

fn session(row: &Row<'_>) -> rusqlite::Result<SessionId> {
    row.get::<_, Arc<str>>(0).map(SessionId::from_key)
}

impl ToSql for Param<'_> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        match *self {
            Self::Number(number) => number.to_sql(assign),
            Self::Name(name) => name.to_sql(assign),
        }
    }
}

impl Database {
    fn tree_row(&self, session: &SessionId) -> Result<Option<TreeRow>, StoreError> {
        static SQL: LazyLock<String> =
            LazyLock::new(|| format!("{SELECT_TREES} LEFT JOIN tips ON tree = id WHERE session = ?"));
        self.row(&SQL, [session.key()], TreeRow::read)
    }

    pub(super) fn load(&self, session: &SessionId) -> Result<Option<Stored>, StoreError> {
        let Some(TreeRow { head, id, posted, holder, is_owned, last_commit }) = self.tree_row(session)? else {
            return Ok(None);
        };
        let sql = "SELECT number, letter FROM mail WHERE tree = ? ORDER BY number";
        let read = |row: &Row<'_>| Ok((unsigned(row.get(0)?), row.get_ref(1)?.as_bytes().unwrap_or_default().to_vec()));
        let messages = if head.unread == 0 { Vec::new() } else { self.rows(sql, [id], read)? };
        Ok(Some(Stored {
            id,
            last_commit,
            tree: TreeRecord { holder, ..record::tree(head, posted, is_owned, &messages) },
        }))
    }

    /// The ids of the commits that hold entries above `after` and up to `end`, in order, and the id of the one before.
    pub(super) fn commits_between(
        &self,
        session: &SessionId,
        (tree, last_commit): (i64, i64),
        after: u64,
        end: u64,
    ) -> Result<(Vec<i64>, i64), StoreError> {
        let sql = "SELECT commit_id FROM marks WHERE tree = ? AND position >= ? ORDER BY position LIMIT 1";
        let mut next = self.row(sql, (tree, signed(end)), |row| row.get(0))?.unwrap_or(last_commit);
        // Requiring `previous < id` ends the walk even in a damaged chain.
        let sql = "SELECT after, previous FROM commits WHERE id = ? AND tree = ? AND previous < id";
        let mut ids = Vec::new();
        loop {
            let commit = self.row(sql, (next, tree), |row| Ok((unsigned(row.get(0)?), row.get(1)?)))?;
            let (begins_after, previous) = commit.ok_or_else(|| record::damaged(session, "its journal has a gap"))?;
            ids.extend((begins_after < end).then_some(next));
            if begins_after <= after {
                ids.reverse();
                return Ok((ids, previous));
            }
            next = previous;
        }
    }

    pub(super) fn entries(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let sql = "SELECT id, cut, position, last_commit FROM trees LEFT JOIN tips ON tree = id WHERE session = ?";
        let Some(tip) = self.row(sql, [session.key()], |row| Ok(<(i64, i64, i64, i64)>::try_from(row)))? else {
            return Ok(Vec::new());
        };
        let (id, cut, position, last_commit) =
            tip.map_err(|_| record::damaged(session, "the end of its journal is lost"))?;
        let (cut, position) = (unsigned(cut), unsigned(position));
        // The chain is walked from the page's end, so a page that fills early must not make the walk long.
        let mut page = Page::new(session, after, limit.min(LONGEST_WALK), cut, position);
        if !page.is_full() {
            let mut ids = self.commits_between(session, (id, last_commit), page.reached, page.end)?.0.into_iter();
            while let Some(id) = ids.next().filter(|_| !page.is_full()) {
                let add = |row: &Row<'_>| Ok(page.add(row.get_ref(0)?.as_bytes()?));
                self.row("SELECT entries FROM commits WHERE id = ?", [id], add)?.transpose()?;
            }
        }
        page.finish()
    }

    pub(super) fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        sessions.iter().map(|session| Ok(self.tree_row(session)?.map(|row| row.head))).collect()
    }

    pub(super) fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        let index = match query.narrowest() {
            Narrowest::Problem => "trees_with_problem",
            Narrowest::User(_) => "trees_by_owner",
            Narrowest::Pending => "trees_pending",
            Narrowest::Status(_) => "trees_by_status",
            Narrowest::Instances(_) => "trees_instances",
            Narrowest::Tenant(_) => "trees_by_tenant",
            Narrowest::Age => "trees_by_age",
        };
        let SqlFilter { sql, mut params } = SqlFilter::of_listing(query);
        params.push(Param::Number(clamped(query.limit)));
        let sql = format!(
            "{SELECT_TREES} INDEXED BY {index} LEFT JOIN tips ON tree = id WHERE {sql}
             ORDER BY created DESC, session DESC LIMIT ${}",
            params.len()
        );
        self.rows(&sql, params_from_iter(params), |row| Ok(TreeRow::read(row)?.head))
    }

    pub(super) fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        let sql = "SELECT session, due FROM trees INDEXED BY trees_due
                   WHERE due IS NOT NULL AND agent = ? AND reader <= ? ORDER BY due LIMIT ?";
        let read = |row: &Row<'_>| Ok((Timestamp(unsigned(row.get(1)?)), session(row)?));
        let found = agents.iter().map(|agent| self.rows(sql, (&**agent, READER, clamped(limit)), read));
        Ok(earliest(found.collect::<Result<Vec<_>, _>>()?.concat(), limit))
    }

    pub(super) fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        let sql = "SELECT session, position FROM labels WHERE key = ? AND (session, position) > (?, ?)
                   ORDER BY session, position LIMIT ?";
        let (name, position) = after.map_or(("", 0), |(session, position)| (session.key(), signed(*position)));
        self.rows(sql, (key.0, name, position, clamped(limit)), |row| Ok((session(row)?, unsigned(row.get(1)?))))
    }

    pub(super) fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        let SqlFilter { sql, params } = usage_statement(query, "usage", "''");
        let read = |row: &Row<'_>| {
            let key =
                UsageKey::new(row.get(0)?, Timestamp(unsigned(row.get(1)?)), row.get(2)?, row.get(3)?, row.get(4)?);
            Ok((key, Usage::from_counts(std::array::from_fn(|count| row.get(5 + count).map_or(0, unsigned)))))
        };
        self.rows(&sql, params_from_iter(params), read).map(BTreeMap::from_iter)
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
                   WHERE work AND node IS ? AND agent = ? AND reader <= ? ORDER BY created, session LIMIT ?";
        let mut found = Vec::new();
        for holder in holders {
            for agent in agents {
                found.extend(self.rows(sql, (holder, &**agent, READER, clamped(limit)), |row| {
                    Ok((unsigned(row.get(1)?), session(row)?))
                })?);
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
        let sql = "SELECT run, coalesce(asked, run), coalesce(at, ?2) FROM once WHERE tree = ?1";
        let once = self.rows(sql, (id, signed(Timestamp::LATEST.0)), |row| {
            let number = |column: usize| row.get(column).map(unsigned);
            Ok(Posted { key: number(0)?, run: RunId(number(1)?), at: Timestamp(number(2)?) })
        })?;
        let label = |row: &Row<'_>| Ok(Label { key: LabelKey(row.get(0)?), position: unsigned(row.get(1)?) });
        let labels = self.rows("SELECT key, position FROM labels WHERE session = ?", [session.key()], label)?;
        let in_use = tree.holder().map_or(Ok(false), |node| self.is_alive(node))?;
        let entries = record::all_pages(|after| self.entries(session, after, usize::MAX))?;
        Ok(Some(tree.archive(session, entries, once, labels, in_use)))
    }
}
