//! Instances, schedules, nodes and listings over HTTP.

use greenroom::store::MemoryStore;
use greenroom::{Agent, Error, Every, Runtime, Status, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Site, Stream, answer, refusal, status};
use crate::fixtures::{reaches, recorder};

async fn site() -> Site {
    let site = Site::of(Agent::new("lead", recorder()).contact("fixer")).await;
    site.runtime.spawn(Agent::new("fixer", recorder()).input_schema(json!({ "type": "object" }))).await.unwrap();
    site
}

/// Sends a message, and waits for the end of its run.
async fn send(site: &Site, address: &str, body: Value) -> Value {
    let sent = answer(site.post(&format!("/api/agents/{address}/messages"), body)).await;
    reaches(&site.runtime.session(sent["session"].as_str().unwrap()), Status::Completed).await;
    sent
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[tokio::test]
async fn an_instance_is_made_by_its_first_message_and_is_its_users_own() {
    let site = site().await;
    assert_eq!(status(site.get("/api/agents/lead/a")).await, 404);
    send(&site, "lead/a", json!({ "input": "One." })).await;
    send(&site, "lead/a", json!({ "input": "Mine.", "user": "ada" })).await;
    let keyed = || site.post("/api/agents/lead/a/messages", json!({ "input": "Two." })).header("idempotency-key", "k");
    let sent = answer(keyed()).await;
    assert_eq!(answer(keyed()).await, sent);
    reaches(&site.runtime.session(sent["session"].as_str().unwrap()), Status::Completed).await;
    assert_eq!(answer(site.get("/api/agents/lead/a")).await["output"], "One.\nTwo.");
    assert_eq!(answer(site.get("/api/agents/lead/a?user=ada")).await["output"], "Mine.");

    assert_eq!(status(site.post("/api/agents/ghost/a/messages", json!({ "input": "Hi." }))).await, 404);
    let (code, why) = refusal(site.post("/api/agents/fixer/a/messages", json!({ "input": "Hi." }))).await;
    assert!(code == 400 && why.contains("schema"), "{why}");
    send(&site, "fixer/db", json!({ "input": { "disk": 97 } })).await;

    let agents = answer(site.get("/api/agents")).await["agents"].take();
    assert_eq!(column(&agents, "contacts"), json!([[], ["fixer"]]));
    assert_eq!(column(&agents[0]["instances"], "instance"), json!(["db"]));
    assert_eq!(column(&agents[1]["instances"], "user"), json!(["ada", null]));
}

#[tokio::test]
async fn sessions_are_filtered_and_show_all_that_they_have_used() {
    let site = site().await;
    for _ in 0..2 {
        site.runtime.agent("lead").unwrap().session("plain").run("Hi.").user("ada").await.unwrap();
    }
    let between = humantime::format_rfc3339_micros(Timestamp::now().into());
    send(&site, "fixer/db", json!({ "input": {} })).await;
    let list = async |query: &str| answer(site.get(&format!("/api/sessions?{query}"))).await["sessions"].take();
    for query in ["agent=lead", "user=ada", "instance=false", &format!("to={between}")] {
        assert_eq!(column(&list(query).await, "session"), json!(["plain"]), "{query}");
    }
    for query in ["agent=fixer", "instance=true", &format!("from={between}")] {
        assert_eq!(column(&list(query).await, "instance"), json!(["db"]), "{query}");
    }
    assert_eq!(list("problem=true").await, json!([]));
    assert_eq!(list("user=ada").await[0]["usage"]["llm_calls"], 2);
    assert_eq!(status(site.get("/api/sessions?from=yesterday")).await, 422);
}

#[tokio::test]
async fn a_schedules_name_stands_for_one_schedule() {
    let site = site().await;
    let put = |name: &str, body: Value| site.request(Method::PUT, &format!("/api/schedules/{name}")).json(&body);
    let set = answer(put("digest", json!({ "input": "Sum up.", "cron": "0 9 1 1 *", "timezone": "Asia/Tokyo" }))).await;
    assert!(set["next"].as_str().unwrap().contains("-01-01T00:00:00") && set["last"].is_null(), "{set}");
    for wrong in [json!({}), json!({ "every": "1h", "cron": "* * * * *" }), json!({ "every": "1h", "timezone": "UTC" })]
    {
        let body = wrong.as_object().unwrap().clone().into_iter().chain([("input".to_owned(), json!("Go."))]);
        assert_eq!(status(put("digest", body.collect())).await, 400);
    }
    assert_eq!(status(put("digest", json!({ "agent": "fixer", "input": "Not JSON.", "every": "1h" }))).await, 400);
    assert_eq!(answer(site.get("/api/schedules/digest")).await, set, "a refused change changes nothing");

    let to = |instance| status(put("digest", json!({ "instance": instance, "input": "Go.", "every": "1h" })));
    futures::future::join_all(["a", "b", "c"].map(to)).await;
    assert_eq!(column(&answer(site.get("/api/schedules")).await["schedules"], "every"), json!(["1h"]));
    for _ in 0..2 {
        answer(site.request(Method::DELETE, "/api/schedules/digest")).await;
    }
    assert_eq!(status(site.get("/api/schedules/digest")).await, 404);

    let main = site.runtime.agent("lead").unwrap().instance("main");
    site.runtime.declare_schedules([("poll", main, Every::hours(1), "Look.")]).await.unwrap();
    assert_eq!(status(put("poll", json!({ "input": "Go.", "every": "1m" }))).await, 409);
    assert_eq!(status(site.request(Method::DELETE, "/api/schedules/poll")).await, 409);
}

#[tokio::test]
async fn a_user_can_neither_take_nor_remove_anothers_schedule() {
    let runtime = Runtime::new(MemoryStore::new());
    runtime.spawn(Agent::new("desk", recorder()).shared()).await.unwrap();
    let [ada, lin, other] =
        [runtime.for_user("ada"), runtime.for_user("lin"), runtime.for_tenant("acme").for_user("lin")];
    let set = async |user: &Runtime| {
        user.schedule("tick", &user.agent("desk").unwrap().instance("main"), Every::hours(1), "Go.").await
    };
    for user in [&ada, &ada, &other] {
        set(user).await.unwrap();
    }
    assert!(matches!(set(&lin).await, Err(Error::ScheduleTaken { is_declared: false, .. })));
    assert_eq!([lin.unschedule("tick").await.unwrap(), ada.unschedule("tick").await.unwrap()], [false, true]);
    assert_eq!(other.schedules(None).await.unwrap().len(), 1);
}

#[tokio::test]
async fn nodes_are_listed_and_their_events_streamed() {
    let site = site().await;
    let nodes = answer(site.get("/api/nodes")).await["nodes"].take();
    assert_eq!(column(&nodes, "agents"), json!([{ "fixer": { "shared": false }, "lead": { "shared": false } }]));

    let mut stream = Stream::open(site.get("/api/events")).await;
    let (acme, mut adas) = (site.runtime.for_tenant("acme"), site.runtime.for_tenant("acme").for_user("ada").events());
    for (runtime, id, user) in [(&site.runtime, "a", "ada"), (&acme, "b", "lin"), (&acme, "c", "ada")] {
        runtime.agent("lead").unwrap().session(id).run("Hi.").user(user).await.unwrap();
    }
    assert_eq!(stream.until("activated").await, json!({ "type": "activated", "session": "a" }));
    assert_eq!(stream.until("activated").await, json!({ "type": "activated", "session": "b", "tenant": "acme" }));
    assert_eq!(adas.next().await.unwrap().session().unwrap().as_str(), "c");
}

#[tokio::test]
async fn a_runs_trace_holds_the_sessions_that_it_asked() {
    let ask = json!({ "to": "fixer", "message": "Mend it." });
    let site = Site::of(Agent::new("lead", crate::fixtures::relay([("ask_agent", ask)])).contact("fixer")).await;
    site.runtime.spawn(Agent::new("fixer", recorder())).await.unwrap();
    let run = site.runtime.agent("lead").unwrap().session("s").run("Go.").await.unwrap().run_id;
    let steps = &answer(site.get(&format!("/api/sessions/s/runs/{run}/trace"))).await["steps"];
    let fixer = steps.as_array().unwrap().iter().find(|step| step["name"] == "fixer").unwrap();
    let above = &steps[fixer["parent"].as_u64().unwrap() as usize - 1];
    assert_eq!((&fixer["session"], &above["kind"]), (&json!("instance:fixer:main"), &json!("message")));
    assert_eq!(status(site.get("/api/sessions/s/runs/0000000000000001/trace")).await, 404);
}
