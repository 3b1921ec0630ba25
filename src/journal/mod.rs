//! The stored format: what happened in a tree of sessions, and the messages that waits for it.
//!
//! A tree has one journal. History, approvals, usage, traces and replay are all read from its [`Entry`]s.

mod call;
mod entry;
mod event;
mod format1;
mod inbox;
mod relation;
mod run;
mod summary;
mod turn;

pub use call::{Approval, CallOutcome, CallPlan, CallResult, Delegation, Effect, WorkflowStep};
pub use entry::Entry;
pub use event::Event;
pub(crate) use event::any_event;
pub use inbox::InboxMessage;
pub(crate) use relation::RootRelation;
pub use run::{Accepted, NamedHistory, Origin, ParentCall, Replacement, Retrieval, RunConfig, RunOptions, RunRequest};
pub use summary::TreeSummary;
pub use turn::{Compaction, DiscardReason, HistorySummary, Manifest, ToolSpec, TurnRecord};

/// The version of the stored format. A store that holds a newer one is refused.
pub const FORMAT_VERSION: u32 = 1;
