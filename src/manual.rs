//! The README and the manual, so that the tests compile and run their code.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../", $path))]
        mod $name {}
    )*};
}

pages! {
    config = "docs/config.md",
    readme = "README.md",
    server = "docs/server.md",
    access = "docs/access.md",
    agents = "docs/agents.md",
    tools = "docs/tools.md",
    approvals = "docs/approvals.md",
    testing = "docs/testing.md",
    evals = "docs/evals.md",
    simulation = "docs/simulation.md",
    control = "docs/control.md",
    callers = "docs/callers.md",
    middleware = "docs/middleware.md",
    waiting = "docs/waiting.md",
    actors = "docs/actors.md",
    webhooks = "docs/webhooks.md",
    remote_agents = "docs/remote-agents.md",
    deploys = "docs/deploys.md",
    workflows = "docs/workflows.md",
    knowledge = "docs/knowledge.md",
    stores = "docs/stores.md",
    debugging = "docs/debugging.md",
    tracing = "docs/tracing.md",
    models = "docs/models.md",
    mcp = "docs/mcp.md",
    skills = "docs/skills.md",
    toolbox = "docs/toolbox.md",
}
