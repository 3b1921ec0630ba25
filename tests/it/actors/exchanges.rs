//! Following an exchange across sessions: as one trace, and until it can only wait.

use std::sync::Arc;

use greenroom::store::MemoryStore;
use greenroom::view::{FindingKind, StepKind, Trace};
use greenroom::{Agent, Runtime, Status, tool};
use serde_json::json;

use crate::fixtures::{DAY, MINUTE, relay};

fn asker(name: &str, to: &str) -> Agent {
    Agent::new(name, relay([("ask_agent", json!({ "to": to, "message": "Help." }))])).contact(to)
}

fn sleeper(duration: &str) -> Agent {
    Agent::new("sleeper", relay([("sleep", json!({ "duration": duration }))])).tool(tool::sleep())
}

/// Each run, as the agents from the top down to it.
fn paths(trace: &Trace) -> Vec<String> {
    let runs = trace.steps().iter().filter(|step| step.kind == StepKind::Run);
    let path = |step| {
        let above = std::iter::successors(Some(step), |step: &&greenroom::view::Step| trace.step(step.parent?));
        let names = above.filter(|step| step.kind == StepKind::Run).map(|step| step.name.to_string());
        names.reduce(|below, above| format!("{above}>{below}")).unwrap()
    };
    runs.map(path).collect()
}

#[tokio::test(start_paused = true)]
async fn an_exchange_is_one_trace_from_either_end_and_holds_no_other_run() {
    let runtime = Runtime::new(MemoryStore::new());
    let send = json!({ "to": "middle", "message": "Go.", "reply": true });
    let lead = greenroom::model::ScriptedModel::new().call("send_message", send).say("Sent.").say("Heard.");
    let lead = runtime.spawn(Agent::new("lead", lead).contact("middle")).await.unwrap();
    runtime.spawn(asker("middle", "sleeper")).await.unwrap();
    let last = runtime.spawn(sleeper("1m")).await.unwrap().instance("main");

    let alone = last.ask("Before.").await.unwrap();
    let first = lead.session("s").run("Go.").await.unwrap();
    tokio::time::sleep(DAY).await;
    let asked = last.session().report().await.unwrap().run_id;
    last.ask("After.").await.unwrap();

    let trace = lead.session("s").exchange(first.run_id).await.unwrap();
    assert_eq!(paths(&trace), ["lead", "lead>middle", "lead>middle>sleeper", "lead>middle>lead"]);
    assert_eq!(trace.steps(), last.session().exchange(asked).await.unwrap().steps());
    assert!(trace.steps().iter().all(|step| Some(step.trace) == first.trace_id && step.session.is_some()));
    assert_eq!((trace.usage().llm_calls, trace.steps()[0].usage.llm_calls), (7, 7));
    assert_eq!(paths(&last.session().exchange(alone.run_id).await.unwrap()), ["sleeper"]);
}

#[tokio::test(start_paused = true)]
async fn an_exchange_has_its_findings_and_only_the_sessions_in_reach() {
    let runtime = Runtime::new(MemoryStore::new());
    runtime.spawn(asker("lead", "common")).await.unwrap();
    runtime.spawn(Agent::new("common", relay([("missing", json!({}))])).shared()).await.unwrap();
    let own = runtime.for_user("ada").agent("lead").unwrap().session("s");
    let run = own.run("Go.").await.unwrap().run_id;
    assert_eq!(paths(&own.exchange(run).await.unwrap()), ["lead"]);
    let whole = runtime.session("s").exchange(run).await.unwrap();
    let [finding] = whole.findings() else { panic!("{whole}") };
    assert_eq!((finding.kind, &*whole.step(finding.step).unwrap().name), (FindingKind::CallInvalid, "missing"));
}

#[tokio::test(start_paused = true)]
async fn a_program_that_adopts_nothing_stays_for_a_chain_of_asks_until_it_parks_for_long() {
    for (sleep, status) in [("50s", Status::Completed), ("2m", Status::Sleeping)] {
        let store = Arc::new(MemoryStore::new());
        let start = async || {
            let runtime = Runtime::builder(store.clone()).adopt(false).build();
            for agent in [asker("lead", "middle"), asker("middle", "sleeper"), sleeper(sleep)] {
                runtime.spawn(agent).await.unwrap();
            }
            runtime
        };
        let first = start().await;
        let run = first.agent("lead").unwrap().session("s").run("Go.").start().await.unwrap();
        assert_eq!(run.until_parked_beyond(MINUTE).await.unwrap().status, status);
        assert_eq!(run.session().asked_sessions().await.unwrap().len(), if status == Status::Sleeping { 2 } else { 0 });
        first.shutdown().await;

        tokio::time::sleep(DAY).await;
        let run = start().await.session("s").resume().await.unwrap();
        assert_eq!(run.until_parked_beyond(MINUTE).await.unwrap().status, Status::Completed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_frequent_schedule_keeps_nobody_with_a_run_that_sleeps_for_long() {
    let runtime = Runtime::builder(MemoryStore::new()).adopt(false).build();
    let main = runtime.spawn(sleeper("3d")).await.unwrap().instance("main");
    main.schedule("tick", greenroom::Every::seconds(10), "Tick.").await.unwrap();
    let run = main.tell("Go.").await.unwrap();
    assert_eq!(
        tokio::time::timeout(MINUTE, run.until_asleep_beyond(MINUTE)).await.unwrap().unwrap().status,
        Status::Sleeping
    );
}
