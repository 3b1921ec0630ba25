//! Stores that stand in front of another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

use super::{Archive, Head, NodeId, Query, Receipt, Refusal, Store, StoreError, Write};
use crate::journal::Entry;
use crate::store::{LabelKey, UsageKey, UsageQuery};
use crate::{SessionId, Timestamp, Usage};

/// A [`Store`] that passes everything on to another, and may step in on writes, and on reads of journals.
#[async_trait]
pub trait StoreWrapper: Send + Sync + 'static {
    /// The type of the other store.
    type Inner: Store + ?Sized;

    /// The other store.
    fn inner(&self) -> &Self::Inner;

    /// Stands for [`Store::write`].
    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        self.inner().write(node, batch).await
    }

    /// Stands for [`Store::write_now`]. By default nothing gets past [`pass_write`](Self::pass_write) this way.
    fn pass_write_now(&self, _node: NodeId, _write: &Write) -> Option<Result<Receipt, Refusal>> {
        None
    }

    /// Stands for [`Store::read`].
    async fn pass_read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        self.inner().read(session, after, limit).await
    }
}

impl<S: Store + ?Sized> StoreWrapper for Arc<S> {
    type Inner = S;

    fn inner(&self) -> &S {
        self
    }

    fn pass_write_now(&self, node: NodeId, write: &Write) -> Option<Result<Receipt, Refusal>> {
        S::write_now(self, node, write)
    }
}

#[async_trait]
impl<W: StoreWrapper> Store for W {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        self.pass_write(node, batch).await
    }

    fn write_now(&self, node: NodeId, write: &Write) -> Option<Result<Receipt, Refusal>> {
        self.pass_write_now(node, write)
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        self.pass_read(session, after, limit).await
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        self.inner().heads(sessions).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        self.inner().list(query).await
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        self.inner().runnable(agents, limit).await
    }

    async fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        self.inner().due(agents, limit).await
    }

    async fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        self.inner().labelled(key, after, limit).await
    }

    async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        self.inner().usage(query).await
    }

    async fn nodes(&self) -> Result<BTreeMap<NodeId, String>, StoreError> {
        self.inner().nodes().await
    }

    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        self.inner().held(node, only_unread).await
    }

    async fn renew(&self, node: NodeId, lease: Duration, about: &str) -> Result<(), StoreError> {
        self.inner().renew(node, lease, about).await
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.inner().leave(node).await
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.inner().setting(key).await
    }

    fn is_shared(&self) -> bool {
        self.inner().is_shared()
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        self.inner().changes()
    }

    async fn broadcast(&self, texts: Vec<String>) -> Result<(), StoreError> {
        self.inner().broadcast(texts).await
    }

    fn broadcasts(&self) -> BoxStream<'static, String> {
        self.inner().broadcasts()
    }

    async fn health(&self) -> Result<(), StoreError> {
        self.inner().health().await
    }

    async fn purge(&self) -> Result<(), StoreError> {
        self.inner().purge().await
    }

    async fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        self.inner().export(session).await
    }

    async fn import(&self, archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        self.inner().import(archives).await
    }

    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.inner().settings().await
    }
}
