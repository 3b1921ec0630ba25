//! Durable workflows: ordinary async Rust whose named steps run agents or code.
//!
//! After a crash or a wait for approval the body runs again from its start, and each finished step returns its
//! recorded result. So the body must reach the same steps with the same input every time: clocks, files, random
//! numbers and side effects belong inside a [`Context::step`].

mod context;
mod error;
mod execution;
mod slots;
mod step;

pub use context::Context;
pub(crate) use context::Surroundings;
pub use error::Error;
pub(crate) use execution::{Body, Execution};
pub use step::{AgentStep, CodeStep, StepKey, Work};

pub use crate::agent::Workflow;
