//! A spawned agent.

use std::sync::Arc;

use super::{RunBuilder, Session};
use crate::agent::{AgentScope, Team};
use crate::runtime::node::Node;
use crate::turn::all_tools;
use crate::{Agent, Content, DefinitionError, Error, SessionId, Tool};

/// An agent that a runtime knows. It is cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("AgentHandle({:?})", self.name())]
pub struct AgentHandle {
    pub(crate) node: Node,
    pub(crate) team: Arc<Team>,
}

impl AgentHandle {
    /// The agent's name.
    pub fn name(&self) -> &str {
        self.team.lead().name()
    }

    /// Its definition.
    pub fn definition(&self) -> &Agent {
        self.team.lead()
    }

    /// A conversation with this agent, new or stored. Nothing is stored until it has a run.
    pub fn session(&self, id: impl Into<SessionId>) -> Session {
        Session { node: self.node.clone(), id: id.into(), team: Some(self.team.clone()) }
    }

    /// A run in a new session.
    pub fn run(&self, input: impl Into<Content>) -> RunBuilder {
        self.session(SessionId::random()).run(input)
    }

    /// The tools that the agent may use now, apart from its workers. This connects to its MCP servers.
    pub async fn tools(&self) -> Result<Vec<Tool>, Error> {
        let tools = all_tools(&AgentScope::lead(self.team.clone()), &**self.node).await;
        tools.map_err(|failure| DefinitionError { agent: self.name().to_owned(), problem: failure.message }.into())
    }
}
