//! `chat`: a conversation in the terminal.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use greenroom::skill::Skills;
use greenroom::{
    AgentHandle, AnswerBuilder, Content, Error, Media, PendingKind, Report, RunId, Session, SessionId, Usage,
};

use super::run::RunOptions;
use crate::context::Context;
use crate::exit::{Exit, UsageError};
use crate::follow::RunFollower;
use crate::format::Format;
use crate::terminal::{self, Line, report};
use crate::{system, trust};

const HELP: &str = "\
/attach FILE  Send an image or PDF with the next message
/skills       List the skills
/skill NAME   Switch a skill on or off
/usage        Show what this chat has used
/resume       Carry on a run that waits, or that a provider fault ended
/cancel       Stop a run that waits
/new          Start a new session
/quit         Leave, as Ctrl-D does
End a line with \\ to go on in the next. Ctrl-C stops a run, and keeps the chat.";

/// How many runs are looked through for those that began unasked.
const RECENT_RUNS: usize = 20;

#[derive(clap::Args)]
pub(super) struct Chat {
    #[command(flatten)]
    options: RunOptions,
}

struct Conversation<'a> {
    context: &'a Context,
    options: &'a RunOptions,
    agent: AgentHandle,
    session: Session,
    attachments: Vec<Media>,
    /// By run, since a run that is carried on reports its whole usage again.
    usage: HashMap<RunId, Usage>,
    /// The runs whose ends have been shown, or that ended before the chat began.
    shown: HashSet<RunId>,
    latest: Option<RunFollower>,
}

impl Chat {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let (agent, session) = self.options.open(context).await?;
        let (attachments, usage, shown, latest) = Default::default();
        let mut chat =
            Conversation { context, options: &self.options, agent, session, attachments, usage, shown, latest };
        chat.greet();
        chat.unshown_runs().await?;
        let mut exit = chat.resume_if_unfinished().await?;
        while let Some(message) = read_message().await? {
            chat.show_background_runs().await?;
            let (command, argument) = split_command(&message);
            let outcome = match command {
                Some("quit" | "exit") => break,
                Some(command) => chat.run_command(command, argument).await,
                None => chat.send(&message).await,
            };
            let code = outcome.unwrap_or_else(|error| report::print_error(&error));
            if matches!(command, None | Some("resume")) || !matches!(code, Exit::Done) {
                exit = code;
            }
        }
        if let Some(mut follower) = chat.latest.take() {
            follower.stay_for_messages().await;
            chat.show_background_runs().await?;
        }
        if chat.session.head().await.is_ok() {
            let id = chat.session.id().shell_words();
            terminal::hint(&format!("To continue: greenroom chat --session {id}"));
        }
        // A person has seen how each run went. A script has only the code.
        Ok(if terminal::is_interactive() { Exit::Done } else { exit })
    }
}

/// The next message that is not blank, or `None` when there will be no more.
async fn read_message() -> Result<Option<String>> {
    let history = trust::data_folder().ok().map(|folder| folder.join("chat-history"));
    let mut message = String::new();
    loop {
        let limit = terminal::LONGEST_INPUT_MIB;
        ensure!(message.len() as u64 <= limit << 20, UsageError(format!("a message may have up to {limit} MiB")));
        match terminal::read_message(if message.is_empty() { "> " } else { "… " }, history.clone()).await? {
            Line::End => return Ok(Some(message).filter(|message| !message.trim().is_empty())),
            Line::Interrupted => {
                message.clear();
                terminal::hint("Ctrl-D or /quit leaves the chat.");
            }
            Line::Text(line) => match line.strip_suffix('\\') {
                Some(start) => message.extend([start, "\n"]),
                None if message.trim().is_empty() && line.trim().is_empty() => message.clear(),
                None => return Ok(Some(message + &line)),
            },
        }
    }
}

/// A message may start with a path, which is no command.
fn split_command(message: &str) -> (Option<&str>, &str) {
    let (first, rest) = message.trim().split_once(char::is_whitespace).unwrap_or((message.trim(), ""));
    (first.strip_prefix('/').filter(|word| word.chars().all(char::is_alphabetic)), rest.trim())
}

impl Conversation<'_> {
    fn greet(&self) {
        if terminal::is_interactive() {
            let model = self.agent.definition().model().map(|model| format!(" on {}", model.info().id));
            let (agent, model) = (self.agent.name(), model.unwrap_or_default());
            terminal::hint(&format!("{agent}{model} · session {} · /help for commands", self.session.id()));
        }
    }

    /// While a question is open, a message is its answer.
    async fn send(&mut self, text: &str) -> Result<Exit> {
        let pending = self.session.head().await.map(|head| head.summary.pending).unwrap_or_default();
        if let Some(question) = pending.iter().find(|call| call.kind == PendingKind::Result) {
            let position = self.session.head().await?.position;
            system::user_name().into_iter().fold(self.session.answer(question.call, text), AnswerBuilder::by).await?;
            return self.resume_after(position).await;
        }
        let input = Content::new(text, std::mem::take(&mut self.attachments));
        let run = self.options.run(&self.agent, &self.session, input);
        self.follow(RunFollower::of(self.context, run.start(), Format::default()).await?).await
    }

    async fn resume_if_unfinished(&mut self) -> Result<Exit> {
        match self.session.head().await {
            Ok(head) if head.has_work() || !head.summary.status.is_finished() => self.resume_after(head.position).await,
            Ok(_) | Err(Error::UnknownSession(_)) => Ok(Exit::Done),
            Err(error) => Err(error.into()),
        }
    }

    async fn resume_after(&mut self, position: u64) -> Result<Exit> {
        let follower = RunFollower::of(self.context, self.session.resume(), Format::default()).await?;
        self.follow(follower.since(position, [])).await
    }

    /// The runs that have ended unseen, the oldest first. They count as shown from now on.
    async fn unshown_runs(&mut self) -> Result<Vec<Report>> {
        let runs = match self.session.runs(RECENT_RUNS, None).await {
            Err(Error::UnknownSession(_)) => Vec::new(),
            page => page?.runs,
        };
        Ok(runs.into_iter().rev().filter(|run| run.status.is_finished() && self.shown.insert(run.run_id)).collect())
    }

    /// A background job's reply starts a run of its own, and a parked run may be carried on by another process.
    async fn show_background_runs(&mut self) -> Result<()> {
        for run in self.unshown_runs().await?.iter().filter(|run| run.output.is_some() || run.error.is_some()) {
            terminal::hint("Meanwhile:");
            report::print_outcome(run, "", true)?;
            self.usage.insert(run.run_id, run.usage);
        }
        Ok(())
    }

    async fn follow(&mut self, follower: RunFollower) -> Result<Exit> {
        let Some(report) = self.latest.insert(follower.in_chat()).finish().await? else { return Ok(Exit::Cancelled) };
        self.usage.insert(report.run_id, report.usage);
        self.shown.extend(report.status.is_finished().then_some(report.run_id));
        self.show_background_runs().await?;
        if terminal::is_interactive() {
            terminal::note("");
        }
        Ok(report.status.into())
    }

    async fn run_command(&mut self, command: &str, argument: &str) -> Result<Exit> {
        match (command, argument) {
            ("help" | "", _) => terminal::note(HELP),
            ("resume", "") => return self.resume_after(self.session.head().await?.position).await,
            ("cancel", "") => {
                self.session.cancel().await?;
                self.session.until_inbox_empty().await?;
            }
            ("new", "") => {
                self.session = self.agent.session(SessionId::random());
                self.attachments.clear();
                self.greet();
            }
            ("usage", "") => {
                let mut total = Usage::default();
                self.usage.values().for_each(|usage| total += *usage);
                terminal::note(&report::usage(&total));
            }
            ("attach", path) if !path.is_empty() => {
                // A terminal quotes the path of a file that is dropped on it.
                self.attachments.push(Media::from_path(path.trim_matches(['\'', '"']))?);
                terminal::note("It goes with the next message.");
            }
            ("skills" | "skill", "") => self.list_skills().await?,
            ("skill", name) => self.switch_skill(name).await?,
            _ => return Err(UsageError(format!("/{command} is not a command as written; /help lists them")).into()),
        }
        Ok(Exit::Done)
    }

    fn skills(&self) -> Result<&Skills> {
        let none = || UsageError(format!("{} has no skills; name a folder of them in the config", self.agent.name()));
        Ok(self.context.config.skills(self.agent.name()).ok_or_else(none)?)
    }

    async fn active_skills(&self) -> Result<Vec<String>> {
        let runtime = self.context.runtime().await?;
        self.skills()?.active(runtime).await.map_err(anyhow::Error::from_boxed)
    }

    async fn list_skills(&self) -> Result<()> {
        let (skills, active) = (self.skills()?, self.active_skills().await?);
        for skill in skills.names().iter().filter_map(|name| skills.get(name)) {
            let state = if active.iter().any(|name| name == skill.name()) { "on " } else { "off" };
            terminal::note(&format!("{state}  {}: {}", skill.name(), terminal::one_line(skill.description(), 80)));
        }
        Ok(())
    }

    async fn switch_skill(&self, name: &str) -> Result<()> {
        let is_on = async || Ok::<_, anyhow::Error>(self.active_skills().await?.iter().any(|active| active == name));
        let was_on = is_on().await?;
        let switch = if was_on { Skills::deactivate } else { Skills::activate };
        switch(self.skills()?, name)?;
        match (was_on, is_on().await?) {
            (false, true) => terminal::note(&format!("{name} is on for this chat.")),
            (true, false) => terminal::note(&format!("{name} is off.")),
            _ => terminal::warn(&format!("{name} was switched for everyone on a server, and stays as it is")),
        }
        Ok(())
    }
}
