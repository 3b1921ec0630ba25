//! Choosing tools, ending a run from a tool, importing a conversation, and limits for one run.

use greenroom::model::{Reply, ScriptedModel, ToolChoice};
use greenroom::tool::Output;
use greenroom::{Agent, Error, FailureKind, Limits, Message, Part, Tool, ToolCall, ToolResult};
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, in_order, recorder, relay, spawn, x};

#[tokio::test(start_paused = true)]
async fn the_model_is_told_of_the_choice_for_each_turn() {
    let obedient = ScriptedModel::from_fn(|request| match &request.settings.tool_choice {
        ToolChoice::Tool(name) => Reply::call(name, x(name)),
        choice => Reply::say(format!("{choice:?}")),
    });
    let probe = Probe::default();
    let agent = Agent::new("a", obedient).tools([probe.look(), probe.pay()]);
    assert_eq!(agent.run("Go.").tool_choice(ToolChoice::tool("look")).await.unwrap().output, "Auto");
    let agent =
        agent.tool_choice(|request| if request.turn() == Some(0) { ToolChoice::tool("pay") } else { ToolChoice::None });
    assert_eq!(agent.run("Go.").await.unwrap().output, "None");
    assert_eq!(probe.log(), "+look -look +pay -pay");
    assert_eq!(failure_kind(agent.run("Go.").tool_choice(ToolChoice::tool("nonesuch")).await), FailureKind::Definition);
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_held_to_the_choice_even_if_its_provider_is_not() {
    let (probe, both) = (Probe::default(), Reply::calls([("pay", x("p")), ("look", x("l"))]));
    let (model, asked) = in_order([Reply::say("No."), both, Reply::say("Done.")]);
    let run = |model, choice| Agent::new("a", model).tools([probe.look(), probe.pay()]).run("Go.").tool_choice(choice);
    assert_eq!(run(model, ToolChoice::tool("look")).await.unwrap().output, "Done.");
    assert!(asked.lock()[1].text().contains("Call the tool look now."));
    assert_eq!(failure_kind(run(recorder(), ToolChoice::Required).await), FailureKind::InvalidOutput);
    assert!(
        run(relay([("pay", x("p"))]), ToolChoice::None).await.unwrap().output.contains("cannot be used in this turn")
    );
    assert_eq!(probe.log(), "+l -l");
}

#[tokio::test(start_paused = true)]
async fn a_tool_can_end_the_run_with_its_result_if_the_guardrails_allow() {
    let close =
        Tool::raw("close", "Closes.", json!({ "type": "object" }), async |_, _| Output::text("Closed.").finish());
    let agent = Agent::new("a", relay([("close", json!({}))])).tool(close);
    let report = agent.run("Go.").await.unwrap();
    assert_eq!((&*report.output, report.usage.llm_calls), ("Closed.", 1));
    let guarded = agent.output_guardrail(|text: &str| if text == "Closed." { Err("too curt") } else { Ok(()) });
    assert!(guarded.run("Go.").await.unwrap().output.contains("too curt"));
}

fn said(text: &str) -> Message {
    Message::User(text.into())
}

fn calling(ids: &[&str]) -> Message {
    let call =
        |id: &&str| Part::Call(ToolCall { id: (*id).into(), name: "look".into(), arguments: "{}".into(), echo: None });
    Message::Assistant(ids.iter().map(call).collect())
}

fn result(id: &str) -> Message {
    Message::Tool(ToolResult { id: id.into(), name: "look".into(), content: id.into(), is_error: false })
}

#[tokio::test(start_paused = true)]
async fn an_imported_conversation_is_carried_on_and_a_broken_one_is_refused() {
    let (model, asked) = in_order([Reply::say("Yes.")]);
    let polite = |text: &str| if text.contains("fool") { Err("rude") } else { Ok(()) };
    let session = spawn(Agent::new("a", model).input_guardrail(polite)).await.session("s");
    for broken in [vec![said("Hi."), calling(&["a"])], vec![said("Hi."), result("a")]] {
        assert!(matches!(session.import(broken).await, Err(Error::InvalidInput(why)) if why.contains("message 2")));
    }
    assert!(matches!(session.import([said("You fool.")]).await, Err(Error::Blocked(_))));
    assert!(matches!(session.head().await, Err(Error::UnknownSession(_))));

    let greeting = Message::Assistant([Part::text("Welcome.")].into());
    session.import([greeting, said("Look."), calling(&["a", "b"]), result("b"), result("a")]).await.unwrap();
    assert_eq!(session.run("Well?").await.unwrap().usage.llm_calls, 1);
    assert_eq!(asked.lock()[0].text(), "[The conversation begins.]\nWelcome.\nLook.\n\na\nb\nWell?");
}

#[tokio::test(start_paused = true)]
async fn limits_for_one_run_leave_the_next_alone() {
    let agent = Agent::new("a", relay([("look", x("a"))])).tool(Probe::default().look());
    let session = spawn(agent).await.session("s");
    assert_eq!(failure_kind(session.run("Go.").limits(Limits::default().model_calls(1)).await), FailureKind::Limit);
    assert_eq!(session.run("Go.").await.unwrap().usage.llm_calls, 2);
}
