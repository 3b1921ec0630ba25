//! `copy`: outgrowing a store.

use anyhow::{Result, ensure};
use greenroom::backup::{self, BackupError};
use greenroom::knowledge::Knowledge;
use greenroom::store::{self, Spec};

use crate::context::Context;
use crate::exit::{Exit, UsageError};
use crate::format::Format;
use crate::terminal::{self, counted};

#[derive(clap::Args)]
pub(super) struct Copy {
    /// The store to copy into: sqlite:FILE, sled:FOLDER or postgres://... Nothing in it is overwritten.
    #[arg(env = "GREENROOM_COPY_TO", hide_env_values = true)]
    to: String,
    /// The store to copy from, which is left as it is. By default it is the config's.
    #[arg(long, value_name = "STORE")]
    from: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(serde::Serialize)]
struct Summary<'a> {
    #[serde(flatten)]
    sessions: &'a store::Copied,
    knowledge: usize,
}

impl Copy {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let parse = |text: &str| Spec::parse(text, ".").map_err(|error| UsageError(error.to_string()));
        let (from, to) = (self.from.as_deref().map(parse).transpose()?, parse(&self.to)?);
        // Either slip would end in "Copied", and then perhaps in the removal of the only copy.
        ensure!(to != Spec::Memory, UsageError("copy into sqlite:FILE, sled:FOLDER or postgres://...".to_owned()));
        let from = from.as_ref().unwrap_or(context.config.store_spec());
        let (from, index) = (backup::snapshot(from).await.map_err(explained)?, Knowledge::for_store(from).await?);
        let target = to.open().await?;
        // First, because a node on the target may pick up a session as soon as it arrives.
        let knowledge = index.copy_to(&Knowledge::for_store(&to).await?).await?;
        let copied = store::copy(&from, &target).await?;
        if self.format.json {
            terminal::print_json(&Summary { sessions: &copied, knowledge })?;
        } else {
            let sessions = counted(copied.copied, "session");
            terminal::print(&format!("Copied {sessions}; {} already there.", copied.present))?;
            if knowledge > 0 {
                let advice = "With an embedder, ingest again.";
                terminal::print(&format!("Copied documents and memories: {knowledge}. {advice}"))?;
            }
        }
        Ok(warn_of_gaps(&copied))
    }
}

pub(super) fn explained(error: BackupError) -> anyhow::Error {
    match error {
        BackupError::Exists(_) | BackupError::NotABackup(_) | BackupError::NoStore(_) | BackupError::InMemory => {
            UsageError(error.to_string()).into()
        }
        other => other.into(),
    }
}

/// Names all that was not copied whole, and gives the exit code.
pub(super) fn warn_of_gaps(copied: &store::Copied) -> Exit {
    for session in &copied.in_use {
        terminal::warn(&format!("left out {session}: a process is working on it; stop that, and copy again"));
    }
    for session in &copied.different {
        terminal::warn(&format!("left out {session}: the target has another session of that name"));
    }
    for (session, damage) in &copied.damaged {
        terminal::warn(&format!("{session} is damaged: {damage}. `greenroom delete` removes it"));
    }
    for key in &copied.different_settings {
        terminal::warn(&format!("left out the setting {key}: the target has another value for it"));
    }
    if copied.is_complete() { Exit::Done } else { Exit::Failed }
}
