//! Running the real runtime on simulated nodes, under faults that one seed decides.

mod cluster;
mod faults;
mod final_checks;
mod link;
mod node;
mod simulator;
mod tally;
mod workload;
mod world;

pub use simulator::{Simulated, Simulation};
pub use tally::Tally;
