//! The store, the index beside it, and the runtime on top.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use super::{Config, ConfigError};
use crate::knowledge::{Knowledge, Memory, RemoteEmbedder, RemoteReranker};
use crate::store::{Spec, Store, StoreError};
use crate::{BoxError, Eraser, Runtime, RuntimeBuilder};

/// The folder that is ours alone, wherever it lies.
const OWN_FOLDER: &str = ".greenroom";

impl Config {
    /// The store, which is opened or created on first use.
    pub async fn store(&self) -> Result<Arc<dyn Store>, ConfigError> {
        let open = || async {
            self.prepare_folder().await?;
            self.0.store_spec.open().await
        };
        Ok(self.0.store.get_or_try_init(open).await?.clone())
    }

    /// Where the store is.
    pub fn store_spec(&self) -> &Spec {
        &self.0.store_spec
    }

    /// A runtime on the store, with the file's settings and providers. It has no agents until some are spawned.
    pub async fn runtime(&self) -> Result<RuntimeBuilder, ConfigError> {
        let (tables, config) = (&self.0.tables, self.clone());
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

    /// The index of documents that goes with the store, with the file's embedder and settings.
    pub async fn knowledge(&self) -> Result<Knowledge, ConfigError> {
        let (tables, mut knowledge) = (&self.0.tables, self.index().await?);
        if let Some(embeddings) = &tables.embeddings {
            let (provider, model) = self.provider_and_model(&embeddings.model)?;
            knowledge = knowledge.embedder(RemoteEmbedder::new(provider, model)?);
            if let Some(cosine) = embeddings.min_similarity {
                knowledge = knowledge.min_similarity(cosine.0 as f32);
            }
        }
        if let Some(model) = &tables.knowledge.rerank_model {
            let (provider, model) = self.provider_and_model(model)?;
            knowledge = knowledge.reranker(RemoteReranker::new(provider, model)?);
        }
        if let Some(model) = &tables.knowledge.rewrite_model {
            knowledge = knowledge.rewrite_with(self.model(model)?);
        }
        Ok(tables.knowledge.top.iter().fold(knowledge, |knowledge, top| knowledge.top(top.get())))
    }

    /// Users' memories, with the file's embedder and writer.
    pub async fn memory(&self) -> Result<Memory, ConfigError> {
        let writer = self.0.tables.knowledge.memory_model.as_ref().map(|name| self.model(name)).transpose()?;
        Ok(writer.into_iter().fold(self.knowledge().await?.memory(), Memory::writer))
    }

    /// The same index as [`knowledge`](Self::knowledge) without any model, so that listing and erasing need no key.
    pub async fn index(&self) -> Result<Knowledge, ConfigError> {
        let open = || async {
            self.prepare_folder().await?;
            let index = Knowledge::for_store(&self.0.store_spec).await?.root(self.folder());
            let hidden = super::workspace::hidden(&self.0.tables, self.folder(), &self.0.store_spec);
            Ok::<_, ConfigError>(hidden.into_iter().fold(index, Knowledge::exclude))
        };
        Ok(self.0.knowledge.get_or_try_init(open).await?.clone())
    }

    /// Creates the `.greenroom` folder, private and ignored by git, if the store lies in one. Opening the store does too.
    pub async fn prepare_folder(&self) -> Result<(), StoreError> {
        let mut folders = self.0.store_spec.path().into_iter().flat_map(Path::ancestors);
        let is_own = |folder: &&Path| folder.ends_with(OWN_FOLDER) && !self.folder().starts_with(folder);
        let Some(own) = folders.find(is_own).map(Path::to_owned) else { return Ok(()) };
        let failed = |error: &dyn std::fmt::Display| {
            StoreError::Other(format!("cannot prepare {}: {error}; check the path and its permissions", own.display()))
        };
        let folder = own.clone();
        let prepared = tokio::task::spawn_blocking(move || make_private_and_ignored(&folder)).await;
        match prepared.map_err(|error| failed(&error))? {
            Err(error) if error.kind() != io::ErrorKind::ReadOnlyFilesystem => Err(failed(&error)),
            _ => Ok(()),
        }
    }
}

/// Erases memories even where no agent has been spawned, or none has `memory` any longer.
struct StoredMemories(Config);

#[async_trait::async_trait]
impl Eraser for StoredMemories {
    fn name(&self) -> &str {
        "memories"
    }

    async fn erase_user(&self, tenant: &str, user: &str) -> Result<usize, BoxError> {
        self.0.index().await?.memory().erase_user(tenant, user).await
    }
}

fn make_private_and_ignored(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        if fs::metadata(folder)?.permissions().mode() & 0o077 != 0 {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
        }
    }
    // Never through a link that came with a clone.
    match fs::File::create_new(folder.join(".gitignore")) {
        Ok(mut file) => io::Write::write_all(&mut file, b"*\n"),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}
