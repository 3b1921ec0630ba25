//! The stored format: what happened in a tree of sessions, and the mail that waits for it.
//!
//! A tree has one journal. History, approvals, usage, traces and replay are all read from its [`Entry`]s.

mod call;
mod event;
mod inbox;
pub(crate) mod phrases;
mod run;
mod summary;
mod turn;

pub use call::{Approval, CallOutcome, CallPlan, CallResult, Delegation, Effect, WorkflowStep};
pub use event::{Entry, Event};
pub use inbox::InboxMessage;
pub use run::{Accepted, NamedHistory, Origin, ParentCall, Replacement, Retrieval, RunConfig, RunOptions, RunRequest};
pub use summary::TreeSummary;
pub use turn::{Compaction, HistorySummary, Manifest, ToolSpec, TurnRecord};

/// The version of the stored format. A store that holds a newer one is refused.
pub const FORMAT_VERSION: u32 = 1;
