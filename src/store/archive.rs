//! A whole tree, outside any store.

use std::sync::Arc;

use super::{Head, InboxItem, Label, Posted, StoreError};
use crate::journal::Entry;

/// All that a store holds of one tree, but its lease.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Archive {
    /// Its head.
    pub head: Head,
    /// Its whole journal.
    pub entries: Vec<Arc<Entry>>,
    /// Its waiting messages, in order.
    pub inbox: Vec<InboxItem>,
    /// The number of the last message ever posted to it.
    pub posted: u64,
    /// The posts that it remembers by key, in order.
    pub once: Vec<Posted>,
    /// Its labels, in order.
    pub labels: Vec<Label>,
    /// Whether its user is its owner for good.
    pub is_owned: bool,
    /// Whether a live node held it when it was exported. An import ignores this.
    pub in_use: bool,
}

impl Archive {
    /// Checks that the journal and the messages are complete, and agree with the head.
    pub fn check(&self) -> Result<(), StoreError> {
        let consumed = self.posted.checked_sub(self.head.unread);
        let whole = self.entries.iter().map(|entry| entry.position).eq(self.head.cut + 1..=self.head.position)
            && self.head.created <= self.head.updated
            && consumed.is_some_and(|consumed| {
                self.inbox.iter().map(|mail| mail.number.wrapping_sub(1)).eq(consumed..self.posted)
            });
        if whole {
            return Ok(());
        }
        Err(StoreError::Damaged(format!(
            "the journal or mail of session {:?} does not match its head",
            self.head.session
        )))
    }
}
