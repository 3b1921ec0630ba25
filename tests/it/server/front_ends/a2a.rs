use greenroom::model::ScriptedModel;
use greenroom::server::Server;
use greenroom::store::MemoryStore;
use greenroom::{Agent, Runtime};
use serde_json::{Value, json};

use super::ADA;
use crate::fixtures::{Probe, held, reaches, relay, spawn, task, x};
use crate::server::client::{Site, answer};
use crate::server::desk::desk;

impl Site {
    /// The result, or the code of the error.
    async fn rpc(&self, who: &str, method: &str, params: Value) -> Result<Value, i64> {
        let body = json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params });
        let mut response = answer(self.posted_by(who, "/a2a/clerk", body)).await;
        assert_eq!(response["id"], 7);
        response["error"]["code"].as_i64().map_or(Ok(response["result"].take()), Err)
    }

    /// Sends a message that has these fields too, and gives its task.
    async fn send(&self, id: &str, part: Value, mut message: Value) -> Result<Value, i64> {
        message["messageId"] = id.into();
        message["parts"] = json!([if part.is_string() { json!({ "text": part }) } else { json!({ "data": part }) }]);
        let configuration = json!({ "returnImmediately": id.starts_with("quick") });
        let sent = self.rpc(ADA, "SendMessage", json!({ "message": message, "configuration": configuration })).await;
        sent.map(|mut result| result["task"].take())
    }
}

fn state(task: &Value) -> &str {
    task["status"]["state"].as_str().unwrap().trim_start_matches("TASK_STATE_")
}

#[tokio::test]
async fn a_reply_that_is_sent_again_settles_no_second_call() {
    let probe = Probe::default();
    let model = ScriptedModel::new().call("gated", x("a")).call("gated", x("b")).say("Done.");
    let site = Site::of(Agent::new("clerk", model).tool(probe.gated())).await;
    let task = site.send("m1", json!("Go."), json!({})).await.unwrap();
    let (to_task, to_context) = (json!({ "taskId": task["id"] }), json!({ "contextId": task["contextId"] }));
    assert_eq!(site.send("m2", json!("Hmm."), to_task.clone()).await, Err(-32602));
    assert_eq!(site.send("m2", json!("Yes"), json!({ "taskId": task["id"], "contextId": "other" })).await, Err(-32602));
    assert_eq!(site.send("m2", json!("Yes"), to_context.clone()).await, Err(-32602));
    assert_eq!(site.send("m1", json!("Go."), to_context).await.unwrap()["id"], task["id"]);

    let stale = json!({ "id": task["status"]["message"]["parts"][1]["data"]["id"], "reply": true });
    for (id, part) in [("m2", json!("Yes.")), ("m2", json!("Yes.")), ("m3", stale)] {
        let task = site.send(id, part, to_task.clone()).await.unwrap();
        assert_eq!((state(&task), &*probe.log()), ("INPUT_REQUIRED", "+a -a"));
    }
    for _ in 0..2 {
        let task = site.send("m4", json!({ "approved": false }), to_task.clone()).await.unwrap();
        assert_eq!((state(&task), &*probe.log()), ("COMPLETED", "+a -a"));
    }
    assert_eq!(site.send("m5", json!("Yes"), to_task).await, Err(-32004));
}

#[tokio::test]
async fn a_message_to_a_task_at_work_steers_it() {
    let probe = Probe::default();
    let site =
        Site::of(Agent::new("clerk", ScriptedModel::new().call("pay", held("a")).say("Done.")).tool(probe.pay())).await;
    let task = site.send("quick1", json!("Go."), json!({})).await.unwrap();
    probe.started("a").await;
    let to_task = json!({ "taskId": task["id"] });
    assert_eq!(state(&site.send("quick2", json!("Gently."), to_task.clone()).await.unwrap()), "WORKING");
    probe.release();
    reaches(&site.runtime.session(task["contextId"].as_str().unwrap()), greenroom::Status::Completed).await;
    let task = site.send("quick2", json!("Gently."), to_task).await.unwrap();
    let said = task["history"].as_array().unwrap().iter().map(|said| &said["parts"][0]["text"]);
    assert_eq!(Vec::from_iter(said), ["Go.", "Gently.", "Done."]);
}

#[tokio::test]
async fn tasks_are_listed_in_pages_and_only_to_their_owner() {
    let (site, mut ids) = (desk().await, Vec::new());
    for (id, context, words) in [("1", "a", "Hello."), ("2", "b", "Hello."), ("3", "a", "question")] {
        ids.push(site.send(id, json!(words), json!({ "contextId": context })).await.unwrap()["id"].clone());
    }
    let list = async |who, params| site.rpc(who, "ListTasks", params).await.unwrap();
    let found = |page: &Value| Vec::from_iter(page["tasks"].as_array().unwrap().iter().map(|task| task["id"].clone()));
    let first = list(ADA, json!({ "pageSize": 2 })).await;
    let second =
        list(ADA, json!({ "pageSize": 2, "pageToken": first["nextPageToken"], "includeArtifacts": true })).await;
    assert_eq!([found(&first), found(&second)].concat(), [2, 0, 1].map(|index| ids[index].clone()));
    assert_eq!((&first["totalSize"], &second["nextPageToken"]), (&json!(3), &json!("")));
    assert!(first["tasks"][1]["artifacts"].is_null() && second["tasks"][0]["artifacts"].is_array());
    assert_eq!(found(&list(ADA, json!({ "status": "TASK_STATE_INPUT_REQUIRED" })).await), ids[2..]);
    assert_eq!(found(&list("acme/bo/admin", json!({ "contextId": "b" })).await), ids[1..2]);

    for who in ["acme/lin", "globex/ada/admin"] {
        for params in [json!({}), json!({ "contextId": "a" })] {
            assert_eq!(list(who, params).await["totalSize"], 0);
        }
        for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
            assert_eq!(site.rpc(who, method, json!({ "id": ids[2] })).await, Err(-32001));
        }
    }
    for _ in 0..2 {
        assert_eq!(state(&site.rpc(ADA, "CancelTask", json!({ "id": ids[2] })).await.unwrap()), "CANCELED");
    }
}

#[tokio::test]
async fn what_is_not_spoken_is_refused_with_its_code() {
    let site = Site::of(Agent::new("clerk", relay([("none", x("a"))]))).await;
    for (method, params, code) in [
        ("message/send", json!({}), -32601),
        ("SendMessage", json!({ "message": {} }), -32602),
        ("ListTasks", json!({ "pageSize": 101 }), -32602),
        ("ListTasks", json!({ "pageToken": "x" }), -32602),
        ("GetTask", json!({ "id": "0123456789abcdef-none" }), -32001),
        ("CreateTaskPushNotificationConfig", json!({}), -32003),
    ] {
        assert_eq!(site.rpc(ADA, method, params).await, Err(code), "{method}");
    }
    let unversioned = r#"{"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}"#;
    for (body, code) in [("{", -32700), ("{}", -32600), (unversioned, -32009)] {
        assert_eq!(answer(site.post("/a2a/clerk", json!({})).body(body)).await["error"]["code"], code, "{body}");
    }
}

#[tokio::test]
async fn a_card_gives_the_address_that_its_client_used() {
    let runtime = Runtime::new(MemoryStore::new());
    let agent = runtime.spawn(Agent::new("clerk", ScriptedModel::new())).await.unwrap();
    let router = axum::Router::new().nest("/agents/", Server::new(runtime.clone(), agent).router());
    let site = Site::serving(runtime, router).await;
    let url = async |request| answer(request).await["supportedInterfaces"][0]["url"].clone();
    let direct = site.get("/agents/a2a/clerk/.well-known/agent-card.json?tenant=acme");
    assert_eq!(url(direct).await, format!("{}/agents/a2a/clerk?tenant=acme", site.url));
    let proxied = site.get("/agents/.well-known/agent-card.json").header("x-forwarded-proto", "https");
    assert_eq!(url(proxied.header("x-forwarded-host", "example.com")).await, "https://example.com/agents/a2a/clerk");
}

#[tokio::test]
async fn a_served_agent_is_a_remote_worker_whose_approval_reaches_a_person() {
    let probe = Probe::default();
    let site = Site::of(Agent::new("clerk", relay([("gated", x("a"))])).tool(probe.gated())).await;
    let remote = greenroom::a2a::RemoteAgent::new("clerk", &format!("{}/a2a/clerk", site.url)).unwrap();
    let lead = spawn(Agent::new("lead", relay([("clerk", task("Pay."))])).tool(remote)).await;
    let run = lead.run("Go.").start().await.unwrap();
    let question = run.until_waiting().await.unwrap().pending.remove(0);
    assert!(question.reason.contains(r#"Reply "yes" or "no"."#) && probe.log().is_empty(), "{question:?}");
    run.session().answer(question.call, "yes").await.unwrap();
    assert!(run.finish_through_approvals().await.unwrap().output.contains("<a>") && probe.log() == "+a -a");
}

#[tokio::test]
async fn a_bare_yes_is_refused_once_an_earlier_call_has_been_settled_elsewhere() {
    let probe = Probe::default();
    let model = ScriptedModel::new().call("gated", x("small")).call("gated", x("large")).say("Done.");
    let site = Site::of(Agent::new("clerk", model).tool(probe.gated())).await;
    let task = site.send("m1", json!("Go."), json!({})).await.unwrap();
    let (session, to_task) =
        (site.runtime.session(task["contextId"].as_str().unwrap()), json!({ "taskId": task["id"] }));
    session.deny(session.report().await.unwrap().pending[0].call, "").await.unwrap();
    site.settled().await;
    assert_eq!((site.send("m2", json!("yes"), to_task.clone()).await, &*probe.log()), (Err(-32602), ""));

    let task = site.rpc(ADA, "GetTask", json!({ "id": task["id"] })).await.unwrap();
    let named = json!({ "id": task["status"]["message"]["parts"][1]["data"]["id"], "reply": "yes" });
    assert_eq!((state(&site.send("m3", named, to_task).await.unwrap()), &*probe.log()), ("COMPLETED", "+large -large"));
}
