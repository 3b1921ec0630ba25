//! The index that goes with a session store.

use std::path::Path;

use super::{Knowledge, KnowledgeError};
#[cfg(feature = "postgres")]
use crate::store::PostgresStore;

impl Knowledge {
    /// The index that goes with the store that [`store::open`](crate::store::open) opens from the same arguments.
    ///
    /// For `sqlite:FILE` it is `FILE-knowledge`, for `sled:FOLDER` it is `FOLDER/knowledge.db`, and for PostgreSQL it is
    /// in the same database. `base_folder` is also its [`root`](Self::root).
    pub async fn for_store(spec: &str, base_folder: impl AsRef<Path>) -> Result<Self, KnowledgeError> {
        let (spec, base) = (spec.trim(), base_folder.as_ref());
        let (kind, rest) = spec.split_once(':').unwrap_or((spec, ""));
        let knowledge = match (&*kind.to_ascii_lowercase(), rest.strip_prefix("//").unwrap_or(rest)) {
            ("memory", "") | ("sqlite", ":memory:") => Self::in_memory(),
            // A file of its own, so that a long ingest never holds up the journal.
            ("sqlite", file) if !file.is_empty() => Self::open(base.join(format!("{file}-knowledge"))),
            ("sled", folder) if !folder.is_empty() => Self::open(base.join(folder).join("knowledge.db")),
            #[cfg(feature = "postgres")]
            ("postgres" | "postgresql", _) => {
                Self::postgres(&PostgresStore::connect(spec).await.map_err(KnowledgeError::index)?)
            }
            #[cfg(not(feature = "postgres"))]
            ("postgres" | "postgresql", _) => {
                return Err(KnowledgeError::index("turn on greenroom's `postgres` feature"));
            }
            _ => {
                return Err(KnowledgeError::index(
                    "unknown store; write \"sqlite:FILE\", \"sled:FOLDER\", \"postgres://...\" or \"memory\"",
                ));
            }
        };
        Ok(knowledge.root(base))
    }

    /// The index in a store's database, on its connections, so that every node knows the same things.
    ///
    /// Its tables are made on first use. Vectors are compared by pgvector where that is installed.
    #[cfg(feature = "postgres")]
    pub fn postgres(store: &PostgresStore) -> Self {
        Self::new(super::index::PostgresIndex::new(store.pool().clone()))
    }
}
