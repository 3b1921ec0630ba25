//! Project notes as instructions, and the tool that adds a lesson to them.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{AccessRule, LEARNINGS, NOTES};
use super::read::NOT_UTF8;
use super::replace::Document;
use super::save::FileChange;
use super::{FileError, Workspace};
use crate::BoxError;
use crate::text::unify_line_ends;
use crate::tool::{Host, Offer, ToolError, Toolset};

const LONGEST_NOTE: usize = 64 << 10;
const LONGEST_LESSON: usize = 1000;

/// A [`Toolset`] that shows an agent `AGENTS.md`, `CLAUDE.md` and `learnings.md` from the workspace's root.
///
/// Its text changes only when theirs does, so a provider's prompt cache stays warm. A note that cannot be read is
/// left out, with a warning in the log.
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
        let rule = self.workspace.rule();
        let (mut notes, mut faults) = (Vec::<(&str, String)>::new(), Vec::new());
        let listing = std::fs::read_dir(&rule.root).into_iter().flatten().flatten();
        let present = listing.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        for name in NOTES {
            match note(&self.workspace, &rule, spelling_of(&present, name)) {
                // One of the files is often a link to another, or a copy.
                Ok(text) if text.is_empty() || notes.iter().any(|(_, seen)| *seen == text) => {}
                Ok(text) => notes.push((name, text)),
                Err(FileError::Missing { .. }) => {}
                Err(error) => faults.push(error.to_string()),
            }
        }
        let sections: Vec<_> = notes.iter().map(|(name, text)| format!("# Project notes: {name}\n\n{text}")).collect();
        let instructions = sections.join("\n\n");

        let mut last = self.last.lock();
        for fault in faults.iter().filter(|fault| !last.faults.contains(fault)) {
            tracing::warn!("a project note is left out: {fault}");
        }
        last.faults = faults;
        if last.offer.instructions != instructions {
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

/// The one of `present` that differs from `name` only in letter case, unless `name` itself is there.
fn spelling_of<'a>(present: &'a BTreeSet<String>, name: &'a str) -> &'a str {
    let in_any_case = || present.iter().find(|other| other.eq_ignore_ascii_case(name));
    present.get(name).or_else(in_any_case).map_or(name, |found| found)
}

fn note(workspace: &Workspace, rule: &AccessRule, name: &str) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    let mut start = workspace.open_text(&rule.readable(name)?)?.take(LONGEST_NOTE as u64 + 1);
    start.read_to_end(&mut bytes).map_err(|error| FileError::io(name, error))?;
    let text = unify_line_ends(&String::from_utf8_lossy(&bytes));
    Ok(if bytes.len() > LONGEST_NOTE {
        format!("{}\n[Cut at 64 KiB. Use read_file for the rest.]", text.trim_end_matches('\u{fffd}'))
    } else if str::from_utf8(&bytes).is_err() {
        format!("{}\n{NOT_UTF8}", text.trim())
    } else {
        text.trim().to_owned()
    })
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
