//! A spawned agent.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use super::{Instance, RunBuilder, Session};
use crate::agent::{AgentKind, AgentScope, Definition, Delegate, Team};
use crate::model::Model;
use crate::runtime::node::Node;
use crate::store::{Head, Query};
use crate::turn::all_tools;
use crate::view::SessionSummary;
use crate::{Agent, DefinitionError, Error, IntoInput, SessionId, Tool};

/// A handle on an agent that has been [spawned](super::Runtime::spawn). It is cheap to clone.
///
/// There are three ways to give the agent input. [`run`](Self::run) does one task in a new session.
/// [`session`](Self::session) holds a conversation under an id of your choice. [`instance`](Self::instance) is a session
/// with an address, to which other agents and schedules can write too.
#[derive(Clone, derive_more::Debug)]
#[debug("AgentHandle({:?})", self.name())]
pub struct AgentHandle {
    pub(crate) node: Node,
    pub(crate) team: Arc<Team>,
}

/// An agent, and what its instances are doing.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct AgentSummary {
    /// Its name.
    pub name: String,
    /// What other agents are told of it.
    pub description: String,
    /// As `provider:model`. A workflow has none.
    pub model: Option<String>,
    /// The JSON Schema that its input must match, if it declares one.
    pub input_schema: Option<Arc<Value>>,
    /// Whether each instance serves all users.
    pub shared: bool,
    /// The agents that it may write to.
    pub contacts: Vec<Arc<str>>,
    /// Itself, and then every agent that it can delegate or hand off to, at any depth.
    pub team: Vec<TeamMember>,
    /// Its newest instances.
    pub instances: Vec<SessionSummary>,
    /// Whether it has others.
    pub more_instances: bool,
}

/// One agent of a team, with the names of those that it can turn to.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct TeamMember {
    /// Its name. A workflow that stands in for an agent has the same one.
    pub name: Arc<str>,
    /// As `provider:model`. A workflow has none.
    pub model: Option<Arc<str>>,
    /// Its own tools, without those of its MCP servers and other toolsets.
    pub tools: Vec<String>,
    /// The agents that it delegates to.
    pub workers: Vec<Arc<str>>,
    /// The agents that it can hand the conversation to.
    pub handoffs: Vec<Arc<str>>,
    /// The agents that it can write to.
    pub contacts: Vec<Arc<str>>,
}

impl TeamMember {
    fn of(agent: &Definition) -> Self {
        let name = |delegate: &Delegate| match delegate {
            Delegate::Defined(agent) => agent.0.name.clone(),
            Delegate::Named(name) => name.clone(),
        };
        Self {
            name: agent.name.clone(),
            model: if let AgentKind::Model(model) = &agent.kind { Some(model.info().id.clone()) } else { None },
            tools: agent.tools.iter().map(|tool| tool.name().to_owned()).collect(),
            workers: agent.delegates.iter().map(name).collect(),
            handoffs: agent.handoffs.iter().map(name).collect(),
            contacts: agent.contacts.iter().map(|contact| contact.name.clone()).collect(),
        }
    }
}

impl AgentHandle {
    /// The agent's name.
    pub fn name(&self) -> &str {
        self.team.lead().name()
    }

    /// Its definition when this handle was made. Runs use the one that has [replaced](super::Runtime::replace) it, if any.
    pub fn definition(&self) -> &Agent {
        self.team.lead()
    }

    /// A conversation with this agent, new or stored. Nothing is stored until it has a run.
    pub fn session(&self, id: impl Into<SessionId>) -> Session {
        Session {
            node: self.node.clone(),
            id: self.node.session_id(id.into()),
            agent: Some(self.team.lead().0.name.clone()),
        }
    }

    /// The session of a trial, which no other handle can give input.
    #[cfg(feature = "eval")]
    pub(crate) fn trial(&self, id: SessionId) -> Session {
        let session = self.session(id);
        Session { node: self.node.for_trials(session.id.tenant()), ..session }
    }

    /// A run in a new session.
    pub fn run(&self, input: impl IntoInput) -> RunBuilder {
        self.session(SessionId::random()).run(input)
    }

    /// The agent's instance of this name. Other agents reach it as `AGENT/NAME`.
    pub fn instance(&self, name: impl Into<Arc<str>>) -> Instance {
        Instance {
            node: self.node.clone(),
            team: self.team.clone(),
            name: name.into(),
            user: self.node.user().cloned(),
        }
    }

    /// What the agent's instances are doing, the newest first, as far as `query` matches. This reads only an index.
    pub async fn instances(&self, query: &Query) -> Result<Vec<Head>, Error> {
        let query = Query { agent: Some(self.name().into()), instances: Some(true), ..query.clone() };
        self.node.sessions(&query).await
    }

    /// Its definition in brief, with up to `most` of its instances.
    pub async fn summary(&self, most: usize) -> Result<AgentSummary, Error> {
        let heads = self.instances(&Query { limit: most.saturating_add(1), ..Query::default() }).await?;
        let definition = self.definition();
        Ok(AgentSummary {
            name: self.name().to_owned(),
            description: definition.get_description().to_owned(),
            model: definition.model().map(|model| model.info().id.to_string()),
            input_schema: definition.0.input_schema.clone(),
            shared: definition.0.is_shared,
            contacts: self.contacts(),
            team: self.team.definitions().map(TeamMember::of).collect(),
            more_instances: heads.len() > most,
            instances: heads.into_iter().take(most).map(Into::into).collect(),
        })
    }

    /// The names of the agents that it, its workers or those that it hands off to may write to.
    pub fn contacts(&self) -> Vec<Arc<str>> {
        let contacts = self.team.definitions().flat_map(|agent| &agent.contacts);
        contacts.map(|contact| contact.name.clone()).unique().collect()
    }

    /// The agent's model. For a workflow, it is the model of the agent that it [wraps](crate::Workflow::around), or else of
    /// the first agent that it can run.
    pub fn model(&self) -> Option<Arc<dyn Model>> {
        let models = self.team.definitions().filter_map(|agent| match &agent.kind {
            AgentKind::Model(model) => Some((*agent.name != *self.name(), model)),
            AgentKind::Workflow(_) => None,
        });
        models.min_by_key(|(is_another, _)| *is_another).map(|(_, model)| model.clone())
    }

    /// The tools that the agent may use now, apart from its workers. This connects to its MCP servers.
    pub async fn tools(&self) -> Result<Vec<Tool>, Error> {
        let run = self.node.context_for(self.node.caller().cloned().unwrap_or_default());
        let tools = all_tools(&AgentScope::lead(self.team.clone()), &run).await;
        tools.map_err(|failure| DefinitionError { agent: self.name().to_owned(), problem: failure.message }.into())
    }
}
