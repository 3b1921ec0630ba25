//! A workspace's tools, by name.

use super::{Workspace, bash, edit, grep, list, notes, read, save, sql};
use crate::tool::{Context, IntoOutput, Tool};

const READ_FILE: &str = "Returns the contents of a text file, image or PDF. Lines count from 1.";
const EDIT_FILE: &str = "Replace old_content, which must occur exactly once, with new_content.";
const PROPOSE_LESSON: &str =
    "Propose one sentence for learnings.md: a fact about this project that would have saved you time.";

impl Workspace {
    /// The names that [`tool`](Self::tool) knows.
    pub const TOOL_NAMES: [&str; 8] =
        ["read_file", "edit_file", "write_file", "list_files", "grep_search", "bash", "run_sql", "propose_lesson"];

    /// The tool of that name, if it is one of [`TOOL_NAMES`](Self::TOOL_NAMES).
    pub fn tool(&self, name: &str) -> Option<Tool> {
        let workspace = self.clone();
        Some(match name {
            "read_file" => reader(workspace, name, READ_FILE, read::read),
            "edit_file" => save::tool::<edit::Edit>(workspace, name, EDIT_FILE),
            "write_file" => save::tool::<edit::Overwrite>(workspace, name, "Create a file, or replace all of one."),
            "list_files" => reader(workspace, name, "List the files in a folder.", list::list),
            "grep_search" => reader(workspace, name, "Find lines that match a regular expression.", grep::search),
            "bash" => bash::tool(workspace),
            "run_sql" => reader(workspace, name, "Run one SELECT on the SQLite file at the path `database`.", sql::run),
            "propose_lesson" => save::tool::<notes::Lesson>(workspace, name, PROPOSE_LESSON),
            _ => return None,
        })
    }

    /// Every tool but `propose_lesson`, which only suits an agent that is given the [`notes`](Self::notes).
    pub fn tools(&self) -> Vec<Tool> {
        Self::TOOL_NAMES.iter().filter(|name| **name != "propose_lesson").filter_map(|name| self.tool(name)).collect()
    }
}

fn reader<A, R>(workspace: Workspace, name: &str, description: &str, body: fn(&Workspace, A, Context) -> R) -> Tool
where
    A: serde::de::DeserializeOwned + schemars::JsonSchema + Send + 'static,
    R: IntoOutput + 'static,
{
    Tool::blocking(name, description, move |arguments, context| body(&workspace, arguments, context)).read_only()
}
