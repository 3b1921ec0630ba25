//! Where journals live. A host can bring its own [`Store`].

mod archive;
pub(crate) mod backend;
pub mod conformance;
mod copy;
mod error;
mod head;
mod interface;
mod label;
pub(crate) mod ledger;
mod post;
mod spec;
mod support;
mod tables;
#[cfg(test)]
mod tests;
mod transition;
mod tree_record;
mod user_tokens;
mod wrapper;
mod write;

pub use archive::Archive;
pub use backend::memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use backend::postgres::PostgresStore;
#[cfg(feature = "sled")]
pub use backend::sled::SledStore;
#[cfg(feature = "sqlite")]
pub use backend::sqlite::SqliteStore;
#[cfg(feature = "sqlite")]
pub(crate) use copy::copy_trees;
pub use copy::{Copied, copy};
pub use error::{Refusal, StoreError};
pub use head::{Head, Query};
pub use interface::Store;
pub(crate) use label::SETTLEMENT_PERIODS;
pub use label::{Label, LabelKey};
pub use ledger::{UsageBy, UsageKey, UsageQuery};
pub use spec::Spec;
pub(crate) use support::UNINDEXED;
pub use tables::{Tables, TreeChange};
pub use transition::{apply, restore};
pub use tree_record::TreeRecord;
#[cfg(feature = "mcp")]
pub(crate) use user_tokens::TokenHolder;
pub(crate) use user_tokens::UserTokens;
pub use wrapper::StoreWrapper;
pub use write::{Commit, InboxItem, Lease, NodeId, Ownership, Post, Posted, Receipt, Write};

#[doc(no_inline)]
pub use crate::journal::TreeSummary;
