use super::*;

#[tokio::test]
async fn every_tool_refuses_the_same_paths() {
    let project = Project::new().with(|workspace| workspace.hide("data/store.db"));
    let hidden = [".env", "api/.env.local", "prod.env", ".ENV", ".greenroom/a", ".git/config", "data/store.db-wal"];
    for name in hidden.iter().chain(&["../outside.txt", "keys/id_rsa", ".aws/credentials"]) {
        project.write(name, "private");
    }
    project.link("out", "../outside.txt");
    project.link("up", "..");
    project.link("alias", ".env");
    project.link("dangling", "../new.txt");
    let absolute = project.outside.path().join("outside.txt");
    let outside = ["../outside.txt", absolute.to_str().unwrap(), "out", "up/outside.txt", "dangling", "no/../../x"];
    let hidden = hidden.into_iter().chain(["alias", "keys/id_rsa", ".aws/credentials", "api/../.env"]);

    for (path, why) in hidden.map(|path| (path, "is hidden")).chain(outside.map(|path| (path, "is outside"))) {
        for (tool, arguments) in [
            ("read_file", json!({ "path": path })),
            ("list_files", json!({ "path": path })),
            ("grep_search", json!({ "path": path, "pattern": "." })),
            ("write_file", json!({ "path": path, "content": "x" })),
            ("edit_file", json!({ "path": path, "old_content": "private" })),
            ("run_sql", json!({ "database": path, "query": "select 1" })),
            ("bash", json!({ "working_dir": path, "command": "true" })),
        ] {
            has(&project.err(tool, arguments).await, why);
        }
        assert!(project.workspace.file(path).unwrap_err().is_forbidden());
    }
    has(&project.ok("grep_search", json!({ "pattern": "private" })).await, "No matches");
    let listed = project.ok("list_files", json!({ "recursive": true, "show_hidden": true })).await;
    assert_eq!(listed, ".git/\napi/\ndata/\nkeys/");
    assert_eq!(project.bytes("../outside.txt"), b"private");
}

#[tokio::test]
async fn ordinary_files_with_similar_names_are_not_secrets() {
    let project = Project::new().with(|workspace| workspace.hide("data").reveal("tests/.env").reveal("data/a"));
    for name in ["app.environment.ts", ".env.example", "id_rsa.pub", "src/config", "database/a", "tests/.env"] {
        project.write(name, "plain");
        assert_eq!(project.ok("read_file", json!({ "path": name })).await, "plain");
    }
    project.link("inside", project.path("src/config").to_str().unwrap());
    assert_eq!(project.ok("read_file", json!({ "path": project.path("inside") })).await, "plain");
    has(&project.err("read_file", json!({ "path": "data/a" })).await, "is hidden");
}

#[tokio::test]
async fn protected_files_can_be_read_but_not_written() {
    let project = Project::new().with(|workspace| workspace.protect("conf/agents.toml"));
    for path in ["greenroom.toml", "conf/agents.toml", ".git/hooks/pre-commit", "sub/.GIT/HEAD"] {
        project.write(path, "old");
        has(&project.err("write_file", json!({ "path": path, "content": "new" })).await, "protected");
        assert_eq!(project.ok("read_file", json!({ "path": path })).await, "old");
    }
    project.link("hooks", ".git/hooks");
    has(&project.err("write_file", json!({ "path": "hooks/post-merge", "content": "" })).await, "protected");
}

#[test]
fn writing_what_steers_the_agent_needs_approval_under_any_name() {
    let project = Project::new().with(|workspace| workspace.steering("tool.sh").steering("skills"));
    project.link("CLAUDE.md", "docs/rules.md");
    project.link("shortcut", "tool.sh");
    let asks = |tool: &str, arguments| project.workspace.tool(tool).unwrap().approval_reason(&arguments).is_some();
    for path in ["AGENTS.md", "agents.MD", "./tool.sh", "a/../tool.sh", "skills/x/run.py", "docs/rules.md", "shortcut"]
    {
        assert!(asks("write_file", json!({ "path": path, "content": "" })), "{path}");
        assert!(asks("edit_file", json!({ "path": path, "old_content": "a" })), "{path}");
    }
    assert!(asks("propose_lesson", json!({ "lesson": "x" })));
    assert!(!asks("write_file", json!({ "path": "skills.rs", "content": "" })));
}

#[tokio::test]
async fn odd_paths_get_a_quick_answer() {
    let project = Project::new();
    project.link("loop", "loop");
    project.bash("mkfifo pipe").await;
    for (path, why) in [("loop", "loop"), ("pipe", "not a regular file"), ("", "not a regular file"), ("a\0b", "a\0b")]
    {
        has(&project.err("read_file", json!({ "path": path })).await, why);
        has(&project.err("write_file", json!({ "path": path, "content": "" })).await, why);
    }
    has(&project.err("read_file", json!({ "path": "a/".repeat(100_000) })).await, "longer than");
    has(&project.ok("grep_search", json!({ "pattern": "x" })).await, "No matches");
    has(&Workspace::open(project.path("absent")).unwrap_err().to_string(), "absent");
}

#[tokio::test]
async fn a_readable_folder_outside_is_only_read_and_keeps_its_secrets() {
    let project = Project::new().with(|workspace| workspace.readable("../skill"));
    ["../skill/refs/list.md", "../skill/.env", "../diary"].iter().for_each(|name| project.write(name, "text"));
    project.link("../skill/out", "../diary");
    let file = project.outside.path().canonicalize().unwrap().join("skill/refs/list.md").display().to_string();
    assert_eq!(project.ok("read_file", json!({ "path": file })).await, "text");
    assert_eq!(
        project.ok("grep_search", json!({ "path": "../skill", "pattern": "t" })).await,
        format!("{file}:1:text")
    );
    has(&project.err("write_file", json!({ "path": file, "content": "" })).await, "protected");
    has(&project.err("read_file", json!({ "path": "../skill/.env" })).await, "hidden");
    has(&project.err("read_file", json!({ "path": "../skill/out" })).await, "outside");
}
