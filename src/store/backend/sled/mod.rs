//! A store in a sled folder, which one process has to itself.

mod database;
mod keys;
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

use self::database::SledDatabase;
use self::trees::Trees;
use crate::journal::Entry;
use crate::store::support::index::KeyIndex;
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
}

impl SledStore {
    /// Opens the store in `folder`. A missing folder is created, readable by its owner only.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        let folder = folder.as_ref();
        let worker = StoreThread::spawn("sled-store", Trees::open(SledDatabase::open(folder)?)?)?;
        Ok(Self { worker: Arc::new(worker) })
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
        self.run(move |trees| trees.transaction(|trees| batch.iter().map(|write| apply(trees, node, write)).collect()))
            .await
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
        self.run(move |trees| {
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
        false
    }

    async fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let session = session.clone();
        self.run(move |trees| trees.database.export(&session, &trees.nodes)).await
    }

    async fn import(&self, archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        self.run(move |trees| trees.transaction(|trees| restore(trees, &archives))).await
    }

    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.run(|trees| trees.database.settings()).await
    }
}
