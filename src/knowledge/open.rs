//! The index that goes with a session store.

use std::ffi::OsString;
use std::path::PathBuf;

use super::error::Result;
use super::{Knowledge, KnowledgeError};
#[cfg(feature = "postgres")]
use crate::store::PostgresStore;
use crate::store::Spec;

impl Knowledge {
    /// The index that goes with a store: `FILE-knowledge` for SQLite, `FOLDER/knowledge.db` for sled, and for
    /// PostgreSQL the same database.
    pub async fn for_store(store: &Spec) -> Result<Self> {
        match store {
            #[cfg(feature = "postgres")]
            Spec::Postgres(url) => {
                Ok(Self::postgres(&PostgresStore::unchecked(url).await.map_err(KnowledgeError::index)?))
            }
            #[cfg(not(feature = "postgres"))]
            Spec::Postgres(_) => Err(KnowledgeError::index("turn on greenroom's `postgres` feature")),
            _ => Ok(index_file(store).map_or_else(Self::in_memory, Self::open)),
        }
    }

    /// The index in a store's database, on its connections, so that every node knows the same things.
    ///
    /// Its tables are made on first use. Vectors are compared by pgvector where that is installed.
    #[cfg(feature = "postgres")]
    pub fn postgres(store: &PostgresStore) -> Self {
        Self::new(super::index::PostgresIndex::new(store.pool().clone()))
    }
}

/// A file of its own, so that a long ingest never holds up the journal.
pub(crate) fn index_file(store: &Spec) -> Option<PathBuf> {
    match store {
        Spec::Sqlite(file) => Some(OsString::from_iter([file.as_os_str(), "-knowledge".as_ref()]).into()),
        Spec::Sled(folder) => Some(folder.join("knowledge.db")),
        Spec::Memory | Spec::Postgres(_) => None,
    }
}
