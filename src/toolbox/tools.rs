//! A workspace's tools, by name.

use super::{Workspace, bash, edit, grep, list, notes, read, sql};
use crate::Tool;

impl Workspace {
    /// The names that [`tool`](Self::tool) knows.
    pub const TOOL_NAMES: [&str; 8] =
        ["read_file", "edit_file", "write_file", "list_files", "grep_search", "bash", "run_sql", "propose_lesson"];

    /// The tool of that name, if it is one of [`TOOL_NAMES`](Self::TOOL_NAMES).
    pub fn tool(&self, name: &str) -> Option<Tool> {
        let make = match name {
            "read_file" => read::tool,
            "edit_file" => edit::edit_tool,
            "write_file" => edit::write_tool,
            "list_files" => list::tool,
            "grep_search" => grep::tool,
            "bash" => bash::tool,
            "run_sql" => sql::tool,
            "propose_lesson" => notes::lesson_tool,
            _ => return None,
        };
        Some(make(self.clone()))
    }

    /// Every tool but `propose_lesson`, which only suits an agent that is given the [`notes`](Self::notes).
    pub fn tools(&self) -> Vec<Tool> {
        Self::TOOL_NAMES.iter().filter(|name| **name != "propose_lesson").filter_map(|name| self.tool(name)).collect()
    }
}
