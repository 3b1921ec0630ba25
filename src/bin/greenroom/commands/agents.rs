//! `agents`, `schedules` and `check`, which call no model and need no key.

use anyhow::Result;
use greenroom::view::{ScheduleSummary, SessionSummary};
use greenroom::{AgentSummary, Timestamp};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::format::Format;
use crate::terminal::{self, counted, one_line, report};

#[derive(clap::Args)]
pub(super) struct Agents {
    /// The most instances to list of each agent.
    #[arg(long, short = 'n', default_value_t = 20, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    format: Format,
}

impl Agents {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let mut agents = Vec::new();
        for agent in context.definitions().await? {
            agents.push(context.runtime().await?.agent_summary(agent, self.limit).await?);
        }
        if self.format.json {
            return terminal::print_json(&json!({ "default": context.config.default_agent().ok(), "agents": agents }));
        }
        terminal::print_table(["AGENT", "MODEL", "CONTACTS", "DESCRIPTION"], agents.iter().map(agent_row))?;
        let instances: Vec<_> = agents.iter().flat_map(|agent| &agent.instances).map(instance_row).collect();
        if !instances.is_empty() {
            terminal::print("")?;
            terminal::print_table(["INSTANCE", "USER", "SESSION", "STATUS", "QUEUED", "WAITS FOR"], instances)?;
        }
        if agents.iter().any(|agent| agent.more_instances) {
            terminal::hint("There are more instances; raise --limit to see them.");
        }
        Ok(())
    }
}

fn agent_row(AgentSummary { name, model, contacts, description, .. }: &AgentSummary) -> [String; 4] {
    [name.clone(), model.clone().unwrap_or_default(), contacts.join(", "), one_line(description, 60)]
}

fn instance_row(summary: &SessionSummary) -> [String; 6] {
    let SessionSummary { agent, instance, user, session, status, queued, .. } = summary;
    let address = format!("{agent}/{}", instance.as_deref().unwrap_or_default());
    let user = user.as_deref().unwrap_or_default().to_owned();
    [address, user, session.to_string(), status.to_string(), queued.to_string(), report::awaited(summary).join(", ")]
}

#[derive(clap::Args)]
pub(super) struct Schedules {
    #[command(flatten)]
    format: Format,
}

impl Schedules {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let stored = context.runtime().await?.schedules(None).await?;
        let schedules: Vec<_> = stored.into_iter().map(ScheduleSummary::from).collect();
        if self.format.json {
            terminal::print_json(&json!({ "schedules": schedules }))?;
        } else if schedules.is_empty() {
            terminal::note("No schedule is set.");
        } else {
            terminal::print_table(["NAME", "TO", "WHEN", "NEXT", "LAST", "INPUT"], schedules.iter().map(schedule_row))?;
        }
        for name in context.config.schedule_names().filter(|name| schedules.iter().all(|set| *set.name != **name)) {
            terminal::note(&format!("The config's schedule {name} is set when `greenroom serve` starts."));
        }
        Ok(())
    }
}

fn schedule_row(schedule: &ScheduleSummary) -> [String; 6] {
    let ScheduleSummary { name, agent, instance, every, cron, timezone, next, last, input, .. } = schedule;
    let every = every.as_ref().map(|every| format!("every {every}"));
    let when = [&every, cron, timezone].into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" ");
    let time = |time: &Option<Timestamp>| time.map_or("never".to_owned(), |time| time.to_string());
    let to = format!("{agent}/{}", instance.as_deref().unwrap_or_default());
    [name.to_string(), to, when, time(next), time(last), one_line(input, 40)]
}

#[derive(clap::Args)]
pub(super) struct Check {
    #[command(flatten)]
    format: Format,
}

impl Check {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let stranded = context.runtime().await?.check(context.definitions().await?).await?;
        if self.format.json {
            terminal::print_json(&json!({ "stranded": stranded }))?;
        } else if stranded.is_empty() {
            terminal::print("These agents can carry on every unfinished run.")?;
        } else {
            stranded.iter().try_for_each(|run| terminal::print(&format!("{}: {}", run.session, run.problem)))?;
            terminal::note(&format!("{} could not go on with this config.", counted(stranded.len(), "session")));
        }
        Ok(if stranded.is_empty() { Exit::Done } else { Exit::Failed })
    }
}
