//! `show`, `export`, `fork`, `replay` and `doctor`, and traces from the binary.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use serde_json::json;

use crate::project::{Done, Project, call, say};

const AGENT: &str = r#"
    agents.lead = { model = "mock:m", tools = ["pay"], instructions = "Pay once." }
    tools.pay = { command = ["sh", "-c", "echo x >> paid; echo declined >&2; exit 1"], approval = true }
"#;

fn project() -> Project {
    let diagnosis = json!({
        "first_bad_step": 3, "what_went_wrong": "It was declined.", "root_cause": "No funds.", "suggested_fix": "Top up.",
        "confidence": "high",
    });
    Project::new(AGENT, [call("pay", json!({ "to": "Ada" })), say(&diagnosis.to_string())])
}

fn recorded() -> Project {
    let project = project();
    assert_eq!(project.run(&["run", "Go.", "--session", "s", "--yes"]).code, 0);
    assert_eq!(project.requests().len(), 2);
    project
}

#[track_caller]
fn assert_prints(done: &Done, code: i32, wanted: &[&str]) {
    let all = format!("{}{}", done.out, done.err);
    assert!(done.code == code && wanted.iter().all(|text| all.contains(text)), "{done:?}");
}

#[test]
fn show_prints_the_tree_a_step_or_the_report_from_a_session_or_its_export() {
    let project = recorded();
    let tree = project.run(&["show", "s"]);
    assert_prints(&tree, 0, &["turn 1 mock:m", r#"call pay: {"to":"Ada"}  [FAILED"#, "error at step 3 (call_failed)"]);
    assert_prints(&project.run(&["show", "s", "--step", "4"]), 0, &["── system\nPay once.", "── result of pay"]);
    assert_prints(&project.run(&["show", "s", "--step", "5"]), 2, &["no step 5"]);
    assert_eq!(project.run(&["show", "s", "--json"]).json()["usage"]["llm_calls"], 2);

    project.write("s.jsonl", &project.run(&["export", "s"]).out);
    assert_eq!(project.run(&["show", "--file", "s.jsonl"]).out, tree.out);
    assert_prints(&project.run(&["show", "--file", "greenroom.toml"]), 2, &["not a recording"]);
    assert!(project.requests().is_empty());
}

#[test]
fn show_follows_a_run_that_another_process_carries_on() {
    let project = project();
    assert_eq!(project.run(&["run", "Go.", "--session", "s"]).code, 3);
    let mut follower = project.command(&["show", "s", "--follow"]).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("approval") && line.contains("WAITING")));
    assert_eq!(project.run(&["deny", "s"]).code, 0);
    let rest = lines.collect::<Vec<_>>().join("\n");
    assert!(rest.contains("DENIED") && rest.contains("turn 2") && rest.contains("(call_denied)"), "{rest}");
    assert!(follower.wait().unwrap().success());
}

#[test]
fn replay_needs_no_key_and_exits_with_one_on_a_difference() {
    let project = recorded();
    let config = std::fs::read_to_string(project.path("greenroom.toml")).unwrap() + "\napi_key_env = 'UNSET_KEY'";
    project.write("same.toml", &config);
    project.write("changed.toml", &config.replace("once", "twice"));
    assert_prints(&project.run(&["replay", "s", "--config", "same.toml"]), 0, &["No difference in 2 turns."]);
    assert_prints(&project.run(&["replay", "s", "--config", "changed.toml"]), 1, &["-Pay once.\n+Pay twice."]);
    assert!(project.requests().is_empty());
    assert_eq!(std::fs::read_to_string(project.path("paid")).unwrap(), "x\n");
}

#[test]
fn a_fork_carries_on_with_another_model() {
    let project = recorded();
    assert_eq!(project.run(&["fork", "s", "--at", "1", "--session", "b"]).out, "b\n");
    assert_prints(&project.run(&["fork", "s", "--at", "3"]), 2, &["no turn 3"]);
    assert_eq!(project.run(&["run", "Again.", "--session", "b", "--model", "mock:other"]).code, 0);
    let request = project.next_request();
    assert_eq!((&request["model"], request["messages"].as_array().unwrap().len()), (&json!("other"), 5));
    assert_prints(&project.run(&["replay", "b"]), 0, &["No difference in 1 turn."]);
}

#[test]
fn the_doctor_prints_findings_and_asks_a_model_only_if_one_is_named() {
    let project = recorded();
    assert_prints(&project.run(&["doctor", "s"]), 0, &["error at step 3 (call_failed)", "declined"]);
    assert!(project.requests().is_empty());
    assert_prints(&project.run(&["doctor", "s", "--model", "mock:m"]), 0, &["First bad step: 3", "No funds."]);
    let json = project.run(&["doctor", "s", "--model", "mock:m", "--json"]).json();
    assert_eq!((&json["findings"][0]["step"], &json["diagnosis"]["first_bad_step"]), (&json!(3), &json!(3)));
}

#[test]
fn a_silent_or_wrongly_named_collector_is_only_a_warning() {
    let (project, silent) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    for (protocol, warning) in [("http/protobuf", "did not take all traces"), ("grpc", "use http/protobuf")] {
        let mut command = project.command(&["run", "Go.", "--yes"]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint).env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        assert_prints(&Done::of(command.spawn().unwrap()), 0, &["No funds.", warning]);
    }
}

#[test]
fn a_replay_needs_no_key_where_the_agent_names_no_model() {
    let project = Project::bare([say("Hello.")]);
    let provider =
        format!("api = 'openai-chat'\nbase_url = '{}'\napi_key_env = 'MOCK_KEY'\ndefault_model = 'm'", project.url);
    project.write("greenroom.toml", &format!("agents.lead.tools = ['web_search']\n[providers.mock]\n{provider}"));
    assert_eq!(project.run(&["trust"]).code, 0);
    let mut run = project.command(&["run", "Go.", "--session", "s"]);
    assert_prints(&Done::of(run.envs([("MOCK_KEY", "k"), ("TAVILY_API_KEY", "k")]).spawn().unwrap()), 0, &["Hello."]);
    assert_prints(&project.run(&["replay", "s"]), 0, &["No difference"]);
}
