//! Reading a folder's notes, and showing those of a subfolder to an agent that works in it.

use std::collections::VecDeque;
use std::io::Read;
use std::path::Path;

use parking_lot::Mutex;

use super::access::{Access, AccessRule, CheckedPath, LEARNINGS, NOTES, slashed};
use super::error::NOT_UTF8;
use super::sandbox::undo;
use super::{FileError, Workspace};
use crate::RunId;
use crate::text::unify_line_ends;
use crate::tool::Context;
use crate::util::digest::short_hash;
use crate::util::fs::project_files::is_machine_made;

const LONGEST_NOTE: usize = 64 << 10;
const MOST_REMEMBERED: usize = 4096;

/// Which notes each run has been shown. To forget one only means that it is shown again.
static SHOWN: Mutex<VecDeque<(RunId, String)>> = Mutex::new(VecDeque::new());

/// The notes in one folder.
#[derive(Default)]
pub(super) struct NoteFiles {
    /// Each path with its text.
    pub(super) notes: Vec<(String, String)>,
    pub(super) faults: Vec<String>,
    /// Whether one is left out because a command that still runs has changed it.
    pub(super) is_unsettled: bool,
}

impl NoteFiles {
    /// `folder` starts at the root. Names may be in any letter case.
    pub(super) fn read(workspace: &Workspace, rule: &AccessRule, folder: &Path) -> Self {
        let listing = std::fs::read_dir(rule.root.join(folder)).into_iter().flatten().flatten();
        let is_note = |name: &String| NOTES.iter().any(|note| note.eq_ignore_ascii_case(name));
        let mut present: Vec<_> = listing.filter_map(|it| it.file_name().into_string().ok()).filter(is_note).collect();
        present.sort();
        let mut found = Self::default();
        for wanted in NOTES.into_iter().filter(|name| *name != LEARNINGS || folder.as_os_str().is_empty()) {
            let in_any_case = || present.iter().find(|name| name.eq_ignore_ascii_case(wanted));
            let Some(name) = present.iter().find(|name| *name == wanted).or_else(in_any_case) else { continue };
            let name = slashed(&folder.join(name));
            match rule.readable(&name).and_then(|place| Ok((text_of(workspace, &place)?, place))) {
                Ok((_, place)) if undo::is_pending(&rule.root.join(&name)) || is_pending(rule, &place) => {
                    found.is_unsettled = true
                }
                Ok((_, place)) if rule.access(&rule.root.join(&place.relative), false) == Access::Free => {
                    found.faults.push(format!("{name} is a link to {}, which an agent may change unasked", place.name));
                }
                // One of the files is often a link to another, or a copy.
                Ok((text, _)) if text.is_empty() || found.notes.iter().any(|(_, seen)| *seen == text) => {}
                Ok((text, _)) => found.notes.push((name, text)),
                Err(FileError::Missing { .. }) => {}
                Err(error) => found.faults.push(error.to_string()),
            }
        }
        found
    }
}

fn is_pending(rule: &AccessRule, place: &CheckedPath) -> bool {
    let path = rule.root.join(&place.relative);
    rule.access(&path, false) != Access::Free && undo::is_pending(&path)
}

fn text_of(workspace: &Workspace, place: &CheckedPath) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    let mut start = workspace.open_text(place)?.take(LONGEST_NOTE as u64 + 1);
    start.read_to_end(&mut bytes).map_err(|error| FileError::io(&place.name, error))?;
    let text = unify_line_ends(&String::from_utf8_lossy(&bytes));
    Ok(if bytes.len() > LONGEST_NOTE {
        format!(
            "{}\n[Cut at 64 KiB. Use read_file for the rest, if you have that tool.]",
            text.trim_end_matches('\u{fffd}')
        )
    } else if str::from_utf8(&bytes).is_err() {
        format!("{}\n{NOT_UTF8}", text.trim())
    } else {
        text.trim().to_owned()
    })
}

/// `result` after the notes of each subfolder on the way to `place`. A run gets a note's text once, and then its name.
pub(super) fn with_notes(workspace: &Workspace, place: &CheckedPath, context: &Context, result: String) -> String {
    let is_subfolder = |folder: &&Path| folder.file_name().is_some() && folder.is_relative();
    let mut folders: Vec<_> = place.relative.ancestors().filter(is_subfolder).collect();
    folders.reverse();
    let (rule, mut shown) = (workspace.rule(), String::new());
    // A dependency's notes are a stranger's words.
    for folder in folders.into_iter().take_while(|folder| !is_machine_made(&rule.root.join(folder))) {
        let scope = format!("apply to all in {}/, and win over those of the folders above", slashed(folder));
        for (name, text) in NoteFiles::read(workspace, &rule, folder).notes {
            let digest = short_hash(format!("{name}\n{text}").as_bytes(), 12);
            shown += &match name != place.name && is_new_to(context.run_id(), digest) {
                true => format!("[The project notes in {name} {scope}:]\n{text}\n[End of {name}]\n\n"),
                false => format!("[The project notes in {name} {scope}.]\n\n"),
            };
        }
    }
    if shown.is_empty() { result } else { shown + &result }
}

fn is_new_to(run: RunId, note: String) -> bool {
    let (mut shown, entry) = (SHOWN.lock(), (run, note));
    let is_new = !shown.contains(&entry);
    if is_new {
        shown.truncate(MOST_REMEMBERED - 1);
        shown.push_front(entry);
    }
    is_new
}
