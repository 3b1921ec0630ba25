//! Runs that wait: for time, signals, people, providers and other code.

mod ageing;
#[cfg(all(feature = "cli", unix))]
mod commands;
mod crashes;
mod deploys;
mod insight;
mod outages;
mod people;
mod steps;
mod timers;
