//! The stored format: what happened in a tree of sessions, and the messages that waits for it.
//!
//! A tree has one journal. History, approvals, usage, traces and replay are all read from its [`Entry`]s.

mod call;
mod entry;
mod event;
mod format1;
mod inbox;
mod intervention;
mod outbox;
mod park;
mod relation;
mod replacement;
mod run;
mod schedule;
mod summary;
mod tally;
mod turn;

pub(crate) use call::Approval;
pub use call::{CallOutcome, CallPlan, CallResult, Delegation, Effect, Sequel, WorkflowStep};
pub use entry::Entry;
pub use event::Event;
pub(crate) use event::any_event;
pub use inbox::InboxMessage;
pub use intervention::{Intervention, MiddlewareAction, RequestEdits, Splice, Subject};
pub use outbox::{CancelledJob, Outgoing, OutgoingBody, Redelivery};
pub use park::{Awaited, Decision, Park, Signal};
pub(crate) use relation::RootRelation;
pub use replacement::{Carried, NamedHistory, Origin, Replacement};
pub use run::{Accepted, Cause, ParentCall, ReplyMode, Retrieval, RunConfig, RunOptions, RunRequest};
pub use schedule::{Schedule, ScheduleState};
pub(crate) use summary::READER;
pub use summary::TreeSummary;
pub use tally::RequestTally;
pub use turn::{Compaction, DiscardReason, HistorySummary, Manifest, ToolSpec, TurnRecord};

/// The version of the stored format. A store that holds a newer one is refused.
pub const FORMAT_VERSION: u32 = 2;
