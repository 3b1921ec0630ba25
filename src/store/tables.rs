//! What the shared transition needs of a store.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Label, LabelKey, NodeId, Posted, StoreError, TreeRecord, UsageKey};
use crate::journal::Entry;
use crate::{RunId, SessionId, Timestamp, Usage};

/// A store's data inside one transaction, as [`apply`](super::apply) reads and changes it.
pub trait Tables {
    /// The tree's record, if it exists. Changes to it are followed by [`save`](Self::save).
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError>;

    /// Takes the record of a new tree. [`save`](Self::save) follows.
    fn insert(&mut self, session: &SessionId, tree: TreeRecord);

    /// Keeps the tree's record as it now is, together with `change`.
    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError>;

    /// Removes the tree with all that it holds, if it exists, even if it cannot be read.
    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError>;

    /// The run of the post that the tree [remembers](TreeChange::once) under `key`.
    fn posted(&mut self, session: &SessionId, key: u64) -> Result<Option<RunId>, StoreError>;

    /// How many labels have this key, in all trees together.
    fn count(&mut self, key: LabelKey) -> Result<u64, StoreError>;

    /// Adds to a row of the ledger.
    fn spend(&mut self, key: &UsageKey, usage: Usage);

    /// Whether the node's lease is still running.
    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError>;

    /// The value of a setting, which no other transaction may change until this one ends.
    fn get(&mut self, key: &str) -> Result<Option<String>, StoreError>;

    /// Sets or removes a setting.
    fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), StoreError>;
}

/// What a store must keep of a write, besides the tree's record.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TreeChange<'a> {
    /// Entries to append to the journal.
    pub entries: &'a [Arc<Entry>],
    /// Posts to remember.
    pub once: Vec<Posted>,
    /// Labels to add, unless the tree has them.
    pub labels: Vec<Label>,
    /// Entries and labels up to this position are no longer needed, apart from labels at 0. Nor are the posts that
    /// are remembered from before this time.
    pub cut: Option<(u64, Timestamp)>,
    /// How many messages at the end of the inbox are new.
    pub posted: usize,
    /// The numbers of the messages that left the inbox.
    pub consumed: Option<RangeInclusive<u64>>,
    /// Whether more of the record changed than its position and time. Most commits change nothing else.
    pub header: bool,
}
