//! Files and folders that only their owner can read.

use std::fs::OpenOptions;
#[cfg(any(feature = "knowledge", feature = "sled", feature = "sqlite"))]
use std::{io, path::Path};

/// Options to read and write a file that is private if they create it.
pub(crate) fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

/// Creates `folder` and any missing parents. A folder that exists keeps its mode.
#[cfg(any(feature = "knowledge", feature = "sled", feature = "sqlite"))]
pub(crate) fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Makes the names that lead to a file durable, if the file is still empty. Its folders may be as new as it is.
#[cfg(any(feature = "knowledge", feature = "sled", feature = "sqlite"))]
pub(crate) fn sync_path_if_new(file: &Path) -> io::Result<()> {
    if file.metadata()?.len() == 0 {
        // A folder that cannot be opened is not one that we made, and some file systems sync no folders.
        file.canonicalize()?
            .ancestors()
            .skip(1)
            .flat_map(std::fs::File::open)
            .for_each(|folder| drop(folder.sync_all()));
    }
    Ok(())
}

/// Creates an empty file for SQLite unless there is one. SQLite gives its other files the same mode.
#[cfg(any(feature = "knowledge", feature = "sqlite"))]
pub(crate) fn create_database(path: &Path) -> io::Result<()> {
    // Closing any handle to a file drops all of the process's POSIX locks on it. So one that exists is not opened, and
    // no other thread connects until a new one is closed.
    static CREATING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    path.parent().map_or(Ok(()), create_folder)?;
    let _alone = CREATING.lock();
    match options().create_new(true).open(path).map(drop) {
        Err(_) if path.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }?;
    sync_path_if_new(path)
}

/// A new folder in `parent`, which is removed when it is dropped.
#[cfg(any(feature = "sled", feature = "sqlite"))]
pub(crate) fn scratch_folder(parent: &Path, prefix: &str) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(prefix).tempdir_in(parent)
}
