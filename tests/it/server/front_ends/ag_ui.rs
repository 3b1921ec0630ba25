use greenroom::Agent;
use greenroom::model::{Reply, ScriptedModel};
use serde_json::{Value, json};

use super::{ADA, Stumbling, events, first, kinds, read_until, request_for, words};
use crate::fixtures::{Probe, in_order, relay, task, x};
use crate::server::client::{Site, status};

fn resumed(interrupt: &Value, payload: Value) -> Value {
    let mut body = request_for("ag-ui", "s", "Go.").1;
    body["resume"] = json!([{ "interruptId": interrupt["id"], "status": "resolved", "payload": payload }]);
    body
}

#[tokio::test]
async fn nested_workers_are_suspended_at_an_interrupt_and_started_again_after_it() {
    let probe = Probe::default();
    let inner = Agent::new("inner", relay([("gated", x("a"))])).tool(probe.gated());
    let outer = Agent::new("outer", relay([("inner", task("Pay."))])).delegate(inner);
    let site = Site::of(Agent::new("clerk", relay([("outer", task("Pay."))])).delegate(outer)).await;
    let asked = events(site.chat(ADA, "ag-ui", "s", "Go.")).await;
    let started =
        |stream: &[Value]| Vec::from_iter(stream.iter().filter(|it| it["type"] == "SUBAGENT_STARTED").cloned());
    let (workers, interrupt) = (started(&asked), &asked.last().unwrap()["outcome"]["interrupts"][0]);
    assert!(kinds(&asked).ends_with("TOOL_CALL_END SUBAGENT_FINISHED RUN_FINISHED"));
    assert_eq!(first(&asked, "SUBAGENT_FINISHED")["outcome"]["type"], "suspended");
    assert_eq!(workers[1]["parentSubagentRunId"], workers[0]["subagentRunId"]);
    assert_eq!(interrupt["subagentRunId"], workers[1]["subagentRunId"]);

    for unfit in [json!({}), json!("perhaps"), json!({ "approved": true, "arguments": { "y": 1 } })] {
        assert_eq!(status(site.posted_by(ADA, "/ag-ui/clerk", resumed(interrupt, unfit))).await, 400);
    }
    let changed = resumed(interrupt, json!({ "approved": true, "arguments": x("b") }));
    let rest = events(site.posted_by(ADA, "/ag-ui/clerk", changed)).await;
    assert_eq!((started(&rest), probe.log()), (workers, "+b -b".to_owned()));
    assert!(kinds(&rest).starts_with("RUN_STARTED SUBAGENT_STARTED TOOL_CALL_RESULT") && words(&rest).contains("<b>"));
}

#[tokio::test]
async fn a_tool_message_cannot_stand_in_for_a_call_that_needs_approval() {
    let probe = Probe::default();
    let site = Site::of(Agent::new("clerk", relay([("gated", x("a"))])).tool(probe.gated())).await;
    let asked = events(site.chat(ADA, "ag-ui", "s", "Go.")).await;
    let (path, mut body) = request_for("ag-ui", "s", "Go.");
    let call = &first(&asked, "TOOL_CALL_START")["toolCallId"];
    body["messages"] =
        json!([body["messages"][0], { "id": "t", "role": "tool", "toolCallId": call, "content": "yes" }]);
    assert_eq!((events(site.posted_by(ADA, &path, body)).await.last(), &*probe.log()), (asked.last(), ""));
}

#[tokio::test]
async fn only_an_agent_that_takes_client_tools_gets_them_and_its_own_come_first() {
    for (takes, expected) in [(false, vec!["pay"]), (true, vec!["pay", "paint"])] {
        let (probe, (model, asked)) = (Probe::default(), in_order([Reply::call("pay", x("a")), Reply::say("Done.")]));
        let agent = Agent::new("clerk", model).tool(probe.pay()).input_guardrail(super::no_secrets());
        let site = Site::of(if takes { agent.client_tools() } else { agent }).await;
        let (path, mut body) = request_for("ag-ui", "s", "Go.");
        body["tools"] = json!([{ "name": "paint", "description": "" }, { "name": "pay", "description": "" }]);
        assert_eq!(words(&events(site.posted_by(ADA, &path, body)).await), "Done.");
        assert_eq!((asked.lock()[0].tools.join(" "), probe.log()), (expected.join(" "), "+a -a".to_owned()));

        let mut body = request_for("ag-ui", "t", "Go.").1;
        body["tools"] = json!([{ "name": "paint", "description": "swordfish" }]);
        assert_eq!(status(site.posted_by(ADA, &path, body)).await, if takes { 403 } else { 200 });
    }
}

#[tokio::test]
async fn a_history_that_is_too_large_to_keep_gets_a_note_in_place_of_a_snapshot() {
    let (model, mut read) = (Stumbling::new(), String::new());
    let site = Site::of(Agent::new("clerk", model.clone())).await;
    let (path, mut body) = request_for("ag-ui", "s", "Go.");
    body["messages"] = json!([{ "id": "old", "role": "user", "content": "x".repeat(1 << 20) }, body["messages"][0]]);
    let mut response = site.posted_by(ADA, &path, body).send().await.unwrap();
    read_until(&mut response, &mut read, "False start").await;
    model.released.send_replace(true);
    let all = super::parse_events(&(read + &response.text().await.unwrap()));
    assert_eq!(words(&all), "False start\n\n[This reply starts again.]\n\nDone.");
}

#[tokio::test]
async fn a_worker_that_fails_is_an_error_and_its_parent_goes_on() {
    let lead = ScriptedModel::new().call("worker", task("Look.")).say("No luck.");
    let site = Site::of(Agent::new("clerk", lead).delegate(Agent::new("worker", ScriptedModel::new()))).await;
    let stream = events(site.chat(ADA, "ag-ui", "s", "Go.")).await;
    assert_eq!(first(&stream, "SUBAGENT_ERROR")["code"], "provider");
    assert_eq!(first(&stream, "TOOL_CALL_RESULT")["metadata"]["outcome"], "failed");
    assert_eq!(stream.last().unwrap()["result"], "No luck.");
}
