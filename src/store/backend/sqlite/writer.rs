//! The connection that writes, and what it makes sure of around each transaction.

use std::time::SystemTime;

use super::database::Database;
use super::nodes::NodeLocks;
use super::read::Stored;
use super::write::SqliteTables;
use crate::store::StoreError;
use crate::store::support::cache::Cache;
use crate::store::support::disk::OpenFile;
use crate::util::fs::sqlite_file::beside;

/// The length of the log at which it is moved into the main file, and how much later that is tried again.
const LONGEST_LOG: i64 = 1000;
const CHECKPOINT_RETRY: i64 = 250;
const ANY_PAGES: i64 = u32::MAX as i64 - 1;
/// A store with less room than this counts as full.
const LEAST_ROOM: i64 = 256 << 10;

/// What a transaction is for. Only one that adds data is kept out of the disk's reserve.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WritePurpose {
    Adding,
    Upkeep,
}

pub(super) struct SqliteWriter {
    pub(super) database: Database,
    pub(super) locks: NodeLocks,
    main: OpenFile,
    log: OpenFile,
    /// When the main file had last changed, as of the last check that the log is its own.
    checked_at: Option<SystemTime>,
    /// The length of the log at which the next checkpoint is due.
    checkpoint_at: i64,
    most_pages: i64,
    cache: Cache<Stored>,
    /// The database's version as of the cache.
    cached_at: Option<i64>,
}

impl SqliteWriter {
    pub(super) fn new(database: Database) -> Result<Self, StoreError> {
        // The first read creates the log.
        database.version()?;
        Ok(Self {
            main: OpenFile::at(database.path.to_path_buf())?,
            log: OpenFile::at(beside(&database.path, "-wal"))?,
            database,
            locks: NodeLocks::default(),
            checked_at: None,
            // A log that began since the store was last closed does not yet say which main file it belongs to.
            checkpoint_at: 0,
            most_pages: ANY_PAGES,
            cache: Cache::new(),
            cached_at: None,
        })
    }

    /// Runs `work` on the tables in one transaction, and syncs it.
    pub(super) fn change<T>(
        &mut self,
        purpose: WritePurpose,
        work: impl Fn(&mut SqliteTables<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.transaction(purpose, |database, cache, _| SqliteTables::run(database, cache, &work))
    }

    /// Runs `work` on the nodes' rows and locks.
    pub(super) fn change_nodes(
        &mut self,
        work: impl Fn(&Database, &mut NodeLocks) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        self.transaction(WritePurpose::Upkeep, |database, _, locks| work(database, locks))
    }

    pub(super) fn upkeep<T>(&mut self, work: impl Fn(&Database) -> Result<T, StoreError>) -> Result<T, StoreError> {
        self.transaction(WritePurpose::Upkeep, |database, _, _| work(database))
    }

    pub(super) fn health(&mut self) -> Result<(), StoreError> {
        if self.upkeep(|database| database.has_room_for(LEAST_ROOM))? {
            return Ok(());
        }
        Err(StoreError::Full(format!("{} has no room to grow", self.database.path.display())))
    }

    fn transaction<T>(
        &mut self,
        purpose: WritePurpose,
        work: impl Fn(&Database, &mut Cache<Stored>, &mut NodeLocks) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.check_files()?;
        self.make_room(purpose)?;
        let Self { database, cache, cached_at, locks, .. } = self;
        let mut attempt = |last: &str| {
            let done = database.writing(|| {
                let version = Some(database.version()?);
                if version != *cached_at {
                    cache.clear();
                    // That other connection may be a newer greenroom, which has upgraded the store.
                    database.check_format()?;
                    *cached_at = version;
                }
                work(database, cache, locks).and_then(|done| database.script(last).map(|()| done))
            });
            done.inspect_err(|_| cache.clear())
        };
        let done = match attempt("") {
            // Overwriting a large value takes as much room in the log, so that is left for when there is some.
            Err(StoreError::Full(_)) if purpose == WritePurpose::Upkeep => {
                database.script("PRAGMA secure_delete = FAST")?;
                let done =
                    attempt("UPDATE upkeep SET must_vacuum = 1, removals = removals + 1 WHERE removals > purged");
                database.script("PRAGMA secure_delete = ON").and(done)
            }
            done => done,
        }?;
        self.check_files().map(|()| done)
    }

    /// Fails if what is written now would not be found by the next process.
    fn check_files(&mut self) -> Result<(), StoreError> {
        let mut check = || {
            let modified = self.main.metadata()?.modified().ok();
            self.log.check()?;
            // Either a checkpoint wrote to it, or someone has copied another file over it.
            if modified != self.checked_at {
                self.database.check_log()?;
                self.database.checkpoint_on_close(true)?;
                self.checked_at = modified;
            }
            Ok(())
        };
        check().or_else(|error| {
            self.checked_at = None;
            self.database.checkpoint_on_close(false).and(Err(error))
        })
    }

    fn make_room(&mut self, purpose: WritePurpose) -> Result<(), StoreError> {
        let (frames, mut room) = (self.database.log_state()?.frames, self.database.room()?);
        if frames >= self.checkpoint_at || (frames > 1 && room.as_ref().is_some_and(|room| room.is_tight())) {
            self.database.check_format()?;
            self.checkpoint_at = match self.database.checkpoint(false) {
                Ok(true) => LONGEST_LOG,
                Ok(false) | Err(StoreError::Full(_)) => frames + CHECKPOINT_RETRY,
                Err(error) => return Err(error),
            };
            room = self.database.room()?;
        } else {
            // Another process may have had its checkpoint meanwhile.
            self.checkpoint_at = self.checkpoint_at.min(LONGEST_LOG.max(frames + CHECKPOINT_RETRY));
        }
        let most_pages = room.filter(|_| purpose == WritePurpose::Adding).map_or(ANY_PAGES, |room| room.most_pages());
        self.limit_pages(most_pages)
    }

    fn limit_pages(&mut self, most: i64) -> Result<(), StoreError> {
        if self.most_pages != most {
            self.database.script(&format!("PRAGMA max_page_count = {most}"))?;
            self.most_pages = most;
        }
        Ok(())
    }
}
