//! The built-in stores.

pub(super) mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "sled")]
pub(super) mod sled;
#[cfg(feature = "sqlite")]
pub(super) mod sqlite;
