//! Sleep, signals and input for later.

use std::sync::Arc;

use futures::StreamExt;
use greenroom::model::ScriptedModel;
use greenroom::store::MemoryStore;
use greenroom::view::{StepKind, StepStatus};
use greenroom::{Agent, Error, Limits, Runtime, RuntimeEvent, Status, Timestamp, tool};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::fixtures::{DAY, HOUR, MINUTE, audit_all, recorder, relay, results, spawn};

fn sleeper() -> Agent {
    Agent::new("sleeper", relay([("sleep", json!({ "duration": "30d" }))])).tool(tool::sleep())
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_run_has_no_actor_takes_no_capacity_and_uses_no_time() {
    let runtime = Runtime::builder(MemoryStore::new()).capacity(1).build();
    let agent = runtime.spawn(sleeper().limits(Limits::default().time(MINUTE))).await.unwrap();
    let (began, mut runs) = (Instant::now(), Vec::new());
    for _ in 0..3 {
        let run = agent.run("Go.").start().await.unwrap();
        let parked = run.until_parked().await.unwrap();
        assert_eq!((parked.status, runtime.active_sessions()), (Status::Sleeping, 0));
        assert!(parked.wake_at.unwrap().since(Timestamp::now()) > DAY * 30 - MINUTE);
        runs.push(run);
    }
    for run in runs {
        assert_eq!(run.finish().await.unwrap().usage.llm_calls, 2);
        let trace = run.session().trace().await.unwrap();
        let wait = trace.steps().iter().find(|step| step.kind == StepKind::Wait).unwrap();
        assert!(wait.status == StepStatus::Succeeded && wait.duration().unwrap() >= DAY * 30);
    }
    assert!((DAY * 30..DAY * 30 + MINUTE).contains(&began.elapsed()));
    audit_all(&runtime).await;
}

#[tokio::test(start_paused = true)]
async fn a_deadline_outlives_its_process() {
    let store = Arc::new(MemoryStore::new());
    let (first, began) = (Runtime::new(store.clone()), Instant::now());
    let run = first.spawn(sleeper()).await.unwrap().session("s").run("Go.").start().await.unwrap();
    sleep(DAY * 20).await;
    first.shutdown().await;

    let second = Runtime::new(store);
    let events = second.events();
    second.spawn(sleeper()).await.unwrap();
    let session = run.session().id().clone();
    let expected = [
        RuntimeEvent::Activated { session: session.clone() },
        RuntimeEvent::Parked { session, status: Status::Completed },
    ];
    assert_eq!(events.take(2).collect::<Vec<_>>().await, expected);
    assert!((DAY * 30..DAY * 30 + MINUTE).contains(&began.elapsed()));
    assert!(
        second.session("s").run_handle(run.id()).await.unwrap().finish().await.unwrap().output.starts_with("Slept.")
    );
}

#[tokio::test(start_paused = true)]
async fn without_adoption_only_an_awaited_run_wakes() {
    let runtime = Runtime::builder(MemoryStore::new()).adopt(false).build();
    let agent = runtime.spawn(sleeper()).await.unwrap();
    drop(agent.session("left").run("Go.").start().await.unwrap());
    agent.run("Go.").await.unwrap();
    sleep(DAY).await;
    assert_eq!(agent.session("left").report().await.unwrap().status, Status::Sleeping);
    agent.session("left").resume().await.unwrap().finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn each_signal_ends_one_wait_whether_it_comes_early_or_late() {
    let wait = json!({ "name": "paid", "timeout": "1d" });
    let model = ScriptedModel::new().calls([1, 2, 3].map(|_| ("wait_for_signal", wait.clone()))).say("Done.");
    let session = spawn(Agent::new("clerk", model).tool(tool::wait_for_signal())).await.session("s");
    for _ in 0..2 {
        session.signal("paid", "early").key("e").await.unwrap();
    }
    session.signal("other", 0).await.unwrap();
    let run = session.run("Go.").start().await.unwrap();
    sleep(HOUR).await;
    assert_eq!(session.head().await.unwrap().summary.signals, ["paid".into()]);
    session.signal("paid", json!({ "n": 2 })).await.unwrap();
    run.finish().await.unwrap();
    let texts: Vec<_> = results(&session).await.into_iter().map(|(_, text)| text).collect();
    assert_eq!(texts[..2], [r#""early""#, r#"{"n":2}"#]);
    assert!(texts[2].contains("timed out"));
}

#[tokio::test(start_paused = true)]
async fn signals_are_bounded_and_need_a_session() {
    let runtime = Runtime::new(MemoryStore::new());
    let session = runtime.spawn(sleeper()).await.unwrap().session("s");
    assert!(matches!(runtime.session("s").signal("a", ()).await, Err(Error::UnknownSession(_))));
    assert!(matches!(session.signal("a", "x".repeat(2 << 20)).await, Err(Error::InputTooLarge { .. })));
    assert!(matches!(session.signal(" ", ()).await, Err(Error::InvalidId(_))));
    futures::future::try_join_all((0..1000).map(|n| session.signal("a", n).into_future())).await.unwrap();
    assert!(matches!(session.signal("a", ()).await, Err(Error::QueueFull(_))));
    session.run("Input still gets in.").start().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn input_for_later_holds_nothing_up_and_can_be_cancelled() {
    let session = spawn(Agent::new("clerk", recorder())).await.session("s");
    let later = session.run("Later.").after(DAY * 3).start().await.unwrap();
    let never = session.run("Never.").after(DAY * 2).start().await.unwrap();
    let sooner = session.run("Sooner.").after(DAY).start().await.unwrap();
    assert_eq!(later.until_parked().await.unwrap().status, Status::Sleeping);
    assert_eq!(session.run("Now.").await.unwrap().output, "Now.");
    never.cancel().await.unwrap();
    assert_eq!(later.finish().await.unwrap().output, "Now.\nSooner.\nLater.");
    assert_eq!(session.run_report(sooner.id()).await.unwrap().status, Status::Completed);
    assert_eq!(never.until_ended().await.unwrap().status, Status::Cancelled);
}
