//! A store in one SQLite file, which the processes of one machine share.

mod database;
mod nodes;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::database::Database;
use self::write::SqliteWriter;
use crate::journal::Entry;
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

struct Threads {
    /// Reads journals, which may be long, so that polls need not wait for them.
    journals: StoreThread<Database>,
    indexes: StoreThread<Database>,
    writer: StoreThread<SqliteWriter>,
}

impl SqliteStore {
    /// Opens the store at `path`. A missing file or folder is created, readable by its owner only.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path: Arc<Path> = database::create_file(path.as_ref())?.into();
        let database = Database::connect(&path)?;
        database.set_up()?;
        Ok(Self(Arc::new(Threads {
            journals: StoreThread::spawn("sqlite-journals", Database::connect(&path)?)?,
            indexes: StoreThread::spawn("sqlite-indexes", Database::connect(&path)?)?,
            writer: StoreThread::spawn("sqlite-writer", SqliteWriter::new(database))?,
        })))
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        self.0
            .writer
            .run(move |writer| {
                writer.transaction(|tables| batch.iter().map(|write| apply(tables, node, write)).collect())
            })
            .await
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
        self.0.writer.run(move |writer| writer.locks.renew(&writer.database, node, lease, &about)).await
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.0.writer.run(move |writer| writer.locks.leave(&writer.database, node)).await
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        let key = key.to_owned();
        self.0.indexes.run(move |database| database.setting(&key)).await
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let session = session.clone();
        self.0.journals.run(move |database| database.reading(|| database.export(&session))).await
    }

    async fn import(&self, archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        self.0.writer.run(move |writer| writer.transaction(|tables| restore(tables, &archives))).await
    }

    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.0.indexes.run(|database| database.settings()).await
    }
}
