//! What the built-in stores are made from.

#[cfg(any(feature = "sled", feature = "sqlite"))]
pub(super) mod cache;
#[cfg(any(feature = "sled", feature = "sqlite"))]
pub(super) mod disk;
pub(super) mod index;
pub(super) mod liveness;
#[cfg(any(feature = "postgres", feature = "sled", feature = "sqlite"))]
pub(super) mod record;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(super) mod sql;
#[cfg(any(feature = "sled", feature = "sqlite"))]
pub(super) mod worker;

/// The setting by which a migration from format 1 asks the runtime to label the trees that it found.
///
/// Like the keys of users' tokens, it begins with the character that ends a tenant's name, so no tenant can name it.
pub(crate) const UNINDEXED: &str = "\u{1f}unindexed";
