//! A store in a sled folder, which one process has to itself.

mod database;
mod files;
mod keys;
mod opening;
mod packing;
mod read;
mod redo;
#[cfg(test)]
mod tests;
mod trees;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use tempfile::TempDir;

use self::database::SledDatabase;
use self::trees::Trees;
use crate::journal::Entry;
use crate::store::support::disk;
use crate::store::support::index::KeyIndex;
use crate::store::support::liveness::Liveness;
use crate::store::support::worker::StoreThread;
use crate::store::{
    Archive, Head, LabelKey, NodeId, Query, Receipt, Refusal, Store, StoreError, UsageKey, UsageQuery, Write, apply,
    restore,
};
use crate::{SessionId, Timestamp, Usage};

/// Keeps sessions in a folder, in pure Rust. One process can use it at a time.
///
/// Clones share one thread, and dropping the last clone waits for it to finish. After a write has failed, as on a
/// full disk, every call gives that error until the store is opened again.
#[derive(Clone, derive_more::Debug)]
#[debug("SledStore {{ .. }}")]
pub struct SledStore {
    /// It also does the reading, so that no one sees a write before it is synced.
    worker: Arc<StoreThread<Trees>>,
    nodes: Liveness,
    snapshot: Option<Arc<SledSnapshot>>,
}

/// The copy that a snapshot reads, since sled cannot open files without writing to them.
struct SledSnapshot {
    _folder: TempDir,
    /// Whether a process had the original open, so that the trees that were held are in use.
    was_in_use: bool,
}

impl SledStore {
    /// Opens the store in `folder`. A missing folder is created, readable by its owner only. One that cannot be written
    /// is opened as a [snapshot](Self::snapshot).
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        let folder = folder.as_ref();
        if files::is_read_only(folder) {
            return Self::snapshot(folder);
        }
        let trees = Trees::open(SledDatabase::open(folder)?)?;
        Ok(Self {
            nodes: trees.nodes.clone(),
            worker: Arc::new(StoreThread::spawn("sled-store", trees)?),
            snapshot: None,
        })
    }

    /// The store in `folder` as it is at this moment, for reading, through a temporary copy. Another process may go on
    /// using it, and it keeps its format.
    pub fn snapshot(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        let (folder, copy) = (folder.as_ref(), disk::scratch_folder()?);
        let was_in_use = files::is_in_use(folder);
        files::copy(folder, copy.path()).map_err(|error| disk::fault(folder, &error))?;
        let store = Self::open(&copy)?;
        Ok(Self { snapshot: Some(Arc::new(SledSnapshot { _folder: copy, was_in_use })), ..store })
    }

    /// Whether a process has the store in `folder` open.
    #[cfg(feature = "sqlite")]
    pub(crate) fn is_in_use(folder: &Path) -> bool {
        files::is_in_use(folder)
    }

    /// The store's own files in `folder`.
    #[cfg(feature = "sqlite")]
    pub(crate) fn files(folder: &Path) -> std::io::Result<Vec<std::path::PathBuf>> {
        files::list(folder)
    }

    /// Has the store in `folder` refuse to open, until the last of its [files](Self::files) is replaced.
    #[cfg(feature = "sqlite")]
    pub(crate) fn mark_incomplete(folder: &Path) -> std::io::Result<()> {
        let mut count = tempfile::NamedTempFile::new_in(folder)?;
        std::io::Write::write_all(&mut count, &u64::MAX.to_be_bytes())?;
        count.persist(folder.join(database::SYNCS_FILE))?.sync_all()
    }

    async fn change<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Trees) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        if self.snapshot.is_some() { Err(StoreError::ReadOnly) } else { self.run(job).await }
    }

    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Trees) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.worker.run(|trees| trees.broken.clone().map_or_else(|| job(trees), Err)).await
    }
}

#[async_trait]
impl Store for SledStore {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let work = move |trees: &mut Trees| batch.iter().map(|write| apply(trees, node, write)).collect();
        self.change(move |trees| trees.transaction(work).inspect(|_| trees.nodes.announce())).await
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let session = session.clone();
        self.run(move |trees| trees.database.entries(&session, after, limit)).await
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        let sessions = sessions.to_vec();
        self.run(move |trees| sessions.iter().map(|session| trees.head(session)).collect()).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        let query = query.clone();
        self.run(move |trees| trees.list(&query)).await
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        let agents = agents.to_vec();
        self.run(move |trees| trees.runnable(&agents, limit)).await
    }

    async fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        let agents = agents.to_vec();
        self.run(move |trees| trees.due(&agents, limit)).await
    }

    async fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        let after = after.cloned();
        self.run(move |trees| trees.labelled(key, after.as_ref(), limit)).await
    }

    async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        let query = query.clone();
        self.run(move |trees| trees.database.usage(&query)).await
    }

    async fn nodes(&self) -> Result<BTreeMap<NodeId, String>, StoreError> {
        self.run(|trees| Ok(trees.nodes.alive())).await
    }

    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        self.run(move |trees| trees.held(node, only_unread)).await
    }

    async fn renew(&self, node: NodeId, lease: Duration, about: &str) -> Result<(), StoreError> {
        let about = about.to_owned();
        self.change(move |trees| {
            trees.nodes.renew(node, lease, about);
            Ok(())
        })
        .await
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.run(move |trees| {
            trees.nodes.leave(node);
            Ok(())
        })
        .await
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        let key = key.to_owned();
        self.run(move |trees| trees.database.setting(&key)).await
    }

    fn is_shared(&self) -> bool {
        self.nodes.has_several()
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        self.nodes.changes()
    }

    async fn health(&self) -> Result<(), StoreError> {
        self.change(|trees| trees.database.check_files()).await
    }

    async fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let session = session.clone();
        let was_in_use = self.snapshot.as_ref().is_some_and(|snapshot| snapshot.was_in_use);
        self.run(move |trees| trees.database.export(&session, |node| was_in_use || trees.nodes.is_alive(node))).await
    }

    async fn import(&self, archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        self.change(move |trees| trees.transaction(|trees| restore(trees, &archives))).await
    }

    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.run(|trees| trees.database.settings()).await
    }
}
