//! Tools that whoever starts a run declares, and then runs itself.

use serde::Deserialize;

use super::{Offer, RunContext, Tool, Toolset, toolset_fn};
use crate::journal::ToolSpec;

/// The name of the run's data that lists its client's tools.
pub(crate) const CLIENT_TOOLS: &str = "client_tools";

pub(crate) fn client_tools() -> impl Toolset {
    toolset_fn(|run: RunContext| async move {
        let specs = run.data_named(CLIENT_TOOLS).map(Vec::<ToolSpec>::deserialize).transpose()?.unwrap_or_default();
        let tools = specs.into_iter().map(|spec| Tool::deferred(spec.name, spec.description, spec.parameters));
        Ok(Offer { tools: tools.collect(), ..Offer::default() })
    })
}
