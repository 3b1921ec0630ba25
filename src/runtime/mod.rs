//! The actors that drive journals, and the handles that hosts hold.
//!
//! ```text
//! Supervisor ─┬─ StoreActor            one group commit at a time
//!             ├─ the lease, poll, timer and prune loops, and MCP connections
//!             └─ TreeActor, per active tree  decide ▶ commit ▶ publish ▶ order
//!                  ├─ AgentActor, per running session   model requests, guardrails, a workflow's body
//!                  └─ Executor, per session with calls  tool tasks
//! ```
//!
//! Mailboxes are unbounded so that no actor ever waits on another's. What fills them is bounded instead: each
//! message answers an order, or has a caller waiting for it.

mod actors;
mod api;
mod error;
mod input;
mod node;
mod protocol;
mod shared;
#[cfg(test)]
mod tests;

pub use api::{
    AgentHandle, AgentSummary, AnswerBuilder, BudgetUse, DecisionBuilder, Erasure, Incompatibility, Instance,
    NotErased, Run, RunBuilder, RunPage, Runtime, RuntimeBuilder, Session, SettledCall, SignalBuilder, SteerBuilder,
    TeamMember, TellBuilder, Update, Updates,
};
pub use error::Error;
pub use input::IntoInput;
pub(crate) use shared::reading::visit_entries;
pub use shared::registry::{AgentInfo, NodeInfo};
