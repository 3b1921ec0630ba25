//! Traces, forks, diagnoses and recordings.

use greenroom::Agent;
use greenroom::model::ScriptedModel;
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
