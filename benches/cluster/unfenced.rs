//! A store whose fence is off, to show that the chaos run can fail.

use std::sync::Arc;

use greenroom::async_trait;
use greenroom::store::{NodeId, PostgresStore, Receipt, Refusal, Store, StoreError, StoreWrapper, Write};

/// Tells an owner that has been replaced that its commits succeeded.
pub(crate) struct Unfenced(pub(crate) PostgresStore);

#[async_trait]
impl StoreWrapper for Unfenced {
    type Inner = PostgresStore;

    fn inner(&self) -> &Self::Inner {
        &self.0
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let answers = self.0.write(node, batch.clone()).await?;
        let lenient = batch.iter().zip(answers).map(|pair| match pair {
            (Write::Commit(commit), Err(Refusal::Fenced)) if !commit.release => {
                let mut receipt = Receipt::default();
                receipt.lease = Some(commit.lease);
                Ok(receipt)
            }
            (_, answer) => answer,
        });
        Ok(lenient.collect())
    }
}
