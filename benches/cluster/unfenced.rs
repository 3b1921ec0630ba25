//! A store whose fence is off, to show that the chaos run can fail.

use std::sync::Arc;
use std::time::Duration;

use greenroom::journal::Entry;
use greenroom::store::{Head, NodeId, PostgresStore, Query, Receipt, Refusal, Store, StoreError, Write};
use greenroom::{SessionId, async_trait};

/// Tells an owner that has been replaced that its commits succeeded.
pub(crate) struct Unfenced(pub(crate) PostgresStore);

#[async_trait]
impl Store for Unfenced {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let answers = self.0.write(node, batch.clone()).await?;
        let lenient = batch.iter().zip(answers).map(|pair| match pair {
            (Write::Commit(commit), Err(Refusal::Fenced)) if !commit.release => {
                Ok(Receipt { lease: Some(commit.lease), ..Receipt::default() })
            }
            (_, answer) => answer,
        });
        Ok(lenient.collect())
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        self.0.read(session, after, limit).await
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        self.0.heads(sessions).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        self.0.list(query).await
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        self.0.runnable(agents, limit).await
    }

    async fn held(&self, node: NodeId, only_with_mail: bool) -> Result<Vec<SessionId>, StoreError> {
        self.0.held(node, only_with_mail).await
    }

    async fn renew(&self, node: NodeId, lease: Duration) -> Result<(), StoreError> {
        self.0.renew(node, lease).await
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.0.leave(node).await
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        self.0.setting(key).await
    }

    fn is_shared(&self) -> bool {
        true
    }
}
