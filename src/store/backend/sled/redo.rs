//! The file that makes a group commit durable, ahead of sled.
//!
//! Each of sled's flushes wakes a pool of threads and rewrites pages, which costs more than the rest of a turn. So a
//! group is synced here with one write, and sled takes many groups at a time.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use sled::IVec;

/// A key with its new value, or with none if it is removed.
pub(super) type KeyEdit = (Vec<u8>, Option<IVec>);

/// In place of a value's length.
const REMOVED: u32 = u32::MAX;
/// A group's length and number.
const HEADER: usize = 16;

pub(super) struct Redo {
    file: File,
    /// How many bytes hold groups that sled lacks. What lies beyond is left from earlier rounds.
    used: u64,
    /// The next group, with room for its header.
    group: Vec<u8>,
}

impl Redo {
    pub(super) fn new(file: File) -> Self {
        Self { file, used: 0, group: vec![0; HEADER] }
    }

    /// The whole groups that follow number `last` without a gap. One that a crash cut short was never acknowledged.
    pub(super) fn groups_after(&mut self, last: u64) -> io::Result<Vec<Vec<KeyEdit>>> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes)?;
        let mut rest = bytes.as_slice();
        Ok((last.saturating_add(1)..=u64::MAX).map_while(|number| take_group(&mut rest, number)).collect())
    }

    /// Adds an edit to the next group. Keys and values are far below 4 GiB.
    pub(super) fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        for part in [Some(key), value] {
            self.group.extend(part.map_or(REMOVED, |part| part.len() as u32).to_be_bytes());
            self.group.extend_from_slice(part.unwrap_or_default());
        }
    }

    pub(super) fn has_unsynced(&self) -> bool {
        self.group.len() > HEADER
    }

    /// Makes the next group durable under `number`.
    pub(super) fn sync(&mut self, number: u64) -> io::Result<()> {
        let length = (self.group.len() - HEADER) as u64;
        self.group[..HEADER].copy_from_slice([length.to_be_bytes(), number.to_be_bytes()].as_flattened());
        self.group.extend(crc32fast::hash(&self.group).to_le_bytes());
        self.file.write_all(&self.group)?;
        self.file.sync_data()?;
        self.used += self.group.len() as u64;
        self.group.truncate(HEADER);
        self.group.shrink_to(256 << 10);
        Ok(())
    }

    pub(super) fn used(&self) -> u64 {
        self.used
    }

    /// Starts again, once sled has synced every group. Writing over old bytes is cheaper to sync than growing the file.
    pub(super) fn rewind(&mut self) -> io::Result<()> {
        self.used = 0;
        self.file.rewind()
    }

    /// Starts again with an empty file.
    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.file.set_len(0)?;
        self.rewind()
    }
}

fn take_group(rest: &mut &[u8], number: u64) -> Option<Vec<KeyEdit>> {
    let whole = *rest;
    let length = usize::try_from(u64::from_be_bytes(take(rest)?)).ok()?;
    let found = u64::from_be_bytes(take(rest)?);
    let mut body = rest.split_off(..length)?;
    if found != number || take(rest)? != crc32fast::hash(whole.get(..HEADER + length)?).to_le_bytes() {
        return None;
    }
    let mut edits = Vec::new();
    while !body.is_empty() {
        edits.push((take_part(&mut body)??.to_vec(), take_part(&mut body)?.map(IVec::from)));
    }
    Some(edits)
}

fn take_part<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_be_bytes(take(rest)?) {
        REMOVED => Some(None),
        length => rest.split_off(..length as usize).map(Some),
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}
