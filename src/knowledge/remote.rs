//! Embedding models behind a provider's API.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::{Embedder, Purpose};
use crate::BoxError;
use crate::model::{Api, ModelError, ModelErrorKind, Provider, SetupError};

/// A text this short that is still refused is not refused for its length.
const SHORTEST_CUT: usize = 128;

/// An embedding model on the OpenAI wire or Gemini's, with its provider's key, timeout and retries.
///
/// A text that is too long for the model is embedded by its beginning.
#[derive(Debug, Clone)]
pub struct RemoteEmbedder {
    provider: Provider,
    model: String,
    id: String,
}

impl RemoteEmbedder {
    /// One of `provider`'s embedding models. Nothing is sent yet.
    pub fn new(provider: Provider, model: &str) -> Result<Self, SetupError> {
        let invalid = |reason: &str| SetupError::Invalid { provider: provider.name().into(), reason: reason.into() };
        let model = model.trim();
        if provider.api() == Api::Anthropic {
            return Err(invalid("its API has no embeddings; choose a model on the OpenAI wire or Gemini"));
        }
        if model.is_empty() {
            return Err(invalid("name its embedding model, as in `openai:text-embedding-3-small`"));
        }
        Ok(Self { id: format!("{}:{model}", provider.name()), model: model.to_owned(), provider })
    }

    /// A built-in provider's model, such as `openai:text-embedding-3-small`, with the key from the environment.
    pub fn from_env(name: &str) -> Result<Self, SetupError> {
        let (provider, model) = name.split_once(':').unwrap_or((name, ""));
        Self::new(Provider::preset(provider)?, model)
    }

    async fn post(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<u8>, ModelError> {
        if self.provider.api() != Api::Gemini {
            return self.provider.post_json("embeddings", &json!({ "model": self.model, "input": texts })).await;
        }
        let model = format!("models/{}", self.model.trim_start_matches("models/"));
        let request = |text| {
            let mut request = json!({ "model": model, "content": { "parts": [{ "text": text }] } });
            // Later models do not take a task type.
            if model.ends_with("embedding-001") {
                let task = if purpose == Purpose::Query { "RETRIEVAL_QUERY" } else { "RETRIEVAL_DOCUMENT" };
                request["taskType"] = task.into();
            }
            request
        };
        let body = json!({ "requests": texts.iter().map(request).collect::<Vec<_>>() });
        self.provider.post_json(&format!("{model}:batchEmbedContents"), &body).await
    }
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
        &self.id
    }

    async fn embed(&self, texts: &[String], purpose: Purpose) -> Result<Vec<Vec<f32>>, BoxError> {
        let (mut vectors, mut batches) = (Vec::new(), vec![texts.iter().map(String::as_str).collect::<Vec<_>>()]);
        while let Some(batch) = batches.pop() {
            match self.post(&batch, purpose).await {
                Ok(reply) => {
                    let mut reply: Embeddings = serde_json::from_slice(&reply)
                        .map_err(|error| format!("its reply is not a list of embeddings: {error}"))?;
                    reply.data.sort_by_key(|item| item.index);
                    vectors.extend(reply.data.into_iter().map(|item| item.embedding));
                }
                // Servers do not say which text was too long, so halve the batch until it is found, then cut it.
                Err(error) if matches!(error.kind, ModelErrorKind::Overflow { .. }) => match batch[..] {
                    [text] if text.len() > SHORTEST_CUT => {
                        batches.push(vec![&text[..text.floor_char_boundary(text.len() * 2 / 3)]]);
                    }
                    [] | [_] => return Err(error.into()),
                    _ => batches.extend(batch.chunks(batch.len().div_ceil(2)).rev().map(<[_]>::to_vec)),
                },
                Err(error) => return Err(error.into()),
            }
        }
        Ok(vectors)
    }
}

#[cfg(test)]
#[cfg(feature = "server")]
mod tests {
    use axum::http::{HeaderMap, StatusCode};
    use axum::routing::post;
    use axum::{Json, Router};
    use serde_json::Value;

    use super::*;

    async fn embed(routes: Router, api: Api, model: &str, texts: &[String]) -> Vec<Vec<f32>> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider = Provider::new("mock", api, format!("http://{}", listener.local_addr().unwrap())).api_key("k");
        let embedder = RemoteEmbedder::new(provider.max_retries(0), model).unwrap();
        tokio::select! {
            stopped = axum::serve(listener, routes) => panic!("{stopped:?}"),
            vectors = embedder.embed(texts, Purpose::Query) => vectors.unwrap(),
        }
    }

    #[tokio::test]
    async fn openai_vectors_keep_their_order_and_a_long_text_is_cut() {
        let answer = async |Json(body): Json<Value>| {
            let lengths = body["input"].as_array().unwrap().iter().map(|text| text.as_str().unwrap().len());
            if lengths.clone().any(|length| length > 500) {
                let error = json!({ "error": { "message": "input (802 tokens) is too large to process" } });
                return (StatusCode::INTERNAL_SERVER_ERROR, Json(error));
            }
            let data = lengths.enumerate().rev().map(|(n, length)| json!({ "index": n, "embedding": [length] }));
            (StatusCode::OK, Json(json!({ "data": data.collect::<Vec<_>>() })))
        };
        let texts = [1, 2, 3, 900, 5].map(|length| "x".repeat(length));
        let vectors = embed(Router::new().route("/v1/embeddings", post(answer)), Api::OpenAiChat, "m", &texts).await;
        assert_eq!(vectors, [[1.0], [2.0], [3.0], [400.0], [5.0]]);
    }

    #[tokio::test]
    async fn gemini_is_asked_in_its_own_shape() {
        let answer = async |headers: HeaderMap, Json(body): Json<Value>| {
            let (model, content) = ("models/gemini-embedding-001", json!({ "parts": [{ "text": "hi" }] }));
            assert_eq!(
                body,
                json!({ "requests": [{ "model": model, "content": content, "taskType": "RETRIEVAL_QUERY" }] })
            );
            assert_eq!(headers["x-goog-api-key"], "k");
            Json(json!({ "embeddings": [{ "values": [0.5, 1] }] }))
        };
        let routes = Router::new().route("/v1beta/models/gemini-embedding-001:batchEmbedContents", post(answer));
        assert_eq!(embed(routes, Api::Gemini, "gemini-embedding-001", &["hi".into()]).await, [[0.5, 1.0]]);
    }
}
