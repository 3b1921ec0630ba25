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
pub(crate) const UNINDEXED: &str = "greenroom/unindexed";
