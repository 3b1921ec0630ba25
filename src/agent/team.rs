//! An agent with all its workers, checked and linked.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;

use super::{Agent, AgentKind, Definition, Delegate, contacts, handoff};
use crate::journal::RunConfig;
use crate::machine::READ_MORE;
use crate::policy::permissions::CompiledPermissions;
use crate::tool::{Schema, ToolSpec};
use crate::util::type_map::TypeMap;
use crate::{Middleware, Tool};

/// The tool that an agent with a [selector](Agent::select_tools) is given.
pub(crate) const SEARCH_TOOLS: &str = "search_tools";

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
    pub(super) linked_agents: Vec<LinkedAgent>,
}

/// One definition's place in a team.
pub(crate) struct LinkedAgent {
    pub(crate) agent: Agent,
    pub(crate) tools: HashMap<Arc<str>, Tool>,
    pub(crate) workers: Vec<Worker>,
    pub(crate) output_schema: Option<Arc<Schema>>,
    /// Where turns keep the tool tables that all this agent's sessions share.
    pub(crate) tool_tables: crate::model::Scratch,
    pub(super) permissions: CompiledPermissions,
    pub(super) config: RunConfig,
    input_schema: Option<Schema>,
    pub(super) contact_tools: Vec<Tool>,
    /// The tool that hands a conversation to this agent.
    pub(super) transfer: Tool,
    pub(super) handoffs: Vec<usize>,
    /// Every agent that handoffs from this one can lead to.
    pub(super) speakers: Vec<usize>,
}

pub(crate) struct Worker {
    /// The worker as a tool.
    pub(crate) spec: Arc<ToolSpec>,
    pub(super) linked: usize,
}

impl Team {
    pub(crate) fn assemble(lead: &Agent) -> Result<Arc<Self>, DefinitionError> {
        // Each agent, with the index of the one that first named it.
        let mut agents = vec![(lead.clone(), None)];
        let mut next = 0;
        while let Some((agent, _)) = agents.get(next).cloned() {
            for delegate in agent.0.delegates.iter().chain(&agent.0.handoffs) {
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
        let mut team = Self { linked_agents: linked_agents.collect::<Result<_, _>>()? };
        (0..agents.len()).for_each(|index| team.follow_handoffs(index));
        team.check_prices()?;
        Ok(Arc::new(team))
    }

    pub(crate) fn lead(&self) -> &Agent {
        &self.linked_agents[0].agent
    }

    /// The bounds of the lead's runs.
    pub(crate) fn config(&self) -> RunConfig {
        self.linked_agents[0].config
    }

    /// Says what is wrong with `text` as the lead's input, if it declares a type.
    pub(crate) fn check_input(&self, text: &str) -> Result<(), String> {
        self.linked_agents[0].check_input(text)
    }

    fn follow_handoffs(&mut self, lead: usize) {
        let mut speakers = vec![lead];
        for next in 0.. {
            let Some(speaker) = speakers.get(next) else { break };
            let new: Vec<_> =
                self.linked_agents[*speaker].handoffs.iter().filter(|to| !speakers.contains(to)).collect();
            speakers.extend(new);
        }
        let prepares = speakers.iter().any(|speaker| self.linked_agents[*speaker].agent.0.config().prepares);
        (self.linked_agents[lead].config.prepares, self.linked_agents[lead].speakers) = (prepares, speakers);
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.linked_agents.iter().map(|linked| &*linked.agent.0)
    }

    /// Checks that `state` has all that the team's tools take.
    pub(crate) fn check_state(&self, state: &TypeMap) -> Result<(), DefinitionError> {
        let mut tools = self.definitions().flat_map(|agent| agent.tools.iter().map(move |tool| (agent, tool)));
        tools.try_for_each(|(agent, tool)| {
            let Some(missing) = tool.missing_state(state) else { return Ok(()) };
            let cure = "add it with `RuntimeBuilder::state` or `provide`";
            let problem =
                format!("its tool {:?} takes a `State<{missing}>`, and the runtime has none; {cure}", tool.name());
            Err(DefinitionError { agent: agent.name.to_string(), problem })
        })
    }

    /// The middleware of all its agents.
    pub(crate) fn middleware(&self) -> impl Iterator<Item = &Middleware> {
        self.definitions().flat_map(|agent| &agent.middleware)
    }

    /// A cost limit cannot be kept unless every model below it has a price.
    fn check_prices(&self) -> Result<(), DefinitionError> {
        let mut limited =
            self.linked_agents.iter().enumerate().filter(|(_, linked)| linked.agent.0.limits.cost.is_some());
        let unpriced =
            limited.find_map(|(index, linked)| Some((linked.agent.name().to_owned(), self.unpriced_model(index)?)));
        unpriced.map_or(Ok(()), |(agent, model)| {
            Err(DefinitionError {
                agent,
                problem: format!("it has a cost limit, but the price of {model} is unknown; state one"),
            })
        })
    }

    /// A model whose price is unknown, of the agent at `index` or one below it.
    pub(crate) fn unpriced_model(&self, index: usize) -> Option<&str> {
        let (mut seen, mut below) = (HashSet::new(), vec![index]);
        while let Some(linked) = below.pop().map(|index| &self.linked_agents[index]) {
            let of_sources = linked.agent.0.context.iter().filter_map(|source| source.model());
            if let Some(model) =
                linked.agent.model().map(|model| model.info()).into_iter().chain(of_sources).find(|model| !model.priced)
            {
                return Some(&model.id);
            }
            let next = linked.workers.iter().map(|worker| worker.linked).chain(linked.handoffs.iter().copied());
            below.extend(next.filter(|linked| seen.insert(*linked)));
        }
        None
    }
}

impl LinkedAgent {
    /// Says what is wrong with `text` as the agent's input, if it declares a type.
    pub(crate) fn check_input(&self, text: &str) -> Result<(), String> {
        let checked = self.input_schema.as_ref().map_or(Ok(()), |schema| schema.read(text).map(drop));
        checked.map_err(|problem| format!("the input does not match the schema of {}: {problem}", self.agent.name()))
    }

    /// Whether a model gives it its input as the call's arguments, rather than as a `task` among them.
    pub(crate) fn takes_arguments(&self) -> bool {
        self.agent.0.input_schema.as_ref().is_some_and(|schema| schema["type"] == "object")
    }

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
        let handoffs =
            definition.handoffs.iter().map(|target| find(target, index, agents)).collect::<Result<Vec<_>, _>>()?;
        let transfer = handoff::tool(&definition.name, &definition.description);
        for (target, _) in handoffs.iter().map(|target| &agents[*target]) {
            if target.model().is_none() {
                return Err(format!(
                    "it hands off to the workflow {:?}; only an agent with a model can take over",
                    target.name()
                ));
            }
            let tools = [target.name(), agent.name()].map(handoff::tool_name);
            tools.iter().try_for_each(|tool| {
                Tool::check_name(tool).map_err(|rule| format!("a handoff is offered as {tool:?}, and {rule}"))
            })?;
        }
        let contact_tools = contacts::tools(&definition.contacts);
        let input_schema = definition.input_schema.as_deref().map(Schema::compile).transpose();

        let transfers = Vec::from_iter(handoffs.iter().map(|target| handoff::tool_name(agents[*target].0.name())));
        let mut names = HashSet::from([READ_MORE]);
        names.extend(transfers.iter().map(String::as_str).chain(definition.selector.as_ref().map(|_| SEARCH_TOOLS)));
        let mut all = definition
            .tools
            .iter()
            .chain(&contact_tools)
            .map(Tool::name)
            .chain(workers.iter().map(|worker| &*worker.spec.name));
        if let Some(name) = all.find(|name| !names.insert(name)) {
            return Err(format!("the name {name:?} is taken by another of its tools or workers; rename one"));
        }
        let schema = definition.output_schema.as_deref().map(Schema::compile).transpose();
        Ok(Self {
            agent: agent.clone(),
            tools: definition.tools.iter().map(|tool| (tool.spec().name.clone(), tool.clone())).collect(),
            workers,
            config: definition.config(),
            input_schema: input_schema.map_err(|error| format!("its input schema is not valid: {error}"))?,
            contact_tools,
            transfer,
            handoffs,
            speakers: Vec::new(),
            output_schema: schema.map_err(|error| format!("its output schema is not valid: {error}"))?.map(Arc::new),
            tool_tables: crate::model::Scratch::default(),
            permissions: definition.permissions.compile().map_err(|error| format!("its permissions: {error}"))?,
        })
    }
}

/// The index of the agent that `owner` means: the nearest of that name, if it gives only a name.
fn find(delegate: &Delegate, owner: usize, agents: &[(Agent, Option<usize>)]) -> Result<usize, String> {
    let (name, defined) = match delegate {
        Delegate::Defined(agent) => (&agent.0.name, Some(agent)),
        Delegate::Named(name) => (name, None),
    };
    let is_meant = |index: &usize| {
        defined.map_or(agents[*index].0.0.name == *name, |agent| Arc::ptr_eq(&agents[*index].0.0, &agent.0))
    };
    let mut nearest_first = std::iter::successors(Some(owner), |index| agents[*index].1).chain(0..agents.len());
    nearest_first
        .find(is_meant)
        .ok_or_else(|| format!("it delegates or hands off to {name:?}, but its team has no agent of that name"))
}

impl Worker {
    fn link(delegate: &Delegate, owner: usize, agents: &[(Agent, Option<usize>)]) -> Result<Self, String> {
        let linked = find(delegate, owner, agents)?;
        let (name, input) = (&agents[linked].0.0.name, agents[linked].0.0.input_schema.as_deref());
        if matches!(agents[owner].0.0.kind, AgentKind::Model(_)) {
            Tool::check_name(name).map_err(|rule| format!("the worker {name:?} is offered as a tool, and {rule}"))?;
        }
        let about = agents[linked].0.get_description();
        let description = format!("{about} Hands a task to the agent {name}, which does not see this conversation.");
        let task = json!({ "type": "string", "description": "The whole task, with all that is needed to do it." });
        let parameters = match input {
            Some(schema) if schema["type"] == "object" => schema.clone(),
            _ => json!({ "type": "object", "properties": { "task": input.unwrap_or(&task) }, "required": ["task"] }),
        };
        let spec = ToolSpec { name: name.clone(), description: description.trim_start().to_owned(), parameters };
        Ok(Self { spec: Arc::new(spec), linked })
    }
}
