//! The inbox, and the record of who decided what.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use greenroom::model::ScriptedModel;
use greenroom::store::MemoryStore;
use greenroom::{Agent, Runtime, Timestamp};
use serde_json::{Value, json};

use super::client::{Site, answer, status};
use super::desk::{OPERATOR, clerk, desk};
use crate::fixtures::{Probe, x};

impl Site {
    async fn json_for(&self, who: &str, path: &str) -> Value {
        answer(self.sent_by(who, &format!("GET {path}"), Value::Null)).await
    }
}

fn sessions_of(page: &Value) -> Vec<&str> {
    page["calls"].as_array().unwrap().iter().map(|call| call["session"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn each_caller_finds_what_is_theirs_to_decide_and_then_its_record() {
    let site = desk().await;
    site.say("acme/ada", "s1", "refund").await;
    site.say("acme/lin", "s2", "question").await;
    let (ada, max) =
        (site.json_for("acme/ada", "/api/inbox").await, site.json_for("acme/max/manager", "/api/inbox").await);
    assert_eq!((sessions_of(&ada), sessions_of(&max)), (vec!["s1"], vec!["s1"]));
    let (own, theirs) = (&ada["calls"][0], &max["calls"][0]);
    assert_eq!((&own["may_decide"], &own["title"]), (&json!(false), &json!("refund")));
    assert_eq!((&theirs["may_decide"], &theirs["title"]), (&json!(true), &Value::Null));

    let request = &theirs["held"]["request"];
    let path = format!("/api/sessions/s1/approvals/{}", request["call"].as_str().unwrap());
    let decide = |requested_at: &Value| {
        let body = json!({ "approved": true, "reason": "ok", "arguments": x("less"), "requested_at": requested_at });
        site.sent_by("acme/max/manager", &format!("POST {path}"), body)
    };
    let stale = decide(&json!("2020-01-01T00:00:00Z")).send().await.unwrap();
    assert_eq!(stale.json::<Value>().await.unwrap()["instead"], "other_request");
    assert_eq!(status(decide(&request["requested_at"])).await, 202);
    site.settled().await;

    let held = site.json_for("acme/max/manager", &path).await["held"][0].take();
    let settled = &held["settled"];
    assert_eq!(
        json!([settled["outcome"], settled["by"], settled["text"], settled["arguments_text"], held["status"]]),
        json!(["approved", "max", "ok", x("less").to_string(), "succeeded"])
    );
    for (who, expected) in [("acme/ada", 1), ("acme/max/manager", 1), ("acme/lin", 0), ("globex/bo/admin", 0)] {
        let record = site.json_for(who, "/api/decisions").await;
        assert_eq!(sessions_of(&record).len(), expected, "{who}");
        assert!(expected == 0 || record["calls"][0]["held"] == held, "{record}");
    }
    assert_eq!(sessions_of(&site.json_for(OPERATOR, "/api/inbox?tenant=acme").await), ["s2"]);
}

#[tokio::test]
async fn the_record_pages_back_through_years_in_the_order_of_the_decisions() {
    let ahead = Arc::new(AtomicU64::new(0));
    let clock = ahead.clone();
    let now = move || Timestamp::now() + Duration::from_secs(clock.load(Ordering::SeqCst));
    let runtime = Runtime::builder(MemoryStore::new()).clock(now).build();
    let clerk = runtime.spawn(clerk()).await.unwrap();
    let mut waiting = Vec::new();
    for number in 0..7 {
        let run = clerk.session(format!("s{number}")).run("gated").start().await.unwrap();
        waiting.push((run.until_waiting().await.unwrap().pending[0].call, run));
    }
    // The oldest request is decided last.
    for ((call, run), pause) in waiting.iter().rev().zip([0, 0, 1, 2000, 90_000, 4_000_000, 100_000_000]) {
        runtime.until_idle().await;
        ahead.fetch_add(pause, Ordering::SeqCst);
        run.session().deny(*call, "no").by("maria").await.unwrap();
        run.until_ended().await.unwrap();
    }
    runtime.session("s3").delete().await.unwrap();
    let (mut before, mut found) = (Timestamp::LATEST, Vec::new());
    while let page @ [.., last] = &runtime.settled_calls(before, 2).await.unwrap()[..] {
        before = last.recorded;
        found.extend(page.iter().map(|call| call.head.session.to_string()));
    }
    assert_eq!(found, ["s0", "s1", "s2", "s4", "s5", "s6"]);
    assert_eq!(runtime.for_user("lin").settled_calls(Timestamp::LATEST, 9).await.unwrap(), []);
}

#[tokio::test]
async fn a_run_whose_agent_has_gone_is_stopped_and_says_why() {
    let gated = Probe::default().tool("gated", Default::default()).needs_approval();
    let site = Site::of(clerk()).await;
    let old = Agent::new("old", ScriptedModel::new().call("gated", x("a"))).tool(gated);
    let run = site.runtime.spawn(old).await.unwrap().session("s").run("Go.").start().await.unwrap();
    let call = run.until_waiting().await.unwrap().pending[0].call;
    site.runtime.despawn("old").await;
    run.session().approve(call).await.unwrap();
    run.session().until_inbox_empty().await.unwrap();
    for (path, list) in [("/api/inbox", "stopped"), ("/api/sessions", "sessions")] {
        let problem = answer(site.get(path)).await[list][0]["problem"].take();
        assert!(problem["message"].as_str().unwrap().contains(r#"has the agent "old""#), "{problem}");
    }
}
