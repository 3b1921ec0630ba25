//! Opening sled so that a crash or a power loss at any moment of that leaves a store that opens.

use std::fs;
use std::io::{self, ErrorKind};
use std::panic::catch_unwind;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::store::StoreError;
use crate::store::support::disk;

const CACHE_BYTES: u64 = 6 << 20;
/// sled lets go of its lock a moment after it is dropped.
const LOCK_WAIT: Duration = Duration::from_secs(1);
/// A folder under the name of a blob from the future. sled fails to remove it just after it has written its snapshot.
const STOP: &str = "blobs/9223372036854775807";

/// sled writes a snapshot, and then erases the parts of its log that only the last one needed, without syncing the new
/// one's name in between. So it is opened twice, and the first time it is stopped at that point.
pub(super) fn open(folder: &Path) -> Result<sled::Db, StoreError> {
    let (io, stop) = (|error| disk::fault(folder, &error), folder.join(STOP));
    remove_torn_files(folder).and_then(|()| fs::create_dir_all(&stop)).map_err(io)?;
    let first = lock(folder);
    fs::remove_dir(stop).and_then(|()| settle_files(folder)).map_err(io)?;
    // A new database has no snapshot, so it is not stopped.
    first?.or_else(|_| lock(folder)?.map_err(|error| fault(folder, error)))
}

fn lock(folder: &Path) -> Result<sled::Result<sled::Db>, StoreError> {
    let started = Instant::now();
    loop {
        // Its background thread would move pages, and reuse their space before the copies are really synced.
        let opened =
            catch_unwind(|| sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open());
        match opened.map_err(|_| StoreError::Damaged(format!("sled panicked on reading {}", folder.display())))? {
            // sled gives this error no kind of its own.
            Err(sled::Error::Io(error)) if error.to_string().contains("could not acquire lock") => {
                if started.elapsed() > LOCK_WAIT {
                    return Err(StoreError::Other(format!(
                        "{} is in use, and a sled store admits one process at a time; stop the other, or use a SQLite store",
                        folder.display()
                    )));
                }
                std::thread::sleep(Duration::from_millis(10));
            }
            opened => return Ok(opened),
        }
    }
}

/// Whether sled itself makes the file or folder of this name.
pub(super) fn is_sled_file(name: &str) -> bool {
    matches!(name, "conf" | "blobs") || name.starts_with("snap.")
}

/// Removes what sled was still writing when it last opened the store. It would refuse these, and it can make them again.
fn remove_torn_files(folder: &Path) -> io::Result<()> {
    // Both kinds end in a checksum, which leaves out a snapshot's length.
    let is_whole = |bytes: &[u8], left_out: usize| {
        let parts =
            bytes.split_last_chunk().and_then(|(rest, sum)| Some((&rest[..rest.len().checked_sub(left_out)?], sum)));
        parts.is_some_and(|(summed, sum)| !summed.is_empty() && crc32fast::hash(summed).to_le_bytes() == *sum)
    };
    for file in fs::read_dir(folder)? {
        let (name, path) = file.map(|file| (file.file_name().to_string_lossy().into_owned(), file.path()))?;
        let is_torn = if name == "conf" {
            // A sector that never reached the disk reads as zeros. A file that begins in any other way is not sled's.
            let conf = fs::read(&path)?;
            !is_whole(&conf, 0) && (conf.starts_with(&[0]) || conf.starts_with(b"segment_size"))
        } else {
            name.starts_with("snap.") && name.ends_with(".generating") && !is_whole(&fs::read(&path)?, 8)
        };
        if is_torn {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Makes the files that sled has just created private, and their names durable.
#[cfg(unix)]
fn settle_files(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    for file in fs::read_dir(folder)? {
        let file = file?;
        if file.file_name().to_str().is_some_and(is_sled_file) {
            fs::set_permissions(
                file.path(),
                fs::Permissions::from_mode(file.metadata()?.permissions().mode() & 0o700),
            )?;
        }
    }
    fs::File::open(folder)?.sync_all()
}

#[cfg(not(unix))]
fn settle_files(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn fault(folder: &Path, error: sled::Error) -> StoreError {
    match error {
        sled::Error::Io(error) if !matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) => {
            disk::fault(folder, &error)
        }
        error => StoreError::Damaged(format!("{}: {error}", folder.display())),
    }
}
