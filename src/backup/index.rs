//! The documents and memories that go with a store.

use std::path::Path;

use super::error::{BackupError, blocking};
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
