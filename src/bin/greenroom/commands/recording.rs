//! `export`, `fork` and `replay`, which call no model.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use greenroom::SessionId;
use greenroom::journal::Event;
use greenroom::replay::Recording;

use crate::context::Context;
use crate::exit::{Exit, UsageError};
use crate::terminal::{self, counted, shell_word};

/// Where a journal is read from.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(super) struct Source {
    /// The session.
    pub(super) session: Option<String>,
    /// A file made by `export`, in place of a session.
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Source {
    pub(super) async fn read(&self, context: &Context) -> Result<Recording> {
        if let Some(path) = &self.file {
            return Ok(Recording::open(path).map_err(|error| UsageError(error.to_string()))?);
        }
        Ok(Recording::of(&context.session(self.session.as_deref().unwrap_or_default()).await?).await?)
    }
}

#[derive(clap::Args)]
pub(super) struct Export {
    /// The session.
    session: String,
    /// The file to write, in place of standard output.
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Export {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let recording = Recording::of(&context.session(&self.session).await?).await?;
        match &self.output {
            Some(path) => recording.save(path).with_context(|| format!("cannot write {}", path.display()))?,
            None => match recording.write(io::stdout().lock()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                result => result?,
            },
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct Fork {
    /// The session to branch from. It is left as it is.
    #[arg(value_name = "SESSION")]
    from: String,
    /// How many replies to keep, with their results. `show` numbers them as turns.
    #[arg(long, value_name = "TURN")]
    at: usize,
    /// The new session's id, which is printed. By default it is random.
    #[arg(long, value_name = "NEW")]
    session: Option<String>,
}

impl Fork {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let new_id = self.session.map_or_else(SessionId::random, SessionId::from);
        let fork = context.session(&self.from).await?.fork(self.at, new_id).await?;
        terminal::print(fork.id().as_str())?;
        terminal::hint(&format!("Carry on with `greenroom run --session {} PROMPT`.", shell_word(fork.id().as_str())));
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct Replay {
    #[command(flatten)]
    source: Source,
}

impl Replay {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let recording = self.source.read(context).await?;
        // Each root agent, with the model that was chosen in place of its own, unless some run used its own.
        let mut roots = BTreeMap::new();
        for entry in recording.entries() {
            if let Event::RunStarted { request, parent_call: None } = &entry.event {
                let chosen = request.options.model.as_deref();
                roots.entry(&*request.agent).or_insert(chosen).take_if(|_| chosen.is_none());
            }
        }
        ensure!(!roots.is_empty(), UsageError("the session has had no run, so there is nothing to replay".to_owned()));
        let (runtime, config) = (context.runtime().await?, context.config.for_replay(&recording));
        // An agent that has left the config is a difference, which the replay names.
        for name in config.agent_names().filter(|name| roots.contains_key(name)) {
            let model = roots[name].map_or_else(|| config.model_of(name), |chosen| config.model(chosen))?;
            runtime.spawn(config.agent_with_model(name, model).await?).await?;
        }
        if let Err(difference) = recording.replay_on(runtime).await {
            terminal::print(&difference.to_string())?;
            return Ok(Exit::Failed);
        }
        let turns = recording.entries().iter().filter(|entry| entry.event == Event::TurnStarted).count();
        terminal::print(&format!("No difference in {}.", counted(turns, "turn")))?;
        Ok(Exit::Done)
    }
}
