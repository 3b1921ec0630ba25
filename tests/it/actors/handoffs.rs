//! Passing a conversation on.

use std::sync::Arc;

use greenroom::model::{Reply, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::store::MemoryStore;
use greenroom::tool::Output;
use greenroom::{Agent, FailureKind, Limits, Message, Permissions, Runtime, Status, Tool};
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, in_order, relay, spawn, x};

/// Hands off when the last message is `trigger`, and else answers with its name.
fn desk(name: &'static str, trigger: &'static str, tool: &'static str) -> Agent {
    let model = ScriptedModel::from_fn(move |request| match request.messages.last().unwrap().text() == trigger {
        true => Reply::call(tool, json!({})),
        false => Reply::say(name),
    });
    Agent::new(name, model)
}

#[tokio::test(start_paused = true)]
async fn a_handoff_sticks_across_messages_and_restarts_until_it_is_handed_back() {
    let store = Arc::new(MemoryStore::new());
    let triage =
        desk("triage", "Invoice.", "transfer_to_billing").handoff(desk("billing", "Other.", "transfer_to_triage"));
    for (input, speaker) in
        [("Hello.", "triage"), ("Invoice.", "billing"), ("More.", "billing"), ("Other.", "triage"), ("More.", "triage")]
    {
        let runtime = Runtime::new(store.clone());
        let session = runtime.spawn(triage.clone()).await.unwrap().session("s");
        let report = session.run(input).await.unwrap();
        assert_eq!((&*report.output, &*report.agent), (speaker, speaker));
        assert_eq!(&*session.trace().await.unwrap().steps().last().unwrap().agent, speaker);
        Recording::of(&session).await.unwrap().replay(triage.clone()).await.unwrap();
        runtime.shutdown().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_new_speaker_sees_earlier_calls_as_text_and_not_as_its_own() {
    let (probe, (billing, asked)) = (Probe::default(), in_order([Reply::say("Done.")]));
    let triage = ScriptedModel::new().call("look", x("account-7")).call("transfer_to_billing", json!({}));
    Agent::new("triage", triage).tool(probe.look()).handoff(Agent::new("billing", billing)).run("Go.").await.unwrap();
    let asked = &asked.lock()[0];
    assert!(asked.messages.iter().all(|message| matches!(message, Message::User(_))));
    assert!(
        asked.text().contains("<account-7>")
            && asked.text().contains("triage")
            && asked.tools == ["transfer_to_triage"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_leads_rules_and_budget_bind_the_speaker() {
    let probe = Probe::default();
    let billing = Agent::new("billing", relay([("pay", x("a"))])).tool(probe.pay());
    let triage = || desk("triage", "Invoice.", "transfer_to_billing").handoff(billing.clone());
    let run =
        spawn(triage().permissions(Permissions::default().ask("pay"))).await.run("Invoice.").start().await.unwrap();
    assert_eq!((run.until_waiting().await.unwrap().status, &*probe.log()), (Status::Waiting, ""));
    assert_eq!(
        failure_kind(triage().limits(Limits::default().model_calls(2)).run("Invoice.").await),
        FailureKind::Limit
    );

    let refuse = |words: &'static str| move |text: &str| if text.contains(words) { Err("No.") } else { Ok(()) };
    assert_eq!(failure_kind(triage().output_guardrail(refuse("<a>")).run("Invoice.").await), FailureKind::Guardrail);
    let session = spawn(triage().input_guardrail(refuse("Rude"))).await.session("s");
    session.run("Invoice.").await.unwrap();
    assert_eq!(failure_kind(session.run("Rude.").await), FailureKind::Guardrail);
}

#[tokio::test(start_paused = true)]
async fn a_tool_can_hand_off_or_end_the_run() {
    let agent = |output: Output| {
        let tool =
            Tool::raw("route", "Routes.", json!({ "type": "object" }), move |_, _| std::future::ready(output.clone()));
        Agent::new("triage", relay([("route", json!({}))])).tool(tool).handoff(desk("billing", "", ""))
    };
    assert_eq!(agent(Output::text("VIP.").hand_off("billing")).run("Go.").await.unwrap().output, "billing");
    assert!(agent(Output::text("VIP.").hand_off("legal")).run("Go.").await.unwrap().output.contains("not among"));
    let report = agent(Output::text("[7]").finish()).run("Go.").output::<Vec<u8>>().await.unwrap();
    assert_eq!((report.output, report.usage.llm_calls), (vec![7], 1));
}
