//! Tests your own agents and workflows. With a [`ScriptedModel`](crate::model::ScriptedModel), none of this needs a key.
//!
//! - [`CrashTest`] crashes a run at each point where it saves, and checks that it recovers.
//! - [`assert_replays`] checks that an agent still does what a recorded session did.
//! - [`audit`] checks a journal against the runtime's promises.
//! - `Simulation`, with the `simulation` feature, runs a whole cluster through random faults.

mod audit;
mod crash;
mod crashing_store;
mod people;
mod regression;
#[cfg(feature = "simulation")]
mod simulation;
mod write_log;

pub use audit::{Violation, audit, audit_trees};
pub use crash::{CrashTest, Recovered};
pub use regression::assert_replays;
#[cfg(feature = "simulation")]
pub use simulation::{Simulated, Simulation, Tally};
