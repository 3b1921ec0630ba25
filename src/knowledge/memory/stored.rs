//! Reading and changing a user's facts while other tasks and processes do the same.
//!
//! A change is worked out from a listing, and written only if the listing still holds. No lock is held while a model
//! is asked, so a process that dies or hangs holds up nobody.

use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Fact;
use crate::knowledge::collection::{Collection, EMBED_BATCH};
use crate::knowledge::error::{KnowledgeError, Result};
use crate::knowledge::{Chunk, Listing, Record};

const MOST_FACTS: usize = 10_000;
/// An attempt fails only because another writer's succeeded, so this many writers can change one user's facts at once.
const MOST_ATTEMPTS: u64 = 100;

/// A record's note.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredFact {
    #[serde(flatten)]
    pub(super) fact: Fact,
    /// Names the tool call that last wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) call: Option<String>,
}

impl From<Fact> for StoredFact {
    fn from(fact: Fact) -> Self {
        Self { fact, call: None }
    }
}

impl StoredFact {
    pub(super) fn of(listing: &Listing) -> Result<Self> {
        serde_json::from_str(&listing.note).map_err(KnowledgeError::index)
    }
}

/// A retired fact has no chunk, so no search finds it.
async fn records(collection: &Collection, facts: &[StoredFact]) -> Result<Vec<Record>> {
    let record = |stored @ StoredFact { fact, .. }: &StoredFact| {
        let chunks = Vec::from_iter(fact.retired_at.is_none().then(|| Chunk::new(&fact.content)));
        Ok(collection.record(fact.id.clone(), serde_json::to_string(stored).map_err(KnowledgeError::index)?, chunks))
    };
    let mut records = facts.iter().map(record).collect::<Result<Vec<_>>>()?;
    collection.add_vectors(&mut records).await?;
    Ok(records)
}

/// The listing, once every fact in it has vectors from the collection's embedder.
pub(super) async fn list_with_vectors(collection: &Collection) -> Result<Vec<Listing>> {
    for _ in 0..MOST_ATTEMPTS as usize + MOST_FACTS / EMBED_BATCH {
        let listed = collection.list().await?;
        let stale = listed.iter().filter(|listing| collection.is_stale(listing)).take(EMBED_BATCH);
        let stale: Vec<_> = stale.map(StoredFact::of).try_collect()?;
        if stale.is_empty() {
            return Ok(listed);
        }
        // An unconditional write would bring back what was forgotten meanwhile.
        collection.index.write_if_unchanged(&collection.name, records(collection, &stale).await?, listed).await?;
    }
    Err(KnowledgeError::Contended)
}

/// Stores the facts that `plan` makes of the user's, all or none. If those change meanwhile, it is asked again. A
/// trial without writes gets the outcome, and stores nothing.
pub(super) async fn change<T, F>(collection: &Collection, mut plan: impl FnMut(Vec<StoredFact>) -> F) -> Result<T>
where
    F: Future<Output = Result<(Vec<StoredFact>, T)>>,
{
    for attempt in 0..MOST_ATTEMPTS {
        let listed = list_with_vectors(collection).await?;
        let (facts, outcome) = plan(listed.iter().map(StoredFact::of).try_collect()?).await?;
        let is_new = |new: &&StoredFact| listed.iter().all(|held| held.source != new.fact.id);
        let added = facts.iter().filter(is_new).count();
        if added > 0 && listed.len() + added > MOST_FACTS {
            return Err(KnowledgeError::Refused(format!(
                "a user has at most {MOST_FACTS} memories; forget some first"
            )));
        }
        if facts.is_empty() || crate::RunContext::is_kept_from_writing() {
            return Ok(outcome);
        }
        let records = records(collection, &facts).await?;
        if collection.index.write_if_unchanged(&collection.name, records, listed).await? {
            return Ok(outcome);
        }
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..=10 * attempt))).await;
    }
    Err(KnowledgeError::Contended)
}
