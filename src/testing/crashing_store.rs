//! A store that goes dead at a chosen commit, as it does for a process that is killed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::SessionId;
use crate::journal::Entry;
use crate::store::{Head, NodeId, Query, Receipt, Refusal, Store, StoreError, Write};

pub(super) struct CrashingStore {
    store: Arc<dyn Store>,
    /// Each batch has two moments: just before it lands, and just after, when nobody has yet heard of it.
    moments_left: AtomicUsize,
    pub(super) blown: CancellationToken,
}

impl CrashingStore {
    pub(super) fn new(store: Arc<dyn Store>, moments: usize) -> Self {
        Self { store, moments_left: AtomicUsize::new(moments), blown: CancellationToken::new() }
    }

    fn pass_moment(&self) -> Result<(), StoreError> {
        if self.moments_left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_ok() {
            return Ok(());
        }
        self.blown.cancel();
        Err(StoreError::Other("the test crashed this process".to_owned()))
    }
}

#[async_trait]
impl Store for CrashingStore {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        self.pass_moment()?;
        let answers = self.store.write(node, batch).await?;
        self.pass_moment()?;
        Ok(answers)
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        self.store.read(session, after, limit).await
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        self.store.heads(sessions).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        self.store.list(query).await
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        self.store.runnable(agents, limit).await
    }

    async fn held(&self, node: NodeId, only_with_mail: bool) -> Result<Vec<SessionId>, StoreError> {
        self.store.held(node, only_with_mail).await
    }

    async fn renew(&self, node: NodeId, lease: Duration) -> Result<(), StoreError> {
        self.store.renew(node, lease).await
    }

    // Passed on even when blown, so that the next life need not wait out the lease.
    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.store.leave(node).await
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.store.setting(key).await
    }

    fn is_shared(&self) -> bool {
        self.store.is_shared()
    }
}
