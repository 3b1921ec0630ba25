//! What the faults of an embedded store's files mean.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::StoreError;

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
