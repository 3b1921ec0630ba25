//! How a store says no.

/// A store could not do what was asked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// It cannot be reached just now. Running work waits for it.
    #[error("the store is unavailable: {0}; try again once it is back")]
    Unavailable(String),
    /// Its disk is full.
    #[error("the store's disk is full: {0}; free some space or delete sessions, then resume")]
    Full(String),
    /// It is a snapshot, or its files cannot be written.
    #[error("the store is read-only; to carry its sessions on, copy them to another store")]
    ReadOnly,
    /// What it holds cannot be read.
    #[error("the store is damaged: {0}; restore it from a backup")]
    Damaged(String),
    /// A later version of greenroom wrote it.
    #[error("the store has format {found}, and this greenroom reads up to {supported}; upgrade greenroom")]
    TooNew {
        /// The version in the store.
        found: u32,
        /// The newest version that this build reads.
        supported: u32,
    },
    /// Any other fault. The text names the cause and the fix.
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    /// Whether the same request may succeed later with nobody's help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

/// Why one write of a batch changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// There is no such tree.
    #[error("there is no such session")]
    Missing,
    /// The lease is not the tree's current one, or the journal is not where the commit expects it.
    #[error("another process has taken over the session")]
    Fenced,
    /// The tree has as much input waiting as it may.
    #[error("the session has too much input waiting")]
    QueueFull,
    /// The tree is in use, or has been lately.
    #[error("the session is in use")]
    Busy,
    /// The post's quota is used up.
    #[error("too many messages have been sent")]
    OverQuota,
    /// The setting no longer has the value that was expected.
    #[error("the setting has been changed meanwhile")]
    Changed,
    /// The call does not wait for this decision or result. If no reason is given, the journal has it.
    #[error("the call is not waiting for that")]
    NotPending(Option<crate::Settlement>),
    /// The tree is damaged and has been set aside, or needs a later version.
    #[error("{0}")]
    Unusable(StoreError),
}
