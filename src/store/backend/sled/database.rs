//! sled as an ordered map whose writes are really synced, and whose losses are noticed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::ops::Bound::{Excluded, Included};
use std::path::{Path, PathBuf};

use super::opening::{self, fault};
use super::packing::PIECE;
use super::redo::{KeyEdit, Redo};
use crate::journal::FORMAT_VERSION;
use crate::store::StoreError;
use crate::store::support::disk::OpenFile;
use crate::store::support::index::{Key, end_of};
use crate::store::support::{disk, record};
use crate::util::fs::private_file;

/// sled is given the latest edits once they amount to this.
const CHECKPOINT_BYTES: u64 = 512 << 10;

const FORMAT_KEY: &[u8] = b"#format";
const SYNCS_KEY: &[u8] = b"#syncs";
pub(super) const LOG_FILE: &str = "db";
pub(super) const SYNCS_FILE: &str = "syncs";
pub(super) const REDO_FILE: &str = "redo";

/// Keys to set or remove, all or none.
#[derive(Default)]
pub(super) struct KeyEdits(Vec<KeyEdit>);

impl KeyEdits {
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

pub(super) struct SledDatabase {
    db: sled::Db,
    folder: PathBuf,
    /// The edits that sled has not been given yet. Reads see them over its own.
    recent: BTreeMap<Key, Option<sled::IVec>>,
    redo: Redo,
    /// sled's flush stops short of the drive's cache, so we sync its log through a handle of our own.
    log: File,
    files: [OpenFile; 2],
    /// Damage to a log looks like a crash that cut it short. So the number of syncs is kept both with the edits and,
    /// once each is done, in this file, which can then never be ahead. Its lock keeps checkpoints and snapshots apart.
    witness: File,
    syncs: u64,
    /// Whether a write failed or the store was refused, so that nothing more may be written.
    is_unsound: bool,
}

impl SledDatabase {
    pub(super) fn open(folder: &Path) -> Result<Self, StoreError> {
        let io = |error| disk::fault(folder, &error);
        private_file::create_folder(folder).map_err(io)?;
        let open = |name| private_file::options().create(true).open(folder.join(name)).map_err(io);
        // sled's log is made here so that it is private from the start, even in a folder that is not.
        let (log, redo, mut witness) = (open(LOG_FILE)?, Redo::new(open(REDO_FILE)?), open(SYNCS_FILE)?);
        let files = [OpenFile::at(folder.join(LOG_FILE))?, OpenFile::at(folder.join(REDO_FILE))?];
        witness.lock().map_err(io)?;
        // sled's snapshot must not get ahead of what a killed process left unsynced.
        private_file::sync_path_if_new(&folder.join(LOG_FILE)).and_then(|()| log.sync_data()).map_err(io)?;
        let db = opening::open(folder)?;

        let mut witnessed = Vec::new();
        witness.read_to_end(&mut witnessed).map_err(io)?;
        let recent = BTreeMap::new();
        let mut database =
            Self { db, folder: folder.into(), recent, redo, log, files, witness, syncs: 0, is_unsound: true };
        record::check_version(u32::try_from(database.number(FORMAT_KEY)?).unwrap_or(u32::MAX))?;
        database.syncs = database.number(SYNCS_KEY)?;
        for group in database.redo.groups_after(database.syncs).map_err(io)? {
            database.recent.extend(group);
            database.syncs += 1;
        }
        if database.syncs < number(&witnessed) {
            return Err(StoreError::Damaged(format!(
                "{} has lost its latest writes (delete the file `{SYNCS_FILE}` there to go on without them)",
                folder.display()
            )));
        }
        if database.number(FORMAT_KEY)? == 0 {
            if !database.db.is_empty() {
                let folder = folder.display();
                return Err(StoreError::Other(format!(
                    "{folder} is another program's database; give the store a folder of its own"
                )));
            }
            database.recent.insert(FORMAT_KEY.into(), Some((&u64::from(FORMAT_VERSION).to_be_bytes()).into()));
        }
        database.checkpoint()?;
        database.redo.clear().and_then(|()| database.witness.unlock()).map_err(io)?;
        database.is_unsound = false;
        Ok(database)
    }

    fn number(&self, key: &[u8]) -> Result<u64, StoreError> {
        Ok(self.get(key)?.map_or(0, |bytes| number(&bytes)))
    }

    /// Marks an older store as of this format with the next sync, and says whether it was one.
    pub(super) fn upgrade(&mut self) -> bool {
        let is_older = self.number(FORMAT_KEY).is_ok_and(|version| version < FORMAT_VERSION.into());
        let edit = (FORMAT_KEY.to_vec(), Some((&u64::from(FORMAT_VERSION).to_be_bytes()).into()));
        self.apply(KeyEdits(Vec::from_iter(is_older.then_some(edit))));
        is_older
    }

    /// Lets reads see `edits`. They are durable after the next [`sync`](Self::sync).
    pub(super) fn apply(&mut self, KeyEdits(edits): KeyEdits) {
        for (key, value) in edits {
            self.redo.push(&key, value.as_deref());
            self.recent.insert(key, value);
        }
    }

    /// Makes all that was applied durable, whole or not at all. After an error the database must not be used.
    pub(super) fn sync(&mut self) -> Result<(), StoreError> {
        if !self.redo.has_unsynced() {
            return Ok(());
        }
        self.is_unsound = true;
        self.syncs += 1;
        let synced = self.redo.sync(self.syncs).and_then(|()| self.witness.rewind());
        let synced = synced.and_then(|()| self.witness.write_all(&self.syncs.to_be_bytes()));
        synced.map_err(|error| disk::fault(&self.folder, &error))?;
        self.check_files()?;
        // While a snapshot is being taken, the redo file just grows.
        if self.redo.used() >= CHECKPOINT_BYTES && self.witness.try_lock().is_ok() {
            self.checkpoint_and_unlock()?;
        }
        self.is_unsound = false;
        Ok(())
    }

    /// Fails if what is written now would not be found by the next process.
    pub(super) fn check_files(&self) -> Result<(), StoreError> {
        self.files.iter().try_for_each(OpenFile::check)
    }

    /// Gives sled all that has been synced, once any snapshot has been taken.
    pub(super) fn flush(&mut self) -> Result<(), StoreError> {
        self.witness.lock().map_err(|error| disk::fault(&self.folder, &error))?;
        self.checkpoint_and_unlock()
    }

    fn checkpoint_and_unlock(&mut self) -> Result<(), StoreError> {
        self.checkpoint().and(self.witness.unlock().map_err(|error| disk::fault(&self.folder, &error)))
    }

    /// Gives sled the recent edits, and the number of the last group.
    fn checkpoint(&mut self) -> Result<(), StoreError> {
        super::packing::join_commits(&mut self.recent);
        let mut batch = sled::Batch::default();
        for (key, value) in std::mem::take(&mut self.recent) {
            match value {
                Some(value) => batch.insert(key, value),
                None => batch.remove(key),
            }
        }
        // A batch that fails may be kept in part, so the number follows it. Until then, opening redoes it all.
        let given = self.db.apply_batch(batch).and_then(|()| self.db.insert(SYNCS_KEY, &self.syncs.to_be_bytes()));
        given.and_then(|_| self.db.flush()).map_err(|error| fault(&self.folder, error))?;
        self.log.sync_data().and_then(|()| self.redo.rewind()).map_err(|error| disk::fault(&self.folder, &error))
    }

    /// The keys and values from `start` up to `end`: each recent edit, after what sled has since the one before it.
    fn range(
        &self,
        start: Key,
        end: Key,
    ) -> impl DoubleEndedIterator<Item = Result<(sled::IVec, sled::IVec), StoreError>> {
        let end = if end < start { start.clone() } else { end };
        let edits = self.recent.range::<[u8], _>((Included(&*start), Excluded(&*end)));
        let stored_before = move |key: &[u8]| {
            let edit = self.recent.range::<[u8], _>((Included(&*start), Excluded(key))).next_back();
            let from = edit.map_or(Included(&*start), |(key, _)| Excluded(key.as_slice()));
            self.db
                .range::<&[u8], _>((from, Excluded(key)))
                .map(|pair| pair.map_err(|error| fault(&self.folder, error)))
        };
        let last = stored_before(&end);
        let edited =
            |key: &Key, value: &Option<sled::IVec>| value.clone().map(|value| Ok((key.as_slice().into(), value)));
        edits.flat_map(move |(key, value)| stored_before(key).chain(edited(key, value))).chain(last)
    }

    fn get(&self, key: &[u8]) -> Result<Option<sled::IVec>, StoreError> {
        let stored = || self.db.get(key).map_err(|error| fault(&self.folder, error));
        self.recent.get(key).cloned().map_or_else(stored, Ok)
    }

    pub(super) fn contains(&self, key: &[u8]) -> Result<bool, StoreError> {
        Ok(self.get(key)?.is_some())
    }

    /// Adds to `edits` the removal of the value that was [put](KeyEdits::put) under `key`. This is quicker than a scan.
    pub(super) fn remove(&self, key: &[u8], edits: &mut KeyEdits) -> Result<(), StoreError> {
        for piece in (0u32..).map(|number| [key, &number.to_be_bytes()].concat()) {
            let is_last = self.get(&piece)?.is_none_or(|value| value.len() < PIECE);
            edits.mark(piece, false);
            if is_last {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn keys(&self, start: Key, end: Key) -> impl DoubleEndedIterator<Item = Result<sled::IVec, StoreError>> {
        self.range(start, end).map(|pair| pair.map(|(key, _)| key))
    }

    /// Each value that was [put](KeyEdits::put) in this range, with its key.
    pub(super) fn values(&self, start: Key, end: Key) -> impl Iterator<Item = Result<(Key, Vec<u8>), StoreError>> {
        let mut pieces = self.range(start, end).peekable();
        let owner = |key: &[u8]| key.split_last_chunk::<4>().map(|(owner, _)| owner.to_vec()).unwrap_or_default();
        std::iter::from_fn(move || {
            let (key, mut value) = match pieces.next()? {
                Ok((key, piece)) => (owner(&key), piece.to_vec()),
                Err(error) => return Some(Err(error)),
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
    pub(super) fn clear(&self, prefix: Key, edits: &mut KeyEdits) -> Result<(), StoreError> {
        let end = end_of(&prefix);
        self.keys(prefix, end).try_for_each(|key| key.map(|key| edits.mark(key.to_vec(), false)))
    }
}

impl Drop for SledDatabase {
    /// Leaves everything in sled's own files. Otherwise the next opening does.
    fn drop(&mut self) {
        if !self.is_unsound && !self.redo.has_unsynced() && self.witness.try_lock().is_ok() && self.checkpoint().is_ok()
        {
            let _ = self.redo.clear();
        }
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.try_into().map_or(0, u64::from_be_bytes)
}
