use super::*;

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let project = Project::new();
    let text = "første\r\n東京\r\nend";
    let forms =
        [text.into(), format!("\u{feff}{text}").into(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)];
    for form in forms {
        project.write("a.py", form);
        let whole = project.call("read_file", json!({ "path": "./a.py" })).await.unwrap();
        assert_eq!(
            (&*whole.content.text, whole.details),
            (text, Some(json!({ "path": "a.py", "language": "python" })))
        );
        assert_eq!(
            project.ok("read_file", json!({ "path": "a.py", "start_line": 2 })).await,
            "   2 | 東京\r\n   3 | end"
        );
        assert_eq!(project.ok("grep_search", json!({ "pattern": "^første$" })).await, "a.py:1:første");
        assert_eq!(project.workspace.file("a.py").unwrap().content, text);
    }
}

#[tokio::test]
async fn what_cannot_be_read_well_is_named() {
    let project = Project::new();
    project.write("latin", b"caf\xe9\n");
    project.write("binary", b"\x7fELF\x02\x01\0\0");
    project.write("empty", "");
    has(&project.ok("read_file", json!({ "path": "latin" })).await, "caf\u{fffd}\n[This text is not UTF-8");
    has(&project.ok("read_file", json!({ "path": "empty" })).await, "empty");
    has(&project.err("read_file", json!({ "path": "binary" })).await, "not text");
    for (path, why) in [("absent", "does not exist"), (".", "not a regular file")] {
        let error = project.err("read_file", json!({ "path": path })).await;
        assert!(error.contains(why) && !error.contains("list_files"), "the agent may lack that tool: {error}");
    }
    has(&project.err("read_file", json!({ "path": "latin", "start_line": 9 })).await, "ends at line 1");
    has(&project.err("read_file", json!({ "path": "latin", "start_line": 9, "end_line": 2 })).await, "before line 9");
    has(&project.err("read_file", json!({ "path": 7 })).await, "Invalid arguments");
}

#[tokio::test]
async fn a_large_file_is_read_in_parts() {
    let project = Project::new();
    project.write("big", (1..=400_000).map(|n| format!("entry {n:09}\n")).collect::<String>());
    let two = project.ok("read_file", json!({ "path": "big", "start_line": 300_000, "end_line": 300_001 })).await;
    assert_eq!(two, "300000 | entry 000300000\n300001 | entry 000300001\n");
    let start = project.ok("read_file", json!({ "path": "big" })).await;
    assert!(start.ends_with("entry 000065536\n[Stopped at 1 MiB. Read on with start_line 65537.]"));
    for prefix in ["", "a", "ab"] {
        project.write("wide", format!("{prefix}{}", "内".repeat(1_000_000)));
        let cut = project.ok("read_file", json!({ "path": "wide" })).await;
        assert!(
            cut.ends_with("内\n[Line 1 was cut at 1 MiB. Use grep_search to look inside it, if you have that tool.]")
        );
    }
}

#[tokio::test]
async fn an_image_is_attached() {
    let project = Project::new();
    project.write("dot.GIF", b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    project.write("fake.png", "words");
    let output = project.call("read_file", json!({ "path": "dot.GIF" })).await.unwrap();
    assert_eq!(output.content.media[0].media_type(), crate::MediaType::Gif);
    has(&project.err("read_file", json!({ "path": "fake.png" })).await, "cannot be attached");
}

#[test]
fn the_tree_has_folders_first_and_no_clutter() {
    let project = Project::new();
    for name in ["a.txt", "src/z/deep.rs", "src/app.py", ".hidden", "node_modules/x.js", "venv/x", "prod.env"] {
        project.write(name, "");
    }
    let file = |name, path, language| json!({ "type": "file", "name": name, "path": path, "language": language });
    let folder =
        |name, path, children| json!({ "type": "directory", "name": name, "path": path, "children": children });
    let z = folder("z", "src/z", json!([file("deep.rs", "src/z/deep.rs", "rust")]));
    let src = folder("src", "src", json!([z, file("app.py", "src/app.py", "python")]));
    assert_eq!(json!(project.workspace.tree()), json!([src, file("a.txt", "a.txt", "plaintext")]));
}

#[test]
fn a_file_that_cannot_be_shown_says_why() {
    let project = Project::new();
    project.write("dir/binary", [1, 0]);
    project.write("large", "x".repeat((1 << 20) + 1));
    let error = |path| project.workspace.file(path).unwrap_err();
    assert!(error("absent").is_missing() && error("dir").is_missing() && error("large/x").is_missing());
    assert!(
        matches!(error("dir/binary"), FileError::Binary { .. }) && matches!(error("large"), FileError::TooLarge { .. })
    );
}
