//! Crashes, shutdowns and several runtimes on one store.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use greenroom::journal::CallOutcome::{Succeeded, Unknown};
use greenroom::journal::Event;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::{MemoryStore, SledStore, SqliteStore, Store};
use greenroom::testing::{CrashTest, audit};
use greenroom::{Agent, Error, FailureKind, RestartPolicy, Runtime, Status, Update};
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, held, outcomes, spawn, task, turn, x};

/// A lead, two managers and their clerks, with reads, writes and a nested approval. It takes ten requests.
fn office(probe: &Probe) -> (Agent, ScriptedModel) {
    let model = ScriptedModel::from_fn(|request| {
        let job = request.messages[0].text();
        let label = |what: &str| x(&format!("{job}/{what}"));
        match (request.system, turn(request)) {
            ("lead", 0) => Reply::calls([("manager", task("m1")), ("manager", task("m2")), ("pay", label("fee"))]),
            ("manager", 0) => Reply::calls([("look", label("list")), ("clerk", task(&job))]),
            ("clerk", 0) => Reply::calls([("pay", label("bill")), ("gated", label("bonus"))]),
            _ => Reply::say("Done."),
        }
    });
    let agent = |name: &str| {
        Agent::new(name, model.clone()).instructions(name).tools([probe.look(), probe.pay(), probe.gated()])
    };
    (agent("lead").delegate(agent("manager").delegate(agent("clerk"))), model)
}

async fn survives_every_crash(store: impl Store) {
    let mut test = CrashTest::new("all").store(store);
    while !test.is_done() {
        let probe = Probe::default();
        let (agent, model) = office(&probe);
        let recovered = test.run_next(agent).await.unwrap();
        assert_eq!((recovered.report.text().as_deref(), recovered.report.usage.llm_calls), (Some("Done."), 10));
        assert!(model.requests() <= 12, "only the requests in flight may be made again");

        let is_unknown =
            |event: &Event| matches!(event, Event::CallFinished { result, .. } if result.outcome == Unknown);
        let unknown = recovered.entries.iter().filter(|entry| is_unknown(&entry.event)).count();
        let runs = ["all/fee", "m1/bill", "m1/bonus", "m2/bill", "m2/bonus"]
            .map(|write| probe.log().matches(&format!("+{write}")).count());
        assert!(runs.iter().all(|count| *count <= 1), "a write ran twice: {}", probe.log());
        assert!(runs.iter().sum::<usize>() + unknown >= 5, "a write was skipped: {}", probe.log());
    }
    assert!(test.trials() > 20);
}

#[tokio::test]
async fn a_tree_survives_every_crash_in_memory() {
    survives_every_crash(MemoryStore::new()).await;
}

#[tokio::test]
async fn a_tree_survives_every_crash_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    survives_every_crash(SqliteStore::open(folder.path().join("sessions.db")).unwrap()).await;
}

#[tokio::test]
async fn a_tree_survives_every_crash_on_sled() {
    let folder = tempfile::tempdir().unwrap();
    survives_every_crash(SledStore::open(folder.path()).unwrap()).await;
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_tree_survives_every_crash_on_postgres() {
    let url = std::env::var("GREENROOM_TEST_POSTGRES").unwrap();
    survives_every_crash(greenroom::store::PostgresStore::connect(&url).await.unwrap()).await;
}

#[tokio::test]
async fn the_audit_notices_a_repeated_write_and_a_missing_result() {
    let agent = Agent::new("a", ScriptedModel::new().call("pay", x("a")).say("Done.")).tool(Probe::default().pay());
    let session = spawn(agent).await.session("s");
    session.run("Go.").await.unwrap();
    let entries = session.entries().await.unwrap();
    let start = entries.iter().position(|entry| matches!(entry.event, Event::CallStarted { .. })).unwrap();
    let repeated = [&entries[..=start], &entries[start..]].concat();
    assert!(audit(&repeated).unwrap_err().to_string().contains("a write started twice"));
    assert!(audit(&entries[..=start]).unwrap_err().to_string().contains("has no result"));
}

#[tokio::test(start_paused = true)]
async fn a_panicking_agent_is_restarted_and_one_that_keeps_on_fails_alone() {
    let crashes = Arc::new(AtomicUsize::new(0));
    let counter = crashes.clone();
    let fragile = ScriptedModel::from_fn(move |request| match &*request.messages[0].text() {
        "always" => panic!("hopeless"),
        "once" if counter.fetch_add(1, SeqCst) == 0 => panic!("a hiccup"),
        _ => Reply::say("Fine."),
    });
    let lead = ScriptedModel::new().calls(["once", "always", "never"].map(|text| ("worker", task(text)))).say("Done.");
    let runtime = Runtime::builder(MemoryStore::new()).restart_policy(RestartPolicy::default().max_crashes(4)).build();
    let lead = runtime.spawn(Agent::new("lead", lead).delegate(Agent::new("worker", fragile))).await.unwrap();
    let run = lead.run("Go.").start().await.unwrap();
    let (mut updates, mut restarts) = (run.updates(), Vec::new());
    while let Some(update) = updates.next().await {
        if let Some(Event::Restarted { reason, .. }) = update.event() {
            restarts.push(reason.contains("hopeless"));
        }
    }
    restarts.sort();
    assert_eq!(restarts, [false, true, true, true]);
    let said: Vec<_> = run.finish().await.unwrap().messages[2..5].iter().map(|message| message.text()).collect();
    assert!(
        said[0] == "Fine." && said[1].contains("crashed 4 times") && said[1].contains("hopeless") && said[2] == "Fine."
    );

    let hopeless = Agent::new("a", ScriptedModel::from_fn(|_| panic!("hopeless")));
    assert_eq!(failure_kind(hopeless.run("Go.").await), FailureKind::Crashed);
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_a_write_finish_within_its_grace_and_the_next_runtime_carries_on_unasked() {
    for (seconds, outcome) in [(5, Succeeded), (500, Unknown)] {
        let (probe, store) = (Probe::default(), MemoryStore::new());
        let model =
            ScriptedModel::new().calls([("pay", json!({ "x": "a", "sleep": seconds })), ("pay", x("b"))]).say("Done.");
        let agent = Agent::new("a", model).tool(probe.pay());
        let first = Runtime::new(store.clone());
        let run = first.spawn(agent.clone()).await.unwrap().session("s").run("Go.").start().await.unwrap();
        probe.started("a").await;
        first.shutdown().await;
        assert!(matches!(run.finish().await, Err(Error::ShutDown)) && !probe.log().contains('b'));

        let session = Runtime::new(store).spawn(agent).await.unwrap().session("s");
        probe.started("b").await;
        session.resume().await.unwrap().finish().await.unwrap();
        assert_eq!(outcomes(&session).await, [outcome, Succeeded]);
    }
}

#[tokio::test(start_paused = true)]
async fn another_runtime_follows_and_cancels_a_run_that_it_does_not_own() {
    let (probe, store) = (Probe::default(), MemoryStore::shared());
    let model = ScriptedModel::new()
        .reply(Reply::call("look", held("a")))
        .say("Whole answer.")
        .call("look", json!({ "x": "b", "sleep": 900 }));
    let owner =
        Runtime::new(store.clone()).spawn(Agent::new("a", model).tool(probe.look())).await.unwrap().session("s");
    owner.run("Go.").start().await.unwrap();
    probe.started("a").await;

    let visitor = Runtime::new(store).session("s");
    let mut updates = visitor.updates_after(0);
    probe.release();
    while !matches!(updates.next().await.unwrap(), Update::Text { text, .. } if text == "Whole answer.") {}
    let second = owner.run("More.").start().await.unwrap();
    probe.started("b").await;
    visitor.cancel().await.unwrap();
    visitor.until_inbox_empty().await.unwrap();
    assert_eq!(
        (visitor.report().await.unwrap().status, second.until_waiting().await.unwrap().status),
        (Status::Cancelled, Status::Cancelled)
    );
}

#[tokio::test(start_paused = true)]
async fn work_beyond_a_runtimes_capacity_waits_in_the_store() {
    let runtime = Runtime::builder(MemoryStore::new()).capacity(2).build();
    let agent =
        runtime.spawn(Agent::new("a", ScriptedModel::new().say("Done.").delay(Duration::from_secs(1)))).await.unwrap();
    let mut runs = Vec::new();
    for _ in 0..7 {
        runs.push(agent.run("Go.").start().await.unwrap());
        tokio::task::yield_now().await;
        assert!(runtime.active_sessions() <= 2);
    }
    for run in runs {
        assert_eq!(run.finish().await.unwrap().output, "Done.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_input_does_not_pass_the_capacity() {
    let runtime = Runtime::builder(MemoryStore::new()).capacity(2).build();
    let model = ScriptedModel::new().say("Done.").delay(Duration::from_secs(1));
    let agent = runtime.spawn(Agent::new("a", model.clone())).await.unwrap();
    let runs = futures::future::try_join_all((0..20).map(|_| agent.run("Go.").start())).await.unwrap();
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!((runtime.active_sessions(), model.requests()), (2, 2));
    futures::future::try_join_all(runs.iter().map(|run| run.finish())).await.unwrap();
    assert_eq!(model.requests(), 20);
}

#[tokio::test]
async fn a_reader_that_falls_far_behind_misses_nothing() {
    let model = ScriptedModel::from_fn(|request| match turn(request) {
        0..400 => Reply::call("look", x("a")),
        _ => Reply::say("A long answer. ".repeat(2000)),
    });
    let run = spawn(Agent::new("a", model).tool(Probe::default().look()).max_turns(500))
        .await
        .run("Go.")
        .start()
        .await
        .unwrap();
    let mut updates = run.updates();
    let first = updates.next().await;
    let answer = run.finish().await.unwrap().output;

    let (mut entries, mut text) = (Vec::new(), String::new());
    let rest: Vec<_> = futures::StreamExt::collect(updates).await;
    for update in first.into_iter().chain(rest) {
        match update {
            Update::Entry(entry) => entries.push(entry),
            Update::Text { text: piece, .. } => text.push_str(&piece),
            other => panic!("{other:?}"),
        }
    }
    assert!(entries == run.session().entries().await.unwrap() && text == answer);
}

#[tokio::test]
async fn deleting_a_session_stops_its_run() {
    let probe = Probe::default();
    let agent = Agent::new("a", ScriptedModel::new().call("look", held("a"))).tool(probe.look());
    let run = spawn(agent).await.run("Go.").start().await.unwrap();
    probe.started("a").await;
    run.session().delete().await.unwrap();
    assert!(matches!(run.finish().await, Err(Error::UnknownSession(_))));
}

#[tokio::test]
async fn pruning_spares_a_session_that_got_input_after_it_was_listed() {
    use greenroom::store::{NodeId, Refusal, Write};
    let (probe, store) = (Probe::default(), MemoryStore::new());
    let model = ScriptedModel::new().say("Done.").call("look", held("a"));
    let session =
        Runtime::new(store.clone()).spawn(Agent::new("a", model).tool(probe.look())).await.unwrap().session("s");
    session.run("Go.").await.unwrap();
    session.run("More.").start().await.unwrap();
    let prune = Write::Prune { session: "s".into(), before: greenroom::Timestamp(u64::MAX) };
    assert_eq!(store.write(NodeId(1), [prune].into()).await.unwrap(), [Err(Refusal::Busy)]);
}

#[tokio::test]
async fn json_too_deep_to_read_back_is_refused_and_the_rest_is_stored() {
    let folder = tempfile::tempdir().unwrap();
    let deep = |levels| json!({ "x": "a", "deep": (1..levels).fold(json!(1), |inner, _| json!([inner])) });
    let model = ScriptedModel::new().calls([("gated", deep(126)), ("gated", deep(100))]);
    let runtime = Runtime::new(SqliteStore::open(folder.path().join("sessions.db")).unwrap());
    let agent = runtime.spawn(Agent::new("a", model).tool(Probe::default().gated())).await.unwrap();
    let run = agent.run("Go.").start().await.unwrap();
    assert_eq!(run.until_waiting().await.unwrap().pending[0].arguments, deep(100));
    assert_eq!(outcomes(run.session()).await, [greenroom::journal::CallOutcome::Invalid]);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_waiting_run_is_copied_from_sled_and_finishes_on_postgres() {
    let (probe, folder, id) = (Probe::default(), tempfile::tempdir().unwrap(), greenroom::SessionId::random());
    let agent = Agent::new("mover", ScriptedModel::new().calls([("pay", x("a")), ("gated", x("b"))]).say("Done."));
    let agent = agent.tools([probe.pay(), probe.gated()]);
    let small = Runtime::new(SledStore::open(folder.path()).unwrap());
    let run = small.spawn(agent.clone()).await.unwrap().session(&id).run("Go.").start().await.unwrap();
    let waiting = run.until_waiting().await.unwrap();
    small.shutdown().await;

    let url = std::env::var("GREENROOM_TEST_POSTGRES").unwrap();
    let large = Runtime::builder(greenroom::store::PostgresStore::connect(&url).await.unwrap()).adopt(false).build();
    greenroom::store::copy(&**small.store(), &**large.store()).await.unwrap();
    let session = large.spawn(agent).await.unwrap().session(&id);
    session.approve(waiting.pending[0].call).await.unwrap();
    assert_eq!(session.resume().await.unwrap().finish().await.unwrap().run_id, waiting.run_id);
    assert_eq!(probe.log(), "+a -a +b -b");
}

#[tokio::test]
async fn no_crash_turns_a_denial_into_an_approval() {
    let mut test = CrashTest::new("Go.").approve_if(|_| false);
    while !test.is_done() {
        let probe = Probe::default();
        let agent = Agent::new("a", ScriptedModel::new().call("gated", x("a")).say("Denied.")).tool(probe.gated());
        assert_eq!(test.run_next(agent).await.unwrap().report.text().as_deref(), Some("Denied."));
        assert_eq!(probe.log(), "");
    }
}
