//! An event with its place in a journal, and how it is stored.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Event, FORMAT_VERSION, RequestTally, format1};
use crate::{MemberId, SpanId, Timestamp};

/// One event, with its place in the tree and in the trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// Its place in the tree's journal: 1, 2, 3 and so on.
    pub position: u64,
    /// When it was decided. Never earlier than the entry before it.
    pub at: Timestamp,
    /// The session that it happened in.
    pub member: MemberId,
    /// The span of the call, turn or run that the event is about.
    pub span: SpanId,
    /// What happened.
    pub event: Event,
}

impl RequestTally {
    /// Counts `entry`, if it records a request.
    pub fn push(&mut self, entry: &Entry) {
        let Some(record) = entry.event.record() else { return };
        let is_turn = matches!(entry.event, Event::Replied { .. } | Event::ReplyDiscarded { .. });
        self.add(entry.at, record, is_turn && entry.member.is_root());
    }
}

#[derive(Serialize, Deserialize)]
struct StoredEntry<E> {
    position: u64,
    at: Timestamp,
    #[serde(default, skip_serializing_if = "MemberId::is_root")]
    member: MemberId,
    span: SpanId,
    /// The format in which it was written. Format 1 has no mark.
    v: Option<u32>,
    #[serde(flatten)]
    event: E,
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { position, at, member, span, ref event } = *self;
        StoredEntry { position, at, member, span, v: Some(FORMAT_VERSION), event }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredEntry { position, at, member, span, v, mut event } = StoredEntry::deserialize(deserializer)?;
        match v {
            None => format1::translate(&mut event, at),
            Some(..=FORMAT_VERSION) => {}
            Some(newer) => {
                return Err(D::Error::custom(format_args!("entry {position} is in format {newer}; upgrade greenroom")));
            }
        }
        Ok(Self { position, at, member, span, event })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_of_a_newer_format_is_refused() {
        let read = |format: u32| {
            let entry = format!(r#"{{"position":4,"at":1,"span":"0000000000000001","v":{format},"type":"paused"}}"#);
            serde_json::from_str::<Entry>(&entry)
        };
        assert_eq!(read(FORMAT_VERSION).unwrap().event, Event::Paused);
        assert!(read(FORMAT_VERSION + 1).unwrap_err().to_string().contains("upgrade greenroom"));
    }
}
