//! A durable runtime for teams of LLM agents.

// Each group imports only from itself and from those above it.

// Plain data and small helpers.
mod citation;
#[cfg(any(feature = "knowledge", feature = "mcp", feature = "server"))]
mod digest;
#[cfg(any(feature = "knowledge", feature = "toolbox"))]
mod html;
mod http;
mod id;
mod limits;
mod media;
mod message;
mod nesting;
mod outcome;
mod panic;
mod path;
mod private_file;
#[cfg(any(feature = "knowledge", feature = "toolbox"))]
mod project_files;
mod restart;
mod secret;
#[cfg(any(feature = "knowledge", feature = "toolbox"))]
mod secret_file;
pub mod text;
mod usage;

// The stored format.
pub mod journal;

// What is read from it, and the pure machine that folds and extends it.
mod machine;
mod report;
pub mod view;

// Small traits, with their implementations beside them.
pub mod context;
#[cfg(feature = "mcp")]
mod expand;
pub mod guardrail;
mod hook;
pub mod model;
pub mod process;
pub mod store;
pub mod telemetry;
pub mod tool;

// Things to give an agent.
#[cfg(feature = "knowledge")]
pub mod knowledge;
#[cfg(feature = "toolbox")]
pub mod skill;
#[cfg(feature = "toolbox")]
pub mod toolbox;

// Definitions, and the work of a turn.
mod agent;
mod turn;

// Actors and handles.
mod runtime;

// Built on the runtime.
pub mod doctor;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod pattern;
pub mod replay;
pub mod testing;

// The outside.
#[cfg(feature = "config")]
pub mod config;
#[cfg(feature = "server")]
pub mod server;

#[cfg(all(doctest, feature = "cli"))]
mod manual;

pub use agent::workflow::{self, Workflow};
pub use agent::{Agent, DefinitionError, Permissions};
pub use async_trait::async_trait;
pub use citation::{Passage, Source};
pub use greenroom_macros::tool;
pub use hook::Hook;
pub use id::{CallId, InvalidId, MemberId, RunId, SessionId, SpanId, Timestamp, TraceId, TraceParent};
pub use limits::Limits;
pub use media::{Media, MediaError, MediaSource, MediaType};
pub use message::{Content, Echo, Message, Part, ToolCall, ToolResult};
pub use outcome::{Attempt, Change, Failure, FailureKind, Outcome, Pending, Status};
pub use report::Report;
pub use restart::RestartPolicy;
pub use runtime::{AgentHandle, Error, Run, RunBuilder, Runtime, RuntimeBuilder, Session, Update, Updates};
pub use secret::Secret;
pub use tool::Tool;
pub use usage::{Cost, Tokens, Usage};

/// Any error from code that the host supplies.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

// Lets `#[tool]` be used inside this crate too.
extern crate self as greenroom;

#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde};
}
