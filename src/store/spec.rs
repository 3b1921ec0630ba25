//! A store, named in one line of configuration.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{MemoryStore, Store, StoreError};

/// Where a store is. Nothing that it prints holds a password.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spec {
    /// `memory`.
    Memory,
    /// `sqlite:FILE`.
    Sqlite(PathBuf),
    /// `sled:FOLDER`.
    Sled(PathBuf),
    /// `postgres://USER@HOST/DATABASE`.
    Postgres(String),
}

impl Spec {
    /// Reads `text`. A path starts at `base_folder`, or with `~` at the home folder.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), greenroom::store::StoreError> {
    /// let store = greenroom::store::Spec::parse("memory", ".")?.open().await?;
    /// # Ok(()) }
    /// ```
    pub fn parse(text: &str, base_folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        let text = text.trim();
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        // `sqlite://file` is how other programs write it, and taken as it stands it would name a file in the root.
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let path = || crate::util::fs::path::resolve(base_folder.as_ref(), rest);
        match (kind.to_ascii_lowercase().as_str(), rest) {
            ("memory", "") | ("sqlite", ":memory:") => Ok(Self::Memory),
            ("sqlite", file) if !file.is_empty() => Ok(Self::Sqlite(path())),
            ("sled", folder) if !folder.is_empty() => Ok(Self::Sled(path())),
            ("postgres" | "postgresql", _) => Ok(Self::Postgres(text.to_owned())),
            _ => Err(StoreError::Other(
                r#"unknown store; write "sqlite:FILE", "sled:FOLDER", "postgres://USER@HOST/DATABASE" or "memory""#
                    .into(),
            )),
        }
    }

    /// Its file or folder, if it is on this machine's disk.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Sqlite(path) | Self::Sled(path) = self { Some(path) } else { None }
    }

    /// Opens the store, creating it if need be.
    pub async fn open(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self.clone() {
            Self::Memory => Ok(Arc::new(MemoryStore::new())),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(file) => blocking(move || super::SqliteStore::open(file)).await,
            #[cfg(feature = "sled")]
            Self::Sled(folder) => blocking(move || super::SledStore::open(folder)).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Ok(Arc::new(super::PostgresStore::connect(&url).await?)),
            #[cfg(not(all(feature = "sqlite", feature = "sled", feature = "postgres")))]
            other => Err(other.not_built()),
        }
    }

    /// The store as it is at this moment, for reading. Others go on using it, and it is not upgraded.
    pub async fn snapshot(&self) -> Result<Arc<dyn Store>, StoreError> {
        match self.clone() {
            Self::Memory => self.open().await,
            #[cfg(feature = "sqlite")]
            Self::Sqlite(file) => blocking(move || super::SqliteStore::snapshot(file)).await,
            #[cfg(feature = "sled")]
            Self::Sled(folder) => blocking(move || super::SledStore::snapshot(folder)).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Ok(Arc::new(super::PostgresStore::snapshot(&url).await?)),
            #[cfg(not(all(feature = "sqlite", feature = "sled", feature = "postgres")))]
            other => Err(other.not_built()),
        }
    }

    #[cfg(not(all(feature = "sqlite", feature = "sled", feature = "postgres")))]
    fn not_built(&self) -> StoreError {
        let kind = self.kind();
        StoreError::Other(format!("this build has no {kind} store; turn on greenroom's `{kind}` feature"))
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Sqlite(_) => "sqlite",
            Self::Sled(_) => "sled",
            Self::Postgres(_) => "postgres",
        }
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.kind()).field(&self.path()).finish()
    }
}

#[cfg(any(feature = "sqlite", feature = "sled"))]
async fn blocking<S: Store>(
    open: impl FnOnce() -> Result<S, StoreError> + Send + 'static,
) -> Result<Arc<dyn Store>, StoreError> {
    let opened = tokio::task::spawn_blocking(open).await;
    Ok(Arc::new(opened.map_err(|error| StoreError::Other(format!("opening the store did not finish: {error}")))??))
}
