//! SQLite's files, whoever's tables they hold.

use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, MAIN_DB, OpenFlags};

/// The path of a file that is named after the database, such as its `-wal`.
pub(crate) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Whether the database's write-ahead log holds anything.
pub(crate) fn has_log(database: &Path) -> bool {
    beside(database, "-wal").metadata().is_ok_and(|log| log.len() > 0)
}

/// Opens a database that exists: for writing if that is allowed, and else for reading.
pub(crate) fn open(path: &Path) -> rusqlite::Result<Connection> {
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    if !connection.is_readonly(MAIN_DB)? || ["-wal", "-shm"].iter().all(|suffix| beside(path, suffix).exists()) {
        return Ok(connection);
    }
    // Nobody has it open, and SQLite cannot create the files through which its readers share a log.
    if !has_log(path) {
        return open_without_log(path);
    }
    let alone = open_for_reading(path, if cfg!(windows) { "vfs=win32-none" } else { "vfs=unix-none" })?;
    alone.pragma_update(None, "locking_mode", "EXCLUSIVE").map(|()| alone)
}

/// Opens the main file alone, for reading, and takes no lock.
pub(crate) fn open_without_log(path: &Path) -> rusqlite::Result<Connection> {
    open_for_reading(path, "immutable=1")
}

fn open_for_reading(path: &Path, option: &str) -> rusqlite::Result<Connection> {
    let uri = format!("file:{}?{option}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
    Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
}

/// Writes the database, as it is at one moment, into the empty file `to`.
#[cfg(feature = "sqlite")]
pub(crate) fn copy(from: &Connection, to: &Path) -> rusqlite::Result<()> {
    from.execute("VACUUM INTO CAST(? AS TEXT)", [to.as_os_str().as_encoded_bytes()]).map(drop)
}
