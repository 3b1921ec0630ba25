//! Reranking models behind the `/rerank` endpoint.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::endpoint::{BatchEndpoint, invalid};
use crate::BoxError;
use crate::knowledge::documents::Reranker;
use crate::model::{Api, Price, Provider, SetupError};
use crate::text::shorten;

/// The query is read together with each passage, and must leave room for it in a small model.
const LONGEST_QUERY: usize = 1024;

/// A reranking model behind `/rerank`, as Cohere, Jina, Voyage, vLLM and llama.cpp serve it, with its provider's key,
/// timeout and retries.
///
/// A passage that is too long for the model is judged by its beginning.
#[derive(Debug, Clone)]
pub struct RemoteReranker(BatchEndpoint);

impl RemoteReranker {
    /// One of `provider`'s reranking models. Nothing is sent yet.
    pub fn new(provider: Provider, model: &str) -> Result<Self, SetupError> {
        if matches!(provider.api(), Api::Anthropic | Api::Gemini) {
            return Err(invalid(&provider, "its API does not rerank; choose a provider on the OpenAI wire"));
        }
        BatchEndpoint::new(provider, model, "cohere:rerank-v3.5").map(Self)
    }

    /// What its requests cost, in place of any price that its provider lists. Only the rate for input counts.
    #[must_use]
    pub fn price(mut self, price: Price) -> Self {
        self.0.price = price.input;
        self
    }
}

#[derive(Deserialize)]
struct Ranking {
    #[serde(alias = "data")]
    results: Vec<Ranked>,
}

#[derive(Deserialize)]
struct Ranked {
    index: usize,
    #[serde(alias = "score")]
    relevance_score: f32,
}

#[async_trait]
impl Reranker for RemoteReranker {
    async fn score(&self, query: &str, texts: &[&str]) -> Result<Vec<f32>, BoxError> {
        let query = shorten(query, LONGEST_QUERY);
        let request = |texts: &[&str]| json!({ "model": self.0.model, "query": query, "documents": texts });
        let mut scores = Vec::new();
        for (count, Ranking { mut results }) in self.0.send("rerank", "rerank", texts, request).await? {
            results.sort_by_key(|ranked| ranked.index);
            if !results.iter().map(|ranked| ranked.index).eq(0..count) {
                return Err(format!("it did not score each of {count} passages once").into());
            }
            scores.extend(results.iter().map(|ranked| ranked.relevance_score));
        }
        Ok(scores)
    }
}
