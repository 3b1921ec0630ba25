//! An agent and its team, from their tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::mcp::UnusableServer;
use super::tables::{AgentTable, LimitsTable, Pattern, PermissionsTable, VerifyTable};
use super::tools::works_on_files;
use super::{Config, ConfigError, LoadPurpose};
use crate::knowledge::{Knowledge, Memory};
use crate::model::Model;
use crate::{Agent, Contact, Cost, Limits, Permissions, pattern};

impl Config {
    /// The agent of that name, with its workers. Only their keys and variables need to be set. Nothing is started.
    pub async fn agent(&self, name: &str) -> Result<Agent, ConfigError> {
        self.agent_with_model(name, self.agent_model(name)?).await
    }

    /// The same on `model`, so that the key of its own is not needed. Its workers keep their models.
    pub async fn agent_with_model(&self, name: &str, model: impl Model) -> Result<Agent, ConfigError> {
        let tables = self.team_tables(name)?;
        let mut team = TeamBuilder { config: self, built: BTreeSet::from([name]), knowledge: None, memory: None };
        if tables.iter().any(|table| table.knowledge || table.max_tools.is_some()) {
            team.knowledge = Some(self.knowledge().await?);
        }
        if tables.iter().any(|table| table.memory) {
            team.memory = Some(self.memory().await?);
        }
        team.build(name, Arc::new(model))
    }

    /// The table of every agent that `lead` can reach.
    fn team_tables(&self, lead: &str) -> Result<Vec<&AgentTable>, ConfigError> {
        let (mut tables, mut seen) = (vec![self.agent_table(lead)?], BTreeSet::from([lead]));
        let mut next = 0;
        while let Some(&table) = tables.get(next) {
            let reviewer = table.verify.iter().flat_map(|verify| &verify.reviewer);
            let workers = table.delegates.iter().filter(|name| !self.loaded.tables.remote_agents.contains_key(*name));
            for name in workers.chain(&table.handoffs).chain(reviewer).filter(|name| seen.insert(name)) {
                tables.push(self.agent_table(name)?);
            }
            next += 1;
        }
        Ok(tables)
    }
}

/// Builds each agent of one team once. A later mention is by name, which is what lets delegation form a cycle.
struct TeamBuilder<'a> {
    config: &'a Config,
    built: BTreeSet<&'a str>,
    knowledge: Option<Knowledge>,
    memory: Option<Memory>,
}

impl<'a> TeamBuilder<'a> {
    fn build(&mut self, name: &str, model: Arc<dyn Model>) -> Result<Agent, ConfigError> {
        let table = self.config.agent_table(name)?;
        let mut agent = self.with_tools_and_guardrails(with_settings(Agent::new(name, model), table), table)?;
        for worker in &table.delegates {
            if let Some(remote) = self.config.remote_agent(worker)? {
                agent = agent.tool(remote);
                continue;
            }
            agent = match self.build_if_new(worker)? {
                Some(worker) => agent.delegate(worker),
                None => agent.delegate_to(worker.as_str()),
            };
        }
        for target in &table.handoffs {
            agent = match self.build_if_new(target)? {
                Some(target) => agent.handoff(target),
                None => agent.handoff_to(target.as_str()),
            };
        }
        for contact in &table.contacts {
            let AgentTable { description, input_schema, .. } = self.config.agent_table(contact)?;
            let schema = input_schema.clone().map(Value::Object);
            agent =
                agent.contact(schema.iter().fold(Contact::new(contact.as_str(), description), Contact::input_schema));
        }
        let agent = match table.pattern {
            None => agent,
            Some(Pattern::Plan) => pattern::plan(agent).into(),
            Some(Pattern::Reflect) => pattern::reflect(agent).into(),
        };
        match &table.verify {
            None => Ok(agent),
            Some(verify) => self.verified(agent, verify),
        }
    }

    fn build_if_new(&mut self, name: &'a str) -> Result<Option<Agent>, ConfigError> {
        self.built.insert(name).then(|| self.build(name, self.config.agent_model(name)?)).transpose()
    }

    fn with_tools_and_guardrails(&self, mut agent: Agent, table: &AgentTable) -> Result<Agent, ConfigError> {
        let config = self.config;
        agent = agent.tools(table.tools.iter().map(|name| config.tool(name)).collect::<Result<Vec<_>, _>>()?);
        if table.tools.iter().any(|name| works_on_files(name)) {
            agent = agent.toolset(config.workspace().notes());
        }
        agent = config.skills(agent.name()).cloned().into_iter().fold(agent, Agent::toolset);
        for server in &table.mcp {
            agent = match config.loaded.servers.get(server) {
                Err(error) if matches!(config.purpose, LoadPurpose::Inspection) => {
                    agent.toolset(UnusableServer(error.to_string()))
                }
                server => agent.toolset(server?),
            };
        }
        agent = self.knowledge.clone().filter(|_| table.knowledge).into_iter().fold(agent, Agent::knowledge);
        agent = self.memory.clone().filter(|_| table.memory).into_iter().fold(agent, Agent::memory);
        if let Some((most, knowledge)) = table.max_tools.zip(self.knowledge.as_ref()) {
            agent = agent.select_tools(knowledge.tool_selector(), most.get());
        }
        agent = if table.client_tools { agent.client_tools() } else { agent };
        let command = |argv| config.command(argv);
        agent = table.guardrails.input.iter().map(command).fold(agent, Agent::input_guardrail);
        agent = table.guardrails.output.iter().map(command).fold(agent, Agent::output_guardrail);
        Ok(table.guardrails.call.iter().map(command).fold(agent, Agent::call_guardrail))
    }

    fn verified(&mut self, agent: Agent, table: &'a VerifyTable) -> Result<Agent, ConfigError> {
        let mut verify = pattern::verify(agent);
        if let Some(argv) = &table.command {
            let command = table.timeout.iter().fold(self.config.command(argv), |command, time| command.timeout(time.0));
            // It runs code that the agent wrote.
            verify = verify.command(self.config.workspace().sandboxed(command));
        }
        if let Some(name) = &table.reviewer {
            verify = match self.build_if_new(name)? {
                Some(reviewer) => verify.reviewer(reviewer),
                None => verify.reviewer_named(name),
            };
        }
        Ok(table.max_attempts.iter().fold(verify, |verify, most| verify.max_attempts(most.get())).into())
    }
}

/// `agent` with the settings that are plain values.
fn with_settings(mut agent: Agent, table: &AgentTable) -> Agent {
    agent = agent.description(&table.description).instructions(&table.instructions);
    agent = table.max_turns.iter().fold(agent, |agent, turns| agent.max_turns(turns.get()));
    agent = table.max_output_tokens.iter().fold(agent, |agent, tokens| agent.max_output_tokens(tokens.get()));
    agent = table.context_window.iter().fold(agent, |agent, tokens| agent.context_window(tokens.get()));
    agent = table.context_budget.iter().fold(agent, |agent, tokens| agent.context_budget(tokens.get()));
    agent = table.temperature.iter().fold(agent, |agent, temperature| agent.temperature(temperature.0));
    agent = table.reasoning_effort.iter().fold(agent, Agent::reasoning_effort);
    agent = table.output_schema.iter().cloned().map(Value::Object).fold(agent, Agent::output_schema);
    agent = table.input_schema.iter().cloned().map(Value::Object).fold(agent, Agent::input_schema);
    agent = table.history_window.into_iter().fold(agent, Agent::history_window);
    agent = table.retry_for.iter().fold(agent, |agent, time| agent.retry_for(time.0));
    agent = table.on_failure.iter().fold(agent, |agent, policy| agent.on_failure(policy.0));
    agent = table.approval_timeout.iter().fold(agent, |agent, time| agent.approval_timeout(time.0));
    agent = if table.shared { agent.shared() } else { agent };
    agent = if table.takes_attachments { agent.takes_attachments() } else { agent };
    agent.limits(limits(&table.limits)).permissions(permissions(&table.permissions))
}

fn limits(table: &LimitsTable) -> Limits {
    let mut limits = Limits::default();
    limits = table.total_tokens.into_iter().fold(limits, Limits::total_tokens);
    limits = table.model_calls.into_iter().fold(limits, Limits::model_calls);
    limits = table.tool_calls.into_iter().fold(limits, Limits::tool_calls);
    limits = table.messages.into_iter().fold(limits, Limits::messages);
    limits = table.depth.into_iter().fold(limits, Limits::depth);
    limits = table.cost.iter().fold(limits, |limits, dollars| limits.cost(Cost::usd(dollars.0)));
    limits = table.time.iter().fold(limits, |limits, time| limits.time(time.0));
    table.parallel_children.iter().fold(limits, |limits, children| limits.parallel_children(children.get()))
}

fn permissions(table: &PermissionsTable) -> Permissions {
    let permissions = table.allow.iter().fold(Permissions::default(), Permissions::allow);
    let permissions = table.ask.iter().fold(permissions, Permissions::ask);
    table.deny.iter().fold(permissions, Permissions::deny)
}
