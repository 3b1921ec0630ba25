//! Leaving the end of a disk free. Deleting has to write to the log, so a store that took it all could never be emptied.

use std::path::Path;

use super::database::Database;
use crate::store::StoreError;

/// What is left free, unless that is over an eighth of the disk.
const RESERVE: i64 = 64 << 20;
/// With this much free, no batch can reach the reserve.
const PLENTY: i64 = 1 << 30;

/// How a store stands on a disk that is nearly full. Sizes are in bytes.
pub(super) struct Room {
    pub(super) reserve: i64,
    /// What is free beyond the reserve, once the main file has grown to hold the log.
    spare: i64,
    pages: i64,
    page_size: i64,
}

impl Room {
    /// Whether the log should be kept from growing.
    pub(super) fn is_tight(&self) -> bool {
        self.spare < self.reserve
    }

    /// The most pages that the database may have. A new one is written twice: to the log, and to the main file.
    pub(super) fn most_pages(&self) -> i64 {
        self.pages + self.spare.max(0) / 2 / self.page_size
    }
}

impl Database {
    /// `None` if there is plenty.
    pub(super) fn room(&self) -> Result<Option<Room>, StoreError> {
        let Some((free, size)) = disk_space(&self.path).filter(|(free, _)| *free < PLENTY) else { return Ok(None) };
        let (pages, page_size) = (self.number("PRAGMA page_count")?, self.number("PRAGMA page_size")?.max(1));
        let written = self.path.metadata().map_or(0, |file| file.len().cast_signed());
        let reserve = RESERVE.min(size / 8);
        Ok(Some(Room { reserve, spare: free - (pages * page_size - written).max(0) - reserve, pages, page_size }))
    }

    /// Whether the database can take this many more bytes.
    pub(super) fn has_room_for(&self, bytes: i64) -> Result<bool, StoreError> {
        let Some(room) = self.room()? else { return Ok(true) };
        Ok((room.most_pages() - room.pages + self.number("PRAGMA freelist_count")?) * room.page_size >= bytes)
    }

    /// Whether the disk can hold the two copies that rewriting the database makes.
    pub(super) fn has_room_to_vacuum(&self) -> Result<bool, StoreError> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let used = self.number(sql)?;
        Ok(disk_space(&self.path).is_none_or(|(free, _)| free > 2 * used))
    }
}

/// The free and the whole size of the disk that holds `path`.
#[cfg(unix)]
fn disk_space(path: &Path) -> Option<(i64, i64)> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    let bytes = |blocks: u64| crate::store::support::sql::clamped(blocks.saturating_mul(disk.f_frsize));
    Some((bytes(disk.f_bavail), bytes(disk.f_blocks)))
}

#[cfg(not(unix))]
fn disk_space(_: &Path) -> Option<(i64, i64)> {
    None
}
