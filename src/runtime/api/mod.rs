//! The handles that hosts hold.

mod agent_handle;
pub(super) mod builder;
mod error;
mod fork;
mod run;
mod run_builder;
mod runtime;
mod session;
mod updates;

pub use agent_handle::AgentHandle;
pub use builder::RuntimeBuilder;
pub use error::Error;
pub use run::Run;
pub use run_builder::RunBuilder;
pub use runtime::Runtime;
pub use session::Session;
pub use updates::{Update, Updates};
