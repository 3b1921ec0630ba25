//! Durable workflows: ordinary async Rust whose named steps run agents or code, or wait.
//!
//! After a crash or a wait, the body runs again from its start. Each finished step returns its recorded result, in the
//! order in which the results were recorded, so a `select!` has the same winner every time. If the body then disagrees
//! with its journal, the run stops before it does any harm, and goes on once the code agrees again.

mod agent_step;
mod code_step;
mod context;
mod error;
mod execution;
mod slots;
mod step;
mod wait_step;

pub use agent_step::{AgentStep, Work};
pub use code_step::CodeStep;
pub use context::Context;
pub(crate) use context::Surroundings;
pub use error::Error;
pub(crate) use execution::{Body, BodyEnd, Execution};
pub use step::StepKey;
pub use wait_step::WaitStep;

pub use crate::agent::Workflow;
