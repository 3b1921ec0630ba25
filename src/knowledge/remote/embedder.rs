//! Embedding models behind a provider's API.

use async_trait::async_trait;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::endpoint::{BatchEndpoint, invalid};
use crate::BoxError;
use crate::knowledge::{Embedder, Purpose};
use crate::model::{Api, Price, Provider, SetupError};

/// An embedding model on the OpenAI wire or Gemini's, with its provider's key, timeout and retries.
///
/// A text that is too long for the model is embedded by its beginning. A batch that the provider refuses is halved,
/// and later ones are no larger than what passed.
#[derive(Debug, Clone)]
pub struct RemoteEmbedder(BatchEndpoint);

impl RemoteEmbedder {
    /// One of `provider`'s embedding models. Nothing is sent yet.
    pub fn new(provider: Provider, model: &str) -> Result<Self, SetupError> {
        if provider.api() == Api::Anthropic {
            return Err(invalid(&provider, "its API has no embeddings; choose a model on the OpenAI wire or Gemini"));
        }
        BatchEndpoint::new(provider, model, "openai:text-embedding-3-small").map(Self)
    }

    /// A built-in provider's model, such as `openai:text-embedding-3-small`, with the key from the environment.
    pub fn from_env(name: &str) -> Result<Self, SetupError> {
        let (provider, model) = name.split_once(':').unwrap_or((name, ""));
        Self::new(Provider::preset(provider)?, model)
    }

    /// What its requests cost, in place of any price that its provider lists. Only the rate for input counts.
    #[must_use]
    pub fn price(mut self, price: Price) -> Self {
        self.0.price = price.input;
        self
    }
}

fn gemini_request(model: &str, text: &str, purpose: Purpose) -> Value {
    let mut request = json!({ "model": model, "content": { "parts": [{ "text": text }] } });
    // Later models do not take a task type.
    if model.ends_with("embedding-001") {
        request["taskType"] = if purpose == Purpose::Query { "RETRIEVAL_QUERY" } else { "RETRIEVAL_DOCUMENT" }.into();
    }
    request
}

/// The reply on either wire.
#[derive(Deserialize)]
struct Embeddings {
    #[serde(alias = "embeddings")]
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    #[serde(alias = "values")]
    embedding: Vec<f32>,
}

#[async_trait]
impl Embedder for RemoteEmbedder {
    fn id(&self) -> &str {
        &self.0.id
    }

    async fn embed(&self, texts: &[String], purpose: Purpose) -> Result<Vec<Vec<f32>>, BoxError> {
        let (texts, model) = (texts.iter().map(String::as_str).collect::<Vec<_>>(), &self.0.model);
        let replies = if self.0.provider.api() == Api::Gemini {
            let model = format!("models/{}", model.trim_start_matches("models/"));
            let requests =
                |texts: &[&str]| texts.iter().map(|text| gemini_request(&model, text, purpose)).collect::<Value>();
            self.0
                .send(
                    "embeddings",
                    &format!("{model}:batchEmbedContents"),
                    &texts,
                    |texts| json!({ "requests": requests(texts) }),
                )
                .await?
        } else {
            self.0.send("embeddings", "embeddings", &texts, |texts| json!({ "model": model, "input": texts })).await?
        };
        let in_order = |(_, reply): (_, Embeddings)| reply.data.into_iter().sorted_by_key(|item| item.index);
        Ok(replies.into_iter().flat_map(in_order).map(|item| item.embedding).collect())
    }
}
