//! Traces, forks, diagnoses and recordings.

use greenroom::Agent;
use greenroom::doctor::Doctor;
use greenroom::model::ScriptedModel;
use greenroom::store::MemoryStore;
use reqwest::Method;
use serde_json::json;

use super::client::{Site, Stream, answer, status};
use crate::fixtures::{Probe, held, task, x};

fn team(probe: &Probe) -> Agent {
    let script = ScriptedModel::new().call("look", held("a")).call("missing", x("b")).say("Seen.");
    let worker = Agent::new("worker", script).instructions("Look closely.").tool(probe.look());
    Agent::new("lead", ScriptedModel::new().call("worker", task("Look.")).say("Done.")).delegate(worker)
}

#[tokio::test]
async fn the_changes_add_up_to_the_whole_trace() {
    let probe = Probe::default();
    let site = Site::of(team(&probe)).await;
    site.start("s").await;
    probe.started("a").await;
    let mut changes = Stream::open(site.get("/api/sessions/s/trace/events")).await;
    let mut trace = changes.until("trace").await;
    probe.release();
    while trace["steps"][0]["status"] == "running" {
        let change = changes.until("change").await;
        let steps = trace["steps"].as_array_mut().unwrap();
        for step in change["steps"].as_array().unwrap() {
            let number = step["number"].as_u64().unwrap() as usize;
            steps.resize(steps.len().max(number), json!(null));
            steps[number - 1] = step.clone();
        }
        trace["findings"].as_array_mut().unwrap().extend_from_slice(change["findings"].as_array().unwrap());
        trace["position"] = change["position"].clone();
    }
    assert_eq!(trace["findings"][0]["kind"], "call_invalid");
    assert_eq!(trace, answer(site.get("/api/sessions/s/trace")).await);
}

#[tokio::test]
async fn a_step_shows_all_that_went_in_and_came_out() {
    let probe = Probe::default();
    let site = Site::of(team(&probe)).await;
    probe.release();
    site.start("s").await;
    site.runtime.session("s").resume().await.unwrap().finish().await.unwrap();
    let (turn, call) =
        (answer(site.get("/api/sessions/s/steps/5")).await, answer(site.get("/api/sessions/s/steps/6")).await);
    assert_eq!(turn["request"]["manifest"]["system"], "Look closely.");
    assert_eq!(turn["request"]["messages"], json!([{ "user": { "text": "Look." } }]));
    assert_eq!((&call["input"], &call["end"]["result"]["text"]), (&json!(held("a").to_string()), &json!("<a>")));
    assert_eq!(
        [status(site.get("/api/sessions/s/steps/0")).await, status(site.get("/api/sessions/s/steps/99")).await],
        [404; 2]
    );
}

#[tokio::test]
async fn a_recording_reads_like_its_session_and_a_fork_keeps_the_first_turn() {
    let diagnosis = json!({
        "first_bad_step": 8, "what_went_wrong": "a", "root_cause": "b", "suggested_fix": "c", "confidence": "low",
    });
    let (probe, doctor) = (Probe::default(), Doctor::new(ScriptedModel::new().say(diagnosis.to_string())));
    let site = Site::with(MemoryStore::new(), team(&probe), |server| server.doctor(doctor)).await;
    probe.release();
    site.start("s").await;
    site.runtime.session("s").resume().await.unwrap().finish().await.unwrap();

    let file = site.get("/api/sessions/s/recording").send().await.unwrap().bytes().await.unwrap();
    let upload = |question: &str| site.request(Method::POST, &format!("/api/recordings/{question}"));
    for question in ["trace", "steps/5"] {
        let stored = answer(site.get(&format!("/api/sessions/s/{question}"))).await;
        assert_eq!(answer(upload(question).body(file.clone())).await, stored);
    }
    assert_eq!(answer(upload("diagnosis").body(file)).await, diagnosis);
    assert_eq!(answer(site.post("/api/sessions/s/diagnosis", json!({}))).await, diagnosis);
    assert_eq!(status(upload("trace").body("Buy milk.")).await, 400);

    let fork = |turn: usize| site.post("/api/sessions/s/forks", json!({ "turn": turn, "session": "branch" }));
    assert_eq!([status(fork(9)).await, status(fork(1)).await, status(fork(1)).await], [400, 200, 400]);
    assert_eq!(site.runtime.session("branch").history().await.unwrap().last().unwrap().text(), "Seen.");
}
