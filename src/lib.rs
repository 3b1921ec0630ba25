//! A durable runtime for teams of LLM agents.

// Plain data.
mod citation;
mod id;
mod limits;
mod media;
mod message;
mod nesting;
mod outcome;
mod panic;
mod report;
mod restart;
mod secret;
#[cfg(any(feature = "knowledge", feature = "toolbox"))]
mod secret_file;
mod text;
mod usage;

// The stored format, and the pure machine that folds and extends it.
pub mod journal;
mod machine;

// Small traits, with their implementations beside them.
pub mod context;
mod hook;
mod http;
pub mod model;
pub mod store;
pub mod tool;

// Other programs, run safely.
pub mod process;

// Variables in configuration.
#[cfg(feature = "mcp")]
mod expand;

// Things to give an agent.
#[cfg(feature = "knowledge")]
pub mod knowledge;

#[cfg(feature = "mcp")]
pub mod mcp;

#[cfg(feature = "toolbox")]
pub mod skill;

#[cfg(feature = "toolbox")]
pub mod toolbox;

// Projections of the journal.
pub mod telemetry;
pub mod view;

// Definitions, and the work of a turn.
mod agent;
pub mod guardrail;
mod turn;
pub mod workflow;

// Actors and handles.
mod runtime;

// Working with recorded runs.
pub mod doctor;
pub mod replay;

// Built on the public API.
pub mod pattern;
pub mod testing;

// The outside, on the public API.
#[cfg(feature = "config")]
pub mod config;

#[cfg(feature = "server")]
pub mod server;

#[cfg(all(doctest, feature = "cli"))]
mod manual;

pub use agent::{Agent, DefinitionError, Permissions};
pub use async_trait::async_trait;
pub use greenroom_macros::tool;
pub use hook::Hook;
pub use id::{CallId, InvalidId, MemberId, RunId, SessionId, SpanId, Timestamp, TraceId, TraceParent};
pub use limits::Limits;
pub use media::{Media, MediaError, MediaSource, MediaType};
pub use message::{Content, Echo, Message, Part, ToolCall, ToolResult};
pub use outcome::{Attempt, Change, Failure, FailureKind, Outcome, Passage, Pending, Source, Status};
pub use report::Report;
pub use restart::RestartPolicy;
pub use runtime::{AgentHandle, Error, Run, RunBuilder, Runtime, RuntimeBuilder, Session, Update, Updates};
pub use secret::Secret;
pub use text::printable;
pub use tool::Tool;
pub use usage::{Cost, Tokens, Usage};
pub use workflow::Workflow;

/// Any error from code that the host supplies.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

// Lets `#[tool]` be used inside this crate too.
extern crate self as greenroom;

#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde};
}
