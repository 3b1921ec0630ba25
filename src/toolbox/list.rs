//! The `list_files` tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Workspace;
use super::note_files::with_notes;
use super::walk::{Walk, WalkEntry, globs};
use crate::tool::{Context, ToolError};

const MOST_ENTRIES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListArguments {
    path: Option<String>,
    recursive: Option<bool>,
    max_depth: Option<usize>,
    /// Glob, like *.rs
    pattern: Option<String>,
    exclude_dirs: Option<Vec<String>>,
    /// Include dot files and ignored files
    show_hidden: Option<bool>,
    show_details: Option<bool>,
}

pub(super) fn list(workspace: &Workspace, arguments: ListArguments, context: Context) -> Result<String, ToolError> {
    let rule = workspace.rule();
    let start = rule.readable(arguments.path.as_deref().unwrap_or("."))?;
    workspace.metadata(&start)?;
    let everything = arguments.show_hidden.unwrap_or(false);
    let spans_folders = arguments.pattern.as_ref().is_some_and(|pattern| pattern.contains('/'));
    let recursive = arguments.recursive.unwrap_or(spans_folders || arguments.max_depth.is_some());
    let walk = Walk {
        dot_files: everything,
        ignored: everything,
        max_depth: if recursive { arguments.max_depth.map(|depth| depth.max(1)) } else { Some(1) },
        exclude_dirs: globs(arguments.exclude_dirs.unwrap_or_default())?,
    };
    let wanted = globs(arguments.pattern)?;
    let mut lines: Vec<_> = walk
        .run(rule, &start)
        .take_while(|_| !context.is_cancelled())
        .filter(|entry| wanted.is_empty() || wanted.is_match(&entry.place.relative))
        .take(MOST_ENTRIES + 1)
        .map(|entry| line(workspace, entry, arguments.show_details.unwrap_or(false)))
        .collect();
    if let Some(extra) = lines.get_mut(MOST_ENTRIES) {
        *extra = format!("[Stopped at {MOST_ENTRIES} entries. Narrow the path, pattern or max_depth.]");
    }
    let listing = match (lines.is_empty(), recursive, everything) {
        (false, ..) => lines.join("\n"),
        (true, false, _) => "Nothing found. Set recursive or show_hidden to see more.".to_owned(),
        (true, true, false) => "Nothing found. Set show_hidden to include dot files and ignored files.".to_owned(),
        (true, true, true) => "Nothing found.".to_owned(),
    };
    Ok(with_notes(workspace, &start, &context, listing))
}

fn line(workspace: &Workspace, WalkEntry { place, is_dir, .. }: WalkEntry, details: bool) -> String {
    if is_dir {
        return format!("{}/", place.name);
    }
    let detailed = || {
        let metadata = workspace.metadata(&place).ok()?;
        let modified = metadata.modified().ok()?.into_std();
        // The formatter takes only the years 1970 to 9999.
        modified.duration_since(std::time::UNIX_EPOCH).ok().filter(|age| age.as_secs() < 253_402_300_800)?;
        Some(format!("{}\t{} bytes\t{}", place.name, metadata.len(), humantime::format_rfc3339_seconds(modified)))
    };
    details.then(detailed).flatten().unwrap_or(place.name)
}
