//! The handles that hosts hold.

mod agent_handle;
mod builder;
mod fork;
mod run;
mod run_builder;
mod runtime;
mod session;
mod updates;
mod watch;

pub use agent_handle::AgentHandle;
pub use builder::RuntimeBuilder;
pub use run::Run;
pub use run_builder::RunBuilder;
pub use runtime::Runtime;
pub use session::Session;
pub use updates::{Update, Updates};
