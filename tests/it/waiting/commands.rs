//! Waits, from the command line.

use serde_json::json;

use crate::project::{Project, call, say, together};

const LEAD: &str = r#"
    agents.lead = { model = "mock:m", tools = ["sleep", "wait_for_signal", "ask_user", "pay"] }
    tools.pay.command = ["sh", "-c", "cat >> paid"]
    tools.pay.parameters = { type = "object", properties = { euros = { type = "number" } }, required = ["euros"] }
    tools.pay.approval = true
"#;

/// What the model was last told.
fn last_heard(project: &Project) -> String {
    let request = project.requests().pop().unwrap();
    request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned()
}

#[test]
fn a_command_stays_through_a_short_sleep_and_leaves_a_long_one_parked() {
    let project = Project::new(LEAD, ["200ms", "3d"].map(|time| call("sleep", json!({ "duration": time }))));
    let parked = project.run(&["run", "Go.", "--session", "s"]);
    assert!(parked.code == 3 && parked.out.is_empty() && parked.err.contains("greenroom resume s"), "{parked:?}");
    let again = project.run(&["resume", "s", "--json"]);
    assert_eq!((again.code, &again.json()["status"], project.requests().len()), (3, &json!("sleeping"), 2));
    assert!(again.json()["wake_at"].is_string());
    assert!(
        project.run(&["show", "s"]).out.lines().any(|line| line.contains("wait sleep") && line.contains("SLEEPING"))
    );
    assert!(project.run(&["doctor", "s"]).out.contains("wait sleep: until "));
    assert_eq!(project.run(&["run", "Next.", "--session", "s"]).code, 3, "input behind it is held up too");
}

#[test]
fn a_signal_ends_one_wait_and_carries_the_run_on() {
    let wait = call("wait_for_signal", json!({ "name": "paid", "timeout": "50s" }));
    let project = Project::new(LEAD, [wait.clone(), wait, say("Shipped.")]);
    let parked = project.run(&["run", "Go.", "--session", "s"]);
    assert!(parked.code == 3 && parked.err.contains("greenroom signal s paid"), "{parked:?}");
    assert_eq!(project.run(&["signal", "s", "paid", "{oops"]).code, 2);
    assert_eq!(project.run(&["signal", "nobody", "paid"]).code, 2);
    for _ in 0..2 {
        assert_eq!(project.run(&["signal", "s", "paid", "12345678901234567890123", "--key", "k"]).code, 3);
    }
    assert_eq!(last_heard(&project), "12345678901234567890123");
    let done = project.run(&["signal", "s", "paid", "--json"]);
    assert_eq!((done.code, &done.json()["output"]), (0, &json!("Shipped.")));
}

#[test]
fn an_answer_goes_to_the_one_call_that_it_names() {
    let questions = ["Colour?", "Size?"].map(|question| call("ask_user", json!({ "question": question })));
    let project = Project::new(LEAD, [together(questions), say("Ordered.")]);
    let pending = project.run(&["run", "Go.", "--session", "s", "--json"]).json()["pending"].clone();
    let [colour, size] = [0, 1].map(|index| pending[index]["call"].as_str().unwrap());
    let unclear = project.run(&["answer", "s", "Teal."]);
    assert!(unclear.code == 2 && unclear.err.contains(size), "{unclear:?}");
    assert_eq!(project.run(&["approve", "s", colour]).code, 2);
    let left = project.run(&["approve", "s"]);
    assert!(left.code == 3 && left.err.contains("greenroom answer s"), "{left:?}");
    assert_eq!(project.run(&["answer", "s", "--call", colour, "--error", "No idea."]).code, 3);
    assert_eq!(project.run(&["answer", "s", "--call", colour, "Teal."]).code, 2);
    assert_eq!(project.run(&["answer", "s", "-5"]).out, "Ordered.\n");
    assert_eq!(last_heard(&project), "-5");
}

#[test]
fn in_a_chat_the_next_message_answers_a_question_and_a_sleep_can_be_cancelled() {
    let ask = call("ask_user", json!({ "question": "Colour?" }));
    let project = Project::new(LEAD, [ask, say("Painted."), call("sleep", json!({ "duration": "3d" })), say("Awake.")]);
    let done = project.feed(&["chat"], b"Paint it.\nTeal.\nRest.\n/cancel\nWake up.\n");
    assert!(done.code == 0 && done.out == "Painted.\nAwake.\n" && done.err.contains("Colour?"), "{done:?}");
    assert_eq!(project.requests()[1]["messages"].as_array().unwrap().last().unwrap()["content"], "Teal.");
}

#[test]
fn an_approver_changes_the_arguments_and_show_has_who_and_why() {
    let project = Project::new(LEAD, [call("pay", json!({ "euros": 900 })), say("Paid.")]);
    assert_eq!(project.run(&["run", "Go.", "--session", "s"]).code, 3);
    assert_eq!(project.run(&["approve", "s", "--arguments", "{}"]).code, 2);
    let arguments = r#"{"euros":500.10}"#;
    let done = project.run(&["approve", "s", "--arguments", arguments, "--by", "maria", "--reason", "Our policy."]);
    assert!(done.out == "Paid.\n" && done.err.contains(arguments), "{done:?}");
    assert_eq!(std::fs::read_to_string(project.path("paid")).unwrap().trim(), arguments);
    assert!(project.run(&["show", "s"]).out.contains("by maria: Our policy.: changed to"));
}

#[test]
fn check_needs_no_key_and_names_what_a_config_would_strand() {
    let project = Project::new(LEAD, [call("pay", json!({ "euros": 1 }))]);
    project.run(&["run", "Go.", "--session", "s"]);
    project.configure(&LEAD.replace("mock:m", "anthropic"));
    assert_eq!(project.run(&["check"]).code, 0);
    project.configure("agents.lead.model = 'anthropic'");
    let done = project.run(&["check", "--json"]);
    assert_eq!((done.code, &done.json()["stranded"][0]["session"]), (1, &json!("s")));
    assert!(project.run(&["check"]).out.starts_with("s: the tool \"pay\""));
}
