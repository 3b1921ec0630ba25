//! Backing a store up while it is in use, and putting a backup back.
//!
//! ```no_run
//! # #[tokio::main] async fn main() -> Result<(), greenroom::BoxError> {
//! use greenroom::{backup, store::Spec};
//!
//! let store = Spec::parse("sqlite:state/sessions.db", ".")?;
//! backup::create(&store, "backups/monday").await?;
//! backup::restore("backups/monday", &store).await?;
//! # Ok(()) }
//! ```

mod error;
#[cfg(feature = "knowledge")]
mod index;
mod swap;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::BackupError;
use serde::Serialize;

use self::error::{at, blocking};
use crate::SessionId;
use crate::store::{Copied, Head, MemoryStore, Query, Spec, Store, copy_trees, next_heads};

/// The store in a backup's folder.
const FILE: &str = "sessions.db";

/// What [`restore`] did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// The sessions.
    #[serde(flatten)]
    pub sessions: Copied,
    /// Those that had work under way, waiting or planned. They carry on from the backup, so they may do again what they have
    /// done since, unless they are cancelled first.
    pub unfinished: Vec<SessionId>,
    /// The folder that now holds the files that were there before.
    pub replaced: Option<PathBuf>,
}

/// Writes `store` as it is at one moment into the new folder `folder`, with its documents and memories.
///
/// Other processes go on using the store, and it is not changed or upgraded. The folder appears only once it is whole.
/// Whatever the store's kind, it holds the SQLite store `sessions.db`. A damaged session is listed, and stops no other.
pub async fn create(store: &Spec, folder: impl AsRef<Path>) -> Result<Copied, BackupError> {
    let folder = std::path::absolute(&folder).map_err(at(folder.as_ref()))?;
    if folder.symlink_metadata().is_ok() {
        return Err(BackupError::Exists(folder));
    }
    check_lasting(store)?;
    let source = snapshot(store).await?;
    let staging = swap::staging_folder(folder.parent().unwrap_or(&folder))?;
    let target = Spec::Sqlite(staging.path().join(FILE));
    let copied = copy(store, &*source, &target, &target).await?;
    blocking(move || swap::publish(staging, &folder)).await?;
    Ok(copied)
}

/// Puts the backup in `folder` in the place of `store`, which may be missing or damaged, but must not be in use.
///
/// The files of a SQLite or sled store are kept in a folder beside it. In PostgreSQL nothing is overwritten, so give it
/// an empty database or schema. A restore that was interrupted can be repeated.
pub async fn restore(folder: impl AsRef<Path>, store: &Spec) -> Result<Restored, BackupError> {
    let file = folder.as_ref().join(FILE);
    if !file.is_file() {
        return Err(BackupError::NotABackup(folder.as_ref().to_owned()));
    }
    check_lasting(store)?;
    let backup = Spec::Sqlite(file);
    let source = backup.snapshot().await?;
    let unfinished = unfinished(&*source).await?;
    if store.path().is_none() {
        if !store.open().await?.nodes().await?.is_empty() {
            return Err(BackupError::InUse);
        }
        return Ok(Restored { sessions: copy(&backup, &*source, store, store).await?, unfinished, replaced: None });
    }
    let staged = swap::StagedStore::beside(store)?;
    let sessions = copy(&backup, &*source, &staged.sessions.spec(), &staged.index.spec()).await?;
    let replaced = blocking(move || staged.swap_in()).await?;
    Ok(Restored { sessions, unfinished, replaced })
}

/// A [snapshot](Spec::snapshot) of `store`. It is empty if only documents or memories have been stored there so far.
pub async fn snapshot(store: &Spec) -> Result<Arc<dyn Store>, BackupError> {
    match store.path() {
        Some(path) if swap::session_files(store).map_err(at(path))?.is_empty() => {
            if swap::index_files(store).is_empty() {
                return Err(BackupError::NoStore(path.to_owned()));
            }
            Ok(Arc::new(MemoryStore::new()))
        }
        _ => Ok(store.snapshot().await?),
    }
}

fn check_lasting(store: &Spec) -> Result<(), BackupError> {
    if *store == Spec::Memory { Err(BackupError::InMemory) } else { Ok(()) }
}

/// Copies `source`, which is a snapshot of `from`, into `to`. The index of `from` becomes that of `index_to`.
#[cfg_attr(not(feature = "knowledge"), expect(unused_variables))]
async fn copy(from: &Spec, source: &dyn Store, to: &Spec, index_to: &Spec) -> Result<Copied, BackupError> {
    let target = to.open().await?;
    #[cfg(feature = "knowledge")]
    index::copy(from, index_to).await?;
    Ok(copy_trees(source, &*target, |_| true).await?)
}

async fn unfinished(store: &dyn Store) -> Result<Vec<SessionId>, BackupError> {
    let (mut sessions, mut query) = (Vec::new(), Query::default());
    let may_act =
        |head: &&Head| !head.summary.status.is_finished() || head.needs_owner() || head.summary.due_at().is_some();
    while let page @ [_, ..] = &next_heads(store, &mut query).await?[..] {
        sessions.extend(page.iter().filter(may_act).map(|head| head.session.clone()));
    }
    Ok(sessions)
}
