//! Agents: what they are told, what they can use, and what binds them.

mod definition;
#[cfg(feature = "knowledge")]
mod knowledge;
mod team;
mod workflow;

pub use definition::Agent;
pub(crate) use definition::{AgentKind, Definition, Delegate};
pub use team::DefinitionError;
pub(crate) use team::{AgentScope, Team};
pub use workflow::Workflow;
