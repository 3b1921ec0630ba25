use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{after, results, until};
use crate::project::{Done, Project, call, say};

/// Its write goes on until the file `go` is there.
fn paying() -> Project {
    let config = r#"
        agents.a = { model = "mock:m", tools = ["pay"] }
        tools.pay.command = ["sh", "-c", "echo x >> started; until [ -e go ]; do sleep 0.02; done; echo paid"]
    "#;
    Project::new(config, [call("pay", json!({})), say("Settled.")])
}

fn send(signal: Signal, child: &Child) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn sigterm_and_sighup_let_a_started_write_finish_in_every_command() {
    let client = json!({ "name": "test", "version": "1" });
    let opening = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let mcp = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "a", "arguments": { "task": "Go." } } }),
    ];
    let mcp: String = mcp.iter().map(|message| format!("{message}\n")).collect();
    for (arguments, input, signal, code) in [
        (&["run", "Go."][..], "", Signal::TERM, 143),
        (&["run", "Go."], "", Signal::HUP, 129),
        (&["chat"], "Go.\n", Signal::TERM, 143),
        (&["mcp"], &mcp, Signal::HUP, 129),
    ] {
        let project = paying();
        let mut child = project.command(arguments).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
        until(|| project.path("started").exists());
        send(signal, &child);
        let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().contains("Stopping")));
        project.write("go", "");
        assert_eq!(child.wait().unwrap().code(), Some(code), "{arguments:?}");

        let listed = project.run(&["sessions", "--json"]).json();
        assert_eq!(project.run(&["resume", listed["sessions"][0]["session"].as_str().unwrap()]).out, "Settled.\n");
        assert_eq!(results(&project), ["paid"]);
        assert_eq!(std::fs::read_to_string(project.path("started")).unwrap(), "x\n");
    }
}

#[test]
fn an_ignored_sighup_stays_ignored() {
    let project = paying();
    let child = after("trap '' HUP", &project, &["run", "Go."]).spawn().unwrap();
    until(|| project.path("started").exists());
    send(Signal::HUP, &child);
    project.write("go", "");
    let done = Done::of(child);
    assert_eq!((done.code, &*done.out), (0, "Settled.\n"));
}

#[test]
fn sigterm_ends_a_command_that_is_stuck_on_its_output() {
    let project = Project::new("agents.a.model = 'mock:m'", [say(&"word ".repeat(100_000))]);
    let mut child = project.command(&["run", "Go."]).spawn().unwrap();
    let mut out = BufReader::new(child.stdout.take().unwrap());
    out.fill_buf().unwrap();
    send(Signal::TERM, &child);
    assert_eq!(child.wait().unwrap().code(), Some(143));
}
