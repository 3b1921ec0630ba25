//! The runtime, with the file's settings.

use super::knowledge::StoredMemories;
use super::{Config, ConfigError};
use crate::{Runtime, RuntimeBuilder};

impl Config {
    /// A runtime on the store, with the file's settings and providers. It has no agents until some are spawned.
    pub async fn runtime(&self) -> Result<RuntimeBuilder, ConfigError> {
        let (tables, config) = (&self.loaded.tables, self.clone());
        let builder = Runtime::builder(self.store().await?).models(move |name| Ok(config.model(name)?));
        let builder = tables.lease.iter().fold(builder, |builder, time| builder.lease(time.0));
        let builder = tables.grace.iter().fold(builder, |builder, time| builder.grace(time.0));
        let builder = tables.retention.iter().fold(builder, |builder, time| builder.retention(time.0));
        let builder =
            tables.instance_retention.iter().fold(builder, |builder, time| builder.instance_retention(time.0));
        let builder = tables.journal_retention.iter().fold(builder, |builder, time| builder.journal_retention(time.0));
        let builder = tables.capacity.iter().fold(builder, |builder, trees| builder.capacity(*trees));
        let builder = tables.budgets.budgets().fold(builder, RuntimeBuilder::budget);
        let builder = self.webhooks().fold(builder, RuntimeBuilder::webhook);
        let builder = builder.eraser(StoredMemories(self.clone()));
        Ok(tables.max_queued.iter().fold(builder, |builder, inputs| builder.max_queued(inputs.get())))
    }
}
