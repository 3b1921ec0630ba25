//! Tools that whoever starts a run declares, and then runs itself.

use serde::Deserialize;

use super::{Offer, RunContext, Tool, Toolset, toolset_fn};
use crate::journal::ToolSpec;

/// The name of the [run's data](crate::RunBuilder::data_named) that lists its client's tools, as [`ToolSpec`]s.
pub const CLIENT_TOOLS: &str = "client_tools";

/// Gives an agent the tools that a run's client declares, as an AG-UI page does. Each is [deferred](Tool::deferred), so
/// its calls wait for the client's result. The agent's own tools, and those of earlier toolsets, keep their names.
pub fn client_tools() -> impl Toolset {
    toolset_fn(|run: RunContext| async move {
        let specs = run.data_named(CLIENT_TOOLS).map(Vec::<ToolSpec>::deserialize).transpose()?.unwrap_or_default();
        let tools = specs.into_iter().map(|spec| Tool::deferred(spec.name, spec.description, spec.parameters));
        Ok(Offer { tools: tools.collect(), ..Offer::default() })
    })
}
