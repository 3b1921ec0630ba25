//! What agents can do: typed functions, closures, raw schemas and programs.

mod builtin;
mod coerce;
mod context;
mod definition;
mod envelope;
mod meter;
mod output;
mod overrun;
mod runner;
mod schema;
mod toolset;

pub(crate) use builtin::duration;
pub use builtin::{ask_user, sleep, wait_for_signal};
pub use context::Context;
pub use definition::{IntoTool, Tool};
pub use envelope::Envelope;
pub(crate) use envelope::{Directory, parse_address};
pub use meter::meter;
pub(crate) use meter::{Tell, metered};
pub use output::{IntoOutput, Json, Output, ToolError};
pub(crate) use overrun::Overruns;
pub(crate) use runner::{CallRunner, mask_json};
pub(crate) use schema::{Schema, schema_for};
pub use toolset::{Host, Offer, Toolset};

pub use crate::journal::{Effect, ToolSpec};
pub use crate::machine::Wait;
pub use crate::types::arguments::Arguments;
