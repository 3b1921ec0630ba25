//! A store in one SQLite file, which the processes of one machine share.

mod database;
mod log;
mod nodes;
mod purge;
mod read;
mod space;
#[cfg(test)]
mod tests;
mod write;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use tempfile::TempDir;

use self::database::Database;
use self::write::SqliteTables;
use self::writer::{SqliteWriter, WritePurpose};
use crate::journal::{Entry, FORMAT_VERSION};
use crate::store::support::disk;
use crate::store::support::worker::StoreThread;
use crate::store::{
    Archive, Head, LabelKey, NodeId, Query, Receipt, Refusal, Store, StoreError, UsageKey, UsageQuery, Write, apply,
    restore,
};
use crate::{SessionId, Timestamp, Usage};

/// Keeps sessions in a SQLite file on a local disk. Several processes can use it at once.
///
/// The sessions of a process that dies are free at once, and those of a frozen one when its lease runs out.
/// Clones share one writing and two reading threads, and dropping the last clone waits for them to finish.
#[derive(Clone, derive_more::Debug)]
#[debug("SqliteStore {{ .. }}")]
pub struct SqliteStore(Arc<Threads>);

/// How often a node asks whether the file has changed.
const CHANGE_CHECK: Duration = Duration::from_millis(100);

struct Threads {
    /// Reads journals, which may be long, so that polls need not wait for them.
    journals: Arc<StoreThread<Database>>,
    indexes: Arc<StoreThread<Database>>,
    /// It closes last, and tidies the files. A snapshot has none.
    writer: Option<StoreThread<SqliteWriter>>,
    _copy: Option<TempDir>,
}

impl SqliteStore {
    /// Opens the store at `path`. A missing file or folder is created, readable by its owner only. A file that cannot
    /// be written is opened as a [snapshot](Self::snapshot).
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path: Arc<Path> = database::create_file(path.as_ref())?.into();
        let database = Self::connect(&path)?;
        if database.is_read_only() {
            return Self::frozen(database);
        }
        database.set_up()?;
        Ok(Self(Arc::new(Threads {
            journals: Arc::new(StoreThread::spawn("sqlite-journals", Database::connect(&path)?)?),
            indexes: Arc::new(StoreThread::spawn("sqlite-indexes", Database::connect(&path)?)?),
            writer: Some(StoreThread::spawn("sqlite-writer", SqliteWriter::new(database)?)?),
            _copy: None,
        })))
    }

    /// The store at `path` as it is at this moment, for reading. Others go on using it, and it keeps its format: an
    /// older one is read through a temporary copy.
    pub fn snapshot(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::frozen(Self::connect(&database::find_file(path.as_ref())?.into())?)
    }

    /// Whether a runtime is running on the store at `path`.
    pub(crate) fn is_in_use(path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| nodes::has_live_node(&path))
    }

    fn connect(path: &Arc<Path>) -> Result<Database, StoreError> {
        let database = Database::connect(path).map_err(|error| log::blame(path, error))?;
        database.check_log()?;
        database.checkpoint_on_close(true).map(|()| database)
    }

    fn frozen(mut database: Database) -> Result<Self, StoreError> {
        let mut copy = None;
        if database.check_format()? < FORMAT_VERSION {
            let path: Arc<Path> = copy.insert(disk::scratch_folder()?).path().join("store").into();
            database.copy_to(&path)?;
            database = Database::connect(&path)?;
            database.set_up()?;
        }
        database.freeze()?;
        // Where open files can be deleted, not even a kill then leaves the copy behind.
        copy.iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
        let reader = Arc::new(StoreThread::spawn("sqlite-snapshot", database)?);
        Ok(Self(Arc::new(Threads { journals: reader.clone(), indexes: reader, writer: None, _copy: copy })))
    }

    fn writer(&self) -> Result<&StoreThread<SqliteWriter>, StoreError> {
        self.0.writer.as_ref().ok_or(StoreError::ReadOnly)
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let purpose = if batch.iter().all(Write::is_removal) { WritePurpose::Upkeep } else { WritePurpose::Adding };
        let work = move |tables: &mut SqliteTables<'_>| batch.iter().map(|write| apply(tables, node, write)).collect();
        self.writer()?.run(move |writer| writer.change(purpose, work)).await
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let session = session.clone();
        self.0.journals.run(move |database| database.reading(|| database.entries(&session, after, limit))).await
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        let sessions = sessions.to_vec();
        self.0.indexes.run(move |database| database.reading(|| database.heads(&sessions))).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        let query = query.clone();
        self.0.indexes.run(move |database| database.list(&query)).await
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        let agents = agents.to_vec();
        self.0.indexes.run(move |database| database.reading(|| database.runnable(&agents, limit))).await
    }

    async fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        let agents = agents.to_vec();
        self.0.indexes.run(move |database| database.due(&agents, limit)).await
    }

    async fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        let after = after.cloned();
        self.0.indexes.run(move |database| database.labelled(key, after.as_ref(), limit)).await
    }

    async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        let query = query.clone();
        self.0.journals.run(move |database| database.usage(&query)).await
    }

    async fn nodes(&self) -> Result<BTreeMap<NodeId, String>, StoreError> {
        self.0.indexes.run(|database| database.nodes()).await
    }

    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        self.0.indexes.run(move |database| database.held(node, only_unread)).await
    }

    async fn renew(&self, node: NodeId, lease: Duration, about: &str) -> Result<(), StoreError> {
        let about = about.to_owned();
        self.writer()?
            .run(move |writer| writer.change_nodes(|database, locks| locks.renew(database, node, lease, &about)))
            .await
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        let leave = move |writer: &mut SqliteWriter| {
            // Letting go first frees the node's trees even if the disk is too full to say so.
            writer.locks.release(node);
            writer.upkeep(|database| database.forget(node))
        };
        self.writer()?.run(leave).await
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        let key = key.to_owned();
        self.0.indexes.run(move |database| database.setting(&key)).await
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        Box::pin(stream::unfold((Arc::downgrade(&self.0), None), async |(store, seen)| {
            loop {
                tokio::time::sleep(CHANGE_CHECK).await;
                let version = store.upgrade()?.indexes.run(|database| database.version()).await.ok();
                if version != seen {
                    return Some(((), (store, version)));
                }
            }
        }))
    }

    async fn health(&self) -> Result<(), StoreError> {
        self.writer()?.run(SqliteWriter::health).await
    }

    async fn purge(&self) -> Result<(), StoreError> {
        let Some(removal) = self.0.indexes.run(|database| database.unpurged()).await? else { return Ok(()) };
        while self.writer()?.run(SqliteWriter::sweep).await? {}
        self.writer()?.run(move |writer| writer.finish_purge(removal)).await
    }

    async fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let session = session.clone();
        self.0.journals.run(move |database| database.reading(|| database.export(&session))).await
    }

    async fn import(&self, archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        self.writer()?.run(move |writer| writer.change(WritePurpose::Adding, |tables| restore(tables, &archives))).await
    }

    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.0.indexes.run(|database| database.settings()).await
    }
}
