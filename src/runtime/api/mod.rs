//! The handles that hosts hold.

mod agent_handle;
mod builder;
mod check;
mod decisions;
mod delete;
mod exchange;
mod fork;
mod instance;
mod journal;
mod reports;
mod run;
mod run_builder;
mod runtime;
mod schedules;
mod session;
mod signals;
mod staying;
mod steering;
mod tell;
mod updates;
mod watch;

pub use agent_handle::{AgentHandle, AgentSummary};
pub use builder::RuntimeBuilder;
pub use check::Stranded;
pub use decisions::{AnswerBuilder, DecisionBuilder};
pub use instance::Instance;
pub use reports::RunPage;
pub use run::Run;
pub use run_builder::RunBuilder;
pub use runtime::Runtime;
pub use session::Session;
pub use signals::SignalBuilder;
pub use steering::SteerBuilder;
pub use tell::TellBuilder;
pub use updates::{Update, Updates};
