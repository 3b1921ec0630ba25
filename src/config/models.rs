//! Models, on the presets and the file's own providers.

use std::collections::HashSet;
use std::sync::Arc;

use super::names::provider_of;
use super::tables::AgentTable;
use super::{Config, ConfigError, LoadPurpose};
use crate::journal::Event;
use crate::model::{Catalog, Fallback, Model, Provider, ProviderConfig};
use crate::replay::Recording;
use crate::types::secret::expand::expand;

/// Stands for an address or a header of a provider that is sent nothing.
const NOWHERE: &str = "http://localhost";

impl Config {
    /// The same config, to build the agents that [replay](crate::replay) `recording`. They need no keys.
    #[must_use]
    pub fn for_replay(&self, recording: &Recording) -> Self {
        let (mut on_default, mut model, mut any_model) = (HashSet::new(), None, None);
        for entry in recording.entries() {
            if let Event::RunStarted { request, .. } = &entry.event {
                let is_named = self.agent_table(&request.agent).is_ok_and(|table| table.model.is_some());
                on_default.remove(&entry.member);
                on_default.extend((!is_named && request.options.model.is_none()).then_some(entry.member));
            }
            if let Event::ManifestRecorded { manifest } = &entry.event {
                any_model.get_or_insert(&manifest.model);
                model = model.or(on_default.contains(&entry.member).then_some(&manifest.model));
            }
        }
        Self { loaded: self.loaded.clone(), purpose: LoadPurpose::Replay { model: model.or(any_model).cloned() } }
    }

    /// The same config, to build agents that are [checked](crate::Runtime::check) or described, but never run. They need
    /// no keys.
    #[must_use]
    pub fn without_keys(&self) -> Self {
        Self { loaded: self.loaded.clone(), purpose: LoadPurpose::Inspection }
    }

    pub(super) fn needs_keys(&self) -> bool {
        matches!(self.purpose, LoadPurpose::Work)
    }

    /// The model named `provider:model`, or the default model of `provider`, with its key from the environment.
    pub fn model(&self, name: &str) -> Result<Arc<dyn Model>, ConfigError> {
        let (provider, model) = self.provider_and_model(name)?;
        Ok(Arc::new(provider.model(model)?))
    }

    /// The model of that agent, with its fallbacks. An agent that names none gets the first provider whose key is set.
    pub fn agent_model(&self, agent: &str) -> Result<Arc<dyn Model>, ConfigError> {
        let AgentTable { model, fallback, .. } = self.agent_table(agent)?;
        let name = model.clone().or_else(|| self.default_model());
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
        for (other, table) in &self.loaded.tables.providers {
            let mut table = table.clone();
            let texts = table.base_url.iter_mut().chain(table.headers.values_mut());
            for text in texts.filter(|_| other == provider) {
                let filled = expand(text).or_else(|error| if self.needs_keys() { Err(error) } else { expand(NOWHERE) });
                let filled = filled.map_err(|error| ConfigError::invalid(format!("providers.{other}"), error))?;
                let mut kept = self.loaded.secrets.lock();
                for secret in filled.secrets {
                    if kept.iter().all(|known| known.expose() != secret.expose()) {
                        kept.push(secret);
                    }
                }
                *text = filled.text;
            }
            catalog.set(other, table);
        }
        let known = catalog.providers().find(|(known, _)| *known == provider);
        if let Some((_, config)) = known.filter(|_| !self.needs_keys()) {
            // Nothing will be sent, so a cloud needs no region or project either.
            let base_url = config.cloud.map(|_| NOWHERE.into());
            catalog.set(provider, ProviderConfig { key_optional: Some(true), base_url, ..ProviderConfig::default() });
        }
        Ok((catalog.provider(provider)?, name.trim().split_once(':').map_or("", |(_, model)| model)))
    }

    fn default_model(&self) -> Option<String> {
        if let LoadPurpose::Replay { model: Some(model) } = &self.purpose {
            return Some(model.to_string());
        }
        let mut catalog = Catalog::default();
        self.loaded.tables.providers.iter().for_each(|(name, table)| catalog.set(name, table.clone()));
        let any = matches!(self.purpose, LoadPurpose::Inspection).then_some("anthropic");
        catalog.first_with_key().or(any).map(str::to_owned)
    }
}
