//! The agents and models that a runtime knows by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::DashMap;
use itertools::Itertools;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::agent::Team;
use crate::model::Model;
use crate::tool::ConnectionStatus;
use crate::{BoxError, Secret};

/// What a live runtime says of itself to the others on its store.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeInfo {
    /// Its version of greenroom.
    pub version: String,
    /// The agents that it has spawned.
    pub agents: BTreeMap<Arc<str>, AgentInfo>,
    /// Those agents' connections, such as those to MCP servers, when it last reported.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub connections: Vec<ConnectionStatus>,
}

/// What is known of an agent in another process.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct AgentInfo {
    /// Whether its instances are [shared](crate::Agent::shared).
    pub shared: bool,
}

#[derive(Default)]
pub(crate) struct Registry {
    teams: RwLock<BTreeMap<Arc<str>, Arc<Team>>>,
    models: DashMap<Arc<str>, Arc<dyn Model>>,
}

impl Registry {
    /// Adds `team` unless its name is taken. Gives the team that had the name.
    pub(crate) fn add(&self, team: Arc<Team>) -> Option<Arc<Team>> {
        let mut teams = self.teams.write();
        let known = teams.get(team.lead().name()).cloned();
        teams.entry(team.lead().0.name.clone()).or_insert(team);
        known
    }

    pub(crate) fn replace(&self, team: Arc<Team>) {
        self.teams.write().insert(team.lead().0.name.clone(), team);
    }

    pub(crate) fn remove(&self, name: &str) -> bool {
        self.teams.write().remove(name).is_some()
    }

    pub(crate) fn describe(&self) -> NodeInfo {
        let agents = self
            .teams
            .read()
            .iter()
            .map(|(name, team)| (name.clone(), AgentInfo { shared: team.lead().0.is_shared }))
            .collect();
        let teams = self.teams();
        let toolsets = teams.iter().flat_map(|team| team.definitions()).flat_map(|agent| &agent.toolsets);
        let connections = toolsets.filter_map(|toolset| toolset.connection()).unique_by(|status| status.name.clone());
        let masked = |status: ConnectionStatus| ConnectionStatus {
            reason: status.reason.as_deref().map(|reason| Secret::mask(reason).into_owned()),
            ..status
        };
        NodeInfo {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            agents,
            connections: connections.map(masked).collect(),
        }
    }

    pub(crate) fn team(&self, name: &str) -> Option<Arc<Team>> {
        self.teams.read().get(name).cloned()
    }

    pub(crate) fn teams(&self) -> Vec<Arc<Team>> {
        self.teams.read().values().cloned().collect()
    }

    pub(crate) fn knows(&self, agent: &str) -> bool {
        self.teams.read().contains_key(agent)
    }

    pub(crate) fn names(&self) -> Vec<Arc<str>> {
        self.teams.read().keys().cloned().collect()
    }

    /// The model of that name. It is kept, so that its runs share connections and a limiter.
    pub(crate) fn model(
        &self,
        name: &Arc<str>,
        find: impl FnOnce(&str) -> Result<Arc<dyn Model>, BoxError>,
    ) -> Result<Arc<dyn Model>, BoxError> {
        Ok(self.models.entry(name.clone()).or_try_insert_with(|| find(name))?.clone())
    }
}
