use serde_json::json;

use super::{after, results, together};
use crate::project::{Done, Project, call, say};

#[test]
fn programs_wait_for_descriptors() {
    let config = r#"
        agents.a = { model = "mock:m", tools = ["nap"] }
        tools.nap = { command = ["sh", "-c", "sleep 0.2; echo rested"], effect = "read-only" }
    "#;
    let project = Project::new(config, [together((0..60).map(|_| call("nap", json!({})))), say("Done.")]);
    let done = Done::of(after("ulimit -n 64", &project, &["run", "Go."]).spawn().unwrap());
    assert_eq!((done.code, results(&project)), (0, vec!["rested".to_owned(); 60]), "{done:?}");
}

#[test]
fn a_limit_on_file_sizes_is_an_error_and_no_crash() {
    let project = Project::new("store = 'memory'\nagents.a.model = 'mock:m'", [say(&"word ".repeat(1000))]);
    let done = Done::of(after("ulimit -f 1; exec > answer", &project, &["run", "Go."]).spawn().unwrap());
    assert!(done.code == 1 && done.err.contains("too large"), "{done:?}");
}

#[test]
fn bad_prompts_are_refused_before_any_request() {
    let project = Project::new("agents.a.model = 'mock:m'", [say("Hello.")]);
    for prompt in [&b""[..], b" \n", b"\xff\xfe", b"caf\xe9", b"a\0b"] {
        assert_eq!(project.feed(&["run", "-"], prompt).code, 2, "{}", prompt.escape_ascii());
    }
    for (source, arguments) in [
        ("exec < /dev/zero", &["run", "-"][..]),
        ("exec < /dev/zero", &["chat"]),
        (r#"exec < <(yes "$(printf '%09999d\\' 0)")"#, &["chat"]),
        (":", &["run", "Go.", "--attach", "/dev/zero"]),
        (":", &["run", "Go.", "--session", ""]),
    ] {
        let done = Done::of(after(source, &project, arguments).spawn().unwrap());
        assert!(done.code == 2 && done.err.len() < 500, "{arguments:?}: {done:?}");
    }
    assert!(project.requests().is_empty());
}

#[test]
fn closed_streams_cause_no_panic_and_a_full_one_is_an_error() {
    let project = Project::new("agents.a.model = 'mock:m'", [say("Hello.")]);
    project.run(&["run", "Go.", "--session", "s"]);
    for arguments in [&["run", "Go.", "--json"][..], &["show", "s"], &["export", "s"], &["replay", "s"], &["sessions"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed = project.command(arguments).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        let full = after("exec > /dev/full", &project, arguments).spawn().unwrap();
        assert_eq!([closed, full].map(|child| Done::of(child).code), [0, 1], "{arguments:?}");
    }
}
