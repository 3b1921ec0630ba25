//! Ending waits over HTTP, and reaching single runs and workers.

use greenroom::model::{Reply, ScriptedModel};
use greenroom::{Agent, Status, Tool, tool};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::client::{Site, answer, refusal, status};
use crate::fixtures::{Probe, held, reaches, recorder, relay, results, task, turn, x};

/// Starts a run, and gives the path at which its first pending call takes a word of this `kind`, with its report.
async fn pending(site: &Site, session: &str, kind: &str) -> (String, Value) {
    site.start(session).await;
    let report = json!(reaches(&site.runtime.session(session), Status::Waiting).await);
    (format!("/api/sessions/{session}/{kind}/{}", report["pending"][0]["call"].as_str().unwrap()), report)
}

async fn output(site: &Site, session: &str) -> String {
    reaches(&site.runtime.session(session), Status::Completed).await.text().unwrap()
}

/// What a 409 says happened instead.
async fn instead(request: RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 409);
    response.json::<Value>().await.unwrap()["instead"].take()
}

#[tokio::test]
async fn a_decision_that_does_not_take_effect_is_told_what_did() {
    let probe = Probe::default();
    let site = Site::of(Agent::new("lead", relay([("gated", x("a"))])).tool(probe.gated())).await;
    let (path, report) = pending(&site, "s", "approvals").await;
    let approve = |run: &Value| site.post(&path, json!({ "approved": true, "run_id": run }));
    assert_eq!(instead(approve(&json!("00000000000000aa"))).await, "other_run");
    assert_eq!(instead(site.post(&path.replace("approvals", "results"), json!({ "output": 1 }))).await, "other_kind");
    assert_eq!(instead(site.post("/api/sessions/s/approvals/1.7", json!({ "approved": true }))).await, "never_pending");
    assert_eq!(status(site.post(&path, json!({ "approved": true, "arguments": { "x": 5 } }))).await, 400);
    assert_eq!(status(approve(&report["run_id"])).await, 202);
    assert_eq!(instead(site.post(&path, json!({ "approved": false }))).await, "approved");
    assert_eq!((output(&site, "s").await, probe.log()), ("<a>".into(), "+a -a".into()));
}

#[tokio::test]
async fn changed_arguments_reach_the_tool_with_every_digit() {
    let pay = Tool::exact("pay", "", json!({ "type": "object" }), async |arguments, _| arguments.to_string());
    // It is the same as the new number, once both are rounded to 64 bits.
    let site =
        Site::of(Agent::new("lead", relay([("pay", json!({ "wei": 2.5e19 }))])).tool(pay.needs_approval())).await;
    let (path, _) = pending(&site, "s", "approvals").await;
    let body = r#"{"approved": true, "arguments": { "wei": 25000000000000000001 }}"#;
    answer(site.request(Method::POST, &path).body(body)).await;
    assert!(output(&site, "s").await.ends_with(r#"{"wei":25000000000000000001}"#), "{}", output(&site, "s").await);
}

#[tokio::test]
async fn an_external_call_takes_one_result_or_error() {
    let locate = Tool::deferred("locate", "", json!({ "type": "object" }));
    let site = Site::of(Agent::new("lead", relay([("locate", json!({}))])).tool(locate)).await;
    for (session, body, told) in [
        ("text", r#"{"output": "Oslo"}"#, "Oslo"),
        ("json", r#"{"output": { "at": 59.913868000000000001 }}"#, r#"{"at":59.913868000000000001}"#),
        ("null", r#"{"output": null}"#, "null"),
        ("error", r#"{"error": "No fix."}"#, "No fix."),
    ] {
        let (path, _) = pending(&site, session, "results").await;
        for unclear in [json!({}), json!({ "output": 1, "error": "No." })] {
            assert_eq!(status(site.post(&path, unclear)).await, 400);
        }
        assert_eq!(status(site.request(Method::POST, &path).body(body)).await, 202);
        assert_eq!(instead(site.post(&path, json!({ "output": "Lima" }))).await, "answered");
        assert_eq!(output(&site, session).await, told);
    }
}

#[tokio::test]
async fn a_signal_with_a_key_ends_one_wait() {
    let wait = || ("wait_for_signal", json!({ "name": "paid" }));
    let site = Site::of(Agent::new("lead", relay([wait(), wait()])).tool(tool::wait_for_signal())).await;
    let signal = || site.request(Method::POST, "/api/sessions/s/signals/paid");
    assert_eq!(status(signal()).await, 404);
    site.start("s").await.until("paused").await;
    assert_eq!(answer(site.get("/api/sessions?status=sleeping")).await["sessions"][0]["signals"], json!(["paid"]));
    for _ in 0..2 {
        assert_eq!(status(signal().header("idempotency-key", "k").body("[25000000000000000001]")).await, 202);
    }
    assert_eq!((status(signal().body("paid")).await, status(signal()).await), (400, 202));
    output(&site, "s").await;
    let told: Vec<_> = results(&site.runtime.session("s")).await.into_iter().map(|(_, text)| text).collect();
    assert_eq!(told, ["[25000000000000000001]", "null"]);
}

#[tokio::test]
async fn runs_are_paged_and_one_for_later_is_cancelled_alone() {
    let site = Site::of(Agent::new("lead", recorder())).await;
    let submit =
        async |body| answer(site.post("/api/sessions/s/runs", body)).await["run_id"].as_str().unwrap().to_owned();
    let later = submit(json!({ "input": "Later.", "after": "3d" })).await;
    let now = submit(json!({ "input": { "order": 7 } })).await;
    assert_eq!(output(&site, "s").await, r#"{"order":7}"#);
    assert_eq!(status(site.post("/api/sessions/s/runs", json!({ "input": "Go.", "after": "soon" }))).await, 422);

    let first = answer(site.get("/api/sessions/s/runs?limit=1")).await;
    let second = answer(site.get(&format!("/api/sessions/s/runs?after={}", first["next"].as_str().unwrap()))).await;
    assert_eq!([&first["runs"][0]["run_id"], &second["runs"][0]["run_id"]], [&later, &now]);
    assert!(first["runs"][0]["status"] == "sleeping" && first["runs"][0]["wake_at"].is_string());

    answer(site.post(&format!("/api/sessions/s/runs/{later}/cancel"), json!({}))).await;
    site.runtime.session("s").until_inbox_empty().await.unwrap();
    for (run, status) in [(later, "cancelled"), (now, "completed")] {
        assert_eq!(answer(site.get(&format!("/api/sessions/s/runs/{run}"))).await["status"], status);
    }
    assert_eq!(status(site.get("/api/sessions/s/runs/00000000000000aa")).await, 404);
    assert_eq!(status(site.post("/api/sessions/s/runs/00000000000000aa/cancel", json!({}))).await, 404);
}

#[tokio::test]
async fn steering_with_a_key_is_heard_once_and_only_by_the_run_that_it_names() {
    let probe = Probe::default();
    let model = ScriptedModel::from_fn(|request| match turn(request) {
        0 => Reply::call("look", held("a")),
        _ => Reply::say(request.messages[3..].iter().map(|message| message.text()).collect::<String>()),
    });
    let site = Site::of(Agent::new("lead", model).tool(probe.look())).await;
    let run = site.start("s").await.until("run_started").await["request"]["run"].take();
    probe.started("a").await;
    let steer = |path: &str, text: &str| {
        site.post(&format!("/api/sessions/s{path}/steer"), json!({ "input": text })).header("idempotency-key", text)
    };
    let own = format!("/runs/{}", run.as_str().unwrap());
    for _ in 0..2 {
        assert_eq!([status(steer("", "A.")).await, status(steer(&own, "B.")).await], [202, 202]);
    }
    assert_eq!(status(steer("/runs/00000000000000aa", "C.")).await, 409);
    probe.release();
    assert_eq!(output(&site, "s").await, "A.B.");
    let late = [status(steer("", "A.")).await, status(steer(&own, "B.")).await, status(steer("", "D.")).await];
    assert_eq!(late, [202, 202, 409], "a repeat gets the first answer");
}

#[tokio::test]
async fn one_worker_is_steered_and_another_cancelled() {
    let probe = Probe::default();
    let model = ScriptedModel::from_fn(|request| match turn(request) {
        0 => Reply::call("look", held(&request.messages[0].text())),
        _ => Reply::say(request.messages.last().unwrap().text()),
    });
    let lead = Agent::new("lead", relay([("worker", task("a")), ("worker", task("b"))]));
    let site = Site::of(lead.delegate(Agent::new("worker", model).tool(probe.look()))).await;
    site.start("s").await;
    probe.started("a").await;
    probe.started("b").await;
    let on = |action: &str| site.post(&format!("/api/sessions/s/workers/{action}"), json!({ "input": "Hurry." }));
    assert_eq!([status(on("4.0/steer")).await, status(on("4.1/cancel")).await], [202, 202]);
    assert_eq!([refusal(on("4.1/steer")).await.0, refusal(on("4.1/cancel")).await.0], [409, 409]);
    probe.release();
    output(&site, "s").await;
    assert_eq!(results(&site.runtime.session("s")).await.last().unwrap().1, "Hurry.");
}
