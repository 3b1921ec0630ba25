//! `backup` and `restore`.

use std::path::PathBuf;

use anyhow::Result;
use greenroom::backup;

use super::copy::{explained, warn_of_gaps};
use crate::context::Context;
use crate::exit::Exit;
use crate::format::Format;
use crate::terminal::{self, counted};

/// How many unfinished sessions are named. `--json` has them all.
const MOST_NAMED: usize = 10;

#[derive(clap::Args)]
pub(super) struct Backup {
    /// A new folder, which appears once the backup is whole.
    folder: PathBuf,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Restore {
    /// A folder that `backup` made.
    folder: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Backup {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let store = context.config.store_spec();
        let saved = backup::create(store, &self.folder).await.map_err(explained)?;
        if self.format.json {
            terminal::print_json(&saved)?;
        } else {
            terminal::print(&format!("Backed up {} to {}.", counted(saved.copied, "session"), self.folder.display()))?;
        }
        Ok(warn_of_gaps(&saved))
    }
}

impl Restore {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        context.config.prepare_folder().await?;
        let restored = backup::restore(&self.folder, context.config.store_spec()).await.map_err(explained)?;
        if self.format.json {
            terminal::print_json(&restored)?;
        } else {
            terminal::print(&format!("Restored {}.", counted(restored.sessions.copied, "session")))?;
        }
        if restored.sessions.present > 0 {
            let present = counted(restored.sessions.present, "session");
            terminal::warn(&format!(
                "the database already had {present}, perhaps further along, and keeps what it had"
            ));
        }
        if let Some(folder) = &restored.replaced {
            terminal::note(&format!(
                "The old store is in {}. Delete that when you no longer need it.",
                folder.display()
            ));
        }
        if !restored.unfinished.is_empty() {
            let named: Vec<_> = restored.unfinished.iter().take(MOST_NAMED).map(ToString::to_string).collect();
            terminal::warn(&format!(
                "{} will carry on from the backup, and may repeat what was done since: {}. `greenroom cancel` stops one",
                counted(restored.unfinished.len(), "unfinished run"),
                named.join(", ")
            ));
        }
        Ok(warn_of_gaps(&restored.sessions))
    }
}
