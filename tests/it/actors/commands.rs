//! Instances, messages and schedules, from the command line.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::project::{Project, call, say};

const TEAM: &str = r#"
    default_agent = "lead"
    agents.lead = { model = "mock:lead", contacts = ["fixer"] }
    agents.fixer = { model = "mock:fixer", tools = ["sleep", "wipe"], description = "Mends servers." }
    tools.wipe = { command = ["true"], approval = true }
"#;

/// Each agent makes its call at its first turn, and from then on repeats what it was last told.
fn team(lead: Value, fixer: Value) -> Project {
    let project = Project::answering(move |request| {
        let messages = request["messages"].as_array().unwrap();
        match messages.iter().any(|message| message["role"] == "assistant") {
            true => say(&format!("Heard: {}", messages.last().unwrap()["content"].as_str().unwrap())),
            false if request["model"] == "lead" => lead.clone(),
            false => fixer.clone(),
        }
    });
    project.configure(TEAM);
    assert_eq!(project.run(&["trust"]).code, 0);
    project
}

fn ask() -> Value {
    call("ask_agent", json!({ "to": "fixer/db", "message": "Mend it." }))
}

#[test]
fn an_instance_keeps_its_history_for_its_user_and_is_listed() {
    let project = team(ask(), say("First."));
    let run = |user| project.run(&["run", "Again.", "--agent", "fixer", "--instance", "db", "--user", user]).out;
    assert_eq!(["ada", "lin", "ada"].map(run), ["First.\n", "First.\n", "Heard: Again.\n"]);
    assert_eq!(project.run(&["run", "Go.", "--instance", "db", "--session", "s"]).code, 2);
    project.configure(&TEAM.replace("mock:lead", "anthropic"));
    assert_eq!(project.run(&["trust"]).code, 0);
    let listed = project.run(&["agents"]).out;
    assert!(listed.contains("Mends servers.") && listed.matches("fixer/db ").count() == 2, "{listed}");
    let fixer = &project.run(&["agents", "--json", "-n", "1"]).json()["agents"][0];
    assert_eq!((&fixer["instances"][0]["user"], &fixer["more_instances"]), (&json!("lin"), &json!(true)));
}

#[test]
fn a_command_runs_the_instance_that_it_asks_and_shows_the_exchange() {
    let project = team(ask(), call("sleep", json!({ "duration": "200ms" })));
    let done = project.run(&["run", "Go.", "--session", "s"]);
    assert!(done.code == 0 && done.out.starts_with("Heard: Heard: Slept."), "{done:?}");
    assert!(!project.run(&["show", "s"]).out.contains("agent fixer"));
    let shown = project.run(&["show", "s", "--exchange"]).out;
    assert!(shown.contains("wait sleep") && shown.contains("4 turns"), "{shown}");
    assert_eq!(project.run(&["show", "instance:fixer:db", "--exchange"]).out, shown);
    let step = shown.lines().find(|line| line.contains("agent fixer")).unwrap().split_whitespace().next().unwrap();
    assert!(project.run(&["show", "s", "--exchange", "--step", step]).out.matches("Mend it.").count() > 1);
}

#[test]
fn a_command_leaves_when_the_instance_that_it_asked_parks() {
    let project = team(ask(), call("wipe", json!({})));
    let parked = project.run(&["run", "Go.", "--session", "s"]);
    assert!(parked.code == 3 && parked.err.contains("greenroom approve instance:fixer:db"), "{parked:?}");
    assert!(project.run(&["agents"]).out.contains("a person (wipe)"));
    assert_eq!(project.run(&["approve", "instance:fixer:db"]).code, 0);
    let done = project.run(&["resume", "s"]);
    assert!(done.code == 0 && done.out.starts_with("Heard: Heard: "), "{done:?}");
}

#[test]
fn a_background_job_is_seen_through_and_its_reply_is_shown() {
    let send = call("send_message", json!({ "to": "fixer", "message": "Mend it.", "reply": true }));
    let project = team(send, say("Mended."));
    let chat = project.feed(&["chat"], b"Go.\n");
    assert_eq!((chat.code, chat.out.matches("Mended.").count()), (0, 1), "{chat:?}");
    assert_eq!(project.run(&["run", "Go.", "--session", "s", "--user", "ada"]).code, 0);
    assert_eq!(project.run(&["sessions", "--status", "running", "--json"]).json()["sessions"], json!([]));
    assert!(project.run(&["resume", "s"]).out.contains("Mended."));
}

#[test]
fn a_configs_schedule_is_listed_once_a_server_has_set_it() {
    let schedule =
        "schedules.digest = { agent = 'lead', input = 'Sum up.', cron = '0 9 1 1 *', timezone = 'Asia/Tokyo' }";
    let project = Project::new(&format!("{TEAM}\n{schedule}"), [say("Done.")]);
    assert!(project.run(&["schedules"]).err.contains("digest is set when"));
    let mut server = project.command(&["serve", "--port", "0"]).spawn().unwrap();
    assert!(BufReader::new(server.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().contains("Serving")));
    server.kill().unwrap();
    server.wait().unwrap();
    let listed = project.run(&["schedules"]);
    assert!(listed.err.is_empty() && listed.out.contains("lead/main  0 9 1 1 * Asia/Tokyo"), "{listed:?}");
    let next = &project.run(&["schedules", "--json"]).json()["schedules"][0]["next"];
    assert!(next.as_str().unwrap().contains("-01-01T00:00:00"), "{next}");
}

#[test]
fn cancel_drops_a_reminder_of_a_session_whose_run_has_ended() {
    let project = team(call("send_message", json!({ "to": "self", "message": "Follow up.", "after": "3d" })), say(""));
    assert_eq!(project.run(&["run", "Go.", "--session", "s"]).code, 0);
    let wakes = || project.run(&["sessions", "--json"]).json()["sessions"][0]["wake_at"].is_string();
    assert!(wakes());
    assert_eq!((project.run(&["cancel", "s"]).code, wakes()), (0, false));
}
