//! That every name in the file stands for something.

use std::collections::BTreeSet;

use super::ConfigError;
use super::mcp::Servers;
use super::names::{built_in_names, provider_of, waiting_tools};
use super::tables::{AgentTable, AuthTable, OwnToolTable, RootTable};
use crate::Tool;
use crate::model::Catalog;

/// Teams are built by recursion, which this bounds.
const MOST_AGENTS: usize = 256;
/// How many of the names that would do are listed after one that will not.
const NAMES_SHOWN: usize = 30;

/// Tools that an agent gets from its other settings.
const IMPLIED_TOOLS: [&str; 11] = [
    "load_skill",
    "search_knowledge",
    "remember",
    "recall",
    "forget",
    "search_tools",
    "read_more",
    "send_message",
    "ask_agent",
    "list_agents",
    "stop_agent",
];

/// The names of one kind of thing.
struct Names<'a> {
    kind: &'static str,
    known: BTreeSet<&'a str>,
}

impl<'a> Names<'a> {
    fn new(kind: &'static str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self { kind, known: known.into_iter().collect() }
    }

    fn check(&self, key: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), ConfigError> {
        let unknown = names.into_iter().find(|name| !self.known.contains(name.as_ref()));
        let Some(name) = unknown else { return Ok(()) };
        let choice = match Vec::from_iter(self.known.iter().copied()).split_at(self.known.len().min(NAMES_SHOWN)) {
            ([], _) => "none is defined".to_owned(),
            (shown, []) => format!("choose from {}", shown.join(", ")),
            (shown, rest) => format!("choose from {} and {} more", shown.join(", "), rest.len()),
        };
        Err(ConfigError::invalid(key, format_args!("there is no {} `{}`; {choice}", self.kind, name.as_ref())))
    }
}

pub(super) fn check(tables: &RootTable, servers: &Servers) -> Result<(), ConfigError> {
    if tables.agents.len() > MOST_AGENTS {
        return Err(ConfigError::invalid("agents", format_args!("there may be at most {MOST_AGENTS}")));
    }
    if let Some(name) = built_in_names().find(|name| tables.tools.contains_key(*name)) {
        return Err(ConfigError::invalid(format_args!("tools.{name}"), "a built-in tool has that name; rename yours"));
    }
    check_variable_names(tables)?;
    let presets = Catalog::default();
    let own_providers = tables.providers.keys().map(String::as_str);
    let providers = Names::new("provider", presets.providers().map(|(name, _)| name).chain(own_providers));
    let agents = Names::new("agent", tables.agents.keys().map(String::as_str));
    let (waiting, transfers) =
        (waiting_tools(), Vec::from_iter(agents.known.iter().map(|it| format!("transfer_to_{it}"))));
    let built_in = built_in_names().chain(waiting.iter().map(Tool::name));
    let tools = Names::new("tool", tables.tools.keys().map(String::as_str).chain(built_in));
    let implied = transfers.iter().map(String::as_str).chain(IMPLIED_TOOLS);
    if let Some(name) = tables.remote_agents.keys().find(|name| tables.agents.contains_key(*name)) {
        return Err(ConfigError::invalid(format_args!("remote_agents.{name}"), "an agent has that name; rename one"));
    }
    let workers = Names::new("agent", tables.agents.keys().chain(tables.remote_agents.keys()).map(String::as_str));
    let callable = Names::new("tool", tools.known.iter().chain(&workers.known).copied().chain(implied));
    let servers = Names::new("MCP server", servers.names());

    agents.check("default_agent", &tables.default_agent)?;
    agents.check("server.caller_agents", tables.server.caller_agents.iter().flatten())?;
    providers.check("embeddings.model", tables.embeddings.iter().map(|table| provider_of(&table.model)))?;
    providers.check("knowledge.rewrite_model", tables.knowledge.rewrite_model.as_deref().map(provider_of))?;
    providers.check("knowledge.rerank_model", tables.knowledge.rerank_model.as_deref().map(provider_of))?;
    providers.check("knowledge.memory_model", tables.knowledge.memory_model.as_deref().map(provider_of))?;
    for (name, agent) in &tables.agents {
        let key = |key: &str| format!("agents.{name}.{key}");
        providers.check(&key("model"), agent.model.as_deref().map(provider_of))?;
        providers.check(&key("fallback"), agent.fallback.iter().map(|model| provider_of(model)))?;
        tools.check(&key("tools"), &agent.tools)?;
        // A rule with a slip in it would guard nothing. An MCP server's names are not known until it runs.
        let rules = agent.permissions.deny.iter().chain(&agent.permissions.ask).chain(&agent.permissions.allow);
        let plain_names = rules.filter(|rule| !rule.contains(['*', '?', '[', '{']) && !rule.contains("__"));
        callable.check(&key("permissions"), plain_names)?;
        workers.check(&key("delegates"), &agent.delegates)?;
        agents.check(&key("handoffs"), &agent.handoffs)?;
        agents.check(&key("contacts"), &agent.contacts)?;
        servers.check(&key("mcp"), &agent.mcp)?;
        agents.check(&key("verify.reviewer"), agent.verify.iter().flat_map(|verify| &verify.reviewer))?;
        if let Some(fault) = verify_fault(name, agent) {
            return Err(ConfigError::invalid(key("verify"), fault));
        }
    }
    if let Some((name, fault)) = tables.tools.iter().find_map(|(name, tool)| Some((name, tool_fault(tool)?))) {
        return Err(ConfigError::invalid(format_args!("tools.{name}"), fault));
    }
    for (name, schedule) in &tables.schedules {
        agents.check(&format!("schedules.{name}.agent"), [&schedule.agent])?;
        schedule.check(name, tables)?;
    }
    if let Some(fault) = tables.auth.as_ref().and_then(auth_fault) {
        return Err(ConfigError::invalid("auth", fault));
    }
    if let Some(text) = tables.server.cors_origins.iter().find(|text| crate::util::http::origin(text).is_none()) {
        let fault = format!("{text:?} is not an origin; write a scheme and a host, as in https://app.example.com");
        return Err(ConfigError::invalid("server.cors_origins", fault));
    }
    tables.budgets.check()
}

fn auth_fault(auth: &AuthTable) -> Option<&'static str> {
    let mut names = [&auth.issuer, &auth.audience].into_iter().chain(&auth.tenant_claim).chain(&auth.roles_claim);
    match (&auth.jwks_url, &auth.secret_env) {
        (None, None) | (Some(_), Some(_)) => Some("it needs either `jwks_url` or `secret_env`"),
        _ if names.any(|name| name.trim().is_empty()) => Some("the issuer, the audience and claims cannot be empty"),
        _ => None,
    }
}

fn tool_fault(tool: &OwnToolTable) -> Option<&'static str> {
    match (&tool.command, tool.external) {
        (None, false) => Some("it needs a `command`, or `external = true` if its result comes from outside"),
        (Some(_), true) => Some("an external tool runs nothing here; remove `command` or `external`"),
        (None, _) if tool.timeout.is_some() => Some("`timeout` is for a `command`; `approval_timeout` ends the wait"),
        (None, _) if tool.effect.is_some() || !tool.env.is_empty() => {
            Some("`effect` and `env` are for a `command`, and there is none")
        }
        _ if tool.approvers.as_ref().is_some_and(Vec::is_empty) => {
            Some("`approvers` names no role; name one, or leave it out")
        }
        _ => None,
    }
}

/// A key that was pasted in place of its variable's name would be printed as the variable that is unset.
fn check_variable_names(tables: &RootTable) -> Result<(), ConfigError> {
    let of_providers = tables.providers.iter().flat_map(|(name, provider)| {
        let variables = provider.api_key_env.iter().flatten().chain(&provider.token_env);
        variables.chain(provider.headers_env.values()).map(move |variable| (format!("providers.{name}"), variable))
    });
    let of_auth = tables.auth.iter().flat_map(|auth| &auth.secret_env).map(|variable| ("auth".to_owned(), variable));
    let of_webhooks = tables.webhooks.iter().map(|(name, webhook)| (format!("webhooks.{name}"), &webhook.secret_env));
    let mut all = of_providers
        .chain(of_auth)
        .chain(of_webhooks)
        .chain(tables.web.search_key_env.iter().map(|variable| ("web".to_owned(), variable)));
    let is_name = |text: &str| {
        let is_mixed_case = text.contains(char::is_uppercase) && text.contains(char::is_lowercase);
        text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !(is_mixed_case && text.len() > 30)
    };
    match all.find(|(_, variable)| !is_name(variable)) {
        Some((key, _)) => Err(ConfigError::invalid(key, "a key ending in _env takes a variable's name, not its value")),
        None => Ok(()),
    }
}

fn verify_fault(name: &str, agent: &AgentTable) -> Option<&'static str> {
    let verify = agent.verify.as_ref()?;
    match (&verify.command, verify.reviewer.as_deref()) {
        (None, None) => Some("it needs a `command`, a `reviewer` or both"),
        (_, Some(reviewer)) if reviewer == name => Some("an agent cannot be its own reviewer; define another"),
        (None, _) if verify.timeout.is_some() => Some("`timeout` is for a `command`, and there is none"),
        _ => None,
    }
}
