use std::sync::Arc;

use super::*;
use crate::tool::Toolset;

#[tokio::test]
async fn notes_change_only_when_the_files_do() {
    let project = Project::new();
    let notes = project.workspace.notes();
    assert_eq!(notes.offer(&()).await.unwrap().instructions, "");
    project.write("AGENTS.md", "Use tabs.\nØl.\n");
    project.link("CLAUDE.md", "AGENTS.md");
    let first = notes.offer(&()).await.unwrap();
    assert_eq!(first.instructions, "# Project notes: AGENTS.md\n\nUse tabs.\nØl.");
    for form in [
        "\u{feff}\r\nUse tabs.\r\nØl.".into(),
        "Use tabs.\rØl.".into(),
        utf16("Use tabs.\r\nØl.\r\n", u16::to_le_bytes),
    ] {
        project.write("AGENTS.md", form);
        assert!(Arc::ptr_eq(&first, &notes.offer(&()).await.unwrap()));
    }
    project.write("learnings.md", b"- caf\xe9");
    has(&notes.offer(&()).await.unwrap().instructions, "learnings.md\n\n- caf\u{fffd}\n[This text is not UTF-8");
}

#[tokio::test]
async fn a_note_is_found_in_any_letter_case() {
    let project = Project::new();
    project.write("agents.MD", "Use tabs.");
    has(&project.workspace.notes().offer(&()).await.unwrap().instructions, "Use tabs.");
}

#[tokio::test]
async fn a_note_cannot_show_a_secret_or_fill_the_window() {
    let project = Project::new();
    project.write(".env", "private");
    project.write("../outside", "private");
    project.link("AGENTS.md", ".env");
    project.link("CLAUDE.md", "../outside");
    project.write("learnings.md", "内".repeat(100_000));
    let text = &project.workspace.notes().offer(&()).await.unwrap().instructions;
    assert!(!text.contains("private") && text.len() < 70_000 && text.contains("内\n[Cut at 64 KiB"));
}

#[tokio::test]
async fn a_lesson_is_added_once_in_the_file_s_own_form() {
    let project = Project::new();
    project.ok("propose_lesson", json!({ "lesson": "- Run\n make first." })).await;
    assert_eq!(project.bytes("learnings.md"), b"- Run make first.\n");
    has(&project.err("propose_lesson", json!({ "lesson": "Run make first." })).await, "already");
    has(&project.err("propose_lesson", json!({ "lesson": " " })).await, "one sentence");
    project.write("learnings.md", utf16("# Lessons\r\n- One", u16::to_le_bytes));
    project.ok("propose_lesson", json!({ "lesson": "Två" })).await;
    assert_eq!(project.bytes("learnings.md"), utf16("# Lessons\r\n- One\r\n- Två\r\n", u16::to_le_bytes));
}

#[tokio::test]
async fn a_subfolder_s_notes_come_once_with_work_in_it_and_the_nearest_last() {
    let (project, context) = (Project::new(), Context::default());
    for (name, text) in [("a/AGENTS.md", "Tabs."), ("a/b/agents.md", "Spaces."), ("c/AGENTS.md", "Other.")] {
        project.write(name, text);
    }
    ["a/b/f", "f", "node_modules/x/f", "node_modules/x/AGENTS.md"].iter().for_each(|name| project.write(name, "text"));
    let read = async |path: &str| {
        let tool = project.workspace.tool("read_file").unwrap();
        tool.call(json!({ "path": path }), context.clone()).await.unwrap().content.text.to_string()
    };
    let first = read("a/b/f").await;
    assert!(first.find("Tabs.").unwrap() < first.find("Spaces.").unwrap() && first.ends_with("\n\ntext"), "{first}");
    let second = read("a/b/f").await;
    assert!(!first.contains("Other.") && !second.contains("Spaces.") && second.contains("a/b/agents.md"), "{second}");
    assert_eq!([read("f").await, read("node_modules/x/f").await], ["text"; 2]);
    has(&project.ok("write_file", json!({ "path": "c/new/f", "content": "" })).await, "Other.");
    has(&project.ok("list_files", json!({ "path": "c" })).await, "Other.");

    project.link("c/CLAUDE.md", "../f");
    assert!(!project.ok("list_files", json!({ "path": "c" })).await.contains("text"), "anyone may write `f`");
}
