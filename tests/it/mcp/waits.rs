//! Questions, tasks, progress, resources and prompts.

use std::sync::Arc;
use std::time::Duration;

use greenroom::journal::CallOutcome;
use greenroom::mcp::McpServer;
use greenroom::store::MemoryStore;
use greenroom::tool::Context;
use greenroom::{Pending, Runtime, Session, Status, Update};
use serde_json::json;

use super::peer::{Peer, question, text};
use super::{last_result, node, said, session};

async fn asks(session: &Session, input: &str) -> Pending {
    session.run(input).start().await.unwrap().until_waiting().await.unwrap().pending.remove(0)
}

async fn restarted(old: Runtime, store: &Arc<MemoryStore>, peer: &Peer) -> Runtime {
    old.shutdown().await;
    node(store.clone(), peer.server()).await
}

#[tokio::test]
async fn a_question_is_answered_after_a_restart() {
    let (peer, store) = (Peer::start(|_| ()).await, Arc::new(MemoryStore::new()));
    let runtime = node(store.clone(), peer.server()).await;
    let asked = asks(&session(&runtime, "s"), "paint").await;
    assert_eq!(asked.reason, "The MCP server `peer` asks: Which colour?\nAnswer with colour (string).");

    let session = session(&restarted(runtime, &store, &peer).await, "s");
    session.answer(asked.call, "teal").await.unwrap();
    let (_, result) = last_result(&session).await;
    assert!(result.ends_with(r#"{"q":{"action":"accept","content":{"colour":"teal"}}} after "é \"1\"""#), "{result}");
    assert_eq!(peer.seen("tools/call").len(), 2);
}

#[tokio::test]
async fn answers_are_checked_and_filled_in_and_can_be_refused() {
    let peer = Peer::start(|_| ()).await;
    let session = session(&node(MemoryStore::new(), peer.server()).await, "s");
    let call = asks(&session, "order").await.call;
    assert!(session.answer(call, json!({ "count": "many" })).await.unwrap_err().to_string().contains("/count"));
    session.answer(call, json!({ "count": 2 })).await.unwrap();
    let second = session.resume().await.unwrap().until_waiting().await.unwrap().pending.remove(0);
    assert!(second.reason.contains("visit https://pay.example/1"), "{second:?}");
    session.answer(call, "no").await.unwrap();
    last_result(&session).await;
    let responses =
        json!({ "a": { "action": "accept", "content": { "count": 2, "size": "M" } }, "b": { "action": "decline" } });
    assert_eq!(peer.seen("tools/call")[1]["params"]["inputResponses"], responses);

    session.answer_error(asks(&session, "paint").await.call, "Never.").await.unwrap();
    assert!(last_result(&session).await.1.contains(r#"{"q":{"action":"decline"}}"#));
}

#[tokio::test]
async fn an_old_servers_call_stays_open_for_each_users_own_answer() {
    let peer = Peer::start(|peer| peer.is_old = true).await;
    let runtime = node(MemoryStore::new(), peer.server()).await;
    let [ada, lin] = ["ada", "lin"].map(|user| session(&runtime.for_user(user), user));
    let (first, second) = tokio::join!(asks(&ada, "paint"), asks(&lin, "paint"));
    runtime.until_idle().await;
    for (session, asked, colour) in [(&lin, second, "red"), (&ada, first, "teal")] {
        session.answer(asked.call, json!({ "colour": colour })).await.unwrap();
        assert!(last_result(session).await.1.ends_with(&format!(r#"{{"colour":"{colour}"}}}}"#)));
    }
    assert_eq!(peer.seen("tools/call").len(), 2);

    asks(&ada, "paint").await;
    ada.cancel().await.unwrap();
    peer.sees("notifications/cancelled", 1).await;
    assert_eq!(peer.seen("notifications/cancelled")[0]["params"]["requestId"], peer.seen("tools/call")[2]["id"]);
}

#[tokio::test]
async fn after_a_restart_an_old_servers_read_is_repeated_and_its_write_is_not() {
    for (tool, outcome, calls) in [("peek", CallOutcome::Succeeded, 2), ("paint", CallOutcome::Unknown, 1)] {
        let (peer, store) = (Peer::start(|peer| peer.is_old = true).await, Arc::new(MemoryStore::new()));
        let runtime = node(store.clone(), peer.server()).await;
        let asked = asks(&session(&runtime, "s"), tool).await;
        let session = session(&restarted(runtime, &store, &peer).await, "s");
        session.answer(asked.call, "teal").await.unwrap();
        let (ended, result) = last_result(&session).await;
        assert_eq!(
            (ended, peer.seen("tools/call").len(), result.contains("teal")),
            (outcome, calls, calls == 2),
            "{result}"
        );
    }
}

/// It never answers `stall`. For `paint` it asks, and gives what it was told.
#[cfg(unix)]
const OLD_PROGRAM: &str = r#"
say() { echo "{\"jsonrpc\":\"2.0\",\"id\":$1,$2}"; }
while read -r line; do
    id=$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')
    case $line in
    *'"initialize"'*) say "$id" '"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}' ;;
    *tools/list*) say "$id" '"result":{"tools":[{"name":"stall"},{"name":"paint"}]}' ;;
    *'"stall"'*) echo '{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":1,"progressToken":'"$(echo "$line" | sed 's/.*"progressToken":\([0-9]*\).*/\1/')}}" ;;
    *'"paint"'*) call=$id; say 900 '"method":"elicitation/create","params":{"message":"Sure?"}' ;;
    *'"id":900'*) say "$call" "\"result\":{\"structuredContent\":$line}" ;;
    esac
done"#;

#[cfg(unix)]
#[tokio::test]
async fn a_question_that_may_be_another_users_is_put_to_nobody() {
    let server = McpServer::stdio("peer", greenroom::process::Command::new(["sh", "-c", OLD_PROGRAM]));
    let runtime = node(MemoryStore::new(), server).await;
    let [ada, lin] = ["ada", "lin"].map(|user| runtime.for_user(user));
    let stalled = session(&ada, "s").run("stall").start().await.unwrap();
    let mut updates = stalled.updates();
    while !matches!(updates.next().await.unwrap(), Update::Progress { .. }) {}
    assert!(said(&lin, "paint").await.contains("nobody was asked"));
    stalled.cancel().await.unwrap();
    stalled.until_ended().await.unwrap();
    runtime.until_idle().await;
    assert!(said(&lin, "paint").await.contains("nobody was asked"));
    assert!(asks(&session(&ada, "s"), "paint").await.reason.contains("Sure?"));
}

#[tokio::test]
async fn an_answer_that_a_task_refuses_is_asked_for_again() {
    let requests = json!({ "k": question("Which colour?", json!({ "colour": { "type": "string" } })) });
    let peer =
        Peer::start(|peer| peer.task = Some(json!({ "status": "input_required", "inputRequests": requests }))).await;
    let session = session(&node(MemoryStore::new(), peer.server()).await, "s");
    let first = asks(&session, "job").await;
    session.answer(first.call, "mauve").await.unwrap();
    let second = session.resume().await.unwrap().until_waiting().await.unwrap().pending.remove(0);
    assert_eq!((second.reason, peer.seen("tasks/update").len()), (first.reason, 1));
}

#[tokio::test]
async fn a_hosts_tool_that_calls_one_of_a_server_gets_its_tasks_result() {
    let peer = Peer::start(|peer| peer.task = Some(json!({ "status": "completed", "result": text("Built.") }))).await;
    let job = peer.server().tools().await.unwrap().into_iter().find(|tool| tool.name() == "peer__job").unwrap();
    let outer = greenroom::Tool::raw("outer", "", json!({ "type": "object" }), move |arguments, context| {
        let job = job.clone();
        async move { job.call(arguments, context).await.map(|output| format!("<{}>", output.content.text)) }
    });
    let agent = greenroom::Agent::new("host", crate::fixtures::relay([("outer", json!({}))])).tool(outer);
    assert_eq!(crate::fixtures::spawn(agent).await.run("Go.").await.unwrap().output, "<Built.>");
}

async fn working() -> Peer {
    Peer::start(|peer| peer.task = Some(json!({ "status": "working" }))).await
}

#[tokio::test]
async fn a_task_outlasts_a_restart_while_its_server_is_away() {
    let (peer, store) = (working().await, Arc::new(MemoryStore::new()));
    let runtime = node(store.clone(), peer.server()).await;
    session(&runtime, "s").run("job").start().await.unwrap();
    peer.sees("tasks/get", 2).await;
    peer.state().is_down = true;
    let runtime = restarted(runtime, &store, &peer).await;
    let (session, mut events) = (session(&runtime, "s"), runtime.events());
    session.resume().await.unwrap();
    // More than one attempt to connect allows for.
    for _ in 0..4 {
        while !matches!(events.next().await.unwrap(), greenroom::RuntimeEvent::McpLost { .. }) {}
    }
    peer.state().task = Some(json!({ "status": "completed", "result": text("Built.") }));
    peer.state().is_down = false;
    let (outcome, result) = last_result(&session).await;
    assert!(outcome == CallOutcome::Succeeded && result.ends_with("Built."), "{result}");
    assert_eq!(peer.seen("tools/call").len(), 1);
}

#[tokio::test]
async fn a_tasks_question_is_asked_once_and_a_cancel_reaches_it() {
    let requests = json!({ "k": question("Go on?", json!({})) });
    let peer =
        Peer::start(|peer| peer.task = Some(json!({ "status": "input_required", "inputRequests": requests }))).await;
    let session = session(&node(MemoryStore::new(), peer.server()).await, "s");
    session.answer(asks(&session, "job").await.call, "yes").await.unwrap();
    peer.sees("tasks/get", 4).await;
    assert_eq!(session.report().await.unwrap().pending, []);
    session.cancel().await.unwrap();
    peer.sees("tasks/cancel", 1).await;
    let [update] = &peer.seen("tasks/update")[..] else { panic!() };
    assert_eq!(update["params"]["inputResponses"]["k"]["action"], "accept");
    assert_eq!(peer.seen("tasks/cancel")[0]["params"]["taskId"], "t1");
    assert_eq!(session.report().await.unwrap().status, Status::Cancelled);
}

#[tokio::test]
async fn a_task_that_fails_is_a_failure_and_one_that_is_lost_is_unknown() {
    let failed = json!({ "status": "failed", "error": { "code": -32603, "message": "No disk." } });
    let refused = json!({ "status": "completed", "result": { "content": [], "isError": true } });
    for (task, outcome) in
        [(Some(failed), CallOutcome::Failed), (Some(refused), CallOutcome::Failed), (None, CallOutcome::Unknown)]
    {
        let peer = Peer::start(|peer| peer.task = task).await;
        let session = session(&node(MemoryStore::new(), peer.server()).await, "s");
        session.run("job").start().await.unwrap();
        assert_eq!(last_result(&session).await.0, outcome);
    }
}

#[tokio::test]
async fn a_task_may_outlast_the_timeout_of_a_call() {
    let peer = working().await;
    let session = session(&node(MemoryStore::new(), peer.server().timeout(Duration::from_secs(2))).await, "s");
    session.run("job").start().await.unwrap();
    peer.sees("tasks/get", 22).await;
    peer.state().task = Some(json!({ "status": "completed", "result": text("Built.") }));
    assert_eq!(last_result(&session).await.0, CallOutcome::Succeeded);
}

#[tokio::test]
async fn outside_a_run_a_task_is_awaited_and_a_question_is_an_error() {
    let peer = Peer::start(|peer| peer.task = Some(json!({ "status": "completed", "result": text("Built.") }))).await;
    let tools = peer.server().tools().await.unwrap();
    let call =
        async |name| tools.iter().find(|tool| tool.name() == name).unwrap().call(json!({}), Context::default()).await;
    assert_eq!(&*call("peer__job").await.unwrap().content.text, "Built.");
    assert!(call("peer__paint").await.unwrap_err().message().contains("only a run can ask"));
}

#[tokio::test]
async fn progress_reaches_whoever_watches() {
    let peer = Peer::start(|_| ()).await;
    let run = session(&node(MemoryStore::new(), peer.server()).await, "s").run("slow").start().await.unwrap();
    let mut updates = run.updates();
    let text = loop {
        if let Update::Progress { text, .. } = updates.next().await.unwrap() {
            break text;
        }
    };
    assert_eq!(text, "Mixing (1 of 4)");
    peer.release();
    assert!(run.finish_through_approvals().await.unwrap().output.ends_with("At last."));
}

#[tokio::test]
async fn resources_and_prompts_reach_the_host_and_the_model() {
    let peer = Peer::start(|_| ()).await;
    let server = peer.server();
    let resources = server.resources(&()).await.unwrap();
    assert_eq!(resources.iter().map(|it| &*it.uri).collect::<Vec<_>>(), ["notes://1", "notes://2"]);
    assert_eq!(&*server.read_resource(&(), "notes://2").await.unwrap().text, "[Resource notes://2]\nBuy milk.");
    assert!(server.prompts(&()).await.unwrap()[0].arguments[0].required);
    assert_eq!(&*server.prompt(&(), "review", &[("file", "a.rs")]).await.unwrap().text, "Review a.rs.");

    let runtime = node(MemoryStore::new(), server.offer_resources()).await;
    assert!(said(&runtime, "list_resources").await.contains("notes://2"));
    assert!(said(&runtime, r#"read_resource {"uri": "notes://1"}"#).await.ends_with("Buy milk."));
}
