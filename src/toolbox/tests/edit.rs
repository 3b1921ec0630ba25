use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::toolbox::replace::Document;

fn edit(old: &str, new: &str) -> Value {
    json!({ "path": "f", "old_content": old, "new_content": new })
}

#[tokio::test]
async fn an_edit_changes_no_other_byte() {
    let project = Project::new();
    let (le, be) = (|text| utf16(text, u16::to_le_bytes), |text| utf16(text, u16::to_be_bytes));
    let cases: [(&[u8], &str, &str, &[u8]); 9] = [
        (b"\xef\xbb\xbfone\r\ntwo\r\nend", "one\ntwo", "1\n2\n3", b"\xef\xbb\xbf1\r\n2\r\n3\r\nend"),
        (b"a\r\nb\nc\r\nd\ne\r\n", "a\nb\nc\nd\n", "A\nb\nC\nd\n", b"A\r\nb\nC\r\nd\ne\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
        (b"a\rb\r", "b", "c", b"a\rc\r"),
        (b"caf\xe9 = 1\n", "= 1", "= 2", b"caf\xe9 = 2\n"),
        (&le("å\r\n😀\r\n"), "å\n😀", "ø\n😀", &le("ø\r\n😀\r\n")),
        (&be("å\n"), "å", "東", &be("東\n")),
    ];
    for (before, old, new, after) in cases {
        project.write("f", before);
        project.ok("edit_file", edit(old, new)).await;
        assert_eq!(project.bytes("f"), after, "{old:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_text_around_an_edit_survives(
        before in "(a|é|\n|\r\n){0,12}", old in "(b|\n|\r\n){0,6}", new in "(b|c|\n){0,6}",
        after in "(a|\n|\r\n){0,12}",
    ) {
        let file = format!("{before}<{old}>{after}");
        let wanted = format!("<{}>", old.replace('\r', ""));
        let document = Document::open(file.as_bytes()).unwrap();
        let (edited, _) = document.replace(&wanted, &format!("<{new}>"), false, 999).unwrap();
        let middle = edited.strip_prefix(before.as_bytes()).unwrap().strip_suffix(after.as_bytes()).unwrap();
        prop_assert_eq!(String::from_utf8_lossy(middle).replace("\r\n", "\n"), format!("<{new}>"));
    }
}

#[tokio::test]
async fn an_edit_keeps_the_mode_the_link_and_the_neighbours() {
    let project = Project::new();
    for name in ["real", "real.tmp", "real.bak"] {
        project.write(name, name);
    }
    fs::set_permissions(project.path("real"), fs::Permissions::from_mode(0o750)).unwrap();
    project.link("f", "real");
    let said = project.ok("edit_file", json!({ "path": "f", "old_content": "al", "backup": true })).await;
    assert_eq!(said, "Edited real. The old version is in real.bak.1.");
    let files = ["real", "real.tmp", "real.bak", "real.bak.1"].map(|name| project.bytes(name));
    assert_eq!(files, ["re", "real.tmp", "real.bak", "real"].map(Vec::from));
    assert_eq!(fs::metadata(project.path("real")).unwrap().permissions().mode() & 0o777, 0o750);
    assert!(project.path("f").is_symlink() && fs::read_dir(project.path("")).unwrap().count() == 5);

    fs::set_permissions(project.path("real"), fs::Permissions::from_mode(0o444)).unwrap();
    has(&project.err("edit_file", edit("re", "x")).await, "read-only");
}

#[tokio::test]
async fn a_refused_edit_says_what_to_try_and_changes_nothing() {
    let project = Project::new();
    let text = b"same\n\tif x:\nsame\naaa \xe9\n";
    project.write("f", text);
    for (arguments, why) in [
        (edit("same", "x"), "lines [1, 3]"),
        (edit("aa", "x"), "more than once"),
        (edit("    if x:", "x"), "near line 2"),
        (edit("absent", "x"), "Read the file again"),
        (edit("aaa", "é"), "not UTF-8"),
        (edit("aaa", "aaa"), "would not change"),
        (edit("", "x"), "already exists"),
        (json!({ "path": "f", "old_content": "aaa", "new_string": "b" }), "new_string"),
        (json!({ "path": "g", "new_content": "x" }), "create_if_missing"),
        (json!({ "path": "f", "old_content": "a", "new_content": "x".repeat(4 << 20), "replace_all": true }), "16 MiB"),
    ] {
        has(&project.err("edit_file", arguments).await, why);
        assert_eq!(project.bytes("f"), text);
    }
    let all = json!({ "path": "f", "old_content": "same", "new_content": "s", "replace_all": true });
    assert_eq!(project.ok("edit_file", all).await, "Edited f in 2 places.");
    assert_eq!(project.bytes("f"), b"s\n\tif x:\ns\naaa \xe9\n");
}

#[tokio::test]
async fn the_preview_is_the_diff_that_the_call_then_makes() {
    let project = Project::new();
    let create = json!({ "path": "a/b", "new_content": "x\ny\n", "create_if_missing": true });
    let overwrite = json!({ "path": "a/b", "content": "x\nz\n" });
    for (tool, arguments, diff) in [
        ("edit_file", create, "--- /dev/null\n+++ b/a/b\n@@ -0,0 +1,2 @@\n+x\n+y\n"),
        ("write_file", overwrite, "--- a/a/b\n+++ b/a/b\n@@ -1,2 +1,2 @@\n x\n-y\n+z\n"),
    ] {
        assert_eq!(project.workspace.tool(tool).unwrap().preview_of(&arguments).unwrap(), diff);
        let details = project.call(tool, arguments).await.unwrap().details;
        assert_eq!(details, Some(json!({ "path": "a/b", "diff": diff })));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn edits_of_one_file_from_many_agents_all_land() {
    let project = Project::new();
    project.write("f", (0..24).map(|n| format!("<{n}>")).collect::<String>());
    futures::future::join_all((0..24).map(|n| project.ok("edit_file", edit(&format!("<{n}>"), "x")))).await;
    assert_eq!(project.bytes("f"), [b'x'; 24]);
}

#[tokio::test]
async fn a_host_can_take_the_lock_or_replace_it() {
    struct Refusing;

    #[async_trait::async_trait]
    impl PathLock for Refusing {
        async fn acquire(&self, path: &Path) -> Result<PathGuard, crate::BoxError> {
            Err(format!("{} is taken", path.display()).into())
        }
    }

    let project = Project::new();
    let (held, other) = (project.workspace.lock("f").await.unwrap(), Workspace::open(project.path("")).unwrap());
    assert!(other.lock("./f").now_or_never().is_none() && other.lock("g").now_or_never().is_some());
    drop(held);
    assert!(other.lock("./f").now_or_never().is_some());

    let project = project.with(|workspace| workspace.path_lock(Refusing));
    has(&project.err("write_file", json!({ "path": "f", "content": "" })).await, "project/f is taken");
    assert!(!project.path("f").exists());
}

#[tokio::test]
async fn a_masked_secret_is_never_written_over_the_real_one() {
    let (project, _secret) = (Project::new(), crate::Secret::new("foxglove-5521"));
    project.write("f", "key = foxglove-5521\nport = 1\n");
    has(&project.err("write_file", json!({ "path": "f", "content": "key = [secret]\nport = 2\n" })).await, "secret");
    project.ok("edit_file", edit("port = 1", "port = 2")).await;
    assert_eq!(project.bytes("f"), b"key = foxglove-5521\nport = 2\n");
}

#[test]
fn the_preview_changes_whenever_the_effect_would() {
    let (project, _secrets) = (Project::new(), ["teasel-1101", "teasel-1102"].map(crate::Secret::new));
    let long = |end: &str| format!("{}{end}\n", "line\n".repeat(60_000)).into_bytes();
    let versions = [
        Vec::new(),
        b"a\n".into(),
        b"a\r\n".into(),
        b"\xef\xbb\xbfa\n".into(),
        utf16("a\n", u16::to_le_bytes),
        b"caf\xe9\n".into(),
        b"caf\xe8\n".into(),
        b"teasel-1101\n".into(),
        b"teasel-1102\n".into(),
        long("one"),
        long("two"),
    ];
    let (tool, arguments) = (project.workspace.tool("write_file").unwrap(), json!({ "path": "f", "content": "" }));
    let mut previews = std::collections::BTreeSet::from([tool.preview_of(&arguments).unwrap()]);
    for version in versions {
        project.write("f", &version);
        let preview = tool.preview_of(&arguments).unwrap();
        assert!(preview == tool.preview_of(&arguments).unwrap() && !preview.contains("teasel"));
        assert!(previews.insert(preview), "{:.40}", version.escape_ascii().to_string());
    }
}
