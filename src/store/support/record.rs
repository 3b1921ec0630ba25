//! Values as bytes: JSON, followed by its CRC-32, so that a changed byte is noticed as surely as a lost one.

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::SessionId;
use crate::journal::{Entry, FORMAT_VERSION};
use crate::store::{InboxItem, StoreError};

/// The most entries in one record. A read decodes whole records.
pub(crate) const ENTRIES_PER_RECORD: usize = 32;

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, StoreError> {
    let mut bytes = Vec::with_capacity(1024);
    serde_json::to_writer(&mut bytes, value)
        .map_err(|error| StoreError::Other(format!("cannot store a value: {error}")))?;
    let sum = crc32fast::hash(&bytes);
    bytes.extend(sum.to_le_bytes());
    Ok(bytes)
}

/// One record of all the items of `lists`, which are records of lists that are not empty.
#[cfg(feature = "sled")]
pub(crate) fn join<'a>(lists: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    // Between the opening bracket, and the closing one with the checksum.
    let items: Vec<_> = lists.filter_map(|list| list.get(1..list.len().checked_sub(5)?)).collect();
    let mut bytes = [b"[", items.join(&b',').as_slice(), b"]"].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Reads a record, or says what is wrong with it.
pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let whole = bytes.split_last_chunk().filter(|(json, sum)| crc32fast::hash(json).to_le_bytes() == **sum);
    let (json, _) = whole.ok_or("fails a checksum")?;
    serde_json::from_slice(json).map_err(|error| format!("cannot be read ({error})"))
}

/// Reads a record that is `part` of `session`.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], session: &SessionId, part: &str) -> Result<T, StoreError> {
    parse(bytes).map_err(|fault| damaged(session, format_args!("its {part} {fault}")))
}

/// The inbox whose `waiting` messages end with number `posted`.
pub(crate) fn inbox(
    session: &SessionId,
    messages: &[Vec<u8>],
    waiting: u64,
    posted: u64,
) -> Result<Vec<InboxItem>, StoreError> {
    let consumed = posted.checked_sub(waiting).filter(|_| messages.len() as u64 == waiting);
    let consumed = consumed.ok_or_else(|| damaged(session, "some of its mail is missing"))?;
    let numbered = messages.iter().zip(consumed + 1..);
    numbered.map(|(bytes, number)| Ok(InboxItem { number, message: decode(bytes, session, "mail")? })).collect()
}

pub(crate) fn damaged(session: &SessionId, fault: impl Display) -> StoreError {
    StoreError::Damaged(format!("in session {session:?}, {fault}"))
}

pub(crate) fn check_version(found: u32) -> Result<(), StoreError> {
    if found > FORMAT_VERSION { Err(StoreError::TooNew { found, supported: FORMAT_VERSION }) } else { Ok(()) }
}

/// Gathers the entries of one read from the records that hold them, and makes sure that none is missing.
pub(crate) struct Page<'a> {
    session: &'a SessionId,
    /// The position of the last entry gathered.
    reached: u64,
    /// The position of the last entry wanted.
    pub(crate) end: u64,
    entries: Vec<Arc<Entry>>,
}

impl<'a> Page<'a> {
    /// Up to `limit` entries above `after`, of a journal that ends at `position`.
    pub(crate) fn new(session: &'a SessionId, after: u64, limit: usize, position: u64) -> Self {
        Self { session, reached: after, end: after.saturating_add(limit as u64).min(position), entries: Vec::new() }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.reached >= self.end
    }

    /// Takes what is wanted from the next record.
    pub(crate) fn add(&mut self, record: &[u8]) -> Result<(), StoreError> {
        for entry in decode::<Vec<Arc<Entry>>>(record, self.session, "journal")? {
            if !self.is_full() && entry.position == self.reached + 1 {
                self.reached = entry.position;
                self.entries.push(entry);
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Vec<Arc<Entry>>, StoreError> {
        if self.is_full() {
            return Ok(self.entries);
        }
        Err(damaged(self.session, format_args!("its journal has a gap at entry {}", self.reached + 1)))
    }
}
