//! Models, on the presets and the file's own providers.

use std::sync::Arc;

use super::check::provider_of;
use super::tables::AgentTable;
use super::{Config, ConfigError};
use crate::expand::expand;
use crate::model::{Catalog, Fallback, Model, Provider, ProviderConfig};

/// Whether a provider whose key is not set is a mistake.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Keys {
    Required,
    Optional,
}

impl Config {
    /// The same config, whose models need no key. It builds agents for a [replay](crate::replay), which asks none.
    #[must_use]
    pub fn without_keys(&self) -> Self {
        Self(self.0.clone(), Keys::Optional)
    }

    /// The model named `provider:model`, or the default model of `provider`, with its key from the environment.
    pub fn model(&self, name: &str) -> Result<Arc<dyn Model>, ConfigError> {
        let (provider, model) = self.provider_and_model(name)?;
        Ok(Arc::new(provider.model(model)?))
    }

    /// The model of that agent, with its fallbacks. An agent that names none gets the first provider whose key is set.
    pub fn model_of(&self, agent: &str) -> Result<Arc<dyn Model>, ConfigError> {
        let AgentTable { model, fallback, .. } = self.agent_table(agent)?;
        let name = model.clone().or_else(|| self.first_provider_with_key());
        let first = self.model(&name.ok_or_else(|| ConfigError::NoModel { agent: agent.to_owned() })?)?;
        if fallback.is_empty() {
            return Ok(first);
        }
        let others = fallback.iter().map(|name| self.model(name)).collect::<Result<Vec<_>, _>>()?;
        Ok(Arc::new(others.into_iter().fold(Fallback::new(first), Fallback::or)))
    }

    /// Variables are filled in for this provider alone, so that one that is not in use needs none of its own.
    pub(super) fn provider_and_model<'a>(&self, name: &'a str) -> Result<(Provider, &'a str), ConfigError> {
        let (provider, mut catalog) = (provider_of(name), Catalog::default());
        for (other, table) in &self.0.tables.providers {
            let mut table = table.clone();
            let texts = table.base_url.iter_mut().chain(table.headers.values_mut());
            for text in texts.filter(|_| other == provider) {
                let filled = expand(text).map_err(|error| ConfigError::invalid(format!("providers.{other}"), error))?;
                let mut kept = self.0.secrets.lock();
                for secret in filled.secrets {
                    if kept.iter().all(|known| known.expose() != secret.expose()) {
                        kept.push(secret);
                    }
                }
                *text = filled.text;
            }
            catalog.set(other, table);
        }
        if self.1 == Keys::Optional && catalog.providers().any(|(known, _)| known == provider) {
            catalog.set(provider, ProviderConfig { key_optional: Some(true), ..ProviderConfig::default() });
        }
        Ok((catalog.provider(provider)?, name.trim().split_once(':').map_or("", |(_, model)| model)))
    }

    fn first_provider_with_key(&self) -> Option<String> {
        let mut catalog = Catalog::default();
        self.0.tables.providers.iter().for_each(|(name, table)| catalog.set(name, table.clone()));
        catalog.first_with_key().map(str::to_owned)
    }
}
