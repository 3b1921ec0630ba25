#![doc = include_str!("tour.md")]

// The modules, in the order of the layers in docs/architecture.md.
mod util;

mod types;

mod supervisor;

pub mod journal;

mod machine;

pub mod store;
pub mod view;

pub mod context;
pub mod model;
pub mod process;
pub mod tool;

mod policy;

pub mod a2a;
#[cfg(feature = "knowledge")]
pub mod knowledge;
#[cfg(feature = "toolbox")]
pub mod skill;
pub mod telemetry;
#[cfg(feature = "toolbox")]
pub mod toolbox;

mod agent;
mod turn;
pub mod workflow;

mod runtime;

#[cfg(feature = "sqlite")]
pub mod backup;
pub mod doctor;
#[cfg(feature = "eval")]
pub mod eval;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod pattern;
pub mod replay;
pub mod testing;

#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "server")]
pub mod server;

#[cfg(all(doctest, feature = "cli"))]
mod manual;

pub use agent::{Agent, Contact, DefinitionError, Workflow};
pub use async_trait::async_trait;
pub use greenroom_macros::tool;
pub use policy::eraser::Eraser;
pub use policy::hook::Hook;
pub use policy::middleware::Middleware;
pub use policy::permissions::Permissions;
pub use policy::webhook::{Notice, Webhook};
pub use policy::{guardrail, middleware};
pub use runtime::{
    AgentHandle, AgentInfo, AgentSummary, AnswerBuilder, BudgetUse, DecisionBuilder, Erasure, Error, Incompatibility,
    Instance, IntoInput, NodeInfo, NotErased, Run, RunBuilder, RunPage, Runtime, RuntimeBuilder, Session, SettledCall,
    SignalBuilder, SteerBuilder, TeamMember, TellBuilder, Update, Updates,
};
pub use supervisor::{RuntimeEvent, RuntimeEvents};
pub use tool::{ContextError, RunContext, Tool};
pub use types::budget::Budget;
pub use types::caller::Caller;
pub use types::citation::{Passage, Source};
pub use types::id::{CallId, InvalidId, MemberId, RunId, SpanId, TraceId, TraceParent};
pub use types::limits::Limits;
pub use types::media::{Media, MediaError, MediaSource, MediaType};
pub use types::message::{Author, Content, Echo, Message, Part, ToolCall, ToolResult};
pub use types::outcome::{Attempt, Change, Failure, FailureKind, Outcome, Status};
pub use types::pending::{Pending, PendingKind, Settlement};
pub use types::report::Report;
pub use types::restart_policy::RestartPolicy;
pub use types::retry::{OnFailure, Retry};
pub use types::run_event::RunEvent;
pub use types::schedule::{Every, InvalidSchedule};
pub use types::secret::Secret;
pub use types::session_id::SessionId;
pub use types::time::{InvalidTime, Timestamp};
pub use types::usage::{Cost, Tokens, Usage};
pub use util::http::EndpointError;
pub use util::text;

/// Any error from code that the host supplies.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

// Lets `#[tool]` be used inside this crate too.
extern crate self as greenroom;

#[doc(hidden)]
pub mod __private {
    pub use schemars;
    pub use serde;

    pub use crate::tool::inject::{FromModel, FromRun, argument, blocking};
}
