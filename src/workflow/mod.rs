//! Workflows: ordinary async Rust that survives crashes and long waits.
//!
//! A [`Workflow`] has a *body*, which is your async function. The body takes named *steps* through its [`Context`], such as
//! running an agent, running a closure or sleeping. Each step's result is saved.
//!
//! After a crash or a wait, the body runs again from its start, and each finished step returns its saved result at once.
//! So put anything that has an effect, or that can differ from one time to the next, inside a step. Results come back in
//! the order in which they were saved, so a `select!` has the same winner every time.
//!
//! If you change the body so that it no longer agrees with the saved steps, the run stops before it takes a new step. It
//! goes on once the code agrees again.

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
pub(crate) use context::WorkflowSettings;
pub use error::Error;
pub(crate) use execution::{Body, BodyEnd, Execution};
pub use step::StepKey;
pub use wait_step::WaitStep;

pub use crate::agent::Workflow;
