//! Where chunks are kept and looked up.

mod bm25;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;
mod terms;

use std::collections::HashSet;

use async_trait::async_trait;
use itertools::Itertools;
#[cfg(feature = "postgres")]
pub(super) use postgres::PostgresIndex;
pub(super) use sqlite::SqliteIndex;
pub(super) use terms::spaced;

use super::error::Result;

/// The embedded index scrubs removed chunks' terms from its file when a write removes no more than this many. That is
/// several times slower than marking them, so after a larger removal they stay until FTS5 next merges its lists.
pub(super) const MOST_SCRUBBED: usize = 20;

/// Keeps records in named collections, and finds their chunks by keyword and by vector.
///
/// Nothing in one collection shows in another, or affects its ranking. One that was never written to is empty.
#[async_trait]
pub trait Index: Send + Sync + 'static {
    /// Removes the records of `removed`, and stores `records` in place of any with the same source: all or nothing.
    async fn write(&self, collection: &str, records: Vec<Record>, removed: Vec<String>) -> Result<()>;

    /// Succeeds once nothing that was removed can be read from the index's files. The default does nothing.
    async fn purge(&self) -> Result<()> {
        Ok(())
    }

    /// Stores `records` only if the collection's listings are still `listed`, in any order, and says whether they were.
    ///
    /// Memories are changed this way. The default compares and then writes, so an index that several writers share
    /// should do both in one transaction.
    async fn write_if_unchanged(&self, collection: &str, records: Vec<Record>, listed: Vec<Listing>) -> Result<bool> {
        let is_unchanged = are_same(&self.list(collection).await?, &listed);
        if is_unchanged {
            self.write(collection, records, Vec::new()).await?;
        }
        Ok(is_unchanged)
    }

    /// The names of the collections that hold a record. This creates nothing.
    async fn collections(&self) -> Result<Vec<String>>;

    /// Every record, without its chunks.
    async fn list(&self, collection: &str) -> Result<Vec<Listing>>;

    /// One record's chunks, in order. Their vectors may be left out.
    async fn chunks(&self, collection: &str, source: &str) -> Result<Vec<Chunk>>;

    /// The best `limit` chunks that share words with `query`, best first, with scores above zero.
    async fn keywords(&self, collection: &str, query: &str, limit: usize) -> Result<Vec<Match>>;

    /// The `limit` chunks nearest to a unit `vector`, best first, scored by cosine.
    ///
    /// Fails with [`EmbedderChanged`](super::KnowledgeError::EmbedderChanged) if any record is not from `embedder`.
    async fn nearest(&self, collection: &str, embedder: &str, vector: Vec<f32>, limit: usize) -> Result<Vec<Match>>;
}

/// A document, memory or tool, as an index stores it.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    /// What names it.
    pub listing: Listing,
    /// The parts that searches find.
    pub chunks: Vec<Chunk>,
}

/// What is known of a record without reading its chunks.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Listing {
    /// Its key in the collection, such as a path.
    pub source: String,
    /// Text that the index keeps without reading, such as a hash of the content.
    pub note: String,
    /// The id of the embedder that made its vectors.
    pub embedder: Option<String>,
}

/// A part of a record that is found on its own.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Chunk {
    /// The words.
    pub text: String,
    /// What it is about, such as its file's name and headings. It is searched, but not shown.
    pub topic: String,
    /// Where it is in its record: headings, a line or a page.
    pub place: Option<String>,
    /// Its embedding, of unit length. Empty without an embedder.
    pub vector: Vec<f32>,
}

impl Chunk {
    pub(super) fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// The text that stands for the chunk in searches.
    pub fn search_text(&self) -> String {
        if self.topic.is_empty() { self.text.clone() } else { format!("{}: {}", self.topic, self.text) }
    }
}

/// A chunk that an index found.
#[derive(Debug, Clone, PartialEq)]
pub struct Match {
    /// Tells it from the other chunks of the collection, in every kind of search.
    pub id: i64,
    /// Its record's source.
    pub source: String,
    /// Where it is in that record.
    pub place: Option<String>,
    /// The words.
    pub text: String,
    /// How well it fits. Higher is better.
    pub score: f32,
}

fn are_same(a: &[Listing], b: &[Listing]) -> bool {
    HashSet::<_>::from_iter(a) == HashSet::from_iter(b)
}

/// An embedder's id from its column, which is empty where there was none.
fn stored_embedder(embedder: String) -> Option<String> {
    (!embedder.is_empty()).then_some(embedder)
}

/// The `limit` items with the highest scores, best first, with ties in the order of indexing.
fn best_by<T>(items: impl IntoIterator<Item = T>, limit: usize, score_and_id: impl Fn(&T) -> (f32, i64)) -> Vec<T> {
    let order = |a: (f32, i64), b: (f32, i64)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    items.into_iter().k_smallest_by(limit, |a, b| order(score_and_id(a), score_and_id(b))).collect()
}

pub(super) fn best(matches: impl IntoIterator<Item = Match>, limit: usize) -> Vec<Match> {
    best_by(matches, limit, |found| (found.score, found.id))
}

#[cfg(test)]
mod tests;
