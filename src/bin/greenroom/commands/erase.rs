//! `erase`: removing all that is kept of one user.

use anyhow::Result;

use crate::context::Context;
use crate::format::Format;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct EraseUser {
    /// The user. Their runs are stopped. If the command is interrupted, run it again.
    #[arg(long, value_name = "ID")]
    user: String,
    #[command(flatten)]
    format: Format,
}

impl EraseUser {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let erasure = context.runtime().await?.erase_user(&self.user).await?;
        if self.format.json {
            return terminal::print_json(&erasure);
        }
        if erasure.removed.is_empty() {
            terminal::note("Nothing of that user was found to remove. For a tenant's user, add --tenant.");
        }
        for (kind, count) in &erasure.removed {
            terminal::note(&format!("Removed {kind}: {count}."));
        }
        for remnant in &erasure.remaining {
            terminal::note(&format!("Left: {remnant}."));
        }
        Ok(())
    }
}
