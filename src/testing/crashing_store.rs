//! A store that goes dead at a chosen commit, as it does for a process that is killed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::write_log::WriteLog;
use crate::store::{NodeId, Receipt, Refusal, Store, StoreError, StoreWrapper, Write};

pub(super) struct CrashingStore {
    store: Arc<dyn Store>,
    write_log: Arc<WriteLog>,
    /// Each batch has two moments: just before it lands, and just after, when nobody has yet heard of it.
    moments_left: AtomicUsize,
    pub(super) crashed: CancellationToken,
}

impl CrashingStore {
    pub(super) fn new(store: Arc<dyn Store>, moments: usize, write_log: Arc<WriteLog>) -> Self {
        Self { store, write_log, moments_left: AtomicUsize::new(moments), crashed: CancellationToken::new() }
    }

    fn pass_moment(&self) -> Result<(), StoreError> {
        if self.moments_left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_ok() {
            return Ok(());
        }
        self.crashed.cancel();
        Err(StoreError::Other("the test crashed this process".to_owned()))
    }
}

#[async_trait]
impl StoreWrapper for CrashingStore {
    type Inner = dyn Store;

    fn inner(&self) -> &Self::Inner {
        &*self.store
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        self.pass_moment()?;
        let answers = self.store.write(node, batch.clone()).await?;
        batch.iter().zip(&answers).for_each(|(write, answer)| self.write_log.note(write, answer));
        self.pass_moment()?;
        Ok(answers)
    }
}
