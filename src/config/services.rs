//! Other services that runs talk to: remote agents and webhooks.

use super::tables::{RemoteAgentTable, WebhookTable};
use super::{Config, ConfigError, LoadPurpose};
use crate::a2a::RemoteAgent;
use crate::tool::{Effect, IntoTool};
use crate::types::secret::expand::expand;
use crate::{BoxError, Tool, Webhook};

impl Config {
    /// The tool for the remote agent of that name, if there is one.
    pub(super) fn remote_agent(&self, name: &str) -> Result<Option<Tool>, ConfigError> {
        let Some(table) = self.loaded.tables.remote_agents.get(name) else { return Ok(None) };
        let invalid = |error| ConfigError::invalid(format_args!("remote_agents.{name}"), error);
        let tool = match remote_agent(name, table) {
            Ok(agent) => agent.into_tool(),
            Err(error) if matches!(self.purpose, LoadPurpose::Work) => return Err(invalid(error)),
            // It is only looked at or replayed, so its address and its key need not be set.
            Err(_) => {
                described(RemoteAgent::new(name, "https://unset.invalid").map_err(|it| invalid(it.into()))?, table)
                    .into_tool()
            }
        };
        Ok(Some(tool.effect(table.effect.unwrap_or(Effect::Write))))
    }

    /// Every webhook. One whose variables are not set still has its notices stored, for a process that can send them.
    pub(super) fn webhooks(&self) -> impl Iterator<Item = Webhook> {
        self.loaded.tables.webhooks.iter().map(|(name, table)| {
            let webhook = webhook(name, table).unwrap_or_else(|error| {
                let error = error.to_string();
                Webhook::from_fn(name.as_str(), move |_| std::future::ready(Err(error.as_str().into())))
            });
            table.events.clone().into_iter().fold(webhook, Webhook::events)
        })
    }

    /// Fails if a webhook could not be called.
    pub fn check_webhooks(&self) -> Result<(), ConfigError> {
        self.loaded.tables.webhooks.iter().try_for_each(|(name, table)| {
            webhook(name, table).map(drop).map_err(|error| ConfigError::invalid(format_args!("webhooks.{name}"), error))
        })
    }
}

fn remote_agent(name: &str, table: &RemoteAgentTable) -> Result<RemoteAgent, BoxError> {
    let url = expand(&table.url)?.text;
    let mut agent =
        if table.allow_http { RemoteAgent::allowing_http(name, &url) } else { RemoteAgent::new(name, &url) }?;
    for (header, value) in &table.headers {
        agent = agent.header(header, &expand(value)?.text)?;
    }
    Ok(described(table.timeout.iter().fold(agent, |agent, time| agent.timeout(time.0)), table))
}

fn described(agent: RemoteAgent, table: &RemoteAgentTable) -> RemoteAgent {
    table.description.iter().fold(agent, RemoteAgent::description)
}

fn webhook(name: &str, table: &WebhookTable) -> Result<Webhook, BoxError> {
    let (url, variable) = (expand(&table.url)?.text, &table.secret_env);
    let secret = std::env::var(variable).map_err(|_| format!("set {variable} to its secret"))?;
    Ok(if table.allow_http { Webhook::allowing_http(name, &url, secret) } else { Webhook::new(name, &url, secret) }?)
}
