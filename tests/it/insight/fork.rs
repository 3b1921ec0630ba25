//! Branching sessions.

use greenroom::model::{Reply, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::tool::ToolError;
use greenroom::{Agent, Error, Message, Status, Tool, pattern};
use serde_json::json;

use super::record;
use crate::fixtures::{Probe, in_order, spawn, x};

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::text).collect()
}

#[tokio::test]
async fn a_fork_keeps_the_first_replies_with_their_results_and_repeats_nothing() {
    let probe = Probe::default();
    let replies = [Reply::call("pay", x("a")), Reply::call("pay", x("b")), Reply::say("First."), Reply::say("Second.")];
    let agent = Agent::new("lead", in_order(replies).0).tool(probe.pay());
    let original = record(agent.clone(), true).await;
    let (whole, entries) = (original.history().await.unwrap(), original.entries().await.unwrap());
    for (at, kept) in [(0, 1), (1, 3), (2, 5), (3, 6)] {
        let fork = original.fork(at, format!("at {at}")).await.unwrap();
        assert_eq!(fork.history().await.unwrap(), whole[..kept]);
        assert_eq!(fork.run("Another way.").await.unwrap().output, "Second.");
        assert_eq!(Recording::of(&fork).await.unwrap().replay(agent.clone()).await, Ok(()));
    }
    assert_eq!((probe.log(), original.entries().await.unwrap()), ("+a -a +b -b".to_owned(), entries));
}

#[tokio::test]
async fn a_fork_that_cannot_be_made_says_why_and_stores_nothing() {
    let model = ScriptedModel::new().call("gated", x("a"));
    let lead = spawn(Agent::new("lead", model).tool(Probe::default().gated())).await;
    lead.session("s").run("Go.").await.unwrap_err();
    for (at, id, why) in [(1, "new", "have no result yet"), (2, "new", "fork at 0 to 1"), (0, "s", "exists already")] {
        let error = lead.session("s").fork(at, id).await.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    assert!(matches!(lead.session("new").head().await, Err(Error::UnknownSession(_))));
    assert_eq!(lead.session("s").report().await.unwrap().status, Status::Waiting);
}

#[tokio::test]
async fn a_later_write_of_unknown_outcome_still_needs_approval_in_the_fork() {
    let lost = |_, _| async { Err::<String, _>(ToolError::outcome_unknown("the line dropped")) };
    let model = ScriptedModel::new().call("pay", x("a")).say("Unsure.");
    let agent = Agent::new("lead", model).tool(Tool::raw("pay", "Pays.", json!({ "type": "object" }), lost));
    let fork = record(agent, true).await.fork(0, "fork").await.unwrap();
    assert!(matches!(fork.run("Again.").await, Err(Error::Waiting(_))));
}

#[tokio::test]
async fn a_fork_of_nested_patterns_keeps_the_conversation_of_the_agent_inside() {
    let (model, asked) = in_order([Reply::call("look", x("a")), Reply::say("First."), Reply::say("Second.")]);
    let critic = || Agent::new("critic", ScriptedModel::from_fn(|_| Reply::say(r#"{"passed": true}"#)));
    let inner = pattern::verify(Agent::new("lead", model).tool(Probe::default().look())).reviewer(critic());
    let agent = Agent::from(pattern::verify(inner).reviewer(critic()));
    let original = record(agent.clone(), true).await;

    let fork = original.fork(1, "fork").await.unwrap();
    assert_eq!(fork.run("Another way.").await.unwrap().output, "Second.");
    assert_eq!(texts(&asked.lock().last().unwrap().messages), ["Go.", "", "<a>", "Another way."]);
    assert_eq!(Recording::of(&fork).await.unwrap().replay(agent).await, Ok(()));
    assert_eq!(texts(&original.fork(4, "end").await.unwrap().history().await.unwrap()), ["Go.", "First."]);
}
