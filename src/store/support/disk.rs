//! What the faults of an embedded store's files mean.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::store::StoreError;

pub(crate) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

pub(crate) fn fault(path: &Path, error: &io::Error) -> StoreError {
    let path = path.display();
    if is_full(error) {
        return StoreError::Full(format!("{path}: {}", error.kind()));
    }
    StoreError::Other(format!("cannot use the store at {path}: {error}; check the path and its permissions"))
}
