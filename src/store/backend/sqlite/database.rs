//! Opening the file, and what SQLite's errors mean to us.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, MAIN_DB, Params, Row};

use crate::Timestamp;
use crate::journal::FORMAT_VERSION;
use crate::store::StoreError;
use crate::store::support::{disk, record};
use crate::util::fs::{private_file, sqlite_file};

/// The script that leads to each version of the format. A released one never changes.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] = [include_str!("1.sql"), include_str!("2.sql")];
/// "grnr", which marks the file as ours.
const APPLICATION_ID: u32 = 0x6772_6e72;
/// How many milliseconds to wait for another process's transaction.
const BUSY_MILLIS: u16 = 5_000;

/// One connection.
pub(super) struct Database {
    connection: Connection,
    pub(super) path: Arc<Path>,
    /// When it began to read the one snapshot that it stays on, if it does.
    frozen_at: Option<Timestamp>,
}

/// Creates the file unless there is one, and gives its one true path.
pub(super) fn create_file(path: &Path) -> Result<PathBuf, StoreError> {
    private_file::create_database(path).map_err(|error| disk::fault(path, &error))?;
    find_file(path)
}

pub(super) fn find_file(path: &Path) -> Result<PathBuf, StoreError> {
    path.canonicalize().map_err(|error| disk::fault(path, &error))
}

/// SQLite's own handler backs off to 100 ms, which lets a busy process starve the others.
fn wait_for_lock(tries: i32) -> bool {
    sleep(Duration::from_millis(1));
    tries < i32::from(BUSY_MILLIS)
}

impl Database {
    pub(super) fn connect(path: &Arc<Path>) -> Result<Self, StoreError> {
        let mut connection = sqlite_file::open(path).map_err(|error| fault(path, &error))?;
        connection.busy_handler(Some(wait_for_lock)).map_err(|error| fault(path, &error))?;
        connection.set_prepared_statement_cache_capacity(96);
        let database = Self { connection, path: path.clone(), frozen_at: None };
        database.checkpoint_on_close(false)?;
        database.script(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
             PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 0",
        )?;
        Ok(database)
    }

    /// The last connection to close moves the log into the main file, which would ruin one that it does not belong to.
    pub(super) fn checkpoint_on_close(&self, is_on: bool) -> Result<(), StoreError> {
        let set = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !is_on);
        set.map(drop).map_err(|error| fault(&self.path, &error))
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.connection.is_readonly(MAIN_DB).unwrap_or(true)
    }

    pub(super) fn copy_to(&self, path: &Path) -> Result<(), StoreError> {
        sqlite_file::copy(&self.connection, path).map_err(|error| fault(path, &error))
    }

    /// Has all later reads see the store as it is now.
    pub(super) fn freeze(&mut self) -> Result<(), StoreError> {
        self.frozen_at = Some(Timestamp::now());
        self.script("BEGIN").and_then(|()| self.check_format()).map(drop)
    }

    /// The time by which leases are judged.
    pub(super) fn now(&self) -> Timestamp {
        self.frozen_at.unwrap_or_else(Timestamp::now)
    }

    /// A number that moves when another connection commits.
    pub(super) fn version(&self) -> Result<i64, StoreError> {
        self.number("PRAGMA data_version")
    }

    /// Runs `work`, which gives up on a lock after `wait`.
    pub(super) fn waiting_at_most<T>(
        &mut self,
        wait: Duration,
        work: impl FnOnce(&Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.connection.busy_timeout(wait).map_err(|error| fault(&self.path, &error))?;
        let done = work(self);
        self.connection.busy_handler(Some(wait_for_lock)).map_err(|error| fault(&self.path, &error)).and(done)
    }

    /// Creates or upgrades the tables. A store that is up to date is only read, so a frozen writer cannot hold this up.
    pub(super) fn set_up(&self) -> Result<(), StoreError> {
        let started = Instant::now();
        loop {
            // Switching to WAL gives up at once, without the busy handler, when another process is doing the same.
            match self.try_set_up() {
                Err(error) if error.is_transient() && started.elapsed().as_millis() < BUSY_MILLIS.into() => {
                    sleep(Duration::from_millis(rand::random_range(1..10)));
                }
                result => return result,
            }
        }
    }

    fn try_set_up(&self) -> Result<(), StoreError> {
        let version = self.check_format()?;
        let mode: Option<String> = self.row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
        if mode.as_deref() != Some("wal") {
            let path = self.path.display();
            return Err(StoreError::Other(format!("{path} cannot have a write-ahead log; put it on a local disk")));
        }
        if version == FORMAT_VERSION {
            return Ok(());
        }
        self.writing(|| {
            MIGRATIONS.iter().skip(self.check_format()? as usize).try_for_each(|script| self.script(script))?;
            self.script(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}"))
        })
    }

    /// The format of the store in the file, which is 0 if it is empty.
    pub(super) fn check_format(&self) -> Result<u32, StoreError> {
        let sql = "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
                   FROM pragma_application_id, pragma_user_version";
        match self.row(sql, [], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, i32>(1)?, row.get(2)?)))? {
            Some((0, 0, false)) => Ok(0),
            Some((id, version, _)) if id == i64::from(APPLICATION_ID) => {
                record::check_version(version.cast_unsigned()).map(|()| version.cast_unsigned())
            }
            _ => Err(StoreError::Other(format!(
                "{} is another program's database; give the store a file of its own",
                self.path.display()
            ))),
        }
    }

    /// Runs `work` in a transaction that holds the write lock, and syncs it.
    pub(super) fn writing<T>(&self, work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        self.transaction("BEGIN IMMEDIATE", work)
    }

    /// Runs `work` on one snapshot.
    pub(super) fn reading<T>(&self, work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        if self.frozen_at.is_some() { work() } else { self.transaction("BEGIN", work) }
    }

    fn transaction<T>(&self, begin: &str, work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        let result =
            self.execute(begin, []).and_then(|()| work()).and_then(|value| self.execute("COMMIT", []).map(|()| value));
        if !self.connection.is_autocommit()
            && let Err(error) = self.execute("ROLLBACK", [])
        {
            tracing::warn!(%error, "cannot roll back");
        }
        result
    }

    pub(super) fn script(&self, sql: &str) -> Result<(), StoreError> {
        self.connection.execute_batch(sql).map_err(|error| fault(&self.path, &error))
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<(), StoreError> {
        let done = self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(params));
        done.map(drop).map_err(|error| fault(&self.path, &error))
    }

    /// Executes an `INSERT`, and returns the new row's id.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64, StoreError> {
        self.execute(sql, params).map(|()| self.connection.last_insert_rowid())
    }

    pub(super) fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, StoreError> {
        let statement = self.connection.prepare_cached(sql);
        let row = statement.and_then(|mut statement| statement.query(params)?.next()?.map(read).transpose());
        row.map_err(|error| fault(&self.path, &error))
    }

    /// The one number that `sql` gives, or 0 if it gives no row.
    pub(super) fn number(&self, sql: &str) -> Result<i64, StoreError> {
        Ok(self.row(sql, [], |row| row.get(0))?.unwrap_or(0))
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        let rows =
            self.connection.prepare_cached(sql).and_then(|mut statement| statement.query_map(params, read)?.collect());
        rows.map_err(|error| fault(&self.path, &error))
    }
}

fn fault(path: &Path, error: &rusqlite::Error) -> StoreError {
    use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType, Utf8Error};

    // SQLite calls only ENOSPC a full disk. A quota or a limit on file size is a bare I/O error, told apart by errno.
    let out_of_space = disk::is_full(&io::Error::last_os_error());
    let cause = format!("{}: {error}", path.display());
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => StoreError::Full(cause),
        Some(ErrorCode::SystemIoFailure) if out_of_space => StoreError::Full(cause),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::ConstraintViolation) => {
            StoreError::Damaged(cause)
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed) => {
            StoreError::Unavailable(format!("another process keeps {} locked", path.display()))
        }
        _ if matches!(
            error,
            FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..) | Utf8Error(..)
        ) =>
        {
            StoreError::Damaged(cause)
        }
        _ => {
            StoreError::Other(format!("cannot use the store at {cause}; check the file, its permissions and its disk"))
        }
    }
}
