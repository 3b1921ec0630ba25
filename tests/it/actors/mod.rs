//! Agents with addresses.

mod crashes;
mod handoffs;
mod instances;
mod messages;
mod schedules;
mod workers;
