//! `eval`, and `case`, which makes a session into input for it.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use greenroom::eval::{Case, Eval, EvalReport, TrialStatus, read_cases};
use greenroom::text::printable_json;
use greenroom::{Agent, AgentHandle, Cost, RunId};

use crate::context::Context;
use crate::exit::{Exit, UsageError};
use crate::terminal::{self, counted};

const BAR_WIDTH: usize = 30;

#[derive(clap::Args)]
pub(super) struct Evaluate {
    /// The cases, as JSON Lines or CSV.
    file: PathBuf,
    /// An agent to measure. Repeat it to compare others with the first. By default it is the config's default.
    #[arg(long, short, value_name = "NAME")]
    agent: Vec<String>,
    /// How often to try each case. By default it is once, or as often as is stored under --name.
    #[arg(long, value_name = "N")]
    repeat: Option<usize>,
    /// The name to store the trials under. Those already stored under it are not run again. By default it is a new one.
    #[arg(long, value_name = "ID")]
    name: Option<String>,
    /// Compare each agent with its trials in this stored eval.
    #[arg(long, value_name = "ID")]
    baseline: Option<String>,
    /// Run no agent, and grade the stored trials by the file's checks.
    #[arg(long, requires = "name")]
    grade_only: bool,
    /// The model that grades by rubrics. By default it is the first agent's.
    #[arg(long, env = "GREENROOM_JUDGE_MODEL", value_name = "PROVIDER:MODEL")]
    judge: Option<String>,
    /// How many trials may be under way at once.
    #[arg(long, value_name = "N", default_value_t = 4)]
    concurrency: usize,
    /// Start no trial once this command has spent this many dollars.
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<Cost>,
    /// Start no trial once this command has used this many tokens.
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// Make real writes, send real messages and approve every call. Otherwise the model gets stand-in results.
    #[arg(long, short)]
    yes: bool,
    /// Print the results as JSON.
    #[arg(long)]
    json: bool,
    /// Also write the results to this file, as JUnit XML.
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

fn dollars(text: &str) -> Result<Cost, &'static str> {
    text.parse().ok().filter(|usd: &f64| (0.0..1e9).contains(usd)).map(Cost::usd).ok_or("give an amount such as 2.50")
}

impl Evaluate {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let cases = read_cases(&self.file).map_err(|error| UsageError(error.to_string()))?;
        let name = self.name.clone().unwrap_or_else(|| RunId::random().to_string());
        let default = self.agent.is_empty().then(|| context.config.default_agent()).transpose()?;
        let agents: Vec<_> = self.agent.iter().map(String::as_str).chain(default).collect();

        let has_rubrics = cases.iter().any(|case| case.rubric().is_some());
        let mut eval = Eval::new(&*name, cases).concurrency(self.concurrency).on_progress(show_bar);
        for agent in &agents {
            eval = eval.agent(&self.spawn(context, agent).await?);
        }
        if has_rubrics {
            let own = || context.config.agent_model(agents[0]);
            let model = self.judge.as_ref().map_or_else(own, |model| context.config.model(model))?;
            eval = eval.judge(&context.runtime().await?.spawn(Agent::new("eval-judge", model)).await?);
        }
        eval = self.baseline.as_deref().into_iter().fold(eval, Eval::baseline);
        eval = self.repeat.into_iter().fold(eval, Eval::repeat);
        eval = self.max_cost.into_iter().fold(eval, Eval::max_cost);
        eval = self.max_tokens.into_iter().fold(eval, Eval::max_tokens);
        eval = if self.yes { eval.allow_writes() } else { eval };
        eval = if self.grade_only { eval.grade_only() } else { eval };

        if self.name.is_none() {
            terminal::hint(&format!("To carry this eval on or grade it again, add `--name {name}`."));
        }
        let report = eval.run().await?;
        self.print(context, &report)?;
        Ok(if report.passed() { Exit::Done } else { Exit::Failed })
    }

    async fn spawn(&self, context: &Context, name: &str) -> Result<AgentHandle> {
        if !self.grade_only {
            return context.spawn(name, None).await;
        }
        Ok(context.runtime().await?.spawn(context.config.without_keys().agent(name).await?).await?)
    }

    fn print(&self, context: &Context, report: &EvalReport) -> Result<()> {
        match self.json {
            true => terminal::print_json(report)?,
            false => terminal::print(report.to_string().trim_end())?,
        }
        if let Some(path) = &self.junit {
            let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            let written = folder.and_then(|()| std::fs::write(path, report.junit()));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let trials = || report.cases.iter().flat_map(|case| &case.trials).filter(|trial| trial.eval == report.name);
        let stored = trials().filter(|trial| trial.was_stored).count();
        if stored > 0 && !self.grade_only {
            let stored = counted(stored, "trial");
            terminal::note(&format!("{stored} came from the store. After changing an agent, use a new --name."));
        }
        if report.agents.iter().any(|score| score.not_run > 0) && !self.grade_only {
            terminal::note("The budget is spent. Run the eval again under the same name to go on.");
        }
        if let Some(trial) = trials().find(|trial| trial.status == TrialStatus::Failed) {
            let session = trial.session.in_tenant(context.tenant()).shell_words();
            terminal::hint(&format!("To see what happened in a trial: `greenroom show {session}`"));
        }
        Ok(())
    }
}

fn show_bar(done: usize, total: usize) {
    let filled = BAR_WIDTH * done / total.max(1);
    terminal::status(&format!("[{:BAR_WIDTH$}] {done} of {}", "#".repeat(filled), counted(total, "trial")));
}

#[derive(clap::Args)]
pub(super) struct MakeCase {
    /// The session.
    session: String,
    /// Take the session as it was after this many replies. `show` numbers them as turns.
    #[arg(long, value_name = "TURN")]
    at: Option<usize>,
}

impl MakeCase {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let session = context.session(&self.session).await?;
        let case = match self.at {
            Some(turn) => Case::of_turn(&session, turn).await?,
            None => Case::of(&session).await?,
        };
        terminal::print(&printable_json(&serde_json::to_string(&case.name(self.session))?))
    }
}
