//! MCP servers, from `[mcp.NAME]` tables and an `mcpServers` file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::ConfigError;
use super::tables::{McpTable, RootTable};
use crate::BoxError;
use crate::mcp::{McpEntry, McpError, McpFile, McpServer};
use crate::process::Command;
use crate::tool::{Host, Offer, Toolset};

/// A server that cannot be used, as for want of a variable, is an error only for the agents that name it.
pub(super) struct Servers(BTreeMap<String, Result<McpServer, McpError>>);

impl Servers {
    pub(super) fn new(tables: &RootTable, folder: &Path, workspace: &Path) -> Result<Self, ConfigError> {
        let mut servers = BTreeMap::new();
        if let Some(path) = &tables.mcp_servers {
            let file = McpFile::read(crate::util::fs::path::resolve(folder, path))?;
            servers.extend(file.servers.into_iter().map(|server| (server.name().to_owned(), Ok(server))));
            for error in file.skipped {
                let McpError::Invalid { server, .. } = &error else { return Err(error.into()) };
                servers.insert(server.clone(), Err(error));
            }
        }
        for (name, table) in &tables.mcp {
            let from_file = servers.remove(name).filter(|_| table.command.is_none() && table.url.is_none());
            if let Some(fault) = fault(table, from_file.is_some()) {
                return Err(ConfigError::invalid(format_args!("mcp.{name}"), fault));
            }
            let server = from_file.unwrap_or_else(|| entry(table, folder).server(name, workspace));
            servers.insert(name.clone(), server.and_then(|server| with_settings(server, table)));
        }
        Ok(Self(servers))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn get(&self, name: &str) -> Result<McpServer, ConfigError> {
        let server = self.0.get(name).ok_or_else(|| ConfigError::invalid("mcp", format!("no server `{name}`")))?;
        Ok(server.clone()?)
    }

    pub(super) fn usable(&self) -> impl Iterator<Item = &McpServer> {
        self.0.values().flatten()
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &Command> {
        self.usable().filter_map(McpServer::command)
    }
}

/// Stands for a server that cannot be used, and says why once its tools are asked for.
pub(super) struct UnusableServer(pub(super) String);

#[async_trait::async_trait]
impl Toolset for UnusableServer {
    async fn offer(&self, _: &dyn Host) -> Result<Arc<Offer>, BoxError> {
        Err(self.0.as_str().into())
    }
}

fn fault(table: &McpTable, is_in_file: bool) -> Option<&'static str> {
    match (&table.command, &table.url) {
        (None, None) if !is_in_file => Some("it needs a `command` or a `url`"),
        (Some(_), Some(_)) => Some("it has both a `command` and a `url`; remove one"),
        (None, _) if !table.env.is_empty() => Some("`env` is for a `command`, and there is none"),
        (_, None) if !table.headers.is_empty() || table.allow_http => {
            Some("`headers` and `allow_http` are for a `url`, and there is none")
        }
        _ => None,
    }
}

fn entry(table: &McpTable, folder: &Path) -> McpEntry {
    let mut entry = McpEntry::default();
    entry.command.extend(table.command.iter().flat_map(|argv| argv.words(folder)));
    entry.env.clone_from(&table.env);
    entry.url.clone_from(&table.url);
    entry.headers.clone_from(&table.headers);
    entry.allow_http = table.allow_http;
    entry
}

fn with_settings(server: McpServer, table: &McpTable) -> Result<McpServer, McpError> {
    let server = table.oauth.options(server.name())?.into_iter().fold(server, McpServer::oauth);
    let server = if table.resources { server.offer_resources() } else { server };
    let server = if table.trusted { server.trusted() } else { server };
    let server = table.timeout.iter().fold(server, |server, time| server.timeout(time.0));
    let server = table.startup_timeout.iter().fold(server, |server, time| server.startup_timeout(time.0));
    let server = table.max_tools.iter().fold(server, |server, most| server.max_tools(most.get()));
    server.check().map(|()| server)
}
