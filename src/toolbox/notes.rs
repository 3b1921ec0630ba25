//! Project notes as instructions, and the tool that adds a lesson to them.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Workspace;
use super::access::LEARNINGS;
use super::note_files::NoteFiles;
use super::replace::Document;
use super::save::FileChange;
use crate::BoxError;
use crate::tool::{Host, Offer, ToolError, Toolset};

const LONGEST_LESSON: usize = 1000;

/// A [`Toolset`] that shows an agent `AGENTS.md`, `CLAUDE.md` and `learnings.md` from the workspace's root.
///
/// Its text changes only when theirs does, so a provider's prompt cache stays warm. A note that cannot be read is
/// left out, with a warning in the log. The notes of a subfolder come with the file tools' results instead.
#[derive(Debug, Clone)]
pub struct Notes {
    workspace: Workspace,
    last: Arc<Mutex<LoadedNotes>>,
}

#[derive(Debug, Default)]
struct LoadedNotes {
    offer: Arc<Offer>,
    faults: Vec<String>,
}

impl Workspace {
    /// The project notes, as instructions for an agent.
    pub fn notes(&self) -> Notes {
        Notes { workspace: self.clone(), last: Arc::default() }
    }
}

impl Notes {
    fn read(&self) -> Arc<Offer> {
        let NoteFiles { notes, faults, is_unsettled } =
            NoteFiles::read(&self.workspace, &self.workspace.rule(), "".as_ref());
        let sections: Vec<_> = notes.iter().map(|(name, text)| format!("# Project notes: {name}\n\n{text}")).collect();
        let instructions = sections.join("\n\n");

        let mut last = self.last.lock();
        for fault in faults.iter().filter(|fault| !last.faults.contains(fault)) {
            tracing::warn!("a project note is left out: {fault}");
        }
        last.faults = faults;
        if last.offer.instructions != instructions && (!is_unsettled || last.offer.instructions.is_empty()) {
            last.offer = Arc::new(Offer { instructions, ..Offer::default() });
        }
        last.offer.clone()
    }
}

#[async_trait]
impl Toolset for Notes {
    async fn offer(&self, _host: &dyn Host) -> Result<Arc<Offer>, BoxError> {
        let notes = self.clone();
        Ok(tokio::task::spawn_blocking(move || notes.read()).await?)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Lesson {
    lesson: String,
}

impl FileChange for Lesson {
    fn path(&self) -> &str {
        LEARNINGS
    }

    fn apply(&self, name: &str, before: Option<&[u8]>) -> Result<(Vec<u8>, String), ToolError> {
        let words: Vec<_> = self.lesson.split_whitespace().skip_while(|word| ["-", "*"].contains(word)).collect();
        let line = format!("- {}", words.join(" "));
        if words.is_empty() || line.chars().count() > LONGEST_LESSON {
            return Err(format!("A lesson is one sentence of at most {LONGEST_LESSON} characters.").into());
        }
        let named = |mismatch| format!("{name} {mismatch}");
        let file = Document::open(before.unwrap_or_default()).map_err(named)?;
        if file.text().lines().any(|known| known.trim() == line) {
            return Err(format!("{name} already has this lesson.").into());
        }
        Ok((file.append_line(&line).map_err(named)?, format!("Added to {name}.")))
    }
}
