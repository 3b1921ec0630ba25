//! An agent with all its workers, checked and linked.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::{Agent, AgentKind, Definition, Delegate};
use crate::Tool;
use crate::machine::READ_MORE;
use crate::policy::permissions::{CompiledPermissions, Permission};
use crate::tool::{Schema, ToolSpec};
use crate::workflow::Surroundings;

/// A mistake in an agent's definition.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("agent {agent:?}: {problem}")]
#[non_exhaustive]
pub struct DefinitionError {
    /// The agent at fault.
    pub agent: String,
    /// What is wrong, and how to put it right.
    pub problem: String,
}

/// A spawned agent, and every agent that it can reach.
pub(crate) struct Team {
    linked_agents: Vec<LinkedAgent>,
}

/// One definition's place in a team.
pub(crate) struct LinkedAgent {
    pub(crate) agent: Agent,
    pub(crate) tools: HashMap<Arc<str>, Tool>,
    pub(crate) workers: Vec<Worker>,
    pub(crate) output_schema: Option<Arc<Schema>>,
    /// Where turns keep the tool tables that all this agent's sessions share.
    pub(crate) tool_tables: crate::model::Scratch,
    permissions: CompiledPermissions,
}

pub(crate) struct Worker {
    /// The worker as a tool.
    pub(crate) spec: Arc<ToolSpec>,
    linked: usize,
}

impl Team {
    pub(crate) fn assemble(lead: &Agent) -> Result<Arc<Self>, DefinitionError> {
        // Each agent, with the index of the one that first named it.
        let mut agents = vec![(lead.clone(), None)];
        let mut next = 0;
        while let Some((agent, _)) = agents.get(next).cloned() {
            for delegate in &agent.0.delegates {
                if let Delegate::Defined(worker) = delegate
                    && !agents.iter().any(|(known, _)| Arc::ptr_eq(&known.0, &worker.0))
                {
                    agents.push((worker.clone(), Some(next)));
                }
            }
            next += 1;
        }
        let linked_agents = agents.iter().enumerate().map(|(index, (agent, _))| {
            LinkedAgent::link(index, &agents)
                .map_err(|problem| DefinitionError { agent: agent.name().to_owned(), problem })
        });
        let team = Self { linked_agents: linked_agents.collect::<Result<_, _>>()? };
        team.check_prices()?;
        Ok(Arc::new(team))
    }

    pub(crate) fn lead(&self) -> &Agent {
        &self.linked_agents[0].agent
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.linked_agents.iter().map(|linked| &*linked.agent.0)
    }

    /// A cost limit cannot be kept unless every model below it has a price.
    fn check_prices(&self) -> Result<(), DefinitionError> {
        for (index, limited) in
            self.linked_agents.iter().enumerate().filter(|(_, linked)| linked.agent.0.limits.cost.is_some())
        {
            let (mut seen, mut below) = (HashSet::new(), vec![index]);
            while let Some(index) = below.pop() {
                let linked = &self.linked_agents[index];
                if let Some(model) = linked.agent.model().map(|model| model.info()).filter(|model| !model.priced) {
                    let problem = format!("it has a cost limit, but the price of {} is unknown; state one", model.id);
                    return Err(DefinitionError { agent: limited.agent.name().to_owned(), problem });
                }
                below.extend(linked.workers.iter().map(|worker| worker.linked).filter(|linked| seen.insert(*linked)));
            }
        }
        Ok(())
    }
}

impl LinkedAgent {
    fn link(index: usize, agents: &[(Agent, Option<usize>)]) -> Result<Self, String> {
        let agent = &agents[index].0;
        let definition = &*agent.0;
        if definition.name.trim().is_empty() || definition.name.chars().any(char::is_control) {
            return Err("its name must be text without control characters".to_owned());
        }
        if definition.max_turns == 0 {
            return Err("max_turns must be at least 1".to_owned());
        }
        for tool in &definition.tools {
            tool.check_definition().map_err(|problem| format!("tool {:?}: {problem}", tool.name()))?;
        }
        let workers = definition.delegates.iter().map(|delegate| Worker::link(delegate, index, agents));
        let workers = workers.collect::<Result<Vec<_>, _>>()?;
        let mut names = HashSet::from([READ_MORE]);
        let mut all = definition.tools.iter().map(Tool::name).chain(workers.iter().map(|worker| &*worker.spec.name));
        if let Some(name) = all.find(|name| !names.insert(name)) {
            return Err(format!("the name {name:?} is taken by another of its tools or workers; rename one"));
        }
        let schema = definition.output_schema.as_deref().map(Schema::compile).transpose();
        Ok(Self {
            agent: agent.clone(),
            tools: definition.tools.iter().map(|tool| (tool.spec().name.clone(), tool.clone())).collect(),
            workers,
            output_schema: schema.map_err(|error| format!("its output schema is not valid: {error}"))?.map(Arc::new),
            tool_tables: crate::model::Scratch::default(),
            permissions: definition.permissions.compile().map_err(|error| format!("its permissions: {error}"))?,
        })
    }
}

impl Worker {
    fn link(delegate: &Delegate, owner: usize, agents: &[(Agent, Option<usize>)]) -> Result<Self, String> {
        let is_meant = |index: &usize| match delegate {
            Delegate::Defined(worker) => Arc::ptr_eq(&agents[*index].0.0, &worker.0),
            Delegate::Named(name) => agents[*index].0.0.name == *name,
        };
        let name = match delegate {
            Delegate::Defined(worker) => &worker.0.name,
            Delegate::Named(name) => name,
        };
        let nearest_first = std::iter::successors(Some(owner), |index| agents[*index].1).chain(0..agents.len());
        let linked = nearest_first.into_iter().find(is_meant);
        let linked =
            linked.ok_or_else(|| format!("it delegates to {name:?}, but its team has no agent of that name"))?;
        if matches!(agents[owner].0.0.kind, AgentKind::Model(_)) {
            Tool::check_name(name).map_err(|rule| format!("the worker {name:?} is offered as a tool, and {rule}"))?;
        }
        let about = agents[linked].0.described_as();
        let description = format!("{about} Hands a task to the agent {name}, which does not see this conversation.");
        let task = json!({ "type": "string", "description": "The whole task, with all that is needed to do it." });
        let parameters = json!({ "type": "object", "properties": { "task": task }, "required": ["task"] });
        let spec = ToolSpec { name: name.clone(), description: description.trim_start().to_owned(), parameters };
        Ok(Self { spec: Arc::new(spec), linked })
    }
}

/// An agent, with the agents above it in one tree. Those bind it too.
#[derive(Clone)]
pub(crate) struct AgentScope {
    team: Arc<Team>,
    linked: usize,
    above: Vec<usize>,
}

impl AgentScope {
    pub(crate) fn lead(team: Arc<Team>) -> Self {
        Self { team, linked: 0, above: Vec::new() }
    }

    pub(crate) fn worker(&self, name: &str) -> Option<Self> {
        let linked = self.linked().workers.iter().find(|worker| &*worker.spec.name == name)?.linked;
        let mut above = self.above.clone();
        if !above.contains(&self.linked) {
            above.push(self.linked);
        }
        Some(Self { team: self.team.clone(), linked, above })
    }

    pub(crate) fn linked(&self) -> &LinkedAgent {
        &self.team.linked_agents[self.linked]
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.linked().agent.0
    }

    pub(crate) fn surroundings(&self) -> Surroundings {
        let scope = self.clone();
        Surroundings {
            worker: Box::new(move |name| Some(scope.worker(name)?.definition().config())),
            output_schema: self.definition().output_schema.clone(),
        }
    }

    /// Tells apart scopes of one agent that may be bound differently.
    pub(crate) fn above(&self) -> &[usize] {
        &self.above
    }

    /// The definitions from the root down to this one, each once.
    pub(crate) fn chain(&self) -> impl Iterator<Item = &Definition> {
        let above = self.above.iter().filter(|linked| **linked != self.linked);
        above.chain([&self.linked]).map(|linked| &*self.team.linked_agents[*linked].agent.0)
    }

    pub(crate) fn permission(&self, tool: &str) -> Option<Permission> {
        let inherited =
            self.above.iter().filter_map(|linked| self.team.linked_agents[*linked].permissions.permission(tool));
        inherited
            .filter(|permission| *permission != Permission::Allow)
            .chain(self.linked().permissions.permission(tool))
            .max()
    }
}
