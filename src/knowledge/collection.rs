//! One collection of an index with its embedder: what documents, memories and tools have in common.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::future::try_join_all;

use super::error::Result;
use super::index::best;
use super::{Chunk, Embedder, Index, KnowledgeError, Listing, Match, Purpose, Record};
use crate::text::shorten;
use crate::{BoxError, RunContext, Secret};

/// The most texts in one request to an embedder, which is Gemini's limit.
pub(super) const EMBED_BATCH: usize = 100;
const LONGEST_QUERY: usize = 8192;
/// How many chunks each kind of search brings to the blend.
const CANDIDATES_PER_SEARCH: usize = 100;
/// The share of keywords in a blended score. The rest is meaning.
const KEYWORD_WEIGHT: f32 = 0.4;
const DEFAULT_MIN_SIMILARITY: f32 = 0.2;

#[derive(Clone)]
pub(super) struct Collection {
    pub(super) index: Arc<dyn Index>,
    pub(super) name: String,
    pub(super) embedder: Option<Arc<dyn Embedder>>,
    pub(super) min_similarity: f32,
}

impl Collection {
    pub(super) fn new(index: Arc<dyn Index>, name: String) -> Self {
        Self { index, name, embedder: None, min_similarity: DEFAULT_MIN_SIMILARITY }
    }

    /// Another collection of the same index.
    pub(super) fn sibling(&self, name: String) -> Self {
        Self { name, ..self.clone() }
    }

    /// What a tenant has of its own beside this collection: the one that is named, or else that of the current run.
    pub(super) fn of_tenant(&self, tenant: Option<&str>) -> Self {
        let run = RunContext::current();
        match tenant.or(run.as_ref().map(RunContext::tenant)).unwrap_or_default() {
            "" => self.clone(),
            // The length keeps two tenants apart whatever their names hold.
            tenant => self.sibling(format!("tenant:{}:{tenant}:{}", tenant.len(), self.name)),
        }
    }

    pub(super) async fn list(&self) -> Result<Vec<Listing>> {
        self.index.list(&self.name).await
    }

    /// A record for [`write`](Self::write), free of known secrets, and of NULs, which PostgreSQL refuses.
    pub(super) fn record(&self, source: String, note: String, mut chunks: Vec<Chunk>) -> Record {
        for chunk in &mut chunks {
            for text in [&mut chunk.text, &mut chunk.topic].into_iter().chain(&mut chunk.place) {
                *text = Secret::mask(text).replace('\0', " ");
            }
        }
        Record { listing: Listing { source, note, embedder: self.embedder_id().map(str::to_owned) }, chunks }
    }

    /// Embeds `records`, then stores them and removes `removed` in one transaction.
    pub(super) async fn write(&self, mut records: Vec<Record>, removed: Vec<String>) -> Result<()> {
        if records.is_empty() && removed.is_empty() {
            return Ok(());
        }
        self.add_vectors(&mut records).await?;
        self.index.write(&self.name, records, removed).await
    }

    pub(super) async fn purge(&self) -> Result<()> {
        self.index.purge().await
    }

    pub(super) async fn add_vectors(&self, records: &mut [Record]) -> Result<()> {
        let Some(embedder) = &self.embedder else { return Ok(()) };
        let mut chunks: Vec<_> = records.iter_mut().flat_map(|record| &mut record.chunks).collect();
        for batch in chunks.chunks_mut(EMBED_BATCH) {
            let texts: Vec<_> = batch.iter().map(|chunk| chunk.search_text()).collect();
            for (chunk, vector) in batch.iter_mut().zip(embed(&**embedder, &texts, Purpose::Document).await?) {
                chunk.vector = vector;
            }
        }
        Ok(())
    }

    /// Whether a record lacks this collection's vectors.
    ///
    /// Without an embedder, vectors are left as they are: they do no harm, and cost money to make again.
    pub(super) fn is_stale(&self, listing: &Listing) -> bool {
        self.embedder.is_some() && listing.embedder.as_deref() != self.embedder_id()
    }

    /// Embeds anew, from their stored text, the records that the embedder did not make. Returns how many there were.
    pub(super) async fn embed_stale(&self, listings: &[Listing]) -> Result<usize> {
        let stale: Vec<_> = listings.iter().filter(|listing| self.is_stale(listing)).collect();
        self.write_from(&*self.index, &stale).await?;
        Ok(stale.len())
    }

    /// Stores the text that `index` has for these records, a batch at a time, with this collection's own vectors.
    pub(super) async fn write_from(&self, index: &dyn Index, listings: &[&Listing]) -> Result<()> {
        let mut batch = RecordBatch::new(self);
        for Listing { source, note, .. } in listings {
            let mut chunks = index.chunks(&self.name, source).await?;
            chunks.iter_mut().for_each(|chunk| chunk.vector.clear());
            batch.put(source.clone(), note.clone(), chunks).await?;
        }
        batch.flush().await
    }

    /// The best `limit` chunks, by keywords and, with an embedder, by meaning.
    pub(super) async fn search(&self, query: &str, limit: usize) -> Result<Vec<Match>> {
        Ok(self.search_each(&[&self.name], query, limit).await?.concat())
    }

    /// The same for each of the collections of these names, with the query embedded once.
    pub(super) async fn search_each(&self, names: &[&str], query: &str, limit: usize) -> Result<Vec<Vec<Match>>> {
        let query = Secret::mask(query);
        let query = shorten(query.trim(), LONGEST_QUERY);
        let keywords = |limit| try_join_all(names.iter().map(|name| self.index.keywords(name, &query, limit)));
        let Some(embedder) = self.embedder.as_deref().filter(|_| !query.is_empty()) else {
            return keywords(limit).await;
        };
        let pool = limit.max(CANDIDATES_PER_SEARCH);
        let nearest = async {
            let vector = embed(embedder, &[query.to_string()], Purpose::Query).await?.pop().unwrap_or_default();
            try_join_all(names.iter().map(|name| self.index.nearest(name, embedder.id(), vector.clone(), pool))).await
        };
        let (keywords, nearest) = tokio::try_join!(keywords(pool), nearest)?;
        let both = keywords.into_iter().zip(nearest);
        Ok(both.map(|(keywords, nearest)| blend(keywords, nearest, self.min_similarity, limit)).collect())
    }

    fn embedder_id(&self) -> Option<&str> {
        self.embedder.as_deref().map(Embedder::id)
    }
}

/// Records on their way into a collection, which are written once there are enough to be worth a transaction.
pub(super) struct RecordBatch<'a> {
    collection: &'a Collection,
    records: BTreeMap<String, Record>,
    chunks: usize,
}

impl<'a> RecordBatch<'a> {
    pub(super) fn new(collection: &'a Collection) -> Self {
        Self { collection, records: BTreeMap::new(), chunks: 0 }
    }

    pub(super) async fn put(&mut self, source: String, note: String, chunks: Vec<Chunk>) -> Result<()> {
        self.chunks += chunks.len();
        self.records.insert(source.clone(), self.collection.record(source, note, chunks));
        // Embedding is slow, so less of it is put at risk.
        let enough = if self.collection.embedder.is_some() { 2 * EMBED_BATCH } else { 2000 };
        if self.chunks >= enough { self.flush().await } else { Ok(()) }
    }

    pub(super) async fn flush(&mut self) -> Result<()> {
        self.chunks = 0;
        self.collection.write(std::mem::take(&mut self.records).into_values().collect(), Vec::new()).await
    }
}

/// Unit vectors for `texts`.
async fn embed(embedder: &dyn Embedder, texts: &[String], purpose: Purpose) -> Result<Vec<Vec<f32>>> {
    let failed = |cause: BoxError| KnowledgeError::Embedder { embedder: embedder.id().to_owned(), cause };
    let mut vectors = embedder.embed(texts, purpose).await.map_err(failed)?;
    if vectors.len() != texts.len() {
        return Err(failed(format!("it gave {} vectors for {} texts", vectors.len(), texts.len()).into()));
    }
    let dimensions = vectors.first().map_or(0, Vec::len);
    for vector in &mut vectors {
        let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        if vector.is_empty() || vector.len() != dimensions || !vector.iter().all(|number| number.is_finite()) {
            return Err(failed("its vectors are empty, of unequal sizes or not finite".into()));
        }
        vector.iter_mut().for_each(|number| *number /= length);
    }
    Ok(vectors)
}

/// Adds up both scores, each scaled so that its best is 1. Unlike fusion by rank, this keeps how far ahead a chunk is,
/// so one side's clear winner is not outvoted by the other's near-ties.
///
/// Cosines are measured from the lowest in the pool, since each model has its own range. A chunk that shares no word
/// with the query needs `min_similarity`, or every search would find something.
fn blend(keywords: Vec<Match>, nearest: Vec<Match>, min_similarity: f32, limit: usize) -> Vec<Match> {
    let top = |list: &[Match]| list.first().map_or(0.0, |found| found.score);
    let (best_keywords, best_cosine) = (top(&keywords), top(&nearest));
    let floor = nearest.get(CANDIDATES_PER_SEARCH - 1).map_or(0.0, |found| found.score);
    let mut blended: HashMap<_, _> = keywords
        .into_iter()
        .map(|found| (found.id, Match { score: KEYWORD_WEIGHT * found.score / best_keywords, ..found }))
        .collect();
    for found in nearest {
        let meaning = (1.0 - KEYWORD_WEIGHT) * (found.score - floor).max(0.0) / (best_cosine - floor).max(f32::EPSILON);
        if let Some(both) = blended.get_mut(&found.id) {
            both.score += meaning;
        } else if found.score >= min_similarity {
            blended.insert(found.id, Match { score: meaning, ..found });
        }
    }
    best(blended.into_values(), limit)
}

/// A short name for some content.
pub(super) fn content_hash(content: &[u8]) -> String {
    crate::util::digest::short_hash(content, 12)
}
