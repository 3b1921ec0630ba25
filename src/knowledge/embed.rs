//! Turning text into vectors.

use async_trait::async_trait;

use crate::BoxError;

/// Turns texts into vectors that lie close together when their meanings do.
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Embedder: Send + Sync + 'static {
    /// Names the model. Vectors made under different ids are never compared.
    fn id(&self) -> &str;

    /// One vector for each of up to 100 `texts`, in order. They need not have unit length.
    ///
    /// Call [`meter`](crate::tool::meter) to have a request count in the run's usage.
    async fn embed(&self, texts: &[String], purpose: Purpose) -> Result<Vec<Vec<f32>>, BoxError>;
}

/// Which side of a search a text is on. Some models embed the two differently.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It is to be found.
    Document,
    /// It is searched for.
    Query,
}
