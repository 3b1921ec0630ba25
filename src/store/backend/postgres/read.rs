//! Queries, each one round trip.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use deadpool_postgres::ClientWrapper;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::journal::Entry;
use crate::store::support::record::{self, Page};
use crate::store::support::sql::{clamped, signed, unsigned};
use crate::store::{Archive, Head, Lease, NodeId, Query, StoreError, TreeRecord};
use crate::{RunId, SessionId, Timestamp};

/// Trees with their mail, their holder's health and those of the run ids `$2` (or all, if null) that they have had.
pub(super) const LOAD: &str = "
    SELECT t.*,
        ARRAY(SELECT letter FROM greenroom_mail WHERE session = t.session AND t.mail > 0 ORDER BY number) AS letters,
        ARRAY(SELECT run FROM greenroom_once WHERE session = t.session AND run = ANY($2::bigint[])
            UNION ALL SELECT run FROM greenroom_once WHERE session = t.session AND $2 IS NULL) AS once,
        EXISTS (SELECT FROM greenroom_nodes WHERE id = t.node AND expires > statement_timestamp()) AS alive
    FROM greenroom_trees t WHERE session = ANY($1) AND standing IS NOT NULL";

/// A row of [`LOAD`].
pub(super) struct LoadedTree {
    pub(super) tree: TreeRecord,
    pub(super) once: HashSet<RunId>,
    pub(super) holder_is_alive: bool,
}

impl LoadedTree {
    pub(super) fn read(row: &Row) -> Result<Self, StoreError> {
        let Head { session, created, updated, position, unread, last_posted, summary } = head(row)?;
        let posted = number(row, "posted")?;
        let inbox = record::inbox(&session, &row.try_get::<_, Vec<Vec<u8>>>("letters")?, unread, posted)?;
        let owner = optional(row, "node")?.map(NodeId).zip(optional(row, "lease")?.map(Lease));
        Ok(Self {
            tree: TreeRecord { created, updated, position, posted, last_posted, owner, summary, inbox },
            once: row.try_get::<_, Vec<i64>>("once")?.into_iter().map(|run| RunId(unsigned(run))).collect(),
            holder_is_alive: row.try_get("alive")?,
        })
    }
}

fn number(row: &Row, column: &str) -> Result<u64, StoreError> {
    Ok(unsigned(row.try_get(column)?))
}

fn optional(row: &Row, column: &str) -> Result<Option<u64>, StoreError> {
    Ok(row.try_get::<_, Option<i64>>(column)?.map(unsigned))
}

fn text(row: &Row, column: &str) -> Result<String, StoreError> {
    String::from_utf8(row.try_get(column)?).map_err(|_| StoreError::Damaged(format!("a {column} is not UTF-8")))
}

pub(super) fn session(row: &Row) -> Result<SessionId, StoreError> {
    text(row, "session").map(SessionId::from)
}

pub(super) fn bytes(session: &SessionId) -> &[u8] {
    session.as_str().as_bytes()
}

fn head(row: &Row) -> Result<Head, StoreError> {
    let session = session(row)?;
    Ok(Head {
        created: Timestamp(number(row, "created")?),
        updated: Timestamp(number(row, "updated")?),
        position: number(row, "position")?,
        unread: number(row, "mail")?,
        last_posted: optional(row, "last_posted")?.map(RunId),
        summary: record::decode(row.try_get("standing")?, &session, "standing")?,
        session,
    })
}

pub(super) async fn rows(
    client: &ClientWrapper,
    sql: &str,
    params: &[&(dyn ToSql + Sync)],
) -> Result<Vec<Row>, StoreError> {
    Ok(client.query(&client.prepare_cached(sql).await?, params).await?)
}

pub(super) async fn entries(
    client: &ClientWrapper,
    session: &SessionId,
    after: u64,
    limit: usize,
) -> Result<Vec<Arc<Entry>>, StoreError> {
    let sql = "
        SELECT t.position, c.entries FROM greenroom_trees t
        LEFT JOIN greenroom_commits c ON c.session = $1 AND c.position > $2 AND c.position <= coalesce(
            (SELECT min(position) FROM greenroom_commits WHERE session = $1 AND position >= $3), $3)
        WHERE t.session = $1 ORDER BY c.position";
    let rows =
        rows(client, sql, &[&bytes(session), &clamped(after), &clamped(after.saturating_add(limit as u64))]).await?;
    let mut page = Page::new(session, after, limit, rows.first().map_or(Ok(0), |row| number(row, "position"))?);
    for row in &rows {
        row.try_get::<_, Option<&[u8]>>("entries")?.map_or(Ok(()), |record| page.add(record))?;
    }
    page.finish()
}

pub(super) async fn heads(client: &ClientWrapper, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
    let names: Vec<_> = sessions.iter().map(bytes).collect();
    let rows = rows(client, "SELECT * FROM greenroom_trees WHERE session = ANY($1)", &[&names]).await?;
    let found = rows.iter().map(|row| Ok((session(row)?, row))).collect::<Result<BTreeMap<_, _>, StoreError>>()?;
    sessions.iter().map(|session| found.get(session).copied().map(head).transpose()).collect()
}

pub(super) async fn list(client: &ClientWrapper, query: &Query) -> Result<Vec<Head>, StoreError> {
    let filter = match query.status {
        _ if query.pending => "pending AND ($1::text IS NULL OR status = $1)",
        Some(_) => "status = $1",
        None => "$1::text IS NULL",
    };
    let sql = format!(
        "SELECT * FROM greenroom_trees WHERE {filter} AND (created, session) < ($2, $3) AND updated < $4
         ORDER BY created DESC, session DESC LIMIT $5"
    );
    let status = query.status.map(|status| status.as_str());
    let (created, session) = query.bound();
    let updated = query.updated_before.map_or(i64::MAX, |time| clamped(time.0));
    rows(client, &sql, &[&status, &clamped(created.0), &session.as_bytes(), &updated, &clamped(query.limit)])
        .await?
        .iter()
        .map(head)
        .collect()
}

pub(super) async fn runnable(
    client: &ClientWrapper,
    agents: &[Arc<str>],
    limit: usize,
) -> Result<Vec<SessionId>, StoreError> {
    // `holders` hops from node to node, so that the trees of live ones are never visited.
    let sql = "
        WITH RECURSIVE holders (node) AS (
            SELECT min(node) FROM greenroom_trees WHERE work AND node IS NOT NULL
            UNION ALL
            SELECT (SELECT min(node) FROM greenroom_trees WHERE work AND node > h.node) FROM holders h WHERE h.node IS NOT NULL
        ), dead AS MATERIALIZED (
            SELECT node FROM holders WHERE node IS NOT NULL
            AND NOT EXISTS (SELECT FROM greenroom_nodes WHERE id = node AND expires > statement_timestamp())
        ), agents (name) AS (SELECT DISTINCT unnest($1::bytea[]))
        SELECT t.* FROM agents, LATERAL (
            SELECT created, session FROM greenroom_trees WHERE work AND node IS NULL AND agent = name ORDER BY created LIMIT $2
        ) t
        UNION ALL
        SELECT t.* FROM dead, agents, LATERAL (
            SELECT created, session FROM greenroom_trees WHERE work AND node = dead.node AND agent = name ORDER BY created LIMIT $2
        ) t
        ORDER BY created, session LIMIT $2";
    let agents: Vec<_> = agents.iter().map(|agent| agent.as_bytes()).collect();
    rows(client, sql, &[&agents, &clamped(limit)]).await?.iter().map(session).collect()
}

pub(super) async fn held(
    client: &ClientWrapper,
    node: NodeId,
    only_unread: bool,
) -> Result<Vec<SessionId>, StoreError> {
    let sql = "SELECT session FROM greenroom_trees WHERE node = $1 AND mail >= $2";
    rows(client, sql, &[&signed(node.0), &i64::from(only_unread)]).await?.iter().map(session).collect()
}

pub(super) async fn setting(client: &ClientWrapper, key: &str) -> Result<Option<String>, StoreError> {
    let sql = "SELECT value FROM greenroom_settings WHERE sha256(key) = sha256($1) AND value IS NOT NULL";
    rows(client, sql, &[&key.as_bytes()]).await?.first().map(|row| text(row, "value")).transpose()
}

pub(super) async fn settings(client: &ClientWrapper) -> Result<BTreeMap<String, String>, StoreError> {
    let rows = rows(client, "SELECT key, value FROM greenroom_settings WHERE value IS NOT NULL", &[]).await?;
    rows.iter().map(|row| Ok((text(row, "key")?, text(row, "value")?))).collect()
}

pub(super) async fn export(client: &ClientWrapper, session: &SessionId) -> Result<Option<Archive>, StoreError> {
    client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let loaded = rows(client, LOAD, &[&vec![bytes(session)], &None::<Vec<i64>>])
        .await?
        .first()
        .map(LoadedTree::read)
        .transpose()?;
    let entries = entries(client, session, 0, usize::MAX).await?;
    client.batch_execute("COMMIT").await?;
    Ok(loaded
        .map(|loaded| loaded.tree.archive(session, entries, loaded.once.into_iter().collect(), loaded.holder_is_alive)))
}
