//! Agents: what they are told, what they can use, and what binds them.

mod contacts;
mod definition;
mod handoff;
#[cfg(feature = "knowledge")]
mod knowledge;
mod scope;
mod team;
mod workflow;

pub use contacts::Contact;
pub use definition::Agent;
pub(crate) use definition::{AgentKind, Definition, Delegate};
pub(crate) use scope::AgentScope;
pub use team::DefinitionError;
pub(crate) use team::{SEARCH_TOOLS, Team};
pub use workflow::Workflow;
