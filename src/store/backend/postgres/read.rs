//! Queries, each one round trip.

use std::collections::BTreeMap;
use std::sync::Arc;

use deadpool_postgres::ClientWrapper;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::journal::{Entry, READER};
use crate::store::support::record::{self, Page};
use crate::store::support::sql::{Param, SqlFilter, clamped, signed, unsigned, usage_statement};
use crate::store::{
    Archive, Head, LabelKey, Lease, NodeId, Posted, Query, StoreError, TreeRecord, UsageKey, UsageQuery,
};
use crate::{RunId, SessionId, Timestamp, Usage};

const LONGEST_PAGE: usize = 512;

/// Trees with their inboxes, their holder's health and the posts that they remember under the keys `$2`.
pub(super) const LOAD: &str = "
    SELECT t.*,
        ARRAY(SELECT number FROM greenroom_mail WHERE session = t.session AND t.mail > 0 ORDER BY number) AS numbers,
        ARRAY(SELECT letter FROM greenroom_mail WHERE session = t.session AND t.mail > 0 ORDER BY number) AS letters,
        ARRAY(SELECT unnest(ARRAY[run, coalesce(asked, run)]) FROM greenroom_once
            WHERE session = t.session AND run = ANY($2::bigint[])) AS once,
        EXISTS (SELECT FROM greenroom_nodes WHERE id = t.node AND expires > now()) AS alive
    FROM greenroom_trees t WHERE session = ANY($1) AND standing IS NOT NULL";

/// A row of [`LOAD`].
pub(super) struct LoadedTree {
    pub(super) tree: TreeRecord,
    pub(super) once: BTreeMap<u64, RunId>,
    pub(super) holder_is_alive: bool,
}

impl LoadedTree {
    pub(super) fn read(row: &Row) -> Result<Self, StoreError> {
        let numbers =
            |column| row.try_get::<_, Vec<i64>>(column).map(|all| Vec::from_iter(all.into_iter().map(unsigned)));
        let messages = Vec::from_iter(numbers("numbers")?.into_iter().zip(row.try_get::<_, Vec<Vec<u8>>>("letters")?));
        let tree = record::tree(head(row)?, number(row, "posted")?, row.try_get("owned")?, &messages);
        let holder = optional(row, "node")?.map(NodeId).zip(optional(row, "lease")?.map(Lease));
        let once = numbers("once")?.as_chunks().0.iter().map(|[key, run]| (*key, RunId(*run))).collect();
        Ok(Self { tree: TreeRecord { holder, ..tree }, once, holder_is_alive: row.try_get("alive")? })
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
    text(row, "session").map(SessionId::from_key)
}

pub(super) fn bytes(session: &SessionId) -> &[u8] {
    session.key().as_bytes()
}

fn name(bytes: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(bytes).into()
}

fn head(row: &Row) -> Result<Head, StoreError> {
    let (session, updated) = (session(row)?, Timestamp(number(row, "updated")?));
    let bytes = |column| row.try_get::<_, Option<&[u8]>>(column).map(Option::unwrap_or_default);
    Ok(Head {
        created: Timestamp(number(row, "created")?),
        updated,
        position: number(row, "position")?,
        cut: number(row, "cut")?,
        user: row.try_get::<_, Option<&[u8]>>("owner")?.map(name),
        unread: number(row, "mail")?,
        last_posted: optional(row, "last_posted")?.map(RunId),
        summary: record::summary(bytes("standing")?, &session, &name(bytes("agent")?), updated),
        session,
    })
}

async fn filtered(client: &ClientWrapper, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>, StoreError> {
    let boxed = params.iter().map(|param| match *param {
        Param::Number(number) => Box::new(number) as Box<dyn ToSql + Send + Sync>,
        Param::Name(name) => Box::new(name.as_bytes().to_vec()),
    });
    let boxed: Vec<_> = boxed.collect();
    rows(client, sql, &Vec::from_iter(boxed.iter().map(|param| &**param as _))).await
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
    // `octet_length` does not fetch a large value, so the records beyond the page cost little.
    let sql = "
        SELECT t.position, t.cut, c.entries FROM greenroom_trees t LEFT JOIN LATERAL (
            SELECT position, entries, sum(octet_length(entries)) OVER (ORDER BY position) - octet_length(entries) AS before
            FROM (SELECT * FROM greenroom_commits WHERE session = $1 AND position > greatest($2, t.cut)
                ORDER BY position LIMIT $3) next
        ) c ON c.before < $4::bigint
        WHERE t.session = $1 ORDER BY c.position";
    let limit = limit.min(LONGEST_PAGE);
    let rows =
        rows(client, sql, &[&bytes(session), &clamped(after), &clamped(limit), &clamped(record::PAGE_BYTES)]).await?;
    let bound = |column| rows.first().map_or(Ok(0), |row| number(row, column));
    let mut page = Page::new(session, after, limit, bound("cut")?, bound("position")?);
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
    let SqlFilter { sql, mut params } = SqlFilter::of_listing(query);
    params.push(Param::Number(clamped(query.limit)));
    let sql = format!(
        "SELECT * FROM greenroom_trees WHERE {sql} ORDER BY created DESC, session DESC LIMIT ${}",
        params.len()
    );
    filtered(client, &sql, &params).await?.iter().map(head).collect()
}

pub(super) async fn due(
    client: &ClientWrapper,
    agents: &[Arc<str>],
    limit: usize,
) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
    let sql = "
        SELECT t.* FROM (SELECT DISTINCT unnest($1::bytea[])) agents (name), LATERAL (
            SELECT due, session FROM greenroom_trees WHERE due IS NOT NULL AND agent = name AND reader <= $3
            ORDER BY due LIMIT $2
        ) t ORDER BY due, session LIMIT $2";
    let agents: Vec<_> = agents.iter().map(|agent| agent.as_bytes()).collect();
    let rows = rows(client, sql, &[&agents, &clamped(limit), &i64::from(READER)]).await?;
    rows.iter().map(|row| Ok((Timestamp(number(row, "due")?), session(row)?))).collect()
}

pub(super) async fn labelled(
    client: &ClientWrapper,
    key: LabelKey,
    after: Option<&(SessionId, u64)>,
    limit: usize,
) -> Result<Vec<(SessionId, u64)>, StoreError> {
    let sql = "SELECT session, position FROM greenroom_labels WHERE key = $1 AND (session, position) > ($2, $3)
               ORDER BY session, position LIMIT $4";
    let (name, position) = after.map_or((&[][..], 0), |(session, position)| (bytes(session), signed(*position)));
    let rows = rows(client, sql, &[&&key.0[..], &name, &position, &clamped(limit)]).await?;
    rows.iter().map(|row| Ok((session(row)?, number(row, "position")?))).collect()
}

pub(super) async fn usage(client: &ClientWrapper, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
    let SqlFilter { sql, params } = usage_statement(query, "greenroom_usage", "''::bytea");
    let read = |row: &Row| {
        let (name, time) = (|column: usize| row.try_get(column).map(name), Timestamp(unsigned(row.try_get(1)?)));
        let counts = std::array::from_fn(|count| row.try_get(5 + count).map_or(0, unsigned));
        Ok((UsageKey::new(name(0)?, time, name(2)?, name(3)?, name(4)?), Usage::from_counts(counts)))
    };
    filtered(client, &sql, &params).await?.iter().map(read).collect()
}

pub(super) async fn nodes(client: &ClientWrapper) -> Result<BTreeMap<NodeId, String>, StoreError> {
    let sql = "SELECT id, coalesce(about, '') AS about FROM greenroom_nodes WHERE expires > statement_timestamp()";
    rows(client, sql, &[]).await?.iter().map(|row| Ok((NodeId(number(row, "id")?), text(row, "about")?))).collect()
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
            SELECT created, session FROM greenroom_trees WHERE work AND node IS NULL AND agent = name AND reader <= $3
            ORDER BY created LIMIT $2
        ) t
        UNION ALL
        SELECT t.* FROM dead, agents, LATERAL (
            SELECT created, session FROM greenroom_trees WHERE work AND node = dead.node AND agent = name AND reader <= $3
            ORDER BY created LIMIT $2
        ) t
        ORDER BY created, session LIMIT $2";
    let agents: Vec<_> = agents.iter().map(|agent| agent.as_bytes()).collect();
    rows(client, sql, &[&agents, &clamped(limit), &i64::from(READER)]).await?.iter().map(session).collect()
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

/// The client must be in a transaction that reads one snapshot.
pub(super) async fn export(client: &ClientWrapper, session: &SessionId) -> Result<Option<Archive>, StoreError> {
    let found = rows(client, LOAD, &[&vec![bytes(session)], &Vec::<i64>::new()]).await?;
    let mut all: Vec<Arc<Entry>> = Vec::new();
    while let page @ [_, ..] =
        &*entries(client, session, all.last().map_or(0, |entry| entry.position), usize::MAX).await?
    {
        all.extend_from_slice(page);
    }
    let sql = "SELECT run, coalesce(asked, run) AS asked, at FROM greenroom_once WHERE session = $1";
    let once = rows(client, sql, &[&bytes(session)]).await?;
    let labels =
        rows(client, "SELECT key, position FROM greenroom_labels WHERE session = $1", &[&bytes(session)]).await?;

    let Some(loaded) = found.first().map(LoadedTree::read).transpose()? else { return Ok(None) };
    let once = once.iter().map(|row| {
        let at = optional(row, "at")?.map_or(Timestamp::LATEST, Timestamp);
        Ok(Posted { key: number(row, "run")?, run: RunId(number(row, "asked")?), at })
    });
    let labels = labels.iter().map(|row| Ok(label_key(row)?.at(number(row, "position")?)));
    let (once, labels) = (once.collect::<Result<_, StoreError>>()?, labels.collect::<Result<_, StoreError>>()?);
    Ok(Some(loaded.tree.archive(session, all, once, labels, loaded.holder_is_alive)))
}

pub(super) fn label_key(row: &Row) -> Result<LabelKey, StoreError> {
    Ok(LabelKey(row.try_get::<_, &[u8]>("key")?.try_into().unwrap_or_default()))
}
