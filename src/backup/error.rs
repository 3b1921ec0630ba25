//! Why a backup was not made or restored.

use std::io;
use std::path::{Path, PathBuf};

use crate::BoxError;
use crate::store::StoreError;

/// A backup that could not be made or restored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackupError {
    /// A backup never takes the place of anything.
    #[error("{} exists already; name a new folder for the backup", .0.display())]
    Exists(PathBuf),
    /// The folder holds no backup.
    #[error("{} is not a backup; name a folder that `greenroom backup` made", .0.display())]
    NotABackup(PathBuf),
    /// Neither sessions nor documents are at the store's path.
    #[error("there is no store at {}; check the path", .0.display())]
    NoStore(PathBuf),
    /// The store goes with its process.
    #[error("a store in memory has no backups; name one on a disk or in a database")]
    InMemory,
    /// A process is running on the store that was to be replaced.
    #[error("the store is in use; stop every process that runs on it, and restore again")]
    InUse,
    /// A file could not be written or moved.
    #[error("cannot write {}: {source}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// Why.
        source: io::Error,
    },
    /// The documents and memories could not be copied.
    #[error("cannot copy the documents and memories: {0}")]
    Index(BoxError),
    /// Either store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> BackupError {
    |source| BackupError::File { path: path.to_owned(), source }
}

/// Runs `work` off the async threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, BackupError> + Send + 'static,
) -> Result<T, BackupError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Other(format!("it did not finish: {error}")))?
}
