//! The session API.

use greenroom::Agent;
use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel};
use reqwest::Method;
use serde_json::json;

use super::client::{Frame, Site, Stream, answer, refusal, status};
use crate::fixtures::{Probe, held, in_order, results, turn, x};

fn ids(frames: &[Frame]) -> Vec<u64> {
    frames.iter().filter_map(|frame| frame.id).collect()
}

#[tokio::test]
async fn a_stream_resumes_after_any_event() {
    let model = ScriptedModel::new().call("look", x("a")).say("All clear.");
    let site = Site::of(Agent::new("lead", model).tool(Probe::default().look())).await;
    let whole = ids(&site.start("s").await.through("run_finished").await);
    assert_eq!(whole, (1..=site.runtime.session("s").head().await.unwrap().position).collect::<Vec<_>>());
    for seen in 0..whole.len() {
        let mut stream = Stream::open(site.get("/api/sessions/s/events?after=1").header("last-event-id", seen)).await;
        assert_eq!(ids(&stream.through("run_finished").await), whole[seen..]);
    }
    assert_eq!(status(site.get("/api/sessions/s/events?after=99")).await, 409);
    assert_eq!(status(site.get("/api/sessions/s/events").header("last-event-id", "x")).await, 400);
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_nothing_up_and_misses_nothing() {
    let probe = Probe::default();
    // Far more than the sockets between the two can hold.
    let model = ScriptedModel::from_fn(|request| match turn(request) {
        0 => Reply::call("look", held("gate")),
        1 => Reply::calls((0..400).map(|n| ("look", json!({ "x": format!("{n:020}"), "repeat": 1000 })))),
        _ => Reply::say("Done."),
    });
    let site = Site::of(Agent::new("lead", model).tool(probe.look())).await;
    let mut stalled = site.start("s").await;
    probe.release();
    site.runtime.session("s").resume().await.unwrap().finish().await.unwrap();
    let last = site.runtime.session("s").head().await.unwrap().position;
    assert_eq!(ids(&stalled.through("run_finished").await), (1..=last).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_key_gives_one_run_which_continues_the_callers_trace() {
    let site = Site::of(Agent::new("lead", ScriptedModel::new().say("Hi."))).await;
    let submit = || {
        let request = site.post("/api/sessions/a%2Fb/runs", json!({ "input": "Go.", "user": "ada" }));
        request.header("idempotency-key", "k").header("traceparent", format!("00-{:032x}-{:016x}-01", 7, 9))
    };
    let first = answer(submit()).await;
    assert_eq!((&first["session"], &answer(submit()).await), (&json!("a/b"), &first));
    let request = &Stream::open(site.get("/api/sessions/a%2Fb/events")).await.until("run_started").await["request"];
    let expected = [json!(format!("{:032x}", 7)), json!(format!("{:016x}", 9)), json!("ada")];
    assert_eq!([&request["trace"], &request["parent_span"], &request["user"]], expected.each_ref());
}

#[tokio::test]
async fn a_denial_reaches_the_model_and_cannot_be_made_twice() {
    let probe = Probe::default();
    let site =
        Site::of(Agent::new("lead", ScriptedModel::new().call("gated", x("a")).say("Fine.")).tool(probe.gated())).await;
    let mut stream = site.start("s").await;
    stream.until("paused").await;
    let inbox = answer(site.get("/api/sessions?pending=true")).await;
    let path = format!("/api/sessions/s/approvals/{}", inbox["sessions"][0]["pending"][0]["call"].as_str().unwrap());
    answer(site.post(&path, json!({ "approved": false, "reason": "Too dear." }))).await;
    stream.until("run_finished").await;
    assert!(results(&site.runtime.session("s")).await[0].1.ends_with("Too dear."));
    assert_eq!((status(site.post(&path, json!({ "approved": true }))).await, probe.log()), (409, String::new()));
    assert_eq!(answer(site.get("/api/sessions?pending=true")).await["sessions"], json!([]));
}

#[tokio::test]
async fn a_run_that_its_provider_ended_is_resumed() {
    let is_down = std::sync::atomic::AtomicBool::new(true);
    let model = ScriptedModel::try_from_fn(move |_| match is_down.swap(false, std::sync::atomic::Ordering::Relaxed) {
        true => Err(ModelError::new(ModelErrorKind::Permanent, "no credit")),
        false => Ok(Reply::say("Back.")),
    });
    let site = Site::of(Agent::new("lead", model)).await;
    let mut stream = site.start("s").await;
    assert_eq!(stream.until("run_finished").await["outcome"]["failed"]["kind"], "provider");
    answer(site.post("/api/sessions/s/resume", json!({}))).await;
    assert_eq!(stream.until("run_finished").await["outcome"]["completed"], "Back.");
}

#[tokio::test]
async fn sessions_are_paged_filtered_and_deleted() {
    let site = Site::of(Agent::new("lead", in_order([Reply::say("Hi.")]).0)).await;
    for session in ["a-1", "b-2", "c-3"] {
        site.start(session).await.until("run_finished").await;
    }
    let first = answer(site.get("/api/sessions?limit=2&status=completed")).await;
    let second = answer(site.get(&format!("/api/sessions?limit=2&after={}", first["next"].as_str().unwrap()))).await;
    let names = [&first["sessions"][0], &first["sessions"][1], &second["sessions"][0]].map(|it| &it["session"]);
    assert_eq!((json!(names), &second["next"]), (json!(["c-3", "b-2", "a-1"]), &json!(null)));
    assert_eq!(answer(site.get("/api/sessions?status=failed")).await["sessions"], json!([]));

    let mut watcher = site.start("a-1").await;
    for _ in 0..2 {
        answer(site.request(Method::DELETE, "/api/sessions/a-1")).await;
    }
    while watcher.next().await.is_some() {}
    for action in ["cancel", "resume"] {
        assert_eq!(refusal(site.post(&format!("/api/sessions/a-1/{action}"), json!({}))).await.0, 404);
    }
}
