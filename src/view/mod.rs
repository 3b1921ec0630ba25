//! Turns a session's journal into forms that people can read.
//!
//! A [`Trace`] is the outline of all that happened, as a tree of [`Step`]s. [`Trace::findings`] lists the faults,
//! [`request`] shows what a model was sent, and [`transcript`] gives the conversation. For a stored session, start from
//! [`Session::trace`](crate::Session::trace).
//!
//! Everything here is a pure function of the journal's entries, and takes time linear in their number.

mod calls;
mod detail;
mod editing;
mod exchange;
mod finding;
mod fold;
mod held;
mod open;
mod outline;
mod request;
#[cfg(feature = "server")]
mod search;
mod step;
mod summaries;
#[cfg(feature = "server")]
mod thread;
mod trace;
mod transcript;
mod waits;

pub use detail::detail;
pub(crate) use exchange::RunTrace;
pub use finding::{Finding, FindingKind, Severity};
pub(crate) use held::CallHolds;
pub use held::{HeldCall, Settled};
pub use request::{SentRequest, request};
#[cfg(feature = "server")]
pub(crate) use search::StepSearch;
pub use step::{Address, Mark, Step, StepKind, StepStatus};
pub use summaries::{ScheduleSummary, SessionSummary, UsageRow};
#[cfg(feature = "server")]
pub(crate) use thread::{ChatThread, ThreadItem};
pub use trace::Trace;
pub(crate) use transcript::Conversation;
pub use transcript::{Line, Speaker, transcript};
