//! `memories`: what agents remember of a user, for people to see and erase.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::context::Context;
use crate::exit::UsageError;
use crate::format::Format;
use crate::terminal;

#[derive(clap::Subcommand)]
pub(super) enum Memories {
    /// List a user's memories, the oldest first.
    List {
        #[command(flatten)]
        owner: Owner,
        #[command(flatten)]
        format: Format,
    },
    /// Erase one of a user's memories, or all of them, for good.
    Erase {
        #[command(flatten)]
        owner: Owner,
        /// The memory, as `memories list` names it.
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Erase all of them.
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Owner {
    /// The user. By default it is the one of runs that name none.
    #[arg(long, value_name = "ID")]
    user: Option<String>,
}

impl Memories {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let memory = context.config.index().await?.memory().for_tenant(context.tenant());
        match self {
            Self::List { owner, format } => {
                let facts = memory.list(owner.user.as_deref()).await?;
                if format.json {
                    return terminal::print_json(&json!({ "memories": facts }));
                }
                if facts.is_empty() {
                    terminal::note("No memories.");
                }
                for fact in facts {
                    let retired = if fact.retired_at.is_some() { " (retired)" } else { "" };
                    terminal::print(&format!("{}  {}{retired}", fact.id, fact.content.replace('\n', " ")))?;
                }
            }
            Self::Erase { owner, id: Some(id), .. } => {
                ensure!(
                    memory.forget(owner.user.as_deref(), &id).await?,
                    UsageError(format!("that user has no memory {id}; see `greenroom memories list`"))
                );
                terminal::note("Memories erased: 1.");
            }
            Self::Erase { owner, id: None, .. } => {
                terminal::note(&format!("Memories erased: {}.", memory.erase(owner.user.as_deref()).await?));
            }
        }
        Ok(())
    }
}
