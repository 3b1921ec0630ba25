//! The command table. Each command's flags and help are defined beside its code.

mod agents;
mod backup;
mod chat;
mod copy;
mod doctor;
mod erase;
mod eval;
mod knowledge;
mod mcp;
mod memories;
mod recording;
mod resume;
mod run;
mod serve;
mod sessions;
mod setup;
mod show;
mod usage;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use greenroom::{InvalidId, SessionId};

use crate::context::Context;
use crate::exit::{Exit, UsageError};

const EXIT_CODES: &str = "\
Exit codes: 0 completed, 1 failed, 2 wrong usage or configuration, 3 waiting or sleeping, 130 cancelled,
129 or 143 stopped by SIGHUP or SIGTERM.";

/// Runs teams of LLM agents whose work survives crashes.
#[derive(Parser)]
#[command(name = "greenroom", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    /// The config file. By default it is ./greenroom.toml, once that is trusted.
    #[arg(long, global = true, env = "GREENROOM_CONFIG", value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    /// The tenant to work in. Without it, names are the default tenant's, and lists of sessions and usage cover all.
    #[arg(long, global = true, value_name = "NAME", value_parser = tenant_name, display_order = 101)]
    tenant: Option<Arc<str>>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Configured(Configured),
    /// Put the agents behind HTTP, with a web UI.
    Serve(serve::Serve),
    /// Write a starter greenroom.toml, and trust it.
    Init(setup::Init),
    /// Obey the greenroom.toml of the current folder, until what it starts or where it sends keys changes.
    Trust(setup::Trust),
    /// Print a completion script for a shell.
    Completions(setup::Completions),
}

/// The commands that read the config.
#[derive(Subcommand)]
enum Configured {
    /// Run an agent on one prompt.
    Run(run::Run),
    /// Talk with an agent.
    Chat(chat::Chat),
    /// Carry on a run that was interrupted, or that a provider fault ended.
    Resume(resume::Resume),
    /// Let pending calls run, and carry on.
    Approve(resume::Approve),
    /// Refuse pending calls, and carry on.
    Deny(resume::Deny),
    /// Answer a question, or give an external call its result, and carry on.
    Answer(resume::Answer),
    /// Send a session a signal, and carry on.
    Signal(resume::Signal),
    /// Stop a session's run, in whichever process it is.
    Cancel(sessions::Cancel),
    /// List sessions, the newest first.
    Sessions(sessions::List),
    /// List the agents, and what their instances are doing.
    Agents(agents::Agents),
    /// List the schedules, with their next and last firing.
    Schedules(agents::Schedules),
    /// List the unfinished runs that this config could not carry on. Exits with 1 if there are any.
    Check(agents::Check),
    /// Print a session's whole tree: turns, calls, times, tokens and what went wrong.
    Show(show::Show),
    /// List what went wrong in a run, and have a model find the cause.
    Doctor(doctor::Diagnose),
    /// Branch a session at a turn, to carry on another way.
    Fork(recording::Fork),
    /// Check that today's agents would do what a session recorded. Exits with 1 if not.
    Replay(recording::Replay),
    /// Measure and compare agents on a file of cases. Exits with 1 unless every trial passes.
    Eval(eval::Evaluate),
    /// Print a session as a case for `eval`, on one line of JSON.
    Case(eval::MakeCase),
    /// Write a session's journal as JSON Lines.
    Export(recording::Export),
    /// Remove sessions, with their workers.
    Delete(sessions::Delete),
    /// Remove all that is kept of one user: sessions, instances, schedules, memories and tokens.
    Erase(erase::EraseUser),
    /// Add up what has been used, even by sessions that are gone.
    Usage(usage::ShowUsage),
    /// Copy every session, document and memory to another store.
    Copy(copy::Copy),
    /// Save the store as it is at this moment, even while it is in use.
    Backup(backup::Backup),
    /// Put a backup in the place of the store.
    Restore(backup::Restore),
    /// Index files and folders for agents with `knowledge = true`.
    Ingest(knowledge::Ingest),
    /// Search what was ingested.
    Search(knowledge::Search),
    /// List or erase what agents remember of a user.
    #[command(subcommand)]
    Memories(memories::Memories),
    /// Offer the agents as MCP tools on standard input and output, or sign in to and look at an MCP server.
    Mcp(mcp::Mcp),
}

fn tenant_name(name: &str) -> Result<Arc<str>, InvalidId> {
    SessionId::random().in_tenant(name).check().map(|()| name.into())
}

impl Cli {
    pub(crate) async fn execute(self) -> Result<Exit> {
        let config = self.config.as_deref();
        match self.command {
            Command::Serve(command) => command.execute(config, self.tenant).await,
            Command::Init(command) => command.execute(config).map(Exit::from),
            Command::Trust(command) => command.execute(config).map(Exit::from),
            Command::Completions(command) => command.execute(Self::command()).map(Exit::from),
            Command::Configured(Configured::Copy(_) | Configured::Backup(_) | Configured::Restore(_))
                if self.tenant.is_some() =>
            {
                Err(UsageError("this command takes the whole store, with all its tenants; leave out --tenant".into())
                    .into())
            }
            Command::Configured(command) => {
                let context = Arc::new(Context::load(config, self.tenant, false).await?);
                context.until_stopped(command.execute(&context)).await
            }
        }
    }
}

impl Configured {
    async fn execute(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Run(command) => command.execute(context).await,
            Self::Chat(command) => command.execute(context).await,
            Self::Resume(command) => command.execute(context).await,
            Self::Approve(command) => command.execute(context).await,
            Self::Deny(command) => command.execute(context).await,
            Self::Answer(command) => command.execute(context).await,
            Self::Signal(command) => command.execute(context).await,
            Self::Agents(command) => command.execute(context).await.map(Exit::from),
            Self::Schedules(command) => command.execute(context).await.map(Exit::from),
            Self::Check(command) => command.execute(context).await,
            Self::Cancel(command) => command.execute(context).await.map(Exit::from),
            Self::Sessions(command) => command.execute(context).await.map(Exit::from),
            Self::Show(command) => command.execute(context).await.map(Exit::from),
            Self::Doctor(command) => command.execute(context).await.map(Exit::from),
            Self::Fork(command) => command.execute(context).await.map(Exit::from),
            Self::Replay(command) => command.execute(context).await,
            Self::Eval(command) => command.execute(context).await,
            Self::Case(command) => command.execute(context).await.map(Exit::from),
            Self::Export(command) => command.execute(context).await.map(Exit::from),
            Self::Delete(command) => command.execute(context).await.map(Exit::from),
            Self::Erase(command) => command.execute(context).await.map(Exit::from),
            Self::Usage(command) => command.execute(context).await.map(Exit::from),
            Self::Copy(command) => command.execute(context).await,
            Self::Backup(command) => command.execute(context).await,
            Self::Restore(command) => command.execute(context).await,
            Self::Ingest(command) => command.execute(context).await.map(Exit::from),
            Self::Search(command) => command.execute(context).await.map(Exit::from),
            Self::Memories(command) => command.execute(context).await.map(Exit::from),
            Self::Mcp(command) => command.execute(context).await.map(Exit::from),
        }
    }
}
