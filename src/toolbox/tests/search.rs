use super::*;

fn sample() -> Project {
    let project = Project::new();
    project.write(".gitignore", "*.log\nout/\n");
    project.write("../.gitignore", "*\n");
    project.write("src/main.rs", "fn main() {\n    Needle();\n}\n");
    let others = "src/build/a.py src/a.log out/gen.rs .github/ci.yml node_modules/m.js build/b.js Cargo.lock";
    others.split(' ').for_each(|name| project.write(name, "needles\n"));
    project.write("blob", "\0needles");
    project
}

#[tokio::test]
async fn a_listing_is_sorted_and_can_be_narrowed() {
    let project = sample();
    for (arguments, listing) in [
        (json!({}), "Cargo.lock\nblob\nbuild/\nsrc/"),
        (json!({ "path": "src" }), "src/build/\nsrc/main.rs"),
        (json!({ "path": "out" }), "out/gen.rs"),
        (json!({ "recursive": true, "pattern": "*.rs" }), "src/main.rs"),
        (json!({ "pattern": "src/**/*.py" }), "src/build/a.py"),
        (json!({ "recursive": true, "pattern": "*.rs", "show_hidden": true }), "out/gen.rs\nsrc/main.rs"),
        (json!({ "recursive": true, "exclude_dirs": ["build/"] }), "Cargo.lock\nblob\nsrc/\nsrc/main.rs"),
        (json!({ "path": "src", "recursive": true, "max_depth": 1, "pattern": null }), "src/build/\nsrc/main.rs"),
    ] {
        assert_eq!(project.ok("list_files", arguments).await, listing);
    }
    has(&project.ok("list_files", json!({ "show_details": true })).await, "blob\t8 bytes\t20");
    has(&project.err("list_files", json!({ "path": "absent" })).await, "does not exist");
}

#[tokio::test]
async fn a_search_skips_clutter_unless_it_is_asked_for() {
    let project = sample();
    for (arguments, found) in [
        (json!({ "pattern": "needle" }), ".github/ci.yml:1:needles\nsrc/build/a.py:1:needles"),
        (json!({ "pattern": "needle", "include": ["*.py"] }), "src/build/a.py:1:needles"),
        (json!({ "pattern": "needle", "exclude_dirs": ["src"] }), ".github/ci.yml:1:needles"),
        (json!({ "pattern": "needle", "path": "out" }), "out/gen.rs:1:needles"),
        (json!({ "pattern": "needle", "path": "Cargo.lock" }), "Cargo.lock:1:needles"),
        (
            json!({ "pattern": "needle", "case_sensitive": false, "whole_word": true, "context_lines": 1 }),
            "src/main.rs-1-fn main() {\nsrc/main.rs:2:    Needle();\nsrc/main.rs-3-}",
        ),
    ] {
        assert_eq!(project.ok("grep_search", arguments).await, found);
    }
    has(&project.err("grep_search", json!({ "pattern": "main(" })).await, "unclosed group");
}

#[tokio::test]
async fn long_results_are_cut_and_say_so() {
    let project = Project::new();
    (0..1001).for_each(|n| project.write(&format!("many/{n}"), "hit"));
    has(&project.ok("list_files", json!({ "path": "many" })).await, "[Stopped at 1000 entries");
    let found = project.ok("grep_search", json!({ "pattern": "hit", "max_results": 2 })).await;
    assert!(found.starts_with("many/0:1:hit\nmany/1:1:hit\n[Stopped at 2 matches"));
    project.write("wide", format!("{0}pin{0}", "内".repeat(100_000)));
    let found = project.ok("grep_search", json!({ "pattern": "pin" })).await;
    assert!(found.contains("内pin内") && found.len() < 400 && !found.contains('\u{fffd}'), "{found}");
}
