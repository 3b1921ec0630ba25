//! The agents and models that a runtime knows by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::RwLock;

use crate::BoxError;
use crate::agent::Team;
use crate::model::Model;

#[derive(Default)]
pub(crate) struct Registry {
    teams: RwLock<BTreeMap<Arc<str>, Arc<Team>>>,
    models: DashMap<Arc<str>, Arc<dyn Model>>,
}

impl Registry {
    pub(crate) fn add(&self, team: Arc<Team>) {
        self.teams.write().insert(team.lead().0.name.clone(), team);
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
