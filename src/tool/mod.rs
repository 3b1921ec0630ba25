//! What agents can do: typed functions, closures, raw schemas and programs.

mod context;
mod definition;
mod output;
mod schema;
mod scope;
mod toolset;

pub use context::Context;
pub use definition::{IntoTool, Tool};
pub use output::{IntoOutput, Json, Output, ToolError};
pub(crate) use schema::{Schema, schema_for};
pub(crate) use scope::{CallScope, mask_json};
pub use toolset::{Host, Offer, Toolset};

pub use crate::journal::{Effect, ToolSpec};
