//! `copy`: outgrowing a store.

use std::path::Path;

use anyhow::Result;
use greenroom::config::local_path;
use greenroom::store;

use crate::context::Context;
use crate::exit::{Exit, Mistake};
use crate::follow::Format;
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

impl Copy {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        // Either slip would end in "Copied", and then perhaps in the removal of the only copy.
        if local_path(&self.to).is_none() && !self.to.trim().to_ascii_lowercase().starts_with("postgres") {
            return Err(Mistake("copy into sqlite:FILE, sled:FOLDER or postgres://...".to_owned()).into());
        }
        if let Some(path) = self.from.as_deref().and_then(local_path).filter(|path| !Path::new(path).exists()) {
            return Err(Mistake(format!("there is no store at {path}")).into());
        }
        let from = match &self.from {
            Some(spec) => store::open(spec, ".").await?,
            None => context.config.store().await?,
        };
        let copied = store::copy(&from, &store::open(&self.to, ".").await?).await?;
        if self.format.json {
            terminal::print_json(&copied)?;
        } else {
            terminal::print(&format!(
                "Copied {}; {} already there.",
                counted(copied.copied, "session"),
                copied.present
            ))?;
        }
        for session in &copied.in_use {
            terminal::warn(&format!("left out {session}: a process is working on it; stop that, and copy again"));
        }
        for session in &copied.different {
            terminal::warn(&format!("left out {session}: the target has another session of that name"));
        }
        for key in &copied.different_settings {
            terminal::warn(&format!("left out the setting {key}: the target has another value for it"));
        }
        Ok(if copied.is_complete() { Exit::Done } else { Exit::Failed })
    }
}
