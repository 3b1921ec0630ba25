//! Our agents as tools, driven by our own client.

use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::*;
use crate::mcp::content::output_of;
use crate::mcp::lines::Lines;
use crate::mcp::session::{Generation, McpSession};
use crate::model::ScriptedModel;
use crate::store::{MemoryStore, Query};
use crate::{Agent, Runtime, Status, TraceParent};

struct Served {
    runtime: Runtime,
    client: McpSession,
    serving: JoinHandle<Result<(), McpError>>,
    is_working: Arc<Notify>,
}

impl Served {
    async fn new(generation: Generation) -> Self {
        Self::of(generation, []).await
    }

    async fn of(generation: Generation, others: impl IntoIterator<Item = Agent>) -> Self {
        let is_working = Arc::new(Notify::new());
        let signal = is_working.clone();
        let work = Tool::raw("work", "", plain_schema(), move |_, _| {
            signal.notify_one();
            std::future::pending::<()>()
        });
        let pay = Tool::raw("pay", "", plain_schema(), async |_, _| ()).needs_approval().approvers(["manager"]);
        let calling = |tool| ScriptedModel::new().call(tool, json!({})).say("Done.");
        let runtime = Runtime::new(MemoryStore::new()).for_tenant("acme");
        for agent in [
            Agent::new("talker", ScriptedModel::new().say("First.").say("Second.")).description("Talks."),
            Agent::new("payer", calling("pay")).tool(pay),
            Agent::new("worker", calling("work")).tool(work),
            Agent::new("quitter", calling("nothing")).max_turns(1),
        ]
        .into_iter()
        .chain(others)
        {
            runtime.spawn(agent).await.unwrap();
        }
        let (ours, theirs) = tokio::io::duplex(4096);
        let (input, output) = tokio::io::split(theirs);
        let serving = tokio::spawn(serve(runtime.agents(), input, output));
        let (input, output) = tokio::io::split(ours);
        Self {
            runtime,
            client: McpSession::open(Lines::new(input, output, Arc::default()), generation).await.unwrap(),
            serving,
            is_working,
        }
    }

    async fn call(&self, agent: &str, arguments: Value) -> Value {
        self.send(json!({ "name": agent, "arguments": arguments }), &Context::default()).await.unwrap()
    }

    async fn send(&self, params: Value, context: &Context) -> Result<Value, rmcp::ServiceError> {
        Ok(self.client.request("tools/call", params, context).await?.parse().unwrap())
    }

    async fn only_status(&self) -> Status {
        self.runtime.sessions(&Query::default()).await.unwrap()[0].summary.status
    }

    async fn start_work(&self) -> impl Future {
        let mut call = Box::pin(self.call("worker", json!({ "task": "Work." })));
        tokio::select! {
            result = &mut call => panic!("{result:?}"),
            () = self.is_working.notified() => call,
        }
    }
}

fn report(result: &Value) -> &Value {
    &result["structuredContent"]
}

#[tokio::test]
async fn an_agent_answers_and_its_session_can_be_continued() {
    for generation in [Generation::Initialize, Generation::Discover] {
        let served = Served::new(generation).await;
        let tools = served.client.list_tools(None).await.unwrap().tools;
        assert_eq!((tools.len(), &*tools[2].name, &*tools[2].description), (4, "talker", "Talks."));
        let first = served.call("talker", json!({ "task": "Hello.", "session": null })).await;
        let session = report(&first)["session"].as_str().unwrap();
        let second = served.call("talker", json!({ "task": "More.", "session": session })).await;
        assert!(
            output_of(&second.to_string()).unwrap().content.text.starts_with(&format!("Second.\nsession: {session}"))
        );
    }
}

#[tokio::test]
async fn a_run_joins_the_callers_trace() {
    let parent: TraceParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".parse().unwrap();
    let (served, context) =
        (Served::new(Generation::Discover).await, Context { span: Some(parent), ..Context::default() });
    let result = served.send(json!({ "name": "talker", "arguments": { "task": "Hello." } }), &context).await.unwrap();
    assert_eq!(report(&result)["trace_id"], parent.trace.to_string());
}

#[tokio::test]
async fn failures_and_mistakes_are_errors_that_name_the_cause() {
    let served = Served::new(Generation::Initialize).await;
    let talk = served.call("talker", json!({ "task": "Hello." })).await;
    for (agent, arguments, cause) in [
        ("quitter", json!({ "task": "Go." }), "failed (max_turns)"),
        ("talker", json!({}), "empty"),
        ("talker", json!({ "prompt": "Go." }), "prompt"),
        ("talker", json!({ "task": "Go.", "session": "made-up" }), "no session"),
        ("payer", json!({ "session": report(&talk)["session"] }), "no session"),
    ] {
        let error = output_of(&served.call(agent, arguments).await.to_string()).unwrap_err();
        assert!(error.message().contains(cause), "{error:?}");
    }
    assert!(served.send(json!({ "name": "nobody" }), &Context::default()).await.is_err());
}

#[tokio::test]
async fn a_run_that_needs_a_managers_approval_returns_and_is_collected_later() {
    let served = Served::new(Generation::Initialize).await;
    let paused = served.call("payer", json!({ "task": "Pay." })).await;
    assert_eq!((paused["isError"].as_bool(), &report(&paused)["pending"][0]["tool"]), (Some(true), &json!("pay")));
    let again = json!({ "session": report(&paused)["session"] });
    let advice = format!("`greenroom approve {} --tenant acme`", again["session"].as_str().unwrap());
    assert!(paused.to_string().contains(&advice), "{paused}");
    assert_eq!(report(&served.call("payer", again.clone()).await)["status"], "waiting");

    let session = served.runtime.session(again["session"].as_str().unwrap());
    session.approve(session.report().await.unwrap().pending[0].call).await.unwrap();
    assert_eq!(report(&served.call("payer", again).await)["output"], "Done.");
}

#[tokio::test]
async fn cancelling_the_call_cancels_the_run() {
    let served = Served::new(Generation::Initialize).await;
    drop(served.start_work().await);
    eventually("a cancelled run", async || served.only_status().await == Status::Cancelled).await;
}

#[tokio::test(start_paused = true)]
async fn a_client_that_leaves_ends_the_server_but_not_its_run() {
    let served = Served::new(Generation::Initialize).await;
    served.client.close().await;
    eventually("the server end", async || served.serving.is_finished()).await;

    let (mut ours, theirs) = tokio::io::duplex(4096);
    ours.write_all(opening_and_work().as_bytes()).await.unwrap();
    let leave = async {
        served.is_working.notified().await;
        drop(ours);
    };
    tokio::join!(serve(served.runtime.agents(), theirs, tokio::io::sink()), leave).0.unwrap();
    // The clock is paused, so this lets everything that can happen do so.
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(served.only_status().await, Status::Running);
}

fn opening_and_work() -> String {
    let client =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "x", "version": "1" } });
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client });
    let work = json!({ "name": "worker", "arguments": { "task": "Work." }, "_meta": { "progressToken": "p" } });
    format!("{hello}\n{}\n", json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": work }))
}

#[tokio::test(start_paused = true)]
async fn a_long_run_is_never_silent_and_names_its_session() {
    let served = Served::new(Generation::Initialize).await;
    let (mut ours, theirs) = tokio::io::duplex(4096);
    let (input, output) = tokio::io::split(theirs);
    let _serving = tokio::spawn(serve(served.runtime.agents(), input, output));
    ours.write_all(opening_and_work().as_bytes()).await.unwrap();
    let mut lines = BufReader::new(ours).lines();
    lines.next_line().await.unwrap();
    for count in 1..15 {
        let line = tokio::time::timeout(Duration::from_secs(10), lines.next_line()).await.unwrap();
        let notice: Value = line.unwrap().unwrap().parse().unwrap();
        let session = &served.runtime.sessions(&Query::default()).await.unwrap()[0].session;
        assert!(notice["params"]["message"].as_str().unwrap().contains(session.as_str()), "{notice}");
        assert_eq!(notice["params"]["progress"].as_f64(), Some(count.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_stays_through_a_short_sleep_and_returns_at_a_question_or_a_long_one() {
    let model = ScriptedModel::new()
        .call("sleep", json!({ "duration": "2s" }))
        .call("ask_user", json!({ "question": "Which colour?" }))
        .call("sleep", json!({ "duration": "3d" }));
    let waiter = Agent::new("waiter", model).tools([crate::tool::sleep(), crate::tool::ask_user()]);
    let served = Served::of(Generation::Discover, [waiter]).await;
    let asked = served.call("waiter", json!({ "task": "Paint." })).await;
    assert!(asked["content"][0]["text"].as_str().unwrap().contains("Which colour?"), "{asked}");
    let answer = json!({ "session": report(&asked)["session"], "answer": "Teal." });
    assert_eq!(report(&served.call("waiter", answer.clone()).await)["status"], "sleeping");
    assert!(served.call("waiter", answer).await["content"][0]["text"].as_str().unwrap().contains("no open question"));
}
