//! How indexing and searching fail.

use std::io;
use std::path::PathBuf;

use crate::BoxError;
use crate::model::ModelError;

pub(super) type Result<T, E = KnowledgeError> = std::result::Result<T, E>;

/// A failure to index, search or remember.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KnowledgeError {
    /// The index could not be opened, read or written.
    #[error("the knowledge index failed: {0}")]
    Index(BoxError),
    /// The embedder failed, or answered with something other than one vector for each text.
    #[error("the embedder {embedder} failed: {cause}")]
    Embedder {
        /// Its id.
        embedder: String,
        /// What went wrong.
        cause: BoxError,
    },
    /// Some documents have no vectors from the embedder in use.
    #[error(
        "the index was built {}, but searches now use {now}; ingest again to embed it anew",
        .before.as_ref().map_or("without an embedder".into(), |before| format!("with {before}"))
    )]
    EmbedderChanged {
        /// The embedder that they were indexed with, if any.
        before: Option<String>,
        /// The embedder in use.
        now: String,
    },
    /// The embedder has the same id as before, but is another model.
    #[error(
        "the index holds vectors of {before} numbers, but the embedder now gives {now}, so the model behind its name \
         has changed; give the model a new name and ingest again"
    )]
    Dimensions {
        /// The length of the stored vectors.
        before: usize,
        /// The length of the query's.
        now: usize,
    },
    /// The reranker failed.
    #[error("the reranker failed: {0}")]
    Reranker(BoxError),
    /// A path that was given to `ingest` cannot be opened.
    #[error("cannot ingest {}: {cause}", path.display())]
    Path {
        /// The path as it was given.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// The model that writes memories gave no reply.
    #[error("the memory writer failed: {0}")]
    Writer(ModelError),
    /// Other writers changed a user's memories during every attempt to do so.
    #[error("this user's memories are being changed by many others at once; try again")]
    Contended,
    /// The input is empty, or past a limit.
    #[error("{0}")]
    Refused(String),
}

impl KnowledgeError {
    pub(super) fn index(cause: impl Into<BoxError>) -> Self {
        Self::Index(cause.into())
    }
}
