//! What agents can do: typed functions, closures, raw schemas and programs.

mod coerce;
mod context;
mod definition;
mod output;
mod runner;
mod schema;
mod toolset;

pub use context::Context;
pub use definition::{IntoTool, Tool};
pub use output::{IntoOutput, Json, Output, ToolError};
pub(crate) use runner::{CallRunner, mask_json};
pub(crate) use schema::{Schema, schema_for};
pub use toolset::{Host, Offer, Toolset};

pub use crate::journal::{Effect, ToolSpec};
pub use crate::types::arguments::Arguments;
