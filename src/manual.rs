//! The README and the manual, so that the tests compile and run their code.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme = "README.md",
    access = "docs/access.md",
    actors = "docs/actors.md",
    agents = "docs/agents.md",
    approvals = "docs/approvals.md",
    callers = "docs/callers.md",
    clouds = "docs/clouds.md",
    concepts = "docs/concepts.md",
    config = "docs/config.md",
    control = "docs/control.md",
    debugging = "docs/debugging.md",
    deploys = "docs/deploys.md",
    evals = "docs/evals.md",
    knowledge = "docs/knowledge.md",
    mcp_server = "docs/mcp-server.md",
    mcp = "docs/mcp.md",
    memory = "docs/memory.md",
    middleware = "docs/middleware.md",
    models = "docs/models.md",
    patterns = "docs/patterns.md",
    remote_agents = "docs/remote-agents.md",
    sandbox = "docs/sandbox.md",
    server = "docs/server.md",
    sessions = "docs/sessions.md",
    simulation = "docs/simulation.md",
    skills = "docs/skills.md",
    stores = "docs/stores.md",
    supervision = "docs/supervision.md",
    testing = "docs/testing.md",
    toolbox = "docs/toolbox.md",
    tools = "docs/tools.md",
    tracing = "docs/tracing.md",
    tutorial = "docs/tutorial.md",
    waiting = "docs/waiting.md",
    webhooks = "docs/webhooks.md",
    workflows = "docs/workflows.md",
}
