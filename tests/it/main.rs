//! Tests of the public API and the binary. They share one test binary, since linking is slow.
#![allow(clippy::unwrap_used, clippy::panic)]

mod actors;
mod agents;
mod arguments;
#[cfg(all(feature = "cli", unix))]
mod backups;
mod callers;
mod citations;
#[cfg(all(feature = "cli", unix))]
mod cli;
mod compaction;
#[cfg(feature = "config")]
mod config;
mod control;
#[cfg(feature = "eval")]
mod evals;
mod fixtures;
#[cfg(feature = "config")]
mod formats;
mod insight;
#[cfg(feature = "knowledge")]
mod knowledge;
mod layout;
#[cfg(all(feature = "config", feature = "server"))]
mod mcp;
mod own_store;
mod patterns;
#[cfg(all(target_os = "linux", feature = "config"))]
mod power_loss;
#[cfg(all(feature = "cli", unix))]
mod project;
mod promises;
#[cfg(all(feature = "cli", unix))]
mod providers;
mod recovery;
#[cfg(all(target_os = "linux", feature = "cli"))]
mod safety;
#[cfg(feature = "server")]
mod server;
#[cfg(all(feature = "cli", unix))]
mod services;
mod simulation;
mod teams;
#[cfg(all(feature = "otel", feature = "sqlite", unix))]
mod tutorial;
#[cfg(all(feature = "cli", unix))]
mod upgrade;
mod waiting;
mod workflows;
mod writes;
