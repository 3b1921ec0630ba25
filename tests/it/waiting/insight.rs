//! Waits in traces, the doctor, replays and forks.

use greenroom::doctor::Doctor;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::store::MemoryStore;
use greenroom::view::{FindingKind, StepKind, StepStatus};
use greenroom::{Agent, Every, Runtime, Session, tool};
use serde_json::json;

use crate::fixtures::{DAY, Probe, in_order, recorder, x};

fn waiter() -> Agent {
    let model = ScriptedModel::new()
        .call("sleep", json!({ "duration": "1h" }))
        .call("wait_for_signal", json!({ "name": "paid", "timeout": "1h" }))
        .call("ask_agent", json!({ "to": "log", "message": "Hi." }))
        .call("ask_user", json!({ "question": "Where?" }))
        .call("gated", x("a"))
        .say("Done.");
    let tools = [tool::sleep(), tool::wait_for_signal(), tool::ask_user(), Probe::default().gated()];
    Agent::new("waiter", model).tools(tools).contact("log")
}

/// An instance whose run has been through each kind of wait.
async fn waited() -> (Runtime, Session) {
    let runtime = Runtime::new(MemoryStore::new());
    runtime.spawn(Agent::new("log", recorder())).await.unwrap();
    let main = runtime.spawn(waiter()).await.unwrap().instance("main");
    main.schedule("yearly", Every::hours(24 * 365), "Tick.").await.unwrap();
    let (run, session) = (main.tell("Go.").await.unwrap(), main.session());
    session.run("Later.").after(DAY * 100).start().await.unwrap();
    session.answer(run.until_waiting().await.unwrap().pending[0].call, "Oslo.").by("ada").await.unwrap();
    session.approve(run.until_waiting().await.unwrap().pending[0].call).by("maria").arguments(x("b")).await.unwrap();
    run.finish().await.unwrap();
    (runtime, session)
}

#[tokio::test(start_paused = true)]
async fn each_wait_is_a_step_that_the_doctor_reads() {
    let (_runtime, session) = waited().await;
    let trace = session.trace().await.unwrap();
    let waits = trace.steps().iter().filter(|step| matches!(step.kind, StepKind::Wait | StepKind::Approval));
    let (done, expired) = (StepStatus::Succeeded, StepStatus::Expired);
    assert_eq!(
        Vec::from_iter(waits.map(|step| (&*step.name, step.status, &*step.output))),
        [
            ("sleep", done, ""),
            ("signal paid", expired, ""),
            ("answer of log/main", done, ""),
            ("result", done, "by ada"),
            ("gated", done, r#"by maria: changed to {"x":"b"}"#)
        ]
    );
    assert_eq!(Vec::from_iter(trace.findings().iter().map(|finding| finding.kind)), [FindingKind::Expired]);

    let healthy = json!({ "first_bad_step": null, "what_went_wrong": "", "root_cause": "", "suggested_fix": "", "confidence": "high" });
    let (model, asked) = in_order([Reply::say(healthy.to_string())]);
    Doctor::new(model).diagnose_session(&session, None).await.unwrap();
    let timeline = asked.lock()[0].text();
    assert!(timeline.contains("wait sleep: until ") && timeline.contains("(expired)"), "{timeline}");
}

#[tokio::test(start_paused = true)]
async fn a_replay_waits_for_nothing_and_a_fork_inherits_no_timer() {
    let (runtime, session) = waited().await;
    let began = tokio::time::Instant::now();
    Recording::of(&session).await.unwrap().replay(waiter()).await.unwrap();
    assert!(began.elapsed().is_zero());

    let fork = session.fork(4, "fork").await.unwrap();
    assert_eq!(fork.history().await.unwrap().last().unwrap().text(), "Oslo.");
    let summary = fork.head().await.unwrap().summary;
    assert_eq!((summary.wake_at, summary.kept, runtime.schedules(None).await.unwrap().len()), (None, 0, 1));
}
