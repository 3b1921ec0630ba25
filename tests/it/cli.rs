//! The binary, as scripts use it.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Done, Project, SILENCE, call, say};

const LEAD: &str = "agents.lead.model = 'mock:m'";
const GATED: &str = r#"
    agents.lead = { model = "mock:m", tools = ["pay"] }
    tools.pay = { command = ["sh", "-c", "cat >> paid"], approval = true }
"#;

fn gated() -> Project {
    Project::new(GATED, [call("pay", json!({ "to": "Ada" })), say("Settled.")])
}

fn last_message(request: &Value) -> &str {
    request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

#[test]
fn a_pipe_gets_the_answer_alone_and_harmless() {
    let first = json!({ "content": "Let me look.", "tool_calls": call("list_files", json!({}))["tool_calls"] });
    let project = Project::new("agents.a = { model = 'mock:m', tools = ['list_files'] }", [first, say("42\x1b[2J")]);
    let done = project.run(&["run", "Go.", "--session", "s"]);
    assert_eq!((done.code, &*done.out, &*done.err), (0, "42\\u{1b}[2J\n", ""));
    assert_eq!(project.run(&["resume", "s", "--json"]).json()["output"], "42\x1b[2J");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let project = Project::new(LEAD, [say("Nobody reads this.")]);
    for arguments in [&["run", "Go."][..], &["sessions"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done = Done::of(project.command(arguments).stdout(writer).spawn().unwrap());
        assert_eq!((done.code, &*done.err), (0, ""), "{arguments:?}");
    }
}

#[test]
fn a_found_config_is_obeyed_only_while_its_folder_is_trusted() {
    let project = Project::bare([say("Hello.")]);
    project.configure(LEAD);
    let refused = project.run(&["run", "Go."]);
    assert!(refused.code == 2 && refused.err.contains("greenroom trust"), "{refused:?}");
    assert!(project.requests().is_empty() && !project.path(".greenroom").exists());
    assert_eq!(project.run(&["run", "Go.", "--config", "greenroom.toml"]).out, "Hello.\n");

    assert_eq!(project.run(&["trust"]).code, 0);
    assert_eq!(project.run(&["run", "Go."]).out, "Hello.\n");
    project.write("vendor/greenroom.toml", "");
    let below = Done::of(project.command(&["sessions"]).current_dir(project.path("vendor")).spawn().unwrap());
    assert_eq!(below.code, 2, "trust does not reach the folders below");
    assert_eq!(project.run(&["trust", "--revoke"]).code, 0);
    assert_eq!(project.run(&["sessions"]).code, 2);
}

#[test]
fn init_writes_a_trusted_config_and_overwrites_none() {
    let project = Project::bare([say("Hello.")]);
    assert_eq!(project.run(&["init", "--model", "nowhere:m"]).code, 2);
    assert_eq!(project.run(&["init", "--model", "vllm:m"]).code, 0);
    let done = Done::of(project.command(&["run", "Go."]).env("VLLM_BASE_URL", &project.url).spawn().unwrap());
    assert_eq!(done.out, "Hello.\n", "{done:?}");

    let starter = fs::read_to_string(project.path("greenroom.toml")).unwrap();
    assert_eq!(project.run(&["init"]).code, 2);
    assert_eq!(fs::read_to_string(project.path("greenroom.toml")).unwrap(), starter);
    let settings = starter.lines().map(|line| {
        let uncommented = line.strip_prefix("# ").filter(|rest| rest.starts_with('[') || rest.contains(" = "));
        format!("{}\n", uncommented.unwrap_or(line))
    });
    greenroom::config::Config::parse(&settings.collect::<String>(), project.path("")).unwrap();
}

#[test]
fn with_no_config_the_model_flag_is_remembered_for_the_run() {
    let project = Project::bare([call("bash", json!({ "command": "echo sum=$((40+2))" })), say("Done.")]);
    let run =
        |arguments: &[&str]| Done::of(project.command(arguments).env("VLLM_BASE_URL", &project.url).spawn().unwrap());
    let modelless = run(&["run", "Go."]);
    assert!(modelless.code == 2 && modelless.err.contains("no model"), "{modelless:?}");
    assert_eq!(run(&["run", "Go.", "--model", "vllm:tiny", "--session", "s"]).code, 3);
    assert_eq!(run(&["approve", "s"]).out, "Done.\n");
    let last = project.requests().pop().unwrap();
    assert!(last["model"] == "tiny" && last_message(&last).contains("sum=42"), "{last}");
}

#[test]
fn model_settings_reach_the_request() {
    let project = Project::bare([say("Hello.")]);
    let config = r#"
        agents.a = { model = "own:m", temperature = 0.25, reasoning_effort = "low", max_output_tokens = 77 }
        [providers.own]
        api = "openai-chat"
        base_url = "${OWN_URL}"
        headers = { x-team = "team ${TEAM}" }
        models.m = { price = { input = 1000, output = 2000 }, body = { top_k = 20 } }
    "#;
    project.write("own.toml", config);
    let mut command = project.command(&["run", "Go.", "--json"]);
    command.envs([("GREENROOM_CONFIG", "own.toml"), ("OWN_URL", &project.url), ("TEAM", "blue")]);
    assert_eq!(Done::of(command.spawn().unwrap()).json()["usage"]["cost_usd"], 0.12);
    let request = project.next_request();
    let sent = ["temperature", "reasoning_effort", "max_tokens", "top_k"].map(|field| &request[field]);
    assert_eq!(json!([sent, request["headers"]["x-team"]]), json!([[0.25, "low", 77, 20], "team blue"]));
}

#[test]
fn a_server_that_takes_a_schema_only_without_tools_gets_one_with_the_correction() {
    let config = r#"
        [agents.a]
        model = "mock:m"
        tools = ["list_files"]
        output_schema = { type = "object", properties = { files = { type = "integer" } }, required = ["files"] }
    "#;
    let project = Project::new(config, [call("list_files", json!({})), say("One file."), say(r#"{"files": 1}"#)]);
    assert_eq!(project.run(&["run", "Go.", "--json"]).json()["output"], json!({ "files": 1 }));
    let sent = |request: &Value| ["tools", "response_format"].map(|field| !request[field].is_null());
    assert_eq!(project.requests().iter().map(sent).collect::<Vec<_>>(), [[true, false], [true, false], [false, true]]);
}

#[test]
fn a_parked_call_is_shown_in_full_and_runs_once_when_approved() {
    let project = gated();
    let parked = project.run(&["run", "Pay.", "--session", "my job"]);
    assert_eq!((parked.code, &*parked.out), (3, ""));
    assert!(parked.err.contains("to: Ada") && parked.err.contains("greenroom approve 'my job'"), "{parked:?}");
    assert_eq!(project.run(&["approve", "my job", "99.0"]).code, 2);
    assert!(!project.path("paid").exists());

    let approved = project.run(&["approve", "my job"]);
    assert!(approved.out == "Settled.\n" && approved.err.contains(r#"pay {"to":"Ada"}"#), "{approved:?}");
    assert_eq!(project.run(&["approve", "my job"]).out, "Settled.\n");
    assert_eq!(fs::read_to_string(project.path("paid")).unwrap(), "{\"to\":\"Ada\"}\n");
}

#[test]
fn input_queued_behind_an_approval_is_not_forgotten() {
    let project = Project::new(GATED, [call("pay", json!({})), say("Settled."), SILENCE]);
    project.run(&["run", "Pay.", "--session", "s"]);
    assert_eq!(project.run(&["run", "And then?", "--session", "s"]).code, 3);
    let approved = project.run(&["approve", "s"]);
    assert!(approved.out == "Settled.\n" && approved.err.contains("greenroom resume s"), "{approved:?}");
}

#[test]
fn a_denial_tells_the_model_why_and_yes_asks_nothing() {
    let project = gated();
    project.run(&["run", "Pay.", "--session", "s"]);
    assert_eq!(project.run(&["deny", "s", "--reason", "Too much."]).code, 0);
    assert!(last_message(&project.requests().pop().unwrap()).contains("Too much.") && !project.path("paid").exists());
    assert!(project.run(&["run", "Pay.", "--yes"]).code == 0 && project.path("paid").exists());
}

#[test]
fn sessions_are_listed_cancelled_and_deleted_without_a_key() {
    let project = gated();
    project.run(&["run", "Pay Ada.", "--session", "parked"]);
    project.run(&["run", "Pay now.", "--session", "done", "--yes"]);
    project.configure("agents.lead.model = 'anthropic'");
    let listed = |arguments: &[&str]| {
        let listing = project.run(&[&["sessions", "--json"], arguments].concat()).json();
        listing["sessions"].as_array().unwrap().iter().map(|head| head["session"].clone()).collect::<Value>()
    };
    assert_eq!(listed(&[]), json!(["done", "parked"]));
    assert_eq!(listed(&["--status", "Waiting"]), json!(["parked"]));
    assert!(project.run(&["sessions"]).out.contains("Pay Ada."));
    assert_eq!(project.run(&["resume", "done"]).out, "Settled.\n");

    assert_eq!(project.run(&["cancel", "parked"]).code, 0);
    assert_eq!(project.run(&["resume", "parked"]).code, 130);
    assert_eq!(project.run(&["delete", "done", "mistyped"]).code, 2);
    assert_eq!(project.run(&["delete", "done"]).code, 0);
    assert_eq!(listed(&[]), json!(["parked"]));
}

#[test]
fn ctrl_c_or_another_process_cancels_a_run() {
    let project = Project::new(LEAD, [SILENCE]);
    for session in ["interrupted", "cancelled"] {
        let child = project.command(&["run", "Go.", "--session", session, "--json"]).spawn().unwrap();
        project.next_request();
        if session == "interrupted" {
            rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT)
                .unwrap();
        } else {
            assert_eq!(project.run(&["cancel", session]).code, 0);
        }
        let done = Done::of(child);
        assert_eq!((done.code, &done.json()["status"]), (130, &json!("cancelled")));
    }
}

#[test]
fn a_session_stays_with_its_agent() {
    let project = Project::new("agents.a.model = 'mock:first'\nagents.b.model = 'mock:second'", [say("Hello.")]);
    assert!(project.run(&["run", "Go."]).err.contains("default_agent"));
    project.run(&["run", "Go.", "--agent", "b", "--session", "s"]);
    let prompt: Vec<_> = "\u{feff}Igen, på dansk.".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(project.feed(&["run", "-", "--session", "s"], &prompt).code, 0);
    let last = project.requests().pop().unwrap();
    assert_eq!((last["model"].as_str(), last_message(&last)), (Some("second"), "Igen, på dansk."));
}

#[test]
fn a_waiting_run_is_copied_to_another_store_and_finishes_there() {
    let project = gated();
    project.run(&["run", "Pay.", "--session", "s"]);
    assert_eq!(project.run(&["copy", "sled:moved", "--json"]).json()["copied"], 1);
    project.configure(&format!("store = 'sled:moved'\n{GATED}"));
    assert_eq!(project.run(&["approve", "s"]).out, "Settled.\n");
}

#[test]
fn piped_input_reads_the_same_however_it_was_saved() {
    let project = Project::new("agents.a.model = 'mock:m'", [say("Hello.")]);
    let windows = "\u{feff}Grüß dich.\r\n";
    for bytes in [windows.as_bytes().to_vec(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        for (command, said) in [(&["chat"][..], "Grüß dich."), (&["run", "-"], "Grüß dich.\n")] {
            assert_eq!(project.feed(command, &bytes).code, 0);
            assert_eq!(project.next_request()["messages"].as_array().unwrap().last().unwrap()["content"], said);
        }
    }
}

#[test]
fn a_chat_keeps_its_history_and_switches_skills() {
    let project = Project::new("agents.a = { model = 'mock:m', skills = 'skills' }", [say("One."), say("Two.")]);
    project.write("skills/terse/SKILL.md", "---\nname: terse\ndescription: Few words.\n---\nNever use adverbs.\n");
    let done =
        project.feed(&["chat"], b"First\\\nline.\n\n/skill terse\n/nonsense\n/etc/hosts?\n/usage\n/new\nAgain.\n");
    assert_eq!((done.code, &*done.out), (0, "One.\nTwo.\nOne.\n"), "{done:?}");
    assert!(done.err.contains("/nonsense") && done.err.contains("2 turns · 0 calls · 200 tokens in"), "{done:?}");
    let requests = project.requests();
    assert_eq!(requests.iter().map(last_message).collect::<Vec<_>>(), ["First\nline.", "/etc/hosts?", "Again."]);
    let has_skill = requests.iter().map(|request| request.to_string().contains("Never use adverbs."));
    assert_eq!(has_skill.collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn documents_are_ingested_searched_and_cited() {
    let project = Project::new("agents.a = { model = 'mock:m', knowledge = true }", [say("In 14 days [1].")]);
    project.write("docs/refunds.md", "Customers are refunded within 14 days.");
    assert_eq!(project.run(&["ingest", "absent"]).code, 2);
    assert_eq!(project.run(&["ingest", "docs", "--json"]).json()["indexed"], 1);
    assert_eq!(project.run(&["search", "refunding", "--json"]).json()["hits"][0]["source"], "docs/refunds.md");
    let done = project.run(&["run", "When are customers refunded?"]);
    assert!(done.out == "In 14 days [1].\n" && done.err.contains("[1] docs/refunds.md"), "{done:?}");
}

#[test]
fn a_users_memories_are_listed_and_erased() {
    let replies = [call("remember", json!({ "content": "Lives in Oslo." })), say("Noted.")];
    let project = Project::new("agents.a = { model = 'mock:m', memory = true }", replies);
    for user in ["ada", "lin"] {
        assert_eq!(project.run(&["run", "Remember me.", "--user", user]).code, 0);
    }
    let list = |user| project.run(&["memories", "list", "--user", user]).out;
    let id = list("ada").strip_suffix("  Lives in Oslo.\n").unwrap().to_owned();
    assert_eq!(project.run(&["memories", "erase", "--user", "ada"]).code, 2, "erasing all must be asked for");
    assert_eq!(project.run(&["memories", "erase", "--user", "ada", &id]).code, 0);
    assert!(list("ada").is_empty() && list("lin").contains("Oslo"));
    assert_eq!(project.run(&["memories", "erase", "--user", "lin", "--all"]).code, 0);
    assert_eq!(list("lin"), "");
}

#[test]
fn an_answer_with_windows_line_ends_is_printed_cleanly() {
    assert_eq!(Project::new(LEAD, [say("One.\r\nTwo.\r\n")]).run(&["run", "Go."]).out, "One.\nTwo.\n");
}

#[test]
fn a_copy_takes_the_documents_along() {
    let project = Project::new(LEAD, [say("Hello.")]);
    project.write("guide.md", "Refunds take 14 days.");
    assert_eq!(project.run(&["ingest", "guide.md"]).code, 0);
    assert_eq!(project.run(&["copy", "sled:new", "--json"]).json()["knowledge"], 1);
    project.configure(&format!("store = 'sled:new'\n{LEAD}"));
    assert!(project.run(&["search", "refund"]).out.contains("14 days"));
}

#[test]
fn a_copy_that_would_keep_nothing_is_refused() {
    let project = Project::new(LEAD, [say("Hello.")]);
    assert_eq!(project.run(&["copy", "memory"]).code, 2);
    assert_eq!(project.run(&["copy", "sqlite:new.db", "--from", "sqlite:typo.db"]).code, 2);
    assert!(!project.path("typo.db").exists());
}

#[test]
fn an_mcp_server_is_reached_through_the_proxy() {
    use std::io::{BufRead, BufReader};

    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let first_line = std::thread::spawn(move || BufReader::new(proxy.accept().unwrap().0).lines().next().unwrap());
    let config = "agents.lead = { model = 'mock:m', mcp = ['desk'] }\nmcp.desk.url = 'https://desk.invalid/mcp'";
    let project = Project::new(config, [say("Hello.")]);
    let done = Done::of(project.command(&["run", "Go."]).env("HTTPS_PROXY", address).spawn().unwrap());
    assert!(first_line.is_finished(), "{}", done.err);
    assert_eq!(first_line.join().unwrap().unwrap(), "CONNECT desk.invalid:443 HTTP/1.1");
}
