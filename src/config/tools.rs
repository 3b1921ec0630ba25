//! Tools by name: the built-in ones, and programs.

use serde_json::{Value, json};

use super::names::{WEB_FETCH, WEB_SEARCH, waiting_tools};
use super::tables::OwnToolTable;
use super::values::Argv;
use super::{Config, ConfigError};
use crate::Tool;
use crate::process::Command;
use crate::tool::IntoTool;
use crate::toolbox::{WebFetch, WebSearch, Workspace};
use crate::types::secret::expand::expand;

/// Whether the tool works on the project's files, so that the project's notes concern its agent.
pub(super) fn works_on_files(name: &str) -> bool {
    name != "run_sql" && Workspace::TOOL_NAMES.contains(&name)
}

impl Config {
    pub(super) fn tool(&self, name: &str) -> Result<Tool, ConfigError> {
        let tables = &self.loaded.tables;
        match (name, tables.tools.get(name)) {
            (_, Some(table)) => self.own_tool(name, table),
            (WEB_FETCH, _) => Ok(tables.web.allow.iter().fold(WebFetch::new(), WebFetch::allow).into_tool()),
            (WEB_SEARCH, _) => self.web_search(),
            _ => (self.workspace().tool(name).or_else(|| waiting_tools().into_iter().find(|tool| tool.name() == name)))
                .ok_or_else(|| ConfigError::invalid("tools", format!("no tool `{name}`"))),
        }
    }

    pub(super) fn command(&self, argv: &Argv) -> Command {
        argv.command(self.folder(), self.workspace().root())
    }

    fn own_tool(&self, name: &str, table: &OwnToolTable) -> Result<Tool, ConfigError> {
        let no_parameters = || json!({ "type": "object", "properties": {} });
        let parameters = table.parameters.clone().map_or_else(no_parameters, Value::Object);
        let tool = match &table.command {
            Some(argv) => {
                let tool = self.program(name, argv, table)?.into_tool(name, &table.description, parameters);
                tool.effect(table.effect.unwrap_or_default())
            }
            None => Tool::deferred(name, &table.description, parameters),
        };
        let tool = table.approval_timeout.iter().fold(tool, |tool, time| tool.approval_timeout(time.0));
        let tool = table.approvers.clone().into_iter().fold(tool, Tool::approvers);
        let tool = table.stand_in.clone().into_iter().fold(tool, Tool::stand_in);
        Ok(if table.approval { tool.needs_approval() } else { tool })
    }

    fn program(&self, name: &str, argv: &Argv, table: &OwnToolTable) -> Result<Command, ConfigError> {
        let mut command = self.command(argv);
        for (variable, value) in table.env.iter().filter(|_| self.needs_keys()) {
            let invalid = |error| ConfigError::invalid(format_args!("tools.{name}.env.{variable}"), error);
            command = command.env(variable, expand(value).map_err(invalid)?.into_setting(variable));
        }
        Ok(table.timeout.iter().fold(command, |command, time| command.timeout(time.0)))
    }

    fn web_search(&self) -> Result<Tool, ConfigError> {
        let web = &self.loaded.tables.web;
        let invalid = |reason| ConfigError::invalid("web.search_key_env", reason);
        let variable = match (&web.search_key_env, &web.search_url) {
            (Some(variable), _) => variable,
            (None, None) => "TAVILY_API_KEY",
            (None, Some(_)) => return Err(invalid("name the variable whose key may go to `search_url`".to_owned())),
        };
        let key = std::env::var(variable).ok().filter(|key| !key.trim().is_empty());
        let key = if self.needs_keys() { key } else { Some(String::new()) };
        let key = key.ok_or_else(|| invalid(format!("`{WEB_SEARCH}` has no key: set {variable}")))?;
        Ok(web.search_url.iter().fold(WebSearch::tavily(key.trim()), WebSearch::base_url).into_tool())
    }
}
