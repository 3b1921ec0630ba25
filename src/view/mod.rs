//! What a journal shows: its steps, what went wrong in them, each request, and the conversation.
//!
//! Everything here is a pure function of a tree's entries, in time linear in their number.

mod calls;
mod chat;
mod detail;
mod editing;
mod exchange;
mod finding;
mod fold;
mod open;
mod outline;
mod request;
mod step;
mod summaries;
mod trace;
mod waits;

pub(crate) use chat::Conversation;
pub use chat::{Line, Speaker, transcript};
pub use detail::detail;
pub(crate) use exchange::RunTrace;
pub use finding::{Finding, FindingKind, Severity};
pub use request::{SentRequest, request};
pub use step::{Address, Mark, Step, StepKind, StepStatus};
pub use summaries::{ScheduleSummary, SessionSummary, UsageRow};
pub use trace::{Trace, findings};
