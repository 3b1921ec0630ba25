//! `ingest` and `search`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use greenroom::knowledge::{KnowledgeError, Progress};
use serde_json::json;

use crate::context::Context;
use crate::exit::UsageError;
use crate::format::Format;
use crate::terminal::{self, counted};

const BAR_COLUMNS: usize = 20;
const REDRAW: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct Ingest {
    /// Files and folders. Ingesting them again follows edits and deletions.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Ingest {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let mut drawn: Option<Instant> = None;
        let draw = |Progress { source, done, total, .. }: Progress<'_>| {
            if drawn.is_none_or(|drawn| drawn.elapsed() >= REDRAW) {
                let filled = "█".repeat(done * BAR_COLUMNS / total.max(1));
                terminal::status(&format!("{filled:░<BAR_COLUMNS$} {done}/{total} {source}"));
                drawn = Some(Instant::now());
            }
        };
        let ingested = context
            .config
            .knowledge()
            .await?
            .for_tenant(context.tenant())
            .ingest_with(self.paths, draw)
            .await
            .map_err(classify)?;
        for skipped in &ingested.skipped {
            terminal::warn(&format!("skipped {}: {}", skipped.source, skipped.reason));
        }
        if self.format.json {
            terminal::print_json(&ingested)?;
        } else {
            let (indexed, chunks) = (counted(ingested.indexed, "document"), counted(ingested.chunks, "passage"));
            let (unchanged, removed, anew) = (ingested.unchanged, ingested.removed, ingested.reembedded);
            let anew = if anew > 0 { format!(", {anew} embedded anew") } else { String::new() };
            terminal::print(&format!(
                "Indexed {indexed} as {chunks}; {unchanged} unchanged, {removed} removed{anew}."
            ))?;
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(super) struct Search {
    /// What to look for.
    query: String,
    /// The most passages to print.
    #[arg(long, default_value = "5", value_name = "N")]
    top: NonZeroUsize,
    #[command(flatten)]
    format: Format,
}

impl Search {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let hits = context
            .config
            .knowledge()
            .await?
            .for_tenant(context.tenant())
            .search(&self.query, self.top.get())
            .await
            .map_err(classify)?;
        if self.format.json {
            return terminal::print_json(&json!({ "hits": hits }));
        }
        if hits.is_empty() {
            terminal::note("Nothing was found. Only what `greenroom ingest` has indexed is searched.");
        }
        for (n, hit) in (1..).zip(&hits) {
            let place = hit.place.as_ref().map(|place| format!(" ({place})")).unwrap_or_default();
            let text = hit.text.trim().replace('\n', "\n    ");
            terminal::print(&format!("[{n}] {}{place}\n    {text}\n", hit.source))?;
        }
        Ok(())
    }
}

fn classify(error: KnowledgeError) -> anyhow::Error {
    match error {
        KnowledgeError::Path { .. } | KnowledgeError::Refused(_) => UsageError(error.to_string()).into(),
        error => error.into(),
    }
}
