mod edit;
mod notes;
mod read;
mod rule;
mod search;
mod shell;
mod sql;
mod undo;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::tool::{Context, Output, ToolError};

/// A workspace named `project`, in a folder that stands for the world outside.
pub(super) struct Project {
    pub(super) workspace: Workspace,
    pub(super) outside: TempDir,
}

impl Project {
    pub(super) fn new() -> Self {
        Self::inside(tempfile::tempdir().unwrap())
    }

    pub(super) fn inside(outside: TempDir) -> Self {
        fs::create_dir(outside.path().join("project")).unwrap();
        Self { workspace: Workspace::open(outside.path().join("project")).unwrap(), outside }
    }

    pub(super) fn with(self, change: impl FnOnce(Workspace) -> Workspace) -> Self {
        Self { workspace: change(self.workspace), ..self }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.workspace.root().join(name)
    }

    pub(super) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(super) fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<Output, ToolError> {
        self.workspace.tool(tool).unwrap().call(arguments, Context::default()).await
    }

    pub(super) async fn ok(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments).await.unwrap().content.text.to_string()
    }

    async fn err(&self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments).await.unwrap_err().message().to_owned()
    }

    pub(super) async fn bash(&self, command: &str) -> String {
        self.ok("bash", json!({ "command": command })).await
    }
}

#[track_caller]
pub(super) fn has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

#[test]
fn the_tools_and_the_prompt_leave_a_small_model_room_to_work() {
    let project = Project::new();
    let tools = project.workspace.tools();
    tools.iter().for_each(|tool| tool.check_definition().unwrap());
    let specs: String = tools.iter().map(|tool| serde_json::to_string(tool.spec()).unwrap()).collect();
    let tokens = crate::text::estimate_tokens(&(specs + CODING_PROMPT));
    println!("{tokens} tokens");
    assert!(tokens < 4096 / 4, "{tokens}");
    assert!(Workspace::TOOL_NAMES.iter().all(|name| project.workspace.tool(name).unwrap().name() == *name));
}
