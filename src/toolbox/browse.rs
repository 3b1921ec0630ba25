//! Showing a workspace to a person.

use std::iter::Peekable;
use std::path::Path;

use serde::Serialize;

use super::walk::{Walk, WalkEntry};
use super::workspace::read_whole;
use super::{FileError, Workspace};

const LARGEST_SHOWN: u64 = 1 << 20;
const MOST_NODES: usize = 20_000;
const DEEPEST: usize = 32;

/// An entry of [`Workspace::tree`]. Its JSON has a `type` of `directory` or `file`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum TreeNode {
    /// A folder.
    Directory {
        /// The last part of its path.
        name: String,
        /// Its path from the root, with `/` between the parts.
        path: String,
        /// What is in it.
        children: Vec<TreeNode>,
    },
    /// A file.
    File {
        /// The last part of its path.
        name: String,
        /// Its path from the root, with `/` between the parts.
        path: String,
        /// Its language by extension, or `plaintext`.
        language: &'static str,
    },
}

/// A file's text, from [`Workspace::file`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct TextFile {
    /// Its path from the root, after links.
    pub path: String,
    /// Its text. Bytes that are not UTF-8 become U+FFFD.
    pub content: String,
    /// Its language by extension, or `plaintext`.
    pub language: &'static str,
}

impl Workspace {
    /// The files that the agent would list: folders first, then by name. It stops at 20,000 entries and 32 levels.
    /// This blocks.
    pub fn tree(&self) -> Vec<TreeNode> {
        let rule = self.rule();
        let Ok(root) = rule.readable(".") else { return Vec::new() };
        let entries = Walk { max_depth: Some(DEEPEST), ..Walk::default() }.run(rule, &root);
        level(&mut entries.take(MOST_NODES).peekable(), 1)
    }

    /// The text of a file of at most 1 MiB that the agent may read. This blocks.
    pub fn file(&self, path: &str) -> Result<TextFile, FileError> {
        let place = self.rule().readable(path)?;
        let bytes = read_whole(self.open_text(&place)?, path, LARGEST_SHOWN)?;
        let content = String::from_utf8_lossy(&bytes).into_owned();
        Ok(TextFile { language: language(&place.relative), path: place.name, content })
    }
}

fn level(entries: &mut Peekable<impl Iterator<Item = WalkEntry>>, depth: usize) -> Vec<TreeNode> {
    let mut nodes = Vec::new();
    while let Some(WalkEntry { place, is_dir, .. }) = entries.next_if(|entry| entry.depth == depth) {
        let (name, path) = (place.name.rsplit('/').next().unwrap_or_default().to_owned(), place.name);
        nodes.push(if is_dir {
            TreeNode::Directory { name, path, children: level(entries, depth + 1) }
        } else {
            TreeNode::File { name, path, language: language(&place.relative) }
        });
    }
    nodes.sort_by_key(|node| matches!(node, TreeNode::File { .. }));
    nodes
}

pub(super) fn language(path: &Path) -> &'static str {
    match path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase().as_str() {
        "py" | "pyi" => "python",
        "js" | "jsx" | "mjs" | "cjs" => "javascript",
        "ts" | "tsx" => "typescript",
        "json" => "json",
        "md" | "markdown" => "markdown",
        "html" | "htm" => "html",
        "css" => "css",
        "yaml" | "yml" => "yaml",
        "toml" => "toml",
        "sh" | "bash" => "bash",
        "sql" => "sql",
        "xml" => "xml",
        "rs" => "rust",
        "go" => "go",
        "java" => "java",
        "c" | "h" => "c",
        "cpp" | "cc" | "cxx" | "hpp" => "cpp",
        _ => "plaintext",
    }
}
