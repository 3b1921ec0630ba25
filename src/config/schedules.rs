//! The schedules that the file declares.

use serde_json::Value;

use super::tables::{RootTable, ScheduleTable};
use super::{Config, ConfigError};
use crate::text::answer_text;
use crate::tool::Schema;
use crate::types::session_id::check_name;
use crate::{BoxError, Error, Every, Instance, Runtime, SessionId};

impl Config {
    /// The names of the file's schedules, in order.
    pub fn schedule_names(&self) -> impl Iterator<Item = &str> {
        self.loaded.tables.schedules.keys().map(String::as_str)
    }

    /// [Declares](Runtime::declare_schedules) the file's schedules, and so removes those that it no longer has. Their
    /// agents must have been spawned on `runtime`.
    pub async fn declare_schedules(&self, runtime: &Runtime) -> Result<(), Error> {
        let mut schedules = Vec::new();
        for (name, table) in &self.loaded.tables.schedules {
            let agent = runtime.agent(&table.agent).ok_or_else(|| Error::UnknownAgent(table.agent.clone()))?;
            let instance = table.user.as_deref().into_iter().fold(agent.instance(table.instance()), Instance::for_user);
            schedules.push((name.as_str(), instance, table.every()?, &table.input));
        }
        runtime.declare_schedules(schedules).await
    }
}

impl ScheduleTable {
    fn instance(&self) -> &str {
        self.instance.as_deref().unwrap_or(Instance::MAIN)
    }

    fn every(&self) -> Result<Every, Error> {
        Ok(Every::either(self.every.map(|every| every.0), self.cron.clone(), self.timezone.clone())?)
    }

    /// Finds at once what would otherwise keep a server from starting.
    pub(super) fn check(&self, name: &str, tables: &RootTable) -> Result<(), ConfigError> {
        let check = || -> Result<(), BoxError> {
            check_name(name, "schedule's name")?;
            SessionId::check_instance(&self.agent, self.instance())?;
            self.user.iter().try_for_each(|user| check_name(user, "user's name"))?;
            self.every()?;
            let input = answer_text(&self.input);
            if input.trim().is_empty() {
                return Err("its input is empty; say what the agent should do".into());
            }
            if let Some(schema) = tables.agents.get(&self.agent).and_then(|agent| agent.input_schema.clone()) {
                let read = Schema::compile(&Value::Object(schema))?.read(&input);
                read.map_err(|problem| format!("its input does not match the agent's schema: {problem}"))?;
            }
            Ok(())
        };
        check().map_err(|error| ConfigError::invalid(format_args!("schedules.{name}"), error))
    }
}
