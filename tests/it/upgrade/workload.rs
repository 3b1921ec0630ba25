//! One project's agents, and the work in every state that release 0.1 can leave of them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::project::{Project, SILENCE, call, say};

const AGENTS: &str = r#"
    default_agent = "clerk"
    lease = "2s"
    agents.clerk = { model = "mock:clerk", tools = ["sign", "pay"] }
    agents.talker = { model = "mock:talker", context_window = 2000 }
    agents.planner = { model = "mock:planner", tools = ["sign"], pattern = "plan" }
    agents.writer = { model = "mock:writer", pattern = "reflect" }
    agents.builder = { model = "mock:builder", tools = ["sign"], verify = { reviewer = "judge" } }
    agents.judge = { model = "mock:judge" }
    tools.sign = { command = ["sh", "-c", "echo sign >> effects; echo signed"], approval = true }
    tools.pay = { command = ["sh", "-c", "echo pay >> effects; while [ -e hold ]; do sleep 0.1; done; echo paid"] }
"#;

/// Each user, with their sessions in order.
pub(super) const USERS: [(&str, &[&str]); 2] = [
    ("ada", &["forked", "keyed", "mid-call", "plan", "waiting"]),
    ("bob", &["compacted", "mid-request", "reflect", "verify"]),
];

/// A project on `store`. If it `stalls`, its model leaves some requests unanswered.
pub(super) fn project(store: &str, stalls: bool) -> Project {
    let project = Project::answering(move |request| answer(request, stalls));
    project.configure(&format!("store = '{store}'\n{AGENTS}"));
    project
}

fn answer(request: &Value, stalls: bool) -> Value {
    let messages = request["messages"].as_array().unwrap();
    let last = messages.last().unwrap();
    let (text, is_result) = (last["content"].as_str().unwrap_or_default(), last["role"] == "tool");
    let data = |value: Value| say(&value.to_string());
    match request["model"].as_str().unwrap() {
        _ if stalls && (text == "Think." || text.contains("Too short.") || text.contains("Rebuilt.")) => SILENCE,
        "clerk" if is_result => say(&format!("Result: {}", text.trim())),
        "clerk" if text == "Sign." || text == "Pay." => call(&text.trim_end_matches('.').to_lowercase(), json!({})),
        "clerk" => {
            let inputs = messages.iter().filter(|message| message["role"] == "user");
            say(&inputs.filter_map(|input| input["content"].as_str()).collect::<Vec<_>>().join(" "))
        }
        "talker" => json!({ "content": "Noted.", "prompt_tokens": request["messages"].to_string().len() / 4 }),
        "planner" if text.contains("Plan the task") => {
            data(json!({ "steps": [{ "task": "Look.", "after": [] }, { "task": "Sign it.", "after": [1] }] }))
        }
        "planner" if text.contains("Now answer") => say("Planned."),
        "planner" if text.contains("report on it:\nSign it.") => call("sign", json!({})),
        "planner" => data(json!({ "succeeded": true, "result": "Done." })),
        "writer" if text.contains("<draft>") => {
            data(json!({ "good_enough": text.contains("Revised."), "problems": ["Too short."] }))
        }
        "writer" => say(if text.contains("Too short.") { "Revised." } else { "Draft." }),
        "builder" => say(if text.contains("did not pass") { "Rebuilt." } else { "Built." }),
        "judge" => data(json!({ "passed": text.contains("Rebuilt."), "issues": ["It leaks."] })),
        other => panic!("no model {other}"),
    }
}

pub(super) fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "waited a minute for {what}");
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// A server of release 0.1, which is killed when this is dropped.
pub(super) struct OldServer {
    process: Child,
    address: String,
}

impl OldServer {
    /// Starts one, and returns once every session of [`USERS`] is in its state.
    pub(super) fn busy(project: &mut Project) -> Self {
        project.program = std::env::var_os("GREENROOM_TEST_RELEASE").expect("it names the binary of 0.1").into();
        project.write("hold", "");
        let mut process = project.command(&["serve", "--port", "0", "--config", "greenroom.toml"]).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("http://")?.1.to_owned())).unwrap();
        std::thread::spawn(move || log.for_each(|line| println!("0.1: {line}")));
        let server = Self { process, address };

        server.run("keyed", "clerk", "First.", "completed");
        server.run("keyed", "clerk", "Second.", "completed");
        assert_eq!(server.request("POST", "keyed/forks", json!({ "turn": 1, "session": "forked" })).0, 200);
        for round in 0..6 {
            server.run("compacted", "talker", &format!("Round {round}. {}", "word ".repeat(400)), "completed");
        }
        server.run("waiting", "clerk", "Sign.", "waiting");
        server.run("plan", "planner", "Get it signed.", "waiting");
        server.run("mid-call", "clerk", "Pay.", "running");
        until("the payment", || project.path("effects").exists());
        project.requests();
        for (session, agent, input, requests) in [
            ("mid-request", "clerk", "Think.", 1),
            ("reflect", "writer", "Write.", 3),
            ("verify", "builder", "Build.", 4),
        ] {
            server.run(session, agent, input, "running");
            (0..requests).for_each(|_| drop(project.next_request()));
        }
        server.submit("mid-request", "clerk", "Queued.");
        server
    }

    fn submit(&self, session: &str, agent: &str, input: &str) -> Value {
        let (user, _) = USERS.iter().find(|(_, sessions)| sessions.contains(&session)).unwrap();
        let body = json!({ "input": input, "agent": agent, "user": user });
        let (status, answer) = self.request("POST", &format!("{session}/runs"), body);
        assert_eq!(status, 202, "{answer}");
        answer["run_id"].clone()
    }

    fn run(&self, session: &str, agent: &str, input: &str, status: &str) {
        let run = self.submit(session, agent, input);
        until(&format!("{session} to be {status}"), || {
            let (_, report) = self.request("GET", session, Value::Null);
            report["run_id"] == run && report["status"] == status
        });
    }

    /// An input's first sentence is its idempotency key.
    pub(super) fn request(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let key = body["input"].as_str().and_then(|input| input.split('.').next()).unwrap_or("none").to_owned();
        let (mut stream, body) = (TcpStream::connect(&self.address).unwrap(), body.to_string());
        let headers =
            format!("host: localhost\r\nconnection: close\r\nidempotency-key: {key}\r\ncontent-length: {}", body.len());
        stream
            .write_all(format!("{method} /api/sessions/{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes())
            .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap())
    }
}

impl Drop for OldServer {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
