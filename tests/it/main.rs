//! Tests of the public API and the binary. They share one test binary, since linking is slow.
#![allow(clippy::unwrap_used, clippy::panic)]

mod agents;
mod fixtures;
#[cfg(feature = "knowledge")]
mod knowledge;
