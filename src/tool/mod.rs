//! Tools, which are the things that a model can ask to run.
//!
//! Mark a function with [`#[tool]`](macro@crate::tool), or build a [`Tool`] from a closure, and give it to
//! [`Agent::tool`](crate::Agent::tool).
//!
//! - Besides the model's arguments, a tool can take its [`Context`], the runtime's [`State`] and the run's [`Data`].
//! - It can return text, [`Json`], an [`Output`] with attachments, or a [`Wait`] that parks the call until later. If it
//!   returns an error, the model is told, and the run goes on.
//! - A [`Toolset`] offers tools that can differ from run to run, as an MCP server does.
//! - [`sleep`], [`wait_for_signal`] and [`ask_user`] are ready-made tools.

mod builtin;
mod client;
mod coerce;
mod context;
mod definition;
mod envelope;
pub(crate) mod inject;
mod meter;
mod output;
mod overrun;
mod run_context;
mod runner;
mod schema;
mod toolset;

pub(crate) use builtin::duration;
pub use builtin::{ask_user, sleep, wait_for_signal};
#[cfg(feature = "server")]
pub(crate) use client::CLIENT_TOOLS;
pub(crate) use client::client_tools;
pub use context::Context;
pub(crate) use definition::ApprovalRule;
pub use definition::{IntoTool, Tool};
pub use envelope::Envelope;
pub(crate) use envelope::{Directory, parse_address};
pub use inject::{Data, State};
pub use meter::meter;
pub use output::{IntoOutput, Json, Output, ToolError};
pub(crate) use overrun::Overruns;
pub use run_context::{ContextError, RunContext};
pub(crate) use run_context::{RunBackend, StateProvider};
pub(crate) use runner::{CallRunner, Tell, mask_json, storable};
pub(crate) use schema::{Schema, schema_for};
pub use toolset::{ConnectionStatus, Connectivity, Host, Offer, Toolset, toolset_fn};

pub use crate::journal::{Effect, ToolSpec};
pub use crate::machine::Wait;
pub use crate::types::arguments::Arguments;
