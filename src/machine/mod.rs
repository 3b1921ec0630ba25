//! The pure core: a fold over a tree's journal, and the decisions that extend it.
//!
//! It has no clock, randomness, I/O or callbacks. [`TreeState`] is what the journal says, and is the same in every
//! process. [`Machine`] adds what only the tree's owner knows, and decides.

mod approvals;
mod calls;
mod deadlines;
mod driver;
mod failures;
mod fold;
mod fold_runs;
mod history;
mod ids;
mod inbox;
mod inspector;
mod io;
mod limits;
mod messages;
mod notices;
mod paging;
mod parking;
mod run_state;
mod runs;
mod schedules;
mod snapshot;
mod sources;
mod steps;
mod summary;
#[cfg(test)]
mod tests;
mod tree_state;
mod turns;
mod wait;
mod work_clock;

pub(crate) use driver::Machine;
#[cfg(feature = "eval")]
pub(crate) use history::SUMMARY_NOTE;
pub(crate) use history::{History, ModelHistory};
pub(crate) use ids::{call_span, derive_id, trace_of};
pub(crate) use inspector::Inspector;
pub(crate) use io::{
    ActorCommand, ActorKind, BodyEvent, BodyStart, CallEnd, CallOrder, CheckedReply, Clearance, Decided, Dispatch,
    Input, LabelKind, Planned, ReachedStep, RecordedStep, Spent, StepEnd, TurnOrder, Verdict,
};
pub(crate) use paging::{DEFAULT_PAGE, Overflows, READ_MORE, read_page};
pub(crate) use tree_state::TreeState;
pub use wait::Wait;
