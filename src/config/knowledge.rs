//! The index of documents and memories that goes with the store.

use super::{Config, ConfigError};
use crate::knowledge::{Knowledge, Memory, RemoteEmbedder, RemoteReranker};
use crate::{BoxError, Eraser};

impl Config {
    /// The index of documents that goes with the store, with the file's embedder and settings.
    pub async fn knowledge(&self) -> Result<Knowledge, ConfigError> {
        let (tables, mut knowledge) = (&self.loaded.tables, self.index().await?);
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
        let writer = self.loaded.tables.knowledge.memory_model.as_ref().map(|name| self.model(name)).transpose()?;
        Ok(writer.into_iter().fold(self.knowledge().await?.memory(), Memory::writer))
    }

    /// The same index as [`knowledge`](Self::knowledge) without any model, so that listing and erasing need no key.
    pub async fn index(&self) -> Result<Knowledge, ConfigError> {
        let open = || async {
            self.prepare_folder().await?;
            let index = Knowledge::for_store(&self.loaded.store_spec).await?.root(self.folder());
            let hidden = super::workspace::hidden(&self.loaded.tables, self.folder(), &self.loaded.store_spec);
            Ok::<_, ConfigError>(hidden.into_iter().fold(index, Knowledge::exclude))
        };
        Ok(self.loaded.knowledge.get_or_try_init(open).await?.clone())
    }
}

/// Erases memories even where no agent has been spawned, or none has `memory` any longer.
pub(super) struct StoredMemories(pub(super) Config);

#[async_trait::async_trait]
impl Eraser for StoredMemories {
    fn name(&self) -> &str {
        "memories"
    }

    async fn erase_user(&self, tenant: &str, user: &str) -> Result<usize, BoxError> {
        self.0.index().await?.memory().erase_user(tenant, user).await
    }
}
