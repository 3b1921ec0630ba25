//! The files of embedded stores: readable by their owner only, with faults that name them.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::StoreError;

/// Creates `folder` and any missing parents. A folder that exists keeps its mode.
pub(super) fn create_private_folder(folder: &Path) -> Result<(), StoreError> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(|error| fault(folder, &error))
}

/// Options to read and write a file that is private if they create it.
pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

pub(super) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

pub(super) fn fault(path: &Path, error: &io::Error) -> StoreError {
    let path = path.display();
    if is_full(error) {
        return StoreError::Full(format!("{path}: {}", error.kind()));
    }
    StoreError::Other(format!("cannot use the store at {path}: {error}; check the path and its permissions"))
}
