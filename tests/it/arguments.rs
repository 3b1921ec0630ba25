//! Arguments and schemas, from the model to the tool and the journal.

use greenroom::journal::CallOutcome;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::tool::Arguments;
use greenroom::{Agent, Part, Tool, tool};
use serde_json::{Value, json};

use crate::fixtures::{results, spawn};

fn calling(calls: &[(&str, &str)]) -> ScriptedModel {
    let mut reply = Reply::calls(calls.iter().map(|(tool, _)| (tool, json!({}))));
    for (part, (_, written)) in reply.parts.iter_mut().zip(calls) {
        let Part::Call(call) = part else { unreachable!() };
        call.arguments = (*written).into();
    }
    ScriptedModel::new().reply(reply).say(r#"{"why": "So.", "answer": 1}"#)
}

/// Pays.
#[tool(read_only)]
fn pay(wei: u128, #[serde(default)] account: u8) -> String {
    format!("{wei} to {account}")
}

fn schema() -> Value {
    json!({ "type": "object", "properties": { "wei": { "type": "number" }, "account": { "type": "integer" } } })
}

fn echo() -> Tool {
    Tool::exact("echo", "", schema(), async |arguments: Arguments, _| arguments.to_string())
}

#[tokio::test]
async fn each_kind_of_tool_gets_every_digit_or_is_not_run() {
    let written = r#"{"wei": "25000000000000000001", "account": null}"#;
    let raw = Tool::raw("raw", "", schema(), async |arguments: Value, _| arguments);
    let model = calling(&["pay", "echo", "raw"].map(|tool| (tool, written)));
    let session = spawn(Agent::new("lead", model).tools([pay(), echo(), raw])).await.session("s");
    session.run("Go.").await.unwrap();
    let results = results(&session).await;
    assert_eq!((&*results[0].1, &*results[1].1), ("25000000000000000001 to 0", r#"{"wei":25000000000000000001}"#));
    assert!(results[2].0 == CallOutcome::Failed && results[2].1.contains("as long as"), "{results:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_program_gets_one_line_as_the_model_wrote_it() {
    let cat = greenroom::process::Command::new(["cat"]).into_tool("cat", "", schema());
    let model = calling(&[("cat", "{\n\"wei\": 0.123456789012345678,\n\"account\": 1}")]);
    let session = spawn(Agent::new("lead", model).tool(cat)).await.session("s");
    session.run("Go.").await.unwrap();
    assert_eq!(results(&session).await[0].1, r#"{"wei":0.123456789012345678,"account":1}"#);
}

#[tokio::test]
async fn rules_and_approvers_see_what_the_tool_will_get() {
    let large = |arguments: &Value| (arguments["wei"].as_f64() > Some(100.0)).then(|| "It is large.".to_owned());
    let model = calling(&[("echo", "{'wei': '25000000000000000001', 'account': '7'}")]);
    let session = spawn(Agent::new("lead", model).tool(echo().needs_approval_if(large))).await.session("s");
    let waiting = session.run("Go.").start().await.unwrap().until_waiting().await.unwrap();
    let exact = r#"{"wei":25000000000000000001,"account":7}"#;
    assert!(serde_json::to_string(&waiting).unwrap().contains(&format!("\"arguments\":{exact}")));

    let mut saved = Vec::new();
    Recording::of(&session).await.unwrap().write(&mut saved).unwrap();
    let read_back = Recording::parse(&saved).unwrap();
    assert_eq!(read_back.entries().iter().find_map(|entry| entry.event.pending()).unwrap().arguments.as_str(), exact);

    let changed = exact.replace("01,", "02,");
    session.approve(waiting.pending[0].call).arguments(Arguments::parse(&changed).unwrap()).await.unwrap();
    session.resume().await.unwrap().until_ended().await.unwrap();
    assert!(results(&session).await[0].1.ends_with(&changed));
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[allow(dead_code)]
struct Reasoned {
    why: String,
    answer: u8,
}

#[tokio::test]
async fn derived_schemas_keep_their_order_and_a_recording_with_sorted_ones_still_replays() {
    let agent = || Agent::new("lead", calling(&[("pay", r#"{"wei": 1}"#)])).tool(pay).output::<Reasoned>();
    let session = spawn(agent()).await.session("s");
    session.run("Go.").await.unwrap();
    let mut saved = Vec::new();
    Recording::of(&session).await.unwrap().write(&mut saved).unwrap();
    let saved = String::from_utf8(saved).unwrap();
    assert!(saved.contains(r#""properties":{"wei""#) && saved.contains(r#"\"properties\":{\"why\""#), "{saved}");

    let hash = saved.split(r#""hash":""#).nth(1).unwrap().split('"').next().unwrap();
    let as_first_released = saved.replace(hash, "0000000000000000").lines().fold(String::new(), |all, line| {
        let mut entry: Value = line.parse().unwrap();
        if let Some(Value::String(system)) = entry.pointer_mut("/manifest/system") {
            let (words, schema) = system.rsplit_once('\n').unwrap();
            let mut schema: Value = schema.parse().unwrap();
            schema.sort_all_objects();
            *system = format!("{words}\n{schema}");
            entry["manifest"].sort_all_objects();
        }
        format!("{all}{entry}\n")
    });
    assert!(as_first_released.contains(r#"\"properties\":{\"answer\""#), "{as_first_released}");
    let old = Recording::parse(as_first_released.as_bytes()).unwrap();
    old.replay(agent()).await.unwrap();
    old.replay(agent().tool(echo())).await.unwrap_err();
}
