//! Removing what is kept of a user outside their sessions.

use async_trait::async_trait;

use crate::BoxError;

/// Keeps something for each user, such as memories or tokens, and removes it when they are
/// [erased](crate::Runtime::erase_user).
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Eraser: Send + Sync + 'static {
    /// What it keeps, in the plural, for the report.
    fn name(&self) -> &str;

    /// Removes all that it has of `user` in `tenant`, and says how many things that were. It may be called again.
    async fn erase_user(&self, tenant: &str, user: &str) -> Result<usize, BoxError>;
}
