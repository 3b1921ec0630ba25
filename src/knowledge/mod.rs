//! Documents to answer from, memories of each user, and the choice among many tools, all in one index.
//!
//! Start from [`Knowledge`].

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
mod tools;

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
