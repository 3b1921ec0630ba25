//! `run`, and the choices that it shares with `chat`.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use greenroom::{AgentHandle, Content, Error, Instance, Media, RunBuilder, Session, SessionId};

use crate::context::Context;
use crate::exit::{Exit, UsageError};
use crate::follow::RunFollower;
use crate::format::Format;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Run {
    /// What the agent should do, or - to read that from standard input.
    prompt: String,
    #[command(flatten)]
    options: RunOptions,
    /// An image or PDF to send with the prompt. May be repeated.
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Run {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let text = if self.prompt == "-" { read_stdin()? } else { self.prompt };
        let media = self.attach.iter().map(Media::from_path).collect::<Result<_, _>>()?;
        let (agent, session) = self.options.open(context).await?;
        let run = self.options.run(&agent, &session, Content::new(text, media));
        RunFollower::of(context, run.start(), self.format).await?.finish_with_exit_code().await
    }
}

fn read_stdin() -> Result<String> {
    let advice = |error: &io::Error| match error.kind() {
        io::ErrorKind::FileTooLarge => "; have a tool read it in parts",
        io::ErrorKind::InvalidData => ", or send an image or PDF with --attach",
        _ => "",
    };
    let prompt = greenroom::text::read(io::stdin(), terminal::LONGEST_INPUT_MIB);
    Ok(prompt.map_err(|error| UsageError(format!("cannot read the prompt: {error}{}", advice(&error))))?)
}

#[derive(clap::Args)]
pub(super) struct RunOptions {
    /// The agent. By default it is the session's, or else the config's default.
    #[arg(long, short, value_name = "NAME")]
    agent: Option<String>,
    /// A model in place of the agent's own. Its workers keep theirs.
    #[arg(long, short, value_name = "PROVIDER:MODEL")]
    model: Option<String>,
    /// The session to continue or create. By default it is a new one.
    #[arg(long, short, value_name = "ID")]
    session: Option<String>,
    /// In place of a session: the agent's instance of this name, which other agents reach as AGENT/NAME.
    #[arg(long, short, value_name = "NAME", conflicts_with = "session")]
    instance: Option<String>,
    /// The person that the run works for, whose memories it sees.
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Approve every call, except the repeat of a write whose outcome is unknown.
    #[arg(long, short)]
    yes: bool,
}

impl RunOptions {
    /// Spawns the agent, and gives its session.
    pub(super) async fn open(&self, context: &Context) -> Result<(AgentHandle, Session)> {
        let name = match (&self.agent, self.agent_of_session(context).await?) {
            (Some(name), _) => name.clone(),
            (None, Some(name)) => name,
            (None, None) => context.config.default_agent()?.to_owned(),
        };
        let agent = context.spawn(&name, self.model.as_deref()).await?;
        let session = match self.instance_of(&agent) {
            Some(instance) => instance.session(),
            None => agent.session(self.session.as_ref().map_or_else(SessionId::random, SessionId::from)),
        };
        Ok((agent, session))
    }

    fn instance_of(&self, agent: &AgentHandle) -> Option<Instance> {
        Some(self.user.as_deref().into_iter().fold(agent.instance(self.instance.as_deref()?), Instance::for_user))
    }

    async fn agent_of_session(&self, context: &Context) -> Result<Option<String>> {
        let Some(id) = &self.session else { return Ok(None) };
        SessionId::from(id).check().map_err(Error::from)?;
        match context.runtime().await?.session(id).head().await {
            Ok(head) => Ok(Some(head.summary.agent.to_string())),
            Err(Error::UnknownSession(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn run(&self, agent: &AgentHandle, session: &Session, input: Content) -> RunBuilder {
        // Only its address makes an instance.
        let run = match self.instance_of(agent).filter(|instance| instance.session().id() == session.id()) {
            Some(instance) => input.media.into_iter().fold(instance.ask(&*input.text), RunBuilder::attach),
            None => session.run(input),
        };
        let run = self.model.as_deref().into_iter().fold(run, RunBuilder::model);
        let run = self.user.as_deref().into_iter().fold(run, RunBuilder::user);
        if self.yes { run.approve_all() } else { run }
    }
}
