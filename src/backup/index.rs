//! The documents and memories that go with a store.

use std::fs;
use std::path::Path;

use super::error::{BackupError, blocking};
use super::swap;
use crate::BoxError;
use crate::knowledge::{Knowledge, index_file};
use crate::store::Spec;
use crate::util::fs::{private_file, sqlite_file};

pub(super) async fn copy(from: &Spec, to: &Spec) -> Result<(), BackupError> {
    match (index_file(from), index_file(to)) {
        (Some(file), _) if !file.exists() => Ok(()),
        // This way the vectors come along.
        (Some(file), Some(copy)) => blocking(move || copy_file(&file, &copy).map_err(BackupError::Index)).await,
        _ => {
            let copied = async { Knowledge::for_store(from).await?.copy_to(&Knowledge::for_store(to).await?).await };
            copied.await.map(drop).map_err(|error| BackupError::Index(error.into()))
        }
    }
}

fn copy_file(file: &Path, copy: &Path) -> Result<(), BoxError> {
    private_file::create_database(copy)?;
    Ok(sqlite_file::copy(&sqlite_file::open(file)?, copy)?)
}

/// A SQLite store that is a link is restored where that leads, but its index belongs beside the link.
pub(super) async fn move_beside_link(store: &Spec) -> Result<(), BackupError> {
    let Spec::Sqlite(link) = store.clone() else { return Ok(()) };
    let (old, wanted) = (swap::index_files(store), index_file(store));
    let work = move || -> Result<(), BoxError> {
        let restored = index_file(&Spec::Sqlite(link.canonicalize()?)).filter(|_| link.is_symlink());
        let (Some(restored), Some(wanted), Some(folder)) = (restored, wanted, link.parent()) else { return Ok(()) };
        if !old.is_empty() {
            let kept = private_file::scratch_folder(folder, "replaced-")?.keep();
            old.iter().try_for_each(|file| fs::rename(file, kept.join(file.file_name().unwrap_or_default())))?;
        }
        if restored.exists() {
            copy_file(&restored, &wanted)?;
            fs::File::open(&wanted)?.sync_all()?;
            fs::remove_file(restored)?;
        }
        Ok(())
    };
    blocking(move || work().map_err(BackupError::Index)).await
}
