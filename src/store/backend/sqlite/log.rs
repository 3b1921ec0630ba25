//! Moving the write-ahead log into the main file, and making sure that the two belong together.
//!
//! SQLite applies a log to whatever file it lies beside, such as a backup that was put back after a crash. So the store
//! counts its checkpoints, and each log begins by saying which count the main file must have reached.

use std::path::Path;
use std::time::Duration;

use super::database::Database;
use crate::store::StoreError;
use crate::util::fs::sqlite_file::{beside, has_log, open_without_log};

/// How long emptying the log may hold up writers, while it waits for readers.
const TRUNCATE_WAIT: Duration = Duration::from_millis(200);

/// How a log stands.
pub(super) struct LogState {
    pub(super) frames: i64,
    /// Whether the main file has all of them.
    pub(super) is_saved: bool,
}

impl Database {
    pub(super) fn log_state(&self) -> Result<LogState, StoreError> {
        self.run_checkpoint("PRAGMA wal_checkpoint(NOOP)")
    }

    fn run_checkpoint(&self, sql: &str) -> Result<LogState, StoreError> {
        let counts = self.row(sql, [], |row| <(bool, i64, i64)>::try_from(row))?;
        let (is_busy, frames, moved) = counts.unwrap_or_default();
        Ok(LogState { frames, is_saved: !is_busy && frames == moved })
    }

    /// Moves as much of the log as readers allow into the main file, and then may `truncate` it. Says if all was done.
    pub(super) fn checkpoint(&mut self, truncate: bool) -> Result<bool, StoreError> {
        let count = "UPDATE upkeep SET checkpoints = checkpoints + 1 RETURNING checkpoints";
        let count = match self.writing(|| self.number(count)) {
            // A log that cannot grow needs its checkpoint all the more.
            Err(StoreError::Full(_)) => 0,
            count => count?,
        };
        let mut log = self.run_checkpoint("PRAGMA wal_checkpoint(PASSIVE)")?;
        if truncate && log.is_saved {
            log = self.waiting_at_most(TRUNCATE_WAIT, |it| it.run_checkpoint("PRAGMA wal_checkpoint(TRUNCATE)"))?;
        }
        if log.is_saved {
            self.writing(|| {
                // This changes nothing, but puts the file's header in the log.
                self.script(&format!("PRAGMA user_version = {}", self.check_format()?))?;
                self.execute("UPDATE upkeep SET saved = max(saved, ?)", [count])
            })?;
        }
        Ok(log.is_saved)
    }

    /// Fails if the log was written for another main file than the one that is there now.
    pub(super) fn check_log(&self) -> Result<(), StoreError> {
        // No checkpoint can pass this snapshot while the main file is being read.
        let belongs = || {
            if self.check_format()? < 2 {
                return Ok(true);
            }
            // A vacuumed copy has its tables on other pages, so the log's counts would not be found. Its header tells.
            let layout = self.number("PRAGMA schema_version")?;
            if self.main_file_layout().is_some_and(|other| other > layout) {
                return Ok(false);
            }
            let sql = "SELECT store, saved, checkpoints FROM upkeep";
            let Some((store, saved, begun)) = self.row(sql, [], |row| <(String, i64, i64)>::try_from(row))? else {
                return Ok(true);
            };
            Ok(match self.main_file_count() {
                Some(MainFileCount::None) => saved == 0,
                Some(MainFileCount::Of(other, count)) => other == store && (saved..=begun).contains(&count),
                None => true,
            })
        };
        if !has_log(&self.path) {
            return Ok(());
        }
        match self.reading(belongs) {
            Ok(true) => Ok(()),
            Ok(false) => Err(StoreError::Other(foreign_log(&self.path))),
            Err(error) => Err(blame(&self.path, error)),
        }
    }

    /// A number that grows whenever tables are added or moved.
    fn main_file_layout(&self) -> Option<i64> {
        open_without_log(&self.path).ok()?.pragma_query_value(None, "schema_version", |row| row.get(0)).ok()
    }

    /// It is `None` in doubt, since a main file is not whole in the middle of a checkpoint.
    fn main_file_count(&self) -> Option<MainFileCount> {
        let main = open_without_log(&self.path).ok()?;
        if main.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0)).ok()? < 2 {
            return Some(MainFileCount::None);
        }
        let sql = "SELECT store, checkpoints FROM upkeep WHERE store LIKE 'greenroom %'";
        main.query_row(sql, [], |row| Ok(MainFileCount::Of(row.get(0)?, row.get(1)?))).ok()
    }
}

/// `error`, with a likely cause if it is damage and there is a log.
pub(super) fn blame(path: &Path, error: StoreError) -> StoreError {
    match error {
        StoreError::Damaged(damage) if has_log(path) => {
            StoreError::Damaged(format!("{damage} (it may be that {})", foreign_log(path)))
        }
        other => other,
    }
}

fn foreign_log(path: &Path) -> String {
    format!(
        "{} has been replaced, and {} is the log of the file that was there before; to use the new file as it is, stop \
         every process that uses the store and delete that log",
        path.display(),
        beside(path, "-wal").display()
    )
}

enum MainFileCount {
    /// It is new, or of format 1.
    None,
    Of(String, i64),
}
