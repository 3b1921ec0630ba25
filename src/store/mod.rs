//! The databases in which a runtime saves its sessions.
//!
//! Open one, and give it to [`Runtime::new`](crate::Runtime::new):
//!
//! | Store | Cargo feature | Suits |
//! |---|---|---|
//! | [`MemoryStore`] | | Tests. Nothing outlives the process. |
//! | `SqliteStore` | `sqlite` | One machine, with any number of processes. |
//! | `SledStore` | `sled` | One process. |
//! | `PostgresStore` | `postgres` | Several machines. |
//!
//! [`Spec`] opens any of them from a string such as `sqlite:sessions.db`. [`Query`] and [`UsageQuery`] choose what a runtime
//! lists. Most other types here are for writing a store of your own: implement [`Store`], and check it with
//! [`conformance`].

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
pub(crate) use interface::next_heads;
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
