//! The chat endpoints.

use std::sync::Arc;

use greenroom::knowledge::Knowledge;
use greenroom::model::{Listener, Model, ModelError, ModelInfo, Reply, Request, ScriptedModel};
use greenroom::skill::{Skill, Skills};
use greenroom::store::MemoryStore;
use greenroom::toolbox::Workspace;
use greenroom::{Agent, Cost, Message, Tokens, Workflow};
use serde_json::{Value, json};

use super::client::{Site, Stream, answer, refusal, status};
use crate::fixtures::{Probe, held, in_order, task, x};

const COOKIE: &str = "theme=dark; session_id=0123456789abcdef0123456789abcdef";

async fn say(site: &Site, message: &str) -> Stream {
    Stream::open(site.post("/api/chat/stream", json!({ "message": message })).header("cookie", COOKIE)).await
}

async fn rest(mut stream: Stream) -> Value {
    let mut events = Vec::new();
    while let Some(frame) = stream.next().await {
        events.push(json!([frame.name, frame.data]));
    }
    events.into()
}

async fn read(site: &Site, path: &str) -> Value {
    answer(site.get(path).header("cookie", COOKIE)).await
}

#[tokio::test]
async fn outcomes_come_in_call_order_though_calls_overlap() {
    let probe = Probe::default();
    let model = ScriptedModel::new().calls([("look", held("slow")), ("missing", x("quick"))]).say("Seen.");
    let site = Site::of(Agent::new("lead", model).tool(probe.look())).await;
    let stream = say(&site, "Go.").await;
    probe.started("slow").await;
    probe.release();
    let events = rest(stream).await;
    let calls =
        events.as_array().unwrap()[..4].iter().map(|event| format!("{} {}", event[1]["name"], event[1]["status"]));
    let calls = calls.collect::<Vec<_>>().join(", ").replace('"', "");
    assert_eq!(calls, "look started, missing started, look completed, missing failed");
    assert_eq!([&events[4], &events[5]], [&json!(["token", "Seen."]), &json!(["done", ""])]);
}

#[tokio::test]
async fn the_stream_stays_open_through_a_workers_approval() {
    let probe = Probe::default();
    let worker = Agent::new("worker", ScriptedModel::new().call("gated", x("a")).say("Paid.")).tool(probe.gated());
    let site =
        Site::of(Agent::new("lead", ScriptedModel::new().call("worker", task("Pay.")).say("Done.")).delegate(worker))
            .await;
    let mut stream = say(&site, "Go.").await;
    let asked = stream.until("approval").await;
    assert_eq!((&asked["path"], &asked["arguments"]), (&json!(["lead", "worker"]), &x("a")));
    let path =
        format!("/api/sessions/{}/approvals/{}", asked["session"].as_str().unwrap(), asked["call"].as_str().unwrap());
    answer(site.post(&path, json!({ "approved": true }))).await;
    let ending = json!([["tool_call", { "name": "worker", "status": "completed" }], ["token", "Done."], ["done", ""]]);
    assert_eq!(rest(stream).await, ending);
}

#[tokio::test]
async fn the_stream_tells_of_a_question_and_goes_on_after_its_answer() {
    let model = crate::fixtures::relay([("ask_user", json!({ "question": "Where?" }))]);
    let site = Site::of(Agent::new("lead", model).tool(greenroom::tool::ask_user())).await;
    let mut stream = say(&site, "Go.").await;
    let asked = stream.until("question").await;
    let [session, call] = ["session", "call"].map(|key| asked[key].as_str().unwrap());
    answer(site.post(&format!("/api/sessions/{session}/results/{call}"), json!({ "output": "Oslo." }))).await;
    assert_eq!(stream.until("token").await, "Oslo.");
}

#[tokio::test]
async fn a_rejected_answer_is_taken_back_and_running_out_of_turns_is_an_error() {
    let (model, _) = in_order([Reply::say("Nope."), Reply::say("{}")]);
    let site = Site::of(Agent::new("lead", model).output_schema(json!({ "type": "object" }))).await;
    assert_eq!(
        rest(say(&site, "Go.").await).await,
        json!([["token", "Nope."], ["retry", {}], ["token", "{}"], ["done", ""]])
    );

    let (model, _) = in_order([Reply::call("look", x("a"))]);
    let site = Site::of(Agent::new("lead", model).tool(Probe::default().look()).max_turns(2)).await;
    let mut stream = say(&site, "Go.").await;
    assert_eq!(stream.until("max_iterations").await, json!({ "iterations": 2 }));
    assert_eq!(rest(stream).await[0][1]["type"], "max_turns");
}

#[tokio::test]
async fn a_workflows_answer_comes_as_a_token() {
    let shout = Workflow::new("shout", |_, text: String| async move { Ok(text.to_uppercase()) });
    assert_eq!(rest(say(&Site::of(shout).await, "hi").await).await, json!([["token", "HI"], ["done", ""]]));
}

#[tokio::test]
async fn a_blank_message_or_bad_attachment_is_an_error_event() {
    let model = ScriptedModel::new();
    let site = Site::of(Agent::new("lead", model.clone())).await;
    let picture = |attachment| json!({ "message": "Look.", "attachments": [attachment] });
    for (body, cause) in [
        (json!({ "message": " " }), "empty"),
        (picture(json!({ "media_type": "image/png", "data": "!" })), "base64"),
        (picture(json!({ "media_type": "image/png" })), "`data` or `url`"),
        (picture(json!({ "media_type": "text/html", "data": "" })), "not supported"),
    ] {
        let error = Stream::open(site.post("/api/chat/stream", body)).await.until("error").await;
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    assert_eq!(model.requests(), 0);
}

#[tokio::test]
async fn an_edit_shows_its_diff_and_files_follow_the_workspaces_rule() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.txt"), "old\n").unwrap();
    std::fs::write(folder.path().join("b.bin"), [0, 1]).unwrap();
    let workspace = Workspace::open(folder.path()).unwrap();
    let model = ScriptedModel::new().call("write_file", json!({ "path": "a.txt", "content": "new\n" })).say("Done.");
    let agent = Agent::new("lead", model).tools(workspace.tool("write_file"));
    let site = Site::with(MemoryStore::new(), agent, |server| server.workspace(workspace)).await;
    let change = say(&site, "Go.").await.until("file_change").await;
    assert!(change["diff"].as_str().unwrap().ends_with("-old\n+new\n"), "{change}");
    let file = json!({ "path": "a.txt", "content": "new\n", "language": "plaintext" });
    assert_eq!(
        read(&site, "/api/files/content?path=a.txt").await["sse_events"],
        json!([{ "type": "file_open", "data": file }])
    );
    for (query, expected) in [("?path=b.bin", 400), ("?path=../a.txt", 403), ("?path=.", 404), ("", 422)] {
        assert_eq!(status(site.get(&format!("/api/files/content{query}"))).await, expected, "{query}");
    }
}

#[tokio::test]
async fn a_cookie_opens_only_its_own_chat() {
    let site = Site::with(MemoryStore::new(), Agent::new("lead", ScriptedModel::new().say("Hi.")), |it| {
        it.secure_cookies(true)
    })
    .await;
    let other = "ffffffffffffffffffffffffffffffff";
    site.start(other).await.until("run_finished").await;
    let history = site.get("/api/chat/history").header("cookie", format!("session_id={other}"));
    assert_eq!(answer(history).await, json!({ "messages": [] }));

    let weak = site.post("/api/chat/stream", json!({ "message": "Go." })).header("cookie", "session_id=1");
    let stream = Stream::open(weak).await;
    let issued = stream.response.headers()["set-cookie"].to_str().unwrap().to_owned();
    let (value, attributes) = issued.strip_prefix("session_id=").unwrap().split_once(';').unwrap();
    assert_eq!((value.len(), attributes), (32, " HttpOnly; Max-Age=86400; Path=/; SameSite=lax; Secure"));
    rest(stream).await;
    let sessions = answer(site.get("/api/sessions")).await.to_string();
    assert!(sessions.contains("chat-") && !sessions.contains(value), "{sessions}");
    assert_eq!(refusal(site.get("/api/chat/usage")).await.0, 400);
}

#[tokio::test]
async fn usage_and_skills_are_the_same_on_every_node() {
    let tokens = Tokens { input: 1000, cached: 600, cache_write: 200, output: 100, reasoning: 0 };
    let (model, _) = in_order([Reply { tokens, cost: Some(Cost::usd(0.00606)), ..Reply::say("Hi.") }]);
    let store = Arc::new(MemoryStore::new());
    let node = async || {
        let skills = Skills::new();
        skills.add(Skill::new("tdd", "Tests first.", "Write a red test.")).unwrap();
        let agent = Agent::new("lead", model.clone()).context_window(10_000).toolset(skills.clone());
        Site::with(store.clone(), agent, |server| server.skills(skills)).await
    };
    let (first, second) = (node().await, node().await);
    rest(say(&first, "One.").await).await;
    answer(second.post("/api/chat/usage/reset", json!({})).header("cookie", COOKIE)).await;
    assert_eq!(read(&first, "/api/chat/usage").await["total_requests"], 0);
    rest(say(&first, "Two.").await).await;

    let mut usage = read(&second, "/api/chat/usage").await;
    assert_eq!(usage.as_object_mut().unwrap().remove("recent_records").unwrap()[0]["cache_hit_rate"], 60.0);
    let expected = json!({
        "total_requests": 1,
        "tokens": { "input": 200, "output": 100, "cache_creation": 200, "cache_read": 600, "total_input": 1000 },
        "cache": { "hit_rate_percent": 60.0, "requests_with_cache_hit": 1, "requests_with_cache_write": 1 },
        // The reply said what it cost, but the model has no list of prices.
        "cost_estimate_usd": {
            "input": null, "output": null, "cache_write": null, "cache_read": null,
            "total": 0.00606, "saved_by_cache": null,
        },
        "context": { "current_tokens": 1100, "context_window": 10_000, "usage_percent": 11.0 },
    });
    assert_eq!(usage, expected);

    answer(first.post("/api/skills/tdd/activate", json!({}))).await;
    assert_eq!(read(&second, "/api/agent/status").await["skills"]["active"], json!(["tdd"]));
}

struct Unpriced(ModelInfo);

#[greenroom::async_trait]
impl Model for Unpriced {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    async fn complete(&self, _: Request<'_>, _: &dyn Listener) -> Result<Reply, ModelError> {
        Ok(Reply::say("Hi."))
    }
}

#[tokio::test]
async fn no_price_or_window_is_invented_and_an_old_reset_still_counts() {
    let site = Site::of(Agent::new("lead", Unpriced(ModelInfo::new("unpriced")))).await;
    rest(say(&site, "One.").await).await;
    let head = site.runtime.sessions(&Default::default()).await.unwrap().remove(0);
    // As release 0.1 stored it.
    let mark = format!("{}@{}", head.position, head.updated.0);
    site.runtime.set_setting(format!("chat.usage_reset.{}", head.session), Some(mark)).await.unwrap();
    rest(say(&site, "Two.").await).await;
    let usage = read(&site, "/api/chat/usage").await;
    assert_eq!((&usage["total_requests"], &usage["cost_estimate_usd"]["total"]), (&json!(1), &Value::Null));
    assert!(usage["context"]["context_window"].is_null() && usage["context"]["usage_percent"].is_null());
    assert!(read(&site, "/api/agent/status").await["context_window"].is_null());
}

#[tokio::test]
async fn each_browser_has_memories_of_its_own() {
    let model = ScriptedModel::from_fn(|request| match request.messages.last().map(Message::text).as_deref() {
        Some("I eat no meat.") => Reply::call("remember", json!({ "content": "Is vegetarian" })),
        _ => Reply::say(request.messages.iter().map(Message::text).collect::<String>()),
    });
    let site = Site::of(Agent::new("lead", model).memory(Knowledge::in_memory().memory())).await;
    rest(say(&site, "I eat no meat.").await).await;
    assert!(rest(say(&site, "Plan dinner.").await).await.to_string().contains("vegetarian"));
    let stranger = Stream::open(site.post("/api/chat/stream", json!({ "message": "Plan dinner." }))).await;
    assert!(!rest(stranger).await.to_string().contains("vegetarian"));
}
