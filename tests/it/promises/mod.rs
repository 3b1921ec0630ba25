//! What is acknowledged takes effect, and trouble stays where it is.

mod checkpoints;
mod containment;
#[cfg(all(feature = "sqlite", feature = "sled", feature = "postgres"))]
mod races;
mod reading;
mod stores;
