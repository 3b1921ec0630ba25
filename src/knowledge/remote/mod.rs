//! Embedders and rerankers behind a provider's API.

mod embedder;
mod endpoint;
mod reranker;
#[cfg(test)]
#[cfg(feature = "server")]
mod tests;

pub use embedder::RemoteEmbedder;
pub use reranker::RemoteReranker;
