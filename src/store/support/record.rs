//! Values as bytes: JSON, followed by its CRC-32, so that a changed byte is noticed as surely as a lost one.

use std::fmt::Display;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::journal::{Entry, FORMAT_VERSION, InboxMessage, TreeSummary};
use crate::store::{Head, InboxItem, StoreError, TreeRecord};
use crate::{SessionId, Timestamp};

/// A read takes no further record once it has this much.
pub(crate) const PAGE_BYTES: usize = 256 << 10;
/// The most entries in one record. A read decodes whole records.
const ENTRIES_PER_RECORD: usize = 32;

/// `entries`, split into those of each record. A record is no larger than a page, unless one entry is.
pub(crate) fn split(entries: &[Arc<Entry>]) -> impl Iterator<Item = &[Arc<Entry>]> {
    let mut rest = entries;
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |entry: &&Arc<Entry>| {
            bytes += entry.event.weight();
            bytes <= PAGE_BYTES
        };
        let count = rest.iter().take(ENTRIES_PER_RECORD).take_while(fits).count();
        rest.split_off(..count.max(1))
    })
}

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

/// A message as it is stored. Format 1 has no time.
#[derive(Serialize, Deserialize)]
struct StoredMessage<M> {
    #[serde(default)]
    at: Timestamp,
    #[serde(flatten)]
    message: M,
}

pub(crate) fn encode_message(item: &InboxItem) -> Result<Vec<u8>, StoreError> {
    encode(&StoredMessage { at: item.at, message: &item.message })
}

/// A tree's summary, or if that cannot be read, one that says so.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) fn summary(bytes: &[u8], session: &SessionId, agent: &str, updated: Timestamp) -> TreeSummary {
    use crate::{Status, journal::READER};

    #[derive(Deserialize)]
    struct RecordVersion {
        reader: u32,
    }
    let mut summary = parse(bytes).unwrap_or_else(|fault| {
        let mut summary = TreeSummary::new(agent.into());
        match parse(bytes) {
            Ok(RecordVersion { reader }) if reader > READER => {
                (summary.reader, summary.status) = (reader, Status::Running)
            }
            _ => summary.set_aside(format_args!("in session {session:?}, its summary {fault}")),
        }
        summary
    });
    date_pending(&mut summary, updated);
    summary
}

/// Format 1 did not say when a call began to wait, so the tree's last change stands in.
pub(crate) fn date_pending(summary: &mut TreeSummary, updated: Timestamp) {
    summary.pending.iter_mut().filter(|_| summary.reader == 0).for_each(|call| call.requested_at = updated);
}

/// The tree of `head`, whose inbox ends with number `posted`. It is set aside if a message cannot be read.
pub(crate) fn tree(mut head: Head, posted: u64, is_owned: bool, messages: &[(u64, Vec<u8>)]) -> TreeRecord {
    let mut stored = messages.iter().peekable();
    let mut item = |number| {
        let found = stored.next_if(|(other, _)| *other == number).ok_or_else(|| "is missing".to_owned());
        let StoredMessage { at, message } = found.and_then(|(_, bytes)| parse(bytes)).unwrap_or_else(|fault| {
            head.summary.set_aside(format_args!("in session {:?}, a message in its inbox {fault}", head.session));
            StoredMessage { at: Timestamp(0), message: InboxMessage::Unreadable }
        });
        InboxItem { number, at, message }
    };
    let inbox = (posted - head.unread.min(posted)..posted).map(|before| item(before + 1)).collect();
    TreeRecord::from_head(head, posted, is_owned, inbox)
}

pub(crate) fn damaged(session: &SessionId, fault: impl Display) -> StoreError {
    StoreError::Damaged(format!("in session {session:?}, {fault}"))
}

/// A whole journal, from a function that reads the page after a position.
#[cfg(any(feature = "sled", feature = "sqlite"))]
pub(crate) fn all_pages(
    read: impl Fn(u64) -> Result<Vec<Arc<Entry>>, StoreError>,
) -> Result<Vec<Arc<Entry>>, StoreError> {
    let mut entries: Vec<Arc<Entry>> = Vec::new();
    loop {
        let page = read(entries.last().map_or(0, |entry| entry.position))?;
        if page.is_empty() {
            return Ok(entries);
        }
        entries.extend(page);
    }
}

pub(crate) fn check_version(found: u32) -> Result<(), StoreError> {
    if found > FORMAT_VERSION { Err(StoreError::TooNew { found, supported: FORMAT_VERSION }) } else { Ok(()) }
}

/// Gathers the entries of one read from the records that hold them, and makes sure that none is missing.
pub(crate) struct Page<'a> {
    session: &'a SessionId,
    /// The position of the last entry gathered.
    pub(crate) reached: u64,
    /// The position of the last entry wanted.
    pub(crate) end: u64,
    bytes_left: usize,
    entries: Vec<Arc<Entry>>,
}

impl<'a> Page<'a> {
    /// Up to `limit` entries above `after`, of a journal that lies above `cut` and ends at `position`.
    pub(crate) fn new(session: &'a SessionId, after: u64, limit: usize, cut: u64, position: u64) -> Self {
        let reached = after.max(cut);
        let end = reached.saturating_add(limit as u64).min(position);
        Self { session, reached, end, bytes_left: PAGE_BYTES, entries: Vec::new() }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.reached >= self.end || (self.bytes_left == 0 && !self.entries.is_empty())
    }

    /// Takes what is wanted from the next record.
    pub(crate) fn add(&mut self, record: &[u8]) -> Result<(), StoreError> {
        for entry in decode::<Vec<Arc<Entry>>>(record, self.session, "journal")? {
            if self.reached < self.end && entry.position == self.reached + 1 {
                self.reached = entry.position;
                self.entries.push(entry);
            }
        }
        self.bytes_left = self.bytes_left.saturating_sub(record.len());
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Vec<Arc<Entry>>, StoreError> {
        if self.is_full() {
            return Ok(self.entries);
        }
        Err(damaged(self.session, format_args!("its journal has a gap at entry {}", self.reached + 1)))
    }
}
