//! Delegation, and the limits that bind a tree.

use std::time::Duration;

use greenroom::journal::CallOutcome::{Blocked, Failed, Interrupted, NotStarted, Succeeded, Unknown};
use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel};
use greenroom::{Agent, Cost, Error, FailureKind, Limits, Status, Tokens};
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, held, in_order, outcomes, results, spawn, task, turn, x};

/// A worker that calls `tool` on its task, holding the call if told to, and then repeats the task.
fn worker(name: &str, tool: greenroom::Tool, hold: bool) -> Agent {
    let tool_name = tool.name().to_owned();
    let model = ScriptedModel::from_fn(move |request| {
        let task = request.messages[0].text();
        if turn(request) == 0 {
            Reply::call(&tool_name, json!({ "x": task, "hold": hold }))
        } else {
            Reply::say(format!("Did {task}"))
        }
    });
    Agent::new(name, model).tool(tool)
}

fn lead_of(worker: Agent, tasks: &[&str]) -> Agent {
    let model = ScriptedModel::new().calls(tasks.iter().map(|text| (worker.name(), task(text)))).say("Merged.");
    Agent::new("lead", model).delegate(worker)
}

#[tokio::test]
async fn workers_run_side_by_side_and_their_usage_adds_up() {
    let probe = Probe::default();
    let lead = spawn(lead_of(worker("worker", probe.look(), true), &["a", "b", "c"])).await;
    let run = lead.run("Go.").start().await.unwrap();
    for task in ["a", "b", "c"] {
        probe.started(task).await;
    }
    probe.release();
    let report = run.finish().await.unwrap();
    assert_eq!(
        report.messages[2..5].iter().map(|message| message.text()).collect::<Vec<_>>(),
        ["Did a", "Did b", "Did c"]
    );
    assert_eq!((report.usage.llm_calls, report.usage.tool_calls), (8, 6));
    greenroom::testing::audit(&run.session().entries().await.unwrap()).unwrap();
}

#[tokio::test]
async fn a_failed_worker_is_a_result() {
    let broken =
        Agent::new("worker", ScriptedModel::new().fail(ModelError::new(ModelErrorKind::Permanent, "no credit")));
    let session = spawn(lead_of(broken, &["a"])).await.session("s");
    assert_eq!(session.run("Go.").await.unwrap().output, "Merged.");
    assert_eq!(results(&session).await, [(Failed, "worker failed (provider): no credit".into())]);
}

#[tokio::test]
async fn cancel_reaches_the_whole_tree_and_tells_each_call_apart() {
    let probe = Probe::default();
    let calls = [("look", x("done")), ("look", held("read")), ("worker", task("write")), ("pay", x("never"))];
    let (model, asked) = in_order([Reply::calls(calls), Reply::say("Back.")]);
    let lead =
        Agent::new("lead", model).tools([probe.look(), probe.pay()]).delegate(worker("worker", probe.pay(), true));
    let session = spawn(lead).await.session("s");
    let run = session.run("Go.").start().await.unwrap();
    let mut updates = run.updates();
    while !matches!(updates.next().await.unwrap().event(), Some(greenroom::journal::Event::CallFinished { .. })) {}
    probe.started("write").await;
    run.cancel().await.unwrap();
    assert!(matches!(run.finish().await, Err(Error::Cancelled(_))));
    assert_eq!(outcomes(&session).await, [Succeeded, Interrupted, Unknown, Interrupted, NotStarted]);

    probe.release();
    assert_eq!(session.run("Carry on.").await.unwrap().output, "Back.");
    assert!(asked.lock()[1].text().contains("<done>"));
    assert!(!probe.log().contains("-write") && !probe.log().contains("never"), "{}", probe.log());
}

#[tokio::test]
async fn runaway_delegation_ends_by_default() {
    let model = ScriptedModel::from_fn(|_| Reply::calls(["a", "b", "c"].map(|text| ("lead", task(text)))));
    let session = spawn(Agent::new("lead", model.clone()).delegate_to("lead")).await.session("s");
    assert_eq!(failure_kind(session.run("Go.").await), FailureKind::Limit);
    assert_eq!(model.requests(), 500);
    assert!(results(&session).await.iter().any(|(outcome, text)| *outcome == Blocked && text.contains("depth")));
}

#[tokio::test]
async fn one_slot_is_enough_for_nested_workers() {
    let probe = Probe::default();
    let clerks = ScriptedModel::new().calls([("clerk", task("a")), ("clerk", task("b"))]).say("Managed.");
    let manager = Agent::new("manager", clerks).delegate(worker("clerk", probe.look(), false));
    lead_of(manager, &["1", "2"]).limits(Limits::default().parallel_children(1)).run("Go.").await.unwrap();
    assert_eq!(probe.log(), "+a -a +b -b +a -a +b -b");
}

#[tokio::test]
async fn each_budget_stops_the_tree() {
    let limits = Limits::default();
    for (limits, requests) in
        [(limits.total_tokens(500), 5), (limits.cost(Cost::usd(0.03)), 3), (limits.model_calls(4), 4)]
    {
        let model = ScriptedModel::from_fn(|request| Reply {
            tokens: Tokens { input: 100, output: 10, ..Tokens::default() },
            cost: Some(Cost::usd(0.01)),
            ..if request.tools[0].name.as_ref() == "look" {
                Reply::call("look", x("a"))
            } else {
                Reply::call("worker", task("Go."))
            }
        });
        let worker = Agent::new("worker", model.clone()).tool(Probe::default().look());
        let error = Agent::new("lead", model.clone()).delegate(worker).limits(limits).run("Go.").await.unwrap_err();
        let report = error.report().unwrap();
        assert_eq!(
            (report.error.as_ref().unwrap().kind, model.requests()),
            (FailureKind::Limit, requests),
            "{limits:?}"
        );
        assert_eq!(report.usage.cost, Some(Cost::usd(0.01 * requests as f64)));
    }
}

#[tokio::test]
async fn no_call_starts_past_the_limit_on_calls() {
    let probe = Probe::default();
    let model = ScriptedModel::new().calls(["a", "b", "c"].map(|label| ("pay", x(label))));
    let agent = Agent::new("a", model).tool(probe.pay()).limits(Limits::default().tool_calls(2));
    assert_eq!(failure_kind(agent.run("Go.").await), FailureKind::Limit);
    assert_eq!(probe.log(), "+a -a +b -b");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_interrupts_a_worker_but_not_a_wait_for_a_person() {
    let (probe, minute) = (Probe::default(), Limits::default().time(Duration::from_secs(60)));
    let began = tokio::time::Instant::now();
    let stuck = lead_of(worker("worker", probe.look(), true), &["a"]).limits(minute);
    assert_eq!(failure_kind(stuck.run("Go.").await), FailureKind::Limit);
    assert_eq!(began.elapsed().as_secs(), 60);

    // The worker waits for a person while its sibling keeps the tree busy for ten minutes.
    let calls = [("worker", task("b")), ("look", json!({ "x": "slow", "sleep": 600 }))];
    let lead = Agent::new("lead", ScriptedModel::new().calls(calls).say("Done.")).tool(probe.look());
    let session = spawn(lead.delegate(worker("worker", probe.gated(), false).limits(minute))).await.session("s");
    let run = session.run("Go.").start().await.unwrap();
    let waiting = run.until_waiting().await.unwrap();
    assert_eq!(waiting.status, Status::Waiting);
    session.approve(waiting.pending[0].call).await.unwrap();
    assert_eq!(run.finish().await.unwrap().messages[2].text(), "Did b");
}
