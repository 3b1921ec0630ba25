//! The embedded index: FTS5 lists who holds each token, and vectors lie beside it at a byte a number.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior, params};
use tokio::sync::Semaphore;

use super::bm25::{self, Search};
use super::{Chunk, Index, Listing, MOST_SCRUBBED, Match, Record, are_same, best_by, stored_embedder};
use crate::BoxError;
use crate::knowledge::error::{KnowledgeError, Result};
use crate::util::fs::{private_file, sqlite_file};

const VERSION: i64 = 1;
const CONNECTIONS: usize = 4;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
/// A chunk's id starts with its collection's, so that a search reads only that collection's range of each table.
const ID_BITS: u32 = 32;

const SCHEMA: &str = "
    CREATE TABLE collections (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,
        next INTEGER NOT NULL DEFAULT 0, chunks INTEGER NOT NULL DEFAULT 0, terms INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE records (
        collection INTEGER NOT NULL, source TEXT NOT NULL, note TEXT NOT NULL, embedder TEXT NOT NULL,
        first INTEGER NOT NULL, last INTEGER NOT NULL, PRIMARY KEY (collection, source));
    CREATE INDEX records_by_embedder ON records (collection, embedder);
    CREATE TABLE chunks (
        id INTEGER PRIMARY KEY, source TEXT NOT NULL, place TEXT, topic TEXT NOT NULL, text TEXT NOT NULL,
        terms TEXT NOT NULL);
    CREATE TABLE vectors (id INTEGER PRIMARY KEY, scale REAL NOT NULL, numbers BLOB NOT NULL);
    CREATE TABLE tokens (
        collection INTEGER, token TEXT, holding INTEGER NOT NULL, PRIMARY KEY (collection, token)) WITHOUT ROWID;
    CREATE VIRTUAL TABLE holders USING fts5 (tokens, content = '', detail = none, columnsize = 0, tokenize = ascii);";

/// A file that any number of processes may share, or a database in memory. It is opened on first use.
pub(in crate::knowledge) struct SqliteIndex {
    path: Option<PathBuf>,
    idle: Arc<Mutex<Vec<Connection>>>,
    permits: Arc<Semaphore>,
}

impl SqliteIndex {
    pub(in crate::knowledge) fn new(path: Option<PathBuf>) -> Self {
        // A database in memory lives in its one connection.
        let permits = Arc::new(Semaphore::new(if path.is_some() { CONNECTIONS } else { 1 }));
        Self { path, idle: Arc::default(), permits }
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T> {
        let permit = self.permits.clone().acquire_owned().await.map_err(KnowledgeError::index)?;
        let (path, idle) = (self.path.clone(), self.idle.clone());
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let open = idle.lock().pop();
            let mut db = open.map_or_else(|| connect(path.as_deref()), Ok).map_err(|cause| {
                let path = path.unwrap_or_default();
                KnowledgeError::index(format!("cannot open {}: {cause}", path.display()))
            })?;
            let result = work(&mut db);
            idle.lock().push(db);
            result.map_err(|error| error.downcast().map_or_else(KnowledgeError::Index, |own| *own))
        });
        task.await.map_err(KnowledgeError::index)?
    }

    /// Runs `work` on one snapshot of a collection. One that does not exist gives the default.
    async fn read<T: Default + Send + 'static>(
        &self,
        collection: &str,
        work: impl FnOnce(&Connection, CollectionRow) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T> {
        let name = collection.to_owned();
        self.with(move |db| {
            let snapshot = db.transaction()?;
            let totals = CollectionRow::of(&snapshot, &name).optional()?;
            totals.map_or_else(|| Ok(T::default()), |totals| work(&snapshot, totals))
        })
        .await
    }
}

fn connect(path: Option<&Path>) -> Result<Connection, BoxError> {
    let mut db = match path {
        Some(path) => match private_file::create_database(path) {
            // A read-only store that never had an index reads as having an empty one.
            Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => {
                let empty = connect(None)?;
                return Ok(empty.pragma_update(None, "query_only", true).map(|()| empty)?);
            }
            created => created.map(|()| sqlite_file::open(path))??,
        },
        None => Connection::open_in_memory()?,
    };
    db.busy_timeout(BUSY_TIMEOUT)?;
    // Switching to WAL ignores the busy timeout, so of two processes that create the file together, one must retry.
    let started = Instant::now();
    while !db.is_readonly(rusqlite::MAIN_DB)?
        && let Err(error) = db.execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
    {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > BUSY_TIMEOUT {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    db.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA cache_size = -16384",
    )?;
    let version = |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0));
    if version(&db)? == 0 {
        let setup = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if version(&setup)? == 0 {
            setup.execute_batch(SCHEMA)?;
            setup.pragma_update(None, "user_version", VERSION)?;
        }
        setup.commit()?;
    }
    if version(&db)? > VERSION {
        return Err("a newer greenroom wrote it; upgrade this one".into());
    }
    Ok(db)
}

/// A collection's totals.
struct CollectionRow {
    id: i64,
    next: i64,
    chunks: i64,
    terms: i64,
    /// How many postings each token has gained or lost in this transaction.
    frequency_changes: HashMap<String, i64>,
}

impl CollectionRow {
    fn of(db: &Connection, name: &str) -> rusqlite::Result<Self> {
        let mut select = db.prepare_cached("SELECT id, next, chunks, terms FROM collections WHERE name = ?")?;
        let (id, next, chunks, terms) = select.query_row([name], |row| row.try_into())?;
        Ok(Self { id, next, chunks, terms, frequency_changes: HashMap::new() })
    }

    /// Counts a chunk with these stored terms in (`by` 1) or out (-1), and returns its tokens as FTS5 takes them.
    fn count(&mut self, terms: &str, by: i64) -> String {
        self.chunks += by;
        self.terms += by * bm25::length(terms);
        let tokens = bm25::tokens(terms);
        let joined = tokens.join(" ");
        tokens.into_iter().for_each(|token| *self.frequency_changes.entry(token).or_default() += by);
        joined
    }

    /// Stores the counts, and leaves nothing behind of a token or a collection that is no longer in use.
    fn save(self, db: &Connection) -> rusqlite::Result<()> {
        for (token, change) in BTreeMap::from_iter(self.frequency_changes) {
            let sql = "INSERT INTO tokens VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET holding = holding + ?3";
            execute(db, sql, (self.id, &token, change))?;
            if change < 0 {
                execute(db, "DELETE FROM tokens WHERE collection = ? AND token = ? AND holding = 0", (self.id, token))?;
            }
        }
        let sql = "UPDATE collections SET next = ?, chunks = ?, terms = ? WHERE id = ?";
        execute(db, sql, (self.next, self.chunks, self.terms, self.id))?;
        let sql = "DELETE FROM collections WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM records WHERE collection = ?1)";
        execute(db, sql, [self.id])
    }

    /// The first id of the collection's chunks, and the last that was given out.
    fn ids(&self) -> (i64, i64) {
        (self.id << ID_BITS, (self.id << ID_BITS) + self.next - 1)
    }
}

fn rows<T>(
    db: &Connection,
    sql: &str,
    values: impl rusqlite::Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(values, read)?.collect()
}

fn execute(db: &Connection, sql: &str, values: impl rusqlite::Params) -> rusqlite::Result<()> {
    db.prepare_cached(sql)?.execute(values).map(drop)
}

/// A chunk, with its stored terms.
fn fetch(db: &Connection, id: i64, score: f32) -> rusqlite::Result<(Match, String)> {
    db.prepare_cached("SELECT source, place, text, terms FROM chunks WHERE id = ?")?.query_row([id], |row| {
        Ok((Match { id, source: row.get(0)?, place: row.get(1)?, text: row.get(2)?, score }, row.get(3)?))
    })
}

fn remove<'a>(
    db: &Connection,
    totals: &mut CollectionRow,
    sources: impl Iterator<Item = &'a String>,
) -> rusqlite::Result<()> {
    let mut gone: Vec<(i64, String)> = Vec::new();
    for source in sources {
        let sql = "DELETE FROM records WHERE collection = ? AND source = ? RETURNING first, last";
        for ids in rows(db, sql, (totals.id, source), |row| <(i64, i64)>::try_from(row))? {
            execute(db, "DELETE FROM vectors WHERE id BETWEEN ? AND ?", ids)?;
            let sql = "DELETE FROM chunks WHERE id BETWEEN ? AND ? RETURNING id, terms";
            gone.extend(rows(db, sql, ids, |row| row.try_into())?);
        }
    }
    if !gone.is_empty() {
        execute(db, "INSERT INTO holders (holders, rank) VALUES ('secure-delete', ?)", [gone.len() <= MOST_SCRUBBED])?;
    }
    // FTS5 buffers changes only while their ids rise and no other statement comes between.
    gone.sort_unstable();
    for (id, terms) in gone {
        let sql = "INSERT INTO holders (holders, rowid, tokens) VALUES ('delete', ?, ?)";
        execute(db, sql, (id, totals.count(&terms, -1)))?;
    }
    Ok(())
}

fn insert(db: &Connection, totals: &mut CollectionRow, records: &[Record], terms: &[String]) -> rusqlite::Result<()> {
    let start = totals.ids().1 + 1;
    let (mut id, mut each_terms) = (start, terms.iter());
    for Record { listing: Listing { source, note, embedder }, chunks } in records {
        let (embedder, last) = (embedder.as_deref().unwrap_or_default(), id + chunks.len() as i64 - 1);
        let values = params![totals.id, source, note, embedder, id, last];
        execute(db, "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", values)?;
        for (chunk, terms) in chunks.iter().zip(&mut each_terms) {
            let values = params![id, source, chunk.place, chunk.topic, chunk.text, terms];
            execute(db, "INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)", values)?;
            if !chunk.vector.is_empty() {
                let (scale, numbers) = quantise(&chunk.vector);
                execute(db, "INSERT INTO vectors VALUES (?, ?, ?)", (id, scale, numbers))?;
            }
            id += 1;
        }
    }
    for (id, terms) in (start..).zip(terms) {
        execute(db, "INSERT INTO holders (rowid, tokens) VALUES (?, ?)", (id, totals.count(terms, 1)))?;
        totals.next += 1;
    }
    Ok(())
}

fn list(db: &Connection, totals: &CollectionRow) -> rusqlite::Result<Vec<Listing>> {
    rows(db, "SELECT source, note, embedder FROM records WHERE collection = ?", [totals.id], |row| {
        Ok(Listing { source: row.get(0)?, note: row.get(1)?, embedder: stored_embedder(row.get(2)?) })
    })
}

/// Writes nothing, and gives `false`, if the collection is no longer as `listed`.
fn write(
    db: &mut Connection,
    name: &str,
    records: &[Record],
    removed: &[String],
    listed: Option<&[Listing]>,
) -> Result<bool, BoxError> {
    let terms: Vec<_> = records.iter().flat_map(|record| &record.chunks).map(bm25::stored_terms).collect();
    let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    execute(&change, "INSERT OR IGNORE INTO collections (name) VALUES (?)", [name])?;
    let mut totals = CollectionRow::of(&change, name)?;
    if let Some(listed) = listed
        && !are_same(&list(&change, &totals)?, listed)
    {
        return Ok(false);
    }
    remove(&change, &mut totals, removed.iter().chain(records.iter().map(|record| &record.listing.source)))?;
    insert(&change, &mut totals, records, &terms)?;
    totals.save(&change)?;
    change.commit()?;
    if !removed.is_empty() {
        // Otherwise what was erased would stay readable in the log.
        db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(true)
}

/// A vector as signed bytes, with the factor that restores it.
fn quantise(vector: &[f32]) -> (f32, Vec<u8>) {
    let scale = vector.iter().fold(f32::EPSILON, |most, number| most.max(number.abs())) / 127.0;
    (scale, vector.iter().map(|number| ((number / scale).round() as i8).cast_unsigned()).collect())
}

fn dot(a: &[u8], b: &[u8]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (a, b)| sum.wrapping_add(i32::from(a.cast_signed()) * i32::from(b.cast_signed())))
}

#[async_trait]
impl Index for SqliteIndex {
    async fn write(&self, collection: &str, records: Vec<Record>, removed: Vec<String>) -> Result<()> {
        let name = collection.to_owned();
        self.with(move |db| write(db, &name, &records, &removed, None)).await.map(drop)
    }

    async fn purge(&self) -> Result<()> {
        self.with(|db| match db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
            true => Err("another process is still reading what was erased; try again".into()),
            false => Ok(()),
        })
        .await
    }

    async fn write_if_unchanged(&self, collection: &str, records: Vec<Record>, listed: Vec<Listing>) -> Result<bool> {
        let name = collection.to_owned();
        self.with(move |db| write(db, &name, &records, &[], Some(&listed))).await
    }

    async fn collections(&self) -> Result<Vec<String>> {
        if let Some(path) = &self.path
            && !tokio::fs::try_exists(path).await.map_err(KnowledgeError::index)?
        {
            return Ok(Vec::new());
        }
        self.with(|db| Ok(rows(db, "SELECT name FROM collections", [], |row| row.get(0))?)).await
    }

    async fn list(&self, collection: &str) -> Result<Vec<Listing>> {
        self.read(collection, |db, totals| Ok(list(db, &totals)?)).await
    }

    async fn chunks(&self, collection: &str, source: &str) -> Result<Vec<Chunk>> {
        let source = source.to_owned();
        self.read(collection, move |db, totals| {
            let sql = "SELECT text, topic, place FROM records JOIN chunks ON id BETWEEN first AND last
                       WHERE collection = ? AND records.source = ? ORDER BY id";
            Ok(rows(db, sql, (totals.id, source), |row| {
                Ok(Chunk { text: row.get(0)?, topic: row.get(1)?, place: row.get(2)?, vector: Vec::new() })
            })?)
        })
        .await
    }

    async fn keywords(&self, collection: &str, query: &str, limit: usize) -> Result<Vec<Match>> {
        let mut search = Search::new(query, limit);
        self.read(collection, move |db, totals| {
            let (tokens, (first, last)) = (search.tokens(), totals.ids());
            let sql = "SELECT holding FROM tokens WHERE collection = ? AND token = ?";
            let frequencies =
                |token| Ok(rows(db, sql, (totals.id, token), |row| row.get::<_, u32>(0))?.pop().unwrap_or(0) as usize);
            let frequencies = tokens.iter().map(frequencies).collect::<rusqlite::Result<Vec<_>>>()?;
            let chosen = search.choose(&frequencies, totals.chunks, totals.terms);

            let sql = "SELECT rowid FROM holders WHERE holders MATCH ? AND rowid BETWEEN ? AND ?";
            let postings = |n: usize| rows(db, sql, (format!("\"{}\"", tokens[n]), first, last), |row| row.get(0));
            let shortlist = search.shortlist(chosen.into_iter().map(postings).collect::<Result<_, _>>()?);
            Ok(search.rank(shortlist.into_iter().map(|id| fetch(db, id, 0.0)).collect::<Result<_, _>>()?))
        })
        .await
    }

    async fn nearest(&self, collection: &str, embedder: &str, vector: Vec<f32>, limit: usize) -> Result<Vec<Match>> {
        let now = embedder.to_owned();
        self.read(collection, move |db, totals| {
            let sql = "SELECT embedder FROM records WHERE collection = ?1 AND embedder < ?2 UNION ALL
                       SELECT embedder FROM records WHERE collection = ?1 AND embedder > ?2 LIMIT 1";
            if let Some(before) = rows(db, sql, (totals.id, &now), |row| row.get(0))?.pop() {
                return Err(KnowledgeError::EmbedderChanged { before: stored_embedder(before), now }.into());
            }
            let (query_scale, query) = quantise(&vector);
            let mut scan = db.prepare_cached("SELECT id, scale, numbers FROM vectors WHERE id BETWEEN ? AND ?")?;
            let (mut vectors, mut cosines) = (scan.query(totals.ids())?, Vec::new());
            while let Some(row) = vectors.next()? {
                let numbers = row.get_ref(2)?.as_blob().unwrap_or_default();
                if numbers.len() != query.len() {
                    return Err(KnowledgeError::Dimensions { before: numbers.len(), now: query.len() }.into());
                }
                cosines.push((dot(numbers, &query) as f32 * query_scale * row.get::<_, f32>(1)?, row.get(0)?));
            }
            best_by(cosines, limit, |&cosine| cosine)
                .into_iter()
                .map(|(cosine, id)| Ok(fetch(db, id, cosine)?.0))
                .collect()
        })
        .await
    }
}
