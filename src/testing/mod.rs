//! Help with testing your own agents and workflows, with a [`ScriptedModel`](crate::model::ScriptedModel) and no key.

mod audit;
mod crash;
mod crashing_store;
mod ledger;
mod people;
mod regression;
#[cfg(feature = "simulation")]
mod simulation;

pub use audit::{Violation, audit, audit_trees};
pub use crash::{CrashTest, Recovered};
pub use regression::assert_replays;
#[cfg(feature = "simulation")]
pub use simulation::{Simulated, Simulation, Tally};
