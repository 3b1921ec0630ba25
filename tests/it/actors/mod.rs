//! Agents with addresses.

#[cfg(all(feature = "cli", unix))]
mod commands;
mod crashes;
mod exchanges;
mod handoffs;
mod instances;
mod messages;
mod schedules;
mod workers;
