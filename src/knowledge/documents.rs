//! The searchable documents.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ask::ask;
use super::collection::Collection;
use super::error::Result;
use super::index::{SqliteIndex, best};
use super::tool_selector::ToolSearch;
use super::{Embedder, Index, KnowledgeError, Match, Memory};
use crate::context::{ContextSource, Lookup, ToolSelector};
use crate::model::{Model, ModelInfo};
use crate::tool::Output;
use crate::util::json_in_text::last_value;
use crate::{BoxError, Passage, Secret, Tool};

/// How many passages a reranker, or the fusion of several queries, chooses from.
const CANDIDATES: usize = 20;
/// The collection in which tool descriptions are cached.
pub(super) const TOOLS: &str = "tools";
const REWRITES: usize = 3;
const REWRITE: &str = "Write three different search queries that would find documents answering the user's message. \
    Vary the wording, and give each part of a compound question its own. Reply with only a JSON array of strings.";

/// An index of documents, which also holds [memories](Self::memory) and [tools](Self::tool_selector). It is cheap to
/// clone.
///
/// ```
/// # use greenroom::knowledge::{Knowledge, KnowledgeError};
/// # #[tokio::main] async fn main() -> Result<(), KnowledgeError> {
/// let knowledge = Knowledge::in_memory();
/// knowledge.add([("refunds.md", "Customers are refunded within 14 days.")]).await?;
/// let hits = knowledge.search("refunding a customer", 5).await?;
/// assert_eq!(hits[0].source, "refunds.md");
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Knowledge {{ collection: {:?}, .. }}", documents.name)]
#[must_use]
pub struct Knowledge {
    pub(super) documents: Collection,
    tenant: Option<Arc<str>>,
    pub(super) root: Option<PathBuf>,
    pub(super) excluded: Vec<PathBuf>,
    pub(super) max_file_bytes: u64,
    reranker: Option<Arc<dyn Reranker>>,
    rewriter: Option<Arc<dyn Model>>,
    top: usize,
}

/// A passage that a search found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// Its document's path or name.
    pub source: String,
    /// Where in that document: headings, a line or a page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// The words.
    pub text: String,
    /// Higher is better. Scores compare only within one search.
    pub score: f32,
}

impl From<Hit> for Passage {
    fn from(hit: Hit) -> Self {
        Self { place: hit.place, ..Self::new(hit.source, hit.text) }
    }
}

/// Judges passages against a query more closely than an index can, as a cross-encoder does.
#[async_trait]
pub trait Reranker: Send + Sync + 'static {
    /// A score for each of `texts`, in order. Higher is better.
    ///
    /// Call [`meter`](crate::tool::meter) to have a request count in the run's usage.
    async fn score(&self, query: &str, texts: &[&str]) -> Result<Vec<f32>, BoxError>;
}

impl Knowledge {
    /// The index in a SQLite file, which is made on first use, for its owner only. Processes may share it.
    pub fn open(path: impl Into<PathBuf>) -> Self {
        Self::new(SqliteIndex::new(Some(path.into())))
    }

    /// An index that lasts as long as this value and its clones.
    pub fn in_memory() -> Self {
        Self::new(SqliteIndex::new(None))
    }

    /// Any other index.
    pub fn new(index: impl Index) -> Self {
        let documents = Collection::new(Arc::new(index), "documents".to_owned());
        Self {
            documents,
            tenant: None,
            root: None,
            excluded: Vec::new(),
            max_file_bytes: 10 << 20,
            reranker: None,
            rewriter: None,
            top: 5,
        }
    }

    /// Searches by meaning as well as by keywords.
    pub fn embedder(mut self, embedder: impl Embedder) -> Self {
        self.documents.embedder = Some(Arc::new(embedder));
        self
    }

    /// The cosine that a passage needs when it shares no word with the query. The default, 0.2, suits models that put
    /// unrelated texts near zero; raise it for others.
    pub fn min_similarity(mut self, cosine: f32) -> Self {
        self.documents.min_similarity = cosine;
        self
    }

    /// Has `reranker` order the best 20 passages of each search.
    pub fn reranker(self, reranker: impl Reranker) -> Self {
        Self { reranker: Some(Arc::new(reranker)), ..self }
    }

    /// Has `model` put each query in three more ways, and fuses what all four find. If it fails, the query stands alone.
    pub fn rewrite_with(self, model: impl Model) -> Self {
        Self { rewriter: Some(Arc::new(model)), ..self }
    }

    /// How many passages an agent is given for each input or search. The default is 5.
    pub fn top(self, top: usize) -> Self {
        Self { top, ..self }
    }

    /// A separate set of documents in the same index, such as one product's.
    pub fn collection(self, name: &str) -> Self {
        Self { documents: self.documents.sibling(format!("documents:{name}")), ..self }
    }

    /// The same index as `tenant` has it. What is added is that tenant's alone, and a search finds it beside the
    /// documents that were added for no tenant. In a run, this is so for the run's tenant unasked.
    pub fn for_tenant(&self, tenant: impl Into<Arc<str>>) -> Self {
        Self { tenant: Some(tenant.into()), ..self.clone() }
    }

    /// The documents that this handle may change.
    pub(super) fn own_documents(&self) -> Collection {
        self.documents.of_tenant(self.tenant.as_deref())
    }

    /// Names the files under `folder` by their paths from there, so that it can move. Others have absolute paths.
    pub fn root(self, folder: impl Into<PathBuf>) -> Self {
        Self { root: Some(folder.into()), ..self }
    }

    /// Never ingests this file or folder. What was indexed from it goes at the next ingest that covers it.
    pub fn exclude(mut self, path: impl Into<PathBuf>) -> Self {
        self.excluded.push(path.into());
        self
    }

    /// The largest file that is ingested. The default is 10 MiB.
    pub fn max_file_bytes(self, max_file_bytes: u64) -> Self {
        Self { max_file_bytes, ..self }
    }

    /// Users' memories, kept in the same index with the same embedder.
    pub fn memory(&self) -> Memory {
        Memory::new(self.documents.clone(), self.tenant.clone())
    }

    /// Picks tools by their names, descriptions and parameter names, with the same index and embedder.
    pub fn tool_selector(&self) -> impl ToolSelector + use<> {
        ToolSearch { tools: self.documents.sibling(TOOLS.to_owned()), indexing: Default::default() }
    }

    /// Up to `top` passages, best first. None if nothing bears on `query`.
    pub async fn search(&self, query: &str, top: usize) -> Result<Vec<Hit>> {
        let pool = if self.reranker.is_some() || self.rewriter.is_some() { top.max(CANDIDATES) } else { top };
        let queries = self.rewrite(query).await;
        let own = self.own_documents();
        let names: Vec<_> = [&*own.name, &*self.documents.name].into_iter().dedup().collect();
        let lists = try_join_all(queries.iter().map(|query| own.search_each(&names, query, pool))).await?;
        let mut found = fuse(lists.concat(), pool);
        if let Some(reranker) = self.reranker.as_ref().filter(|_| !found.is_empty()) {
            let texts: Vec<_> = found.iter().map(|found| &*found.text).collect();
            let scores = reranker.score(&Secret::mask(query), &texts).await.map_err(KnowledgeError::Reranker)?;
            if scores.len() != texts.len() {
                let cause = format!("it gave {} scores for {} texts", scores.len(), texts.len());
                return Err(KnowledgeError::Reranker(cause.into()));
            }
            found.iter_mut().zip(scores).for_each(|(found, score)| found.score = score);
        }
        let hit = |Match { source, place, text, score, .. }| Hit { source, place, text, score };
        Ok(best(found, top).into_iter().map(hit).collect())
    }

    /// `search_knowledge`, with which a model searches for itself. What it finds can be cited.
    pub fn tool(&self) -> Tool {
        #[derive(Deserialize, JsonSchema)]
        struct LookupArguments {
            /// What to look for, in words that the documents might use.
            query: String,
        }
        let knowledge = self.clone();
        let search = move |arguments: LookupArguments, _| {
            let knowledge = knowledge.clone();
            async move {
                let passages = knowledge.passages(&arguments.query).await?;
                let text = if passages.is_empty() { "Nothing was found. Try other words." } else { "Found:" };
                let details = serde_json::json!({ "hits": passages.len() });
                Ok::<_, KnowledgeError>(Output::text(text).passages(passages).details(details))
            }
        };
        Tool::new("search_knowledge", "Searches the documents, and returns passages to cite.", search).read_only()
    }

    async fn passages(&self, query: &str) -> Result<Vec<Passage>> {
        Ok(self.search(query, self.top).await?.into_iter().map(Passage::from).collect())
    }

    async fn rewrite(&self, query: &str) -> Vec<String> {
        let mut queries = vec![query.to_owned()];
        if let Some(model) = &self.rewriter {
            match ask("rewrite", model, REWRITE, query).await.map(|reply| last_value::<Vec<String>>(&reply)) {
                Ok(Some(others)) => queries.extend(others.into_iter().filter(|other| other != query).take(REWRITES)),
                Ok(None) => tracing::warn!("the query was not rewritten: the model gave no list of queries"),
                Err(error) => tracing::warn!("the query was not rewritten: {error}"),
            }
        }
        queries
    }
}

/// Reciprocal rank fusion, since the scores of different queries do not compare.
fn fuse(mut lists: Vec<Vec<Match>>, limit: usize) -> Vec<Match> {
    lists.retain(|list| !list.is_empty());
    if lists.len() == 1 {
        return lists.remove(0);
    }
    let mut fused = HashMap::new();
    for (rank, found) in lists.into_iter().flat_map(|list| list.into_iter().enumerate()) {
        fused.entry((found.id, found.source.clone())).or_insert(Match { score: 0.0, ..found }).score +=
            1.0 / (61 + rank) as f32;
    }
    best(fused.into_values(), limit)
}

#[async_trait]
impl ContextSource for Knowledge {
    fn name(&self) -> &str {
        "knowledge"
    }

    fn model(&self) -> Option<&ModelInfo> {
        self.rewriter.as_ref().map(|model| model.info())
    }

    async fn search(&self, query: &Lookup) -> Result<Vec<Passage>, BoxError> {
        Ok(self.passages(&query.text).await?)
    }
}
