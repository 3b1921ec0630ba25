//! sled as an ordered map whose writes are really synced, and whose losses are noticed.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::journal::FORMAT_VERSION;
use crate::store::index::{Key, end_of};
use crate::store::{StoreError, disk, record};

/// sled puts a large page in a file of its own, which it never syncs. Pages of values this small stay in the log.
const PIECE: usize = 4096;
const CACHE_BYTES: u64 = 16 << 20;
/// sled lets go of its lock a moment after it is dropped.
const LOCK_WAIT: Duration = Duration::from_secs(1);

const FORMAT_KEY: &[u8] = b"#format";
const SYNCS_KEY: &[u8] = b"#syncs";
const SYNCS_FILE: &str = "syncs";

/// Keys to set or remove, all or none.
#[derive(Default)]
pub(super) struct Edits(Vec<(Key, Option<sled::IVec>)>);

impl Edits {
    /// Adds or removes a key that has no value.
    pub(super) fn mark(&mut self, key: Key, present: bool) {
        self.0.push((key, present.then(sled::IVec::default)));
    }

    /// Adds a value of any size, in pieces under `key` and a number.
    pub(super) fn put(&mut self, key: &[u8], value: &[u8]) {
        for (piece, number) in value.chunks(PIECE).zip(0u32..) {
            self.0.push(([key, &number.to_be_bytes()].concat(), Some(piece.into())));
        }
    }
}

pub(super) struct Database {
    db: sled::Db,
    folder: PathBuf,
    /// sled's flush stops short of the drive's cache, so we sync its log through a handle of our own.
    log: File,
    /// sled takes a damaged log for one that a crash cut short, and opens with what came before the damage. So the
    /// number of syncs is kept both in the log and, once each is done, in this file, which can then never be ahead.
    witness: File,
    syncs: u64,
    unsynced: bool,
    /// Edits that reads do not see yet, and whether they need a batch to be atomic.
    staged: Edits,
    needs_batch: bool,
}

impl Database {
    pub(super) fn open(folder: &Path) -> Result<Self, StoreError> {
        let io = |error| disk::fault(folder, &error);
        crate::private_file::create_folder(folder).map_err(|error| disk::fault(folder, &error))?;
        // Made here so that it is private from the start, even in a folder that is not.
        let log = crate::private_file::options().create(true).open(folder.join("db")).map_err(io)?;
        let mut witness = crate::private_file::options().create(true).open(folder.join(SYNCS_FILE)).map_err(io)?;
        let db = lock(folder)?;
        settle_files(folder).map_err(io)?;

        let mut witnessed = Vec::new();
        witness.read_to_end(&mut witnessed).map_err(io)?;
        let mut database = Self {
            db,
            folder: folder.into(),
            log,
            witness,
            syncs: 0,
            unsynced: false,
            staged: Edits::default(),
            needs_batch: false,
        };
        let version = database.number(FORMAT_KEY)?;
        record::check_version(u32::try_from(version).unwrap_or(u32::MAX))?;
        database.syncs = database.number(SYNCS_KEY)?;
        if database.syncs < number(&witnessed) {
            return Err(StoreError::Damaged(format!(
                "{} has lost its latest writes (delete the file `{SYNCS_FILE}` there to go on without them)",
                folder.display()
            )));
        }
        if version == 0 {
            if !database.db.is_empty() {
                let folder = folder.display();
                return Err(StoreError::Other(format!(
                    "{folder} is another program's database; give the store a folder of its own"
                )));
            }
            let version = u64::from(FORMAT_VERSION).to_be_bytes();
            database.stage(Edits(vec![(FORMAT_KEY.into(), Some((&version).into()))]));
            database.sync()?;
        }
        Ok(database)
    }

    fn number(&self, key: &[u8]) -> Result<u64, StoreError> {
        Ok(self.db.get(key).map_err(|error| fault(&self.folder, error))?.map_or(0, |bytes| number(&bytes)))
    }

    /// Holds `edits` back, to be applied with others. Each of sled's batches costs two writes to the disk, however small.
    pub(super) fn stage(&mut self, Edits(edits): Edits) {
        self.unsynced |= !edits.is_empty();
        // Most commits are one key, which is atomic by itself.
        self.needs_batch |= edits.len() > 1;
        self.staged.0.extend(edits);
    }

    /// Lets reads see what was staged.
    pub(super) fn apply_staged(&mut self) -> Result<(), StoreError> {
        let mut edits = std::mem::take(&mut self.staged).0.into_iter();
        let applied = if std::mem::take(&mut self.needs_batch) {
            let mut batch = sled::Batch::default();
            edits.for_each(|(key, value)| match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            });
            self.db.apply_batch(batch)
        } else {
            edits.try_for_each(|(key, value)| match value {
                Some(value) => self.db.insert(key, value).map(drop),
                None => self.db.remove(key).map(drop),
            })
        };
        applied.map_err(|error| fault(&self.folder, error))
    }

    /// Makes all that was staged durable.
    pub(super) fn sync(&mut self) -> Result<(), StoreError> {
        if !self.unsynced {
            return Ok(());
        }
        self.syncs += 1;
        let count = self.syncs.to_be_bytes();
        self.stage(Edits(vec![(SYNCS_KEY.into(), Some((&count).into()))]));
        self.apply_staged()?;
        self.db.flush().map_err(|error| fault(&self.folder, error))?;
        let synced =
            self.log.sync_data().and_then(|()| self.witness.rewind()).and_then(|()| self.witness.write_all(&count));
        synced.map_err(|error| disk::fault(&self.folder, &error))?;
        self.unsynced = false;
        Ok(())
    }

    /// Whether something was staged that may never reach the disk.
    pub(super) fn has_unsynced(&self) -> bool {
        self.unsynced
    }

    pub(super) fn contains(&self, key: &[u8]) -> Result<bool, StoreError> {
        self.db.contains_key(key).map_err(|error| fault(&self.folder, error))
    }

    pub(super) fn keys(&self, start: Key, end: Key) -> impl DoubleEndedIterator<Item = Result<sled::IVec, StoreError>> {
        self.db.range(start..end).keys().map(|key| key.map_err(|error| fault(&self.folder, error)))
    }

    /// Each value that was [put](Edits::put) in this range, with its key.
    pub(super) fn values(&self, start: Key, end: Key) -> impl Iterator<Item = Result<(Key, Vec<u8>), StoreError>> {
        let mut pieces = self.db.range(start..end).peekable();
        let owner = |key: &[u8]| key.split_last_chunk::<4>().map(|(owner, _)| owner.to_vec()).unwrap_or_default();
        std::iter::from_fn(move || {
            let (key, mut value) = match pieces.next()? {
                Ok((key, piece)) => (owner(&key), piece.to_vec()),
                Err(error) => return Some(Err(fault(&self.folder, error))),
            };
            while value.len().is_multiple_of(PIECE)
                && let Some(Ok((_, piece))) =
                    pieces.next_if(|next| next.as_ref().is_ok_and(|(next, _)| owner(next) == key))
            {
                value.extend_from_slice(&piece);
            }
            Some(Ok((key, value)))
        })
    }

    /// Adds to `edits` the removal of every key that begins with `prefix`.
    pub(super) fn clear(&self, prefix: Key, edits: &mut Edits) -> Result<(), StoreError> {
        let end = end_of(&prefix);
        self.keys(prefix, end).try_for_each(|key| key.map(|key| edits.mark(key.to_vec(), false)))
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.try_into().map_or(0, u64::from_be_bytes)
}

fn lock(folder: &Path) -> Result<sled::Db, StoreError> {
    let started = Instant::now();
    loop {
        let opened = catch_unwind(|| sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).open());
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
            opened => return opened.map_err(|error| fault(folder, error)),
        }
    }
}

/// Makes the files that sled has just created private, and their names durable.
#[cfg(unix)]
fn settle_files(folder: &Path) -> io::Result<()> {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    for file in fs::read_dir(folder)? {
        let file = file?;
        if file.file_name().to_str().is_some_and(|name| matches!(name, "conf" | "blobs") || name.starts_with("snap.")) {
            fs::set_permissions(
                file.path(),
                fs::Permissions::from_mode(file.metadata()?.permissions().mode() & 0o700),
            )?;
        }
    }
    File::open(folder)?.sync_all()
}

#[cfg(not(unix))]
fn settle_files(_: &Path) -> io::Result<()> {
    Ok(())
}

fn fault(folder: &Path, error: sled::Error) -> StoreError {
    match error {
        sled::Error::Io(error) if !matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) => {
            disk::fault(folder, &error)
        }
        error => StoreError::Damaged(format!("{}: {error}", folder.display())),
    }
}
