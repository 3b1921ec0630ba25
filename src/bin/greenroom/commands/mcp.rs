//! `mcp`: the agents as another program's tools.

use anyhow::Result;

use crate::context::Context;

#[derive(clap::Args)]
pub(super) struct Mcp {
    /// Offer only this agent. May be repeated.
    #[arg(long, short, value_name = "NAME")]
    agent: Vec<String>,
}

impl Mcp {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let mut agents = if self.agent.is_empty() { context.spawn_all().await? } else { Vec::new() };
        for name in &self.agent {
            agents.push(context.spawn(name, None).await?);
        }
        tokio::select! {
            served = greenroom::mcp::serve_stdio(agents) => served?,
            Ok(()) = tokio::signal::ctrl_c() => {}
        }
        Ok(())
    }
}
