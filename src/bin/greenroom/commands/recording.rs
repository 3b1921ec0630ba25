//! `export`, `fork` and `replay`, which call no model.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use futures::TryStreamExt;
use greenroom::journal::Event;
use greenroom::replay::Recording;
use greenroom::view::{self, Step, Trace};
use greenroom::{RunId, Session, SessionId};

use crate::context::Context;
use crate::exit::{Exit, UsageError};
use crate::terminal::{self, counted};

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

/// A journal to look at. A stored one is not loaded.
pub(super) enum Journal {
    Stored(Session),
    File(Recording),
}

impl Journal {
    pub(super) async fn trace(&self) -> Result<Trace> {
        match self {
            Self::Stored(session) => Ok(session.trace().await?),
            Self::File(recording) => Ok(Trace::of(recording.entries())),
        }
    }

    /// The whole input and output of a step.
    pub(super) async fn detail(&self, step: &Step) -> Result<String> {
        match self {
            Self::Stored(session) => Ok(view::detail(&session.step_entries(std::slice::from_ref(step)).await?, step)),
            Self::File(recording) => Ok(view::detail(recording.entries(), step)),
        }
    }
}

impl Source {
    pub(super) async fn open(&self, context: &Context) -> Result<Journal> {
        match &self.file {
            Some(path) => Ok(Journal::File(Recording::open(path).map_err(|error| UsageError(error.to_string()))?)),
            None => Ok(Journal::Stored(context.session(self.session.as_deref().unwrap_or_default()).await?)),
        }
    }

    async fn read(&self, context: &Context) -> Result<Recording> {
        match self.open(context).await? {
            Journal::Stored(session) => Ok(Recording::of(&session).await?),
            Journal::File(recording) => Ok(recording),
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Export {
    /// The session.
    session: String,
    /// Export only this run, with the conversation that it began from.
    #[arg(long, value_name = "RUN")]
    run: Option<RunId>,
    /// The file to write, in place of standard output.
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Export {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let session = context.session(&self.session).await?;
        let mut pieces = match self.run {
            Some(run) => Recording::of_run(&session, run).await?.into_stream(),
            None => Recording::stream(&session).await?,
        };
        let cannot_write =
            || format!("cannot write {}", self.output.as_deref().unwrap_or("the output".as_ref()).display());
        let mut output: Box<dyn Write> = match &self.output {
            Some(path) => Box::new(create_private(path).with_context(cannot_write)?),
            None => Box::new(io::stdout()),
        };
        while let Some(piece) = pieces.try_next().await? {
            match output.write_all(piece.as_bytes()).and_then(|()| output.flush()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                written => written.with_context(cannot_write)?,
            }
        }
        Ok(())
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(path)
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
        terminal::hint(&format!("Carry on with `greenroom run --session {} PROMPT`.", fork.id().shell_words()));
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
            let model = roots[name].map_or_else(|| config.agent_model(name), |chosen| config.model(chosen))?;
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
