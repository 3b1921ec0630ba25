//! Running the real runtime on simulated nodes, under faults that one seed decides.

mod ending;
mod faults;
mod link;
mod node;
mod plan;
mod shared;
mod simulator;
mod tally;
mod world;

pub use simulator::{Simulated, Simulation};
pub use tally::Tally;
