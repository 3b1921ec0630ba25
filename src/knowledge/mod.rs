//! Search over your documents, and memories of each user.
//!
//! Open a [`Knowledge`] index, [ingest](Knowledge::ingest) files into it, and give it to
//! [`Agent::knowledge`](crate::Agent::knowledge). The agent then gets the passages that fit each input, and can cite them.
//! It searches by words, and also by meaning if you give it an [`Embedder`].
//!
//! A [`Memory`] keeps facts about each user in the same index. Give it to [`Agent::memory`](crate::Agent::memory).

mod ask;
mod collection;
mod copy;
mod documents;
mod embed;
mod error;
mod index;
mod ingest;
mod memory;
mod open;
mod read;
mod remote;
mod scan;
mod tool_selector;

pub use documents::{Hit, Knowledge, Reranker};
pub use embed::{Embedder, Purpose};
pub use error::KnowledgeError;
pub use index::{Chunk, Index, Listing, Match, Record};
pub use ingest::{Ingested, Progress};
pub use memory::{Fact, Memory, MemoryChange};
#[cfg(any(feature = "config", feature = "sqlite"))]
pub(crate) use open::index_file;
pub use remote::{RemoteEmbedder, RemoteReranker};
pub use scan::Skipped;

#[cfg(test)]
mod tests;
