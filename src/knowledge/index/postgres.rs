//! The index in PostgreSQL: a GIN index lists who holds each token, and vectors are arrays.

use async_trait::async_trait;
use deadpool_postgres::{ClientWrapper, Transaction};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;
use tokio_postgres::types::ToSql;
use tokio_postgres::{IsolationLevel, Row};

use super::bm25::{self, Search};
use super::{Chunk, Index, Listing, Match, Record, are_same, stored_embedder};
use crate::knowledge::error::{KnowledgeError, Result};
use crate::store::StoreError;
use crate::store::backend::postgres::Pool;

/// How many inserts are sent ahead of their answers.
const PIPELINE: usize = 256;

/// Nodes that start together take turns under the lock, whose key spells "greenkn".
const SCHEMA: &str = "
    BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock(29117702420196206);
    CREATE TABLE IF NOT EXISTS greenroom_collections (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL UNIQUE,
        next bigint NOT NULL DEFAULT 0, chunks bigint NOT NULL DEFAULT 0, terms bigint NOT NULL DEFAULT 0);
    CREATE TABLE IF NOT EXISTS greenroom_records (
        collection bigint, source text, note text NOT NULL, embedder text NOT NULL, PRIMARY KEY (collection, source));
    CREATE INDEX IF NOT EXISTS greenroom_records_by_embedder ON greenroom_records (collection, embedder);
    CREATE TABLE IF NOT EXISTS greenroom_chunks (
        collection bigint, id bigint, source text NOT NULL, place text, topic text NOT NULL, text text NOT NULL,
        terms text NOT NULL, length bigint NOT NULL, tokens tsvector NOT NULL, embedding real[] NOT NULL,
        PRIMARY KEY (collection, id));
    CREATE INDEX IF NOT EXISTS greenroom_chunks_by_source ON greenroom_chunks (collection, source);
    CREATE INDEX IF NOT EXISTS greenroom_chunks_by_token ON greenroom_chunks USING gin (tokens);
    COMMIT";

/// The cosine of a chunk and the query where pgvector is not installed.
const PLAIN_COSINE: &str = "(SELECT sum(a * b) FROM unnest(embedding, $2::real[]) AS pair (a, b))";

pub(in crate::knowledge) struct PostgresIndex {
    pool: Pool,
    /// The SQL for a cosine, which is known once the tables are.
    cosine: OnceCell<String>,
}

impl PostgresIndex {
    pub(in crate::knowledge) fn new(pool: Pool) -> Self {
        Self { pool, cosine: OnceCell::new() }
    }

    /// The same index, ignoring pgvector.
    #[cfg(test)]
    pub(super) async fn without_pgvector(self) -> Self {
        self.prepare().await.unwrap();
        Self { cosine: PLAIN_COSINE.to_owned().into(), ..self }
    }

    async fn prepare(&self) -> Result<&String> {
        let prepared = self.cosine.get_or_try_init(|| self.pool.run(async |client| prepare(client).await));
        prepared.await.map_err(KnowledgeError::index)
    }

    async fn change(
        &self,
        collection: &str,
        records: Vec<Record>,
        mut removed: Vec<String>,
        listed: Option<&[Listing]>,
    ) -> Result<bool> {
        removed.extend(records.iter().map(|record| record.listing.source.clone()));
        let analyse = tokio::task::spawn_blocking(move || {
            let terms: Vec<_> = records.iter().flat_map(|record| &record.chunks).map(bm25::stored_terms).collect();
            (records, terms)
        });
        let (records, terms) = analyse.await.map_err(KnowledgeError::index)?;
        self.run(async |client| write(client, collection, &records, &terms, &removed, listed).await).await
    }

    async fn run<T>(&self, work: impl AsyncFnOnce(&mut ClientWrapper) -> Result<T, StoreError>) -> Result<T> {
        self.prepare().await?;
        self.pool.run(work).await.map_err(KnowledgeError::index)
    }
}

async fn prepare(client: &ClientWrapper) -> Result<String, StoreError> {
    let sql = "SELECT to_regclass('greenroom_chunks') IS NOT NULL,
                      (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector')";
    let found = client.query_one(sql, &[]).await?;
    if !found.try_get(0)? {
        client.batch_execute(SCHEMA).await?;
    }
    Ok(match found.try_get::<_, Option<&str>>(1)? {
        Some(schema) => format!("{schema}.inner_product(embedding::{schema}.vector, $2::real[]::{schema}.vector)"),
        None => PLAIN_COSINE.to_owned(),
    })
}

async fn snapshot(client: &mut ClientWrapper) -> Result<Transaction<'_>, StoreError> {
    Ok(client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).read_only(true).start().await?)
}

fn to_match(row: &Row, score: f32) -> Result<Match, StoreError> {
    Ok(Match { id: row.try_get(0)?, source: row.try_get(1)?, place: row.try_get(2)?, text: row.try_get(3)?, score })
}

/// `terms` are those of each chunk of `records`, and `removed` includes the sources of `records`. Nothing is written if
/// the collection is no longer as `listed`.
async fn write(
    client: &mut ClientWrapper,
    name: &str,
    records: &[Record],
    terms: &[String],
    removed: &[String],
    listed: Option<&[Listing]>,
) -> Result<bool, StoreError> {
    let change = client.transaction().await?;
    // A frozen node must not keep the lock that the next statement takes on the collection.
    change.batch_execute("SET LOCAL idle_in_transaction_session_timeout = '10s'").await?;
    let sql = "INSERT INTO greenroom_collections (name) VALUES ($1)
               ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id, next";
    let row = change.query_one(sql, &[&name]).await?;
    let (collection, next): (i64, i64) = (row.try_get(0)?, row.try_get(1)?);
    if let Some(listed) = listed
        && !are_same(&list(change.client(), name).await?, listed)
    {
        return Ok(change.rollback().await.map(|()| false)?);
    }

    let sql = "WITH records AS (DELETE FROM greenroom_records WHERE collection = $1 AND source = ANY($2)),
               gone AS (DELETE FROM greenroom_chunks WHERE collection = $1 AND source = ANY($2) RETURNING length)
               UPDATE greenroom_collections SET next = next + $3, chunks = chunks + $3 - (SELECT count(*) FROM gone),
                   terms = terms + $4::bigint - (SELECT coalesce(sum(length), 0) FROM gone) WHERE id = $1";
    let length: i64 = terms.iter().map(|terms| bm25::length(terms)).sum();
    change.execute(sql, &[&collection, &removed, &(terms.len() as i64), &length]).await?;

    let column = |of: fn(&Listing) -> &str| records.iter().map(|record| of(&record.listing)).collect::<Vec<_>>();
    let (sources, notes) = (column(|listing| &listing.source), column(|listing| &listing.note));
    let embedders = column(|listing| listing.embedder.as_deref().unwrap_or_default());
    let sql = "INSERT INTO greenroom_records SELECT $1, * FROM unnest($2::text[], $3::text[], $4::text[])";
    change.execute(sql, &[&collection, &sources, &notes, &embedders]).await?;

    let sql = "INSERT INTO greenroom_chunks VALUES ($1, $2, $3, $4, $5, $6, $7, $8, array_to_tsvector($9), $10)";
    let insert = change.prepare_cached(sql).await?;
    let chunks: Vec<_> =
        records.iter().flat_map(|record| record.chunks.iter().map(|chunk| (&record.listing.source, chunk))).collect();
    let inserts = stream::iter(0..chunks.len()).map(async |n| {
        let ((source, Chunk { text, topic, place, vector }), terms) = (chunks[n], &terms[n]);
        let (id, length, tokens) = (next + n as i64, bm25::length(terms), bm25::tokens(terms));
        let values: [&(dyn ToSql + Sync); 10] =
            [&collection, &id, source, place, topic, text, terms, &length, &tokens, vector];
        change.execute(&insert, &values).await.map(drop)
    });
    inserts.buffer_unordered(PIPELINE).try_collect::<()>().await?;

    let sql = "DELETE FROM greenroom_collections WHERE id = $1
               AND NOT EXISTS (SELECT FROM greenroom_records WHERE collection = $1)";
    change.execute(sql, &[&collection]).await?;
    Ok(change.commit().await.map(|()| true)?)
}

async fn list(db: &tokio_postgres::Client, name: &str) -> Result<Vec<Listing>, StoreError> {
    let sql = "SELECT source, note, embedder FROM greenroom_records
               WHERE collection = (SELECT id FROM greenroom_collections WHERE name = $1)";
    let listing = |row: &Row| {
        Ok(Listing { source: row.try_get(0)?, note: row.try_get(1)?, embedder: stored_embedder(row.try_get(2)?) })
    };
    db.query(sql, &[&name]).await?.iter().map(listing).collect()
}

async fn keywords(db: &Transaction<'_>, name: &str, mut search: Search) -> Result<Vec<Match>, StoreError> {
    let sql = "SELECT id, chunks, terms FROM greenroom_collections WHERE name = $1";
    let Some(totals) = db.query_opt(sql, &[&name]).await? else { return Ok(Vec::new()) };
    let collection: i64 = totals.try_get(0)?;
    let sql = "SELECT array(SELECT id FROM greenroom_chunks WHERE collection = $1 AND tokens @@ quote_literal(token)::tsquery)
               FROM unnest($2::text[]) WITH ORDINALITY AS wanted (token, n) ORDER BY n";
    let postings = db.query(sql, &[&collection, &search.tokens()]).await?;
    let mut postings = postings.iter().map(|row| row.try_get(0)).collect::<Result<Vec<Vec<i64>>, _>>()?;
    let frequencies: Vec<_> = postings.iter().map(Vec::len).collect();
    let chosen = search.choose(&frequencies, totals.try_get(1)?, totals.try_get(2)?);
    let shortlist = search.shortlist(chosen.into_iter().map(|token| std::mem::take(&mut postings[token])).collect());
    let sql = "SELECT id, source, place, text, terms FROM greenroom_chunks WHERE collection = $1 AND id = ANY($2)";
    let rows = db.query(sql, &[&collection, &shortlist]).await?;
    Ok(search
        .rank(rows.iter().map(|row| Ok((to_match(row, 0.0)?, row.try_get(4)?))).collect::<Result<_, StoreError>>()?))
}

/// The outer error is the database's. The inner one says that the vectors do not compare.
async fn nearest(
    db: &Transaction<'_>,
    name: &str,
    (embedder, vector): (&str, &[f32]),
    cosine: &str,
    limit: usize,
) -> Result<Result<Vec<Match>>, StoreError> {
    let sql = "SELECT c.id,
                   (SELECT embedder FROM greenroom_records WHERE collection = c.id AND (embedder < $2 OR embedder > $2) LIMIT 1),
                   (SELECT cardinality(embedding) FROM greenroom_chunks WHERE collection = c.id ORDER BY id LIMIT 1)
               FROM greenroom_collections c WHERE name = $1";
    let Some(row) = db.query_opt(sql, &[&name, &embedder]).await? else { return Ok(Ok(Vec::new())) };
    if let Some(before) = row.try_get(1)? {
        return Ok(Err(KnowledgeError::EmbedderChanged { before: stored_embedder(before), now: embedder.to_owned() }));
    }
    let now = vector.len();
    let before = row.try_get::<_, Option<i32>>(2)?.map_or(now, |before| before as usize);
    if before != now {
        return Ok(Err(KnowledgeError::Dimensions { before, now }));
    }
    let sql = format!(
        "SELECT id, source, place, text, {cosine}::real AS score FROM greenroom_chunks
         WHERE collection = $1 AND cardinality(embedding) = cardinality($2) ORDER BY score DESC, id LIMIT $3"
    );
    let rows =
        db.query(&sql, &[&row.try_get::<_, i64>(0)?, &vector, &i64::try_from(limit).unwrap_or(i64::MAX)]).await?;
    rows.iter().map(|row| to_match(row, row.try_get(4)?)).collect::<Result<_, _>>().map(Ok)
}

#[async_trait]
impl Index for PostgresIndex {
    async fn write(&self, collection: &str, records: Vec<Record>, removed: Vec<String>) -> Result<()> {
        self.change(collection, records, removed, None).await.map(drop)
    }

    async fn write_if_unchanged(&self, collection: &str, records: Vec<Record>, listed: Vec<Listing>) -> Result<bool> {
        self.change(collection, records, Vec::new(), Some(&listed)).await
    }

    async fn collections(&self) -> Result<Vec<String>> {
        let names = self.pool.run(async |client| {
            if !client.query_one("SELECT to_regclass('greenroom_collections') IS NOT NULL", &[]).await?.try_get(0)? {
                return Ok(Vec::new());
            }
            Ok(client.query_one("SELECT array(SELECT name FROM greenroom_collections)", &[]).await?.try_get(0)?)
        });
        names.await.map_err(KnowledgeError::index)
    }

    async fn list(&self, collection: &str) -> Result<Vec<Listing>> {
        self.run(async |client| list(client, collection).await).await
    }

    async fn chunks(&self, collection: &str, source: &str) -> Result<Vec<Chunk>> {
        let sql = "SELECT text, topic, place FROM greenroom_chunks
                   WHERE collection = (SELECT id FROM greenroom_collections WHERE name = $1) AND source = $2 ORDER BY id";
        let chunk = |row: &Row| {
            Ok(Chunk { text: row.try_get(0)?, topic: row.try_get(1)?, place: row.try_get(2)?, vector: Vec::new() })
        };
        self.run(async |client| client.query(sql, &[&collection, &source]).await?.iter().map(chunk).collect()).await
    }

    async fn keywords(&self, collection: &str, query: &str, limit: usize) -> Result<Vec<Match>> {
        let search = Search::new(query, limit);
        self.run(async |client| keywords(&snapshot(client).await?, collection, search).await).await
    }

    async fn nearest(&self, collection: &str, embedder: &str, vector: Vec<f32>, limit: usize) -> Result<Vec<Match>> {
        let cosine = self.prepare().await?;
        self.run(async |client| nearest(&snapshot(client).await?, collection, (embedder, &vector), cosine, limit).await)
            .await?
    }
}
