//! An embedded store's files, and what their faults mean.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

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

/// A file that a store has open. Writing to it goes on succeeding after it has been deleted or replaced.
pub(crate) struct OpenFile {
    path: PathBuf,
    identity: (u64, u64),
}

impl OpenFile {
    pub(crate) fn at(path: PathBuf) -> Result<Self, StoreError> {
        Ok(Self { identity: identity(&path.metadata().map_err(|error| fault(&path, &error))?), path })
    }

    /// Fails unless the next process would open this same file.
    pub(crate) fn check(&self) -> Result<(), StoreError> {
        // Once a file's times have been read, Linux updates them at the next write, and its sync takes half as long again.
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
            let found = statx(CWD, &self.path, AtFlags::empty(), StatxFlags::INO);
            if found.is_ok_and(|file| (makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino) == self.identity)
            {
                return Ok(());
            }
        }
        self.metadata().map(drop)
    }

    /// The file's metadata. This fails as [`check`](Self::check) does.
    pub(crate) fn metadata(&self) -> Result<Metadata, StoreError> {
        match self.path.metadata() {
            Ok(found) if identity(&found) == self.identity => Ok(found),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(fault(&self.path, &error)),
            _ => Err(StoreError::Other(format!(
                "{} was deleted or replaced while the store was open; start this process again",
                self.path.display()
            ))),
        }
    }
}

#[cfg(unix)]
fn identity(file: &Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

/// Elsewhere an open file cannot be replaced.
#[cfg(not(unix))]
fn identity(_: &Metadata) -> (u64, u64) {
    (0, 0)
}

/// A private folder for a copy of a store.
pub(crate) fn scratch_folder() -> Result<tempfile::TempDir, StoreError> {
    let parent = std::env::temp_dir();
    crate::util::fs::private_file::scratch_folder(&parent, "greenroom-").map_err(|error| fault(&parent, &error))
}
