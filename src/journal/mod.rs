//! The format in which sessions are stored.
//!
//! A session and its workers' sessions form a *tree*. Each tree has one *journal*, which is the list of all that has
//! happened in it. Each [`Entry`] of a journal holds one [`Event`]. Histories, reports and traces are all computed from
//! these entries.
//!
//! You meet these types in a [`Hook`](crate::Hook), in [`Session::entries`](crate::Session::entries), and when you write a
//! store of your own. To show a journal to people, use [`view`](crate::view).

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
mod weight;

pub(crate) use call::Approval;
pub use call::{AfterCalls, CallOutcome, CallPlan, CallResult, Delegation, Effect, WorkflowStep};
pub use entry::Entry;
pub use event::Event;
pub(crate) use event::any_event;
pub use inbox::InboxMessage;
pub use intervention::{Intervention, MiddlewareAction, RequestEdits, Splice, Subject};
pub(crate) use outbox::Receiver;
pub use outbox::{CancelledJob, Outgoing, OutgoingBody, Redelivery};
pub use park::{Awaited, Decision, Park, Signal};
pub(crate) use relation::RootRelation;
pub use replacement::{Carried, NamedHistory, Origin, Overflow, Prefix, PromptSize, Replacement};
pub use run::{
    Accepted, Cause, ParentCall, ReplyMode, ReplyTo, Retrieval, RunAgents, RunConfig, RunOptions, RunRequest,
};
pub use schedule::{Schedule, ScheduleState, Tick};
pub(crate) use summary::READER;
pub use summary::{OpenAsk, TreeSummary};
pub use tally::{RecentRequest, RequestTally};
pub use turn::{Compaction, DiscardReason, HistorySummary, Manifest, ToolSpec, TurnRecord};
pub(crate) use weight::json as json_weight;

/// The version of the stored format. A store that holds a newer one is refused.
pub const FORMAT_VERSION: u32 = 2;
