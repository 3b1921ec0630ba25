//! What agents remember of each user.

mod fact;
mod stored;
mod tools;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
pub use fact::Fact;
use itertools::Itertools;
pub use writer::MemoryChange;

use self::stored::StoredFact;
use super::collection::Collection;
use super::index::MOST_SCRUBBED;
use crate::context::{ContextSource, Lookup};
use crate::knowledge::error::Result;
use crate::model::{Model, ModelInfo};
use crate::{BoxError, Eraser, Passage, Timestamp};

/// How many memories a model is shown at a time.
const SHOWN: usize = 8;
/// How many matches are ranked for each one that is returned.
const CANDIDATES: usize = 4;

/// Long-term memory, made by [`Knowledge::memory`](super::Knowledge::memory). It is cheap to clone.
///
/// Every method takes the user, and sees only theirs. `None` is a user of its own: that of all runs that name none.
#[derive(Clone, derive_more::Debug)]
#[debug("Memory {{ .. }}")]
#[must_use]
pub struct Memory {
    index: Collection,
    tenant: Option<Arc<str>>,
    writer: Option<Arc<dyn Model>>,
}

impl Memory {
    pub(super) fn new(index: Collection, tenant: Option<Arc<str>>) -> Self {
        Self { index, tenant, writer: None }
    }

    /// The memories of `tenant`'s users. An agent always gets those of its run's tenant.
    pub fn for_tenant(&self, tenant: impl Into<Arc<str>>) -> Self {
        Self { tenant: Some(tenant.into()), ..self.clone() }
    }

    /// Has `model` keep memories tidy: [`learn`](Self::learn) and the `remember` tool then pick out lasting facts,
    /// and update or retire older ones instead of piling them up.
    pub fn writer(self, model: impl Model) -> Self {
        Self { writer: Some(Arc::new(model)), ..self }
    }

    /// Stores `content` as it is, with an importance from 0 to 1. Stating it again only renews it.
    pub async fn remember(&self, user: Option<&str>, content: &str, importance: f32) -> Result<Fact> {
        let fact = Fact::new(content, importance)?;
        stored::change(&self.of(user), async |_| Ok((vec![fact.clone().into()], fact.clone()))).await
    }

    /// Up to `top` facts that bear on `query`, by the sum of relevance, recency and importance, each from 0 to 1.
    pub async fn recall(&self, user: Option<&str>, query: &str, top: usize) -> Result<Vec<Fact>> {
        Ok(self.rank(user, query, top).await?.0.into_iter().take(top).collect())
    }

    /// All of a user's facts, retired ones too, oldest first.
    pub async fn list(&self, user: Option<&str>) -> Result<Vec<Fact>> {
        let facts = self
            .of(user)
            .list()
            .await?
            .iter()
            .map(|listing| Ok(StoredFact::of(listing)?.fact))
            .collect::<Result<Vec<_>>>()?;
        Ok(facts.into_iter().sorted_by_key(|fact| fact.stated_at).collect())
    }

    /// Deletes one fact for good, and says whether it was there.
    pub async fn forget(&self, user: Option<&str>, id: &str) -> Result<bool> {
        Ok(self.delete(user, |source| source == id).await? > 0)
    }

    /// Deletes all of a user's facts for good, and says how many there were.
    pub async fn erase(&self, user: Option<&str>) -> Result<usize> {
        self.delete(user, |_| true).await
    }

    fn of(&self, user: Option<&str>) -> Collection {
        let name = user.map_or_else(|| "memories".to_owned(), |user| format!("memories:{user}"));
        self.index.sibling(name).of_tenant(self.tenant.as_deref())
    }

    async fn delete(&self, user: Option<&str>, chosen: impl Fn(&str) -> bool) -> Result<usize> {
        let facts = self.of(user);
        let ids: Vec<_> =
            facts.list().await?.into_iter().map(|listing| listing.source).filter(|id| chosen(id)).collect();
        if crate::RunContext::is_kept_from_writing() {
            return Ok(ids.len());
        }
        for batch in ids.chunks(MOST_SCRUBBED) {
            facts.write(Vec::new(), batch.to_vec()).await?;
        }
        // Even if there were none: an earlier try may have removed them, and stopped before this.
        facts.purge().await.map(|()| ids.len())
    }

    /// The current facts, best first: those that match `query`, and the others.
    async fn rank(&self, user: Option<&str>, query: &str, top: usize) -> Result<(Vec<Fact>, Vec<Fact>)> {
        let collection = self.of(user);
        let listings = stored::list_with_vectors(&collection).await?;
        if listings.is_empty() {
            return Ok((Vec::new(), Vec::new()));
        }
        let found = collection.search(query, top.saturating_mul(CANDIDATES)).await?;
        let best = found.first().map_or(1.0, |found| found.score.max(f32::EPSILON));
        let relevance: HashMap<_, _> = found.iter().map(|found| (&*found.source, found.score / best)).collect();

        let (now, mut scored) = (Timestamp::now(), Vec::new());
        for listing in &listings {
            let fact = StoredFact::of(listing)?.fact;
            if fact.retired_at.is_none() {
                scored.push((relevance.get(&*fact.id).unwrap_or(&0.0) + fact.weight(now), fact));
            }
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.stated_at.cmp(&a.1.stated_at)));
        Ok(scored.into_iter().map(|(_, fact)| fact).partition(|fact| relevance.contains_key(&*fact.id)))
    }

    /// The facts that match `query`, topped up with the most recent and important: "is vegetarian" bears on "plan my
    /// dinner" though they share no word.
    async fn to_show(&self, user: Option<&str>, query: &str) -> Result<Vec<Fact>> {
        let (relevant, others) = self.rank(user, query, SHOWN).await?;
        Ok(relevant.into_iter().chain(others).take(SHOWN).collect())
    }
}

#[async_trait]
impl ContextSource for Memory {
    fn name(&self) -> &str {
        "memory"
    }

    fn is_cited(&self) -> bool {
        false
    }

    fn model(&self) -> Option<&ModelInfo> {
        self.writer.as_ref().map(|model| model.info())
    }

    async fn search(&self, query: &Lookup) -> Result<Vec<Passage>, BoxError> {
        let facts = self.for_tenant(query.run.tenant()).to_show(query.run.user(), &query.text).await?;
        Ok(facts.into_iter().map(|fact| Passage::background("memory", fact.content)).collect())
    }
}

#[async_trait]
impl Eraser for Memory {
    fn name(&self) -> &str {
        "memories"
    }

    async fn erase_user(&self, tenant: &str, user: &str) -> Result<usize, BoxError> {
        Ok(self.for_tenant(tenant).erase(Some(user)).await?)
    }
}

#[cfg(test)]
mod tests;
