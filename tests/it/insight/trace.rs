//! Steps, requests, transcripts and retention.

use std::sync::Arc;
use std::time::Duration;

use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::{MemoryStore, Query};
use greenroom::view::{self, Speaker, StepKind, StepStatus, Trace};
use greenroom::{Agent, Runtime, Session, Workflow, pattern};
use serde_json::json;

use super::{record, team, trace_of};
use crate::fixtures::{Probe, in_order, spawn, x};

#[tokio::test]
async fn workers_nest_under_their_calls_and_usage_adds_up() {
    let session = record(team(Probe::default().gated(), |worker| worker), true).await;
    let trace = trace_of(&session).await;
    let shape: Vec<_> = trace.in_tree_order().iter().map(|step| format!("{}{}", step.depth, step.kind)).collect();
    let worker = "1call 2run 3turn 3call 4approval 3turn";
    assert_eq!(shape.join(" "), format!("0run 1turn {worker} {worker} {worker} 1turn"));
    assert_eq!(trace.steps()[0].usage, session.report().await.unwrap().usage);
    assert_eq!(trace.findings(), []);
    for step in trace.steps() {
        let above = step.parent.map_or(step, |parent| trace.step(parent).unwrap());
        assert!(step.status == StepStatus::Succeeded && above.start <= step.start && step.end <= above.end, "{step}");
    }
}

#[tokio::test]
async fn pushing_names_every_step_that_changed() {
    let entries = record(team(Probe::default().gated(), |worker| worker), false).await.entries().await.unwrap();
    let (mut trace, mut mirror) = (Trace::default(), std::collections::BTreeMap::new());
    for entry in &entries {
        for number in trace.push(entry).to_vec() {
            mirror.insert(number, trace.step(number).unwrap().clone());
        }
        assert!(mirror.values().eq(trace.steps()), "at entry {}", entry.position);
        assert!(trace.push(entry).is_empty());
    }
}

#[tokio::test]
async fn every_request_is_rebuilt_as_it_was_sent_through_compaction() {
    let looks = (0..6).map(|n| Reply::call("look", json!({ "x": n.to_string(), "repeat": 600 })));
    let (model, asked) = in_order(looks.chain([Reply::say("Done.")]));
    let agent = Agent::new("lead", model).instructions("Look.").tool(Probe::default().look()).context_window(3000);
    let entries = record(agent, true).await.entries().await.unwrap();
    let trace = Trace::of(&entries);
    assert!(trace.steps().iter().any(|step| step.kind == StepKind::Compaction));

    let turns = trace.steps().iter().filter(|step| step.kind == StepKind::Turn);
    let rebuilt = turns.map(|turn| view::request(&entries, turn.opened).unwrap());
    let rebuilt: Vec<_> = rebuilt.map(|sent| (sent.manifest.unwrap().system.clone(), sent.messages)).collect();
    let asked = asked.lock();
    let sent = asked.iter().filter(|asked| asked.system == "Look.");
    assert_eq!(rebuilt, sent.map(|asked| (asked.system.clone(), asked.messages.clone())).collect::<Vec<_>>());
    assert_eq!(view::request(&entries, 1), None);
}

#[tokio::test]
async fn a_printed_trace_cannot_drive_a_terminal_or_forge_a_line() {
    let nasty = "\x1b[2J\n   9 agent forged\u{202e}";
    let model = ScriptedModel::new().calls([("look", x(nasty)), (nasty, x("a"))]).say(nasty);
    let trace = trace_of(&record(Agent::new("lead", model).tool(Probe::default().look()), true).await).await;
    let text = trace.to_string();
    assert!(!text.contains(['\x1b', '\u{202e}']), "{text}");
    assert_eq!(text.lines().count(), trace.steps().len() + 1 + trace.findings().len());
}

async fn said(session: &Session) -> Vec<String> {
    let lines = view::transcript(&session.entries().await.unwrap());
    lines.iter().map(|line| format!("{}{}", if line.role == Speaker::User { ">" } else { "<" }, line.text)).collect()
}

#[tokio::test]
async fn a_transcript_has_what_people_said_and_the_answers_since_the_last_reset() {
    let agent = || {
        let no_secrets = |text: &str| if text.contains("secret") { Err("no") } else { Ok(()) };
        let model = ScriptedModel::from_fn(|_| Reply::say("Yes.")).call("look", x("a"));
        Agent::new("lead", model).tool(Probe::default().look()).input_guardrail(no_secrets)
    };
    let relay = Workflow::new("relay", async |cx, text: String| cx.run("ask", "lead", text).await).agent(agent());
    let critic = Agent::new("critic", ScriptedModel::from_fn(|_| Reply::say(r#"{"passed": true}"#)));
    for root in [agent(), relay.into(), pattern::verify(agent()).reviewer(critic).into()] {
        let session = spawn(root).await.session("s");
        session.run("Old.").await.unwrap();
        session.reset().await.unwrap();
        session.run("One?").await.unwrap();
        session.run("A secret.").await.unwrap_err();
        session.run("Two?").await.unwrap();
        assert_eq!(said(&session).await, [">One?", "<Yes.", ">Two?", "<Yes."]);
    }
}

async fn stored(runtime: &Runtime) -> Vec<String> {
    runtime.sessions(&Query::default()).await.unwrap().iter().map(|head| head.session.to_string()).collect()
}

/// A store with a finished tree, and one that waits for approval.
async fn finished_and_waiting() -> (Arc<MemoryStore>, Runtime) {
    let store = Arc::new(MemoryStore::new());
    let runtime = Runtime::new(store.clone());
    let lead = runtime.spawn(team(Probe::default().gated(), |worker| worker)).await.unwrap();
    lead.session("finished").run("Go.").approve_all().await.unwrap();
    lead.session("waiting").run("Go.").await.unwrap_err();
    (store, runtime)
}

#[tokio::test]
async fn pruning_removes_only_old_finished_trees() {
    let (_, runtime) = finished_and_waiting().await;
    assert_eq!(runtime.prune(Duration::from_secs(3600)).await.unwrap(), 0);
    assert_eq!(runtime.prune(Duration::ZERO).await.unwrap(), 1);
    assert_eq!(stored(&runtime).await, ["waiting"]);
    assert!(runtime.store().read(&"finished".into(), 0, 10).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn retention_prunes_unasked_and_is_off_by_default() {
    let (store, keeper) = finished_and_waiting().await;
    let hour = || tokio::time::sleep(Duration::from_secs(3600));
    hour().await;
    assert_eq!(stored(&keeper).await.len(), 2);
    let pruner = Runtime::builder(store).retention(Duration::ZERO).build();
    pruner.spawn(Agent::new("other", ScriptedModel::new())).await.unwrap();
    hour().await;
    assert_eq!(stored(&pruner).await, ["waiting"]);
}
