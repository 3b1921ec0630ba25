//! Where journals live. A host can bring its own [`Store`].

mod archive;
pub(crate) mod backend;
pub mod conformance;
mod copy;
mod error;
mod head;
mod interface;
mod spec;
mod support;
#[cfg(test)]
mod tests;
mod transition;
mod tree_record;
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
pub use copy::{Copied, copy};
pub use error::{Refusal, StoreError};
pub use head::{Head, Query};
pub use interface::Store;
pub use spec::Spec;
pub use transition::{Tables, TreeChange, apply, restore};
pub use tree_record::TreeRecord;
pub use wrapper::StoreWrapper;
pub use write::{Commit, InboxItem, Lease, NodeId, Post, Receipt, Write};

#[doc(no_inline)]
pub use crate::journal::TreeSummary;
