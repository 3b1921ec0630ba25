//! The files of a store's folder, which may hold others too.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::database::{LOG_FILE, REDO_FILE, SYNCS_FILE};
use super::opening::is_sled_file;

/// The store's files and folders that are in `folder`. The count of syncs is the last.
pub(super) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for file in fs::read_dir(folder)? {
        files.extend(
            Some(file?).filter(|file| file.file_name().to_str().is_some_and(is_sled_file)).map(|file| file.path()),
        );
    }
    files.extend(
        [LOG_FILE, REDO_FILE, SYNCS_FILE].map(|name| folder.join(name)).into_iter().filter(|path| path.exists()),
    );
    Ok(files)
}

/// Whether a process has the store open.
pub(super) fn is_in_use(folder: &Path) -> bool {
    File::open(folder.join(LOG_FILE)).is_ok_and(|log| log.try_lock_shared().is_err())
}

pub(super) fn is_read_only(folder: &Path) -> bool {
    let log = folder.join(LOG_FILE);
    let refusal = File::options().write(true).open(&log).err().map(|error| error.kind());
    matches!(refusal, Some(ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied)) && log.exists()
}

/// Copies the store as a crash at one moment would leave it, even while a process has it open.
pub(super) fn copy(folder: &Path, to: &Path) -> io::Result<()> {
    File::open(folder.join(LOG_FILE))?;
    // While this is held, sled is given nothing and the redo file only grows.
    let witness = File::open(folder.join(SYNCS_FILE)).ok();
    witness.iter().try_for_each(File::lock_shared)?;
    // The count goes first, so that it cannot be ahead of the rest.
    list(folder)?.iter().rev().try_for_each(|path| copy_into(path, to))
}

fn copy_into(path: &Path, folder: &Path) -> io::Result<()> {
    let copy = folder.join(path.file_name().unwrap_or_default());
    if !path.is_dir() {
        // Not `fs::copy`, which would keep a mode that forbids writing.
        return io::copy(&mut File::open(path)?, &mut File::create(copy)?).map(drop);
    }
    fs::create_dir(&copy)?;
    fs::read_dir(path)?.try_for_each(|file| copy_into(&file?.path(), &copy))
}
