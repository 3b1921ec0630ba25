//! Approvals, questions and results from outside.

use std::sync::Arc;

use greenroom::journal::{CallOutcome, Event};
use greenroom::store::MemoryStore;
use greenroom::tool::{Output, Wait};
use greenroom::{Agent, CallId, Error, PendingKind, RunId, Runtime, Settlement, Tool, Update, guardrail, tool};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use crate::fixtures::{DAY, HOUR, Probe, audit_all, outcomes, relay, spawn, x};

fn instead(result: Result<(), Error>) -> Settlement {
    match result {
        Err(Error::NotPending { instead, .. }) => instead,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_takes_one_answer_and_no_decision() {
    let agent =
        Agent::new("painter", relay([("ask_user", json!({ "question": "Which colour?" }))])).tool(tool::ask_user());
    let run = spawn(agent).await.run("Paint.").start().await.unwrap();
    let (session, mut updates) = (run.session(), run.updates());
    let pending = loop {
        if let Update::Question(pending) = updates.next().await.unwrap() {
            break pending;
        }
    };
    assert_eq!((pending.kind, &*pending.reason), (PendingKind::Result, "Which colour?"));
    assert_eq!(instead(session.approve(pending.call).await), Settlement::OtherKind);
    assert_eq!(instead(session.answer(pending.call, "Red.").in_run(RunId(1)).await), Settlement::OtherRun);
    session.answer(pending.call, "Teal.").by("ada").await.unwrap();
    assert_eq!(run.finish().await.unwrap().output, "Teal.");
    assert_eq!(instead(session.answer(pending.call, "Red.").await), Settlement::Answered);
    assert_eq!(instead(session.approve(CallId { position: 1, index: 0 }).await), Settlement::NeverPending);
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_expires_never_runs() {
    let probe = Probe::default();
    let agent = Agent::new("clerk", relay([("gated", x("a"))])).tool(probe.gated()).approval_timeout(DAY);
    let run = spawn(agent).await.run("Pay.").start().await.unwrap();
    let pending = run.until_waiting().await.unwrap().pending.remove(0);
    assert_eq!(pending.expires_at.unwrap().since(pending.requested_at), DAY);
    assert!(run.finish_through_approvals().await.unwrap().output.contains("expired"));
    assert_eq!(instead(run.session().approve(pending.call).await), Settlement::Expired);
    assert_eq!(probe.log(), "");
}

#[tokio::test(start_paused = true)]
async fn a_decision_is_judged_by_when_it_was_made_and_not_by_when_the_run_wakes() {
    let (probe, store) = (Probe::default(), Arc::new(MemoryStore::new()));
    let agent = Agent::new("clerk", relay([("gated", x("a"))])).tool(probe.gated().approval_timeout(HOUR));
    let first = Runtime::new(store.clone());
    let run = first.spawn(agent.clone()).await.unwrap().session("s").run("Pay.").start().await.unwrap();
    let call = run.until_waiting().await.unwrap().pending[0].call;
    first.shutdown().await;
    Runtime::builder(store.clone()).capacity(0).build().session("s").approve(call).await.unwrap();
    sleep(DAY).await;

    let last = Runtime::new(store);
    assert_eq!(
        last.spawn(agent).await.unwrap().session("s").resume().await.unwrap().finish().await.unwrap().output,
        "<a>"
    );
    audit_all(&last).await;
}

#[tokio::test(start_paused = true)]
async fn an_approver_changes_the_arguments_within_the_schema_and_the_guardrails() {
    let probe = Probe::default();
    let fair =
        guardrail::on_call(|_, arguments| if arguments["x"] == "all" { Err("Too much.".to_owned()) } else { Ok(()) });
    let agent = Agent::new("clerk", relay([("gated", x("900"))])).tool(probe.gated()).call_guardrail(fair);
    let run = spawn(agent).await.run("Pay.").start().await.unwrap();
    let (session, call) = (run.session(), run.until_waiting().await.unwrap().pending[0].call);
    for wrong in [json!({ "y": 1 }), x("all"), json!([])] {
        assert!(matches!(session.approve(call).arguments(wrong).await, Err(Error::InvalidInput(_))));
    }
    session.approve(call).by("maria").reason("policy").arguments(x("500")).await.unwrap();
    let told = run.finish().await.unwrap().output;
    assert!(told.contains(r#"{"x":"500"}"#) && told.contains("policy") && probe.log() == "+500 -500", "{told}");
    assert!(session.trace().await.unwrap().to_string().contains("by maria: policy"));
    let entries = session.entries().await.unwrap();
    assert!(entries.iter().any(|entry| matches!(entry.event, Event::ApprovalDecided { decided_at: Some(_), .. })));
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_preview_has_changed_is_asked_about_again() {
    let (probe, file) = (Probe::default(), Arc::new(Mutex::new("old")));
    let seen = file.clone();
    let edit = probe.gated().preview(move |_| Some(format!("-{}", seen.lock())));
    let runtime = Runtime::new(MemoryStore::new());
    let run = runtime
        .spawn(Agent::new("clerk", relay([("gated", x("a"))])).tool(edit))
        .await
        .unwrap()
        .run("Edit.")
        .start()
        .await
        .unwrap();
    let call = run.until_waiting().await.unwrap().pending[0].call;
    *file.lock() = "new";
    run.session().approve(call).await.unwrap();
    assert_eq!((run.until_waiting().await.unwrap().pending[0].preview.as_deref(), &*probe.log()), (Some("-new"), ""));
    run.session().approve(call).await.unwrap();
    assert_eq!((run.finish().await.unwrap().usage.tool_calls, &*probe.log()), (1, "+a -a"));
    audit_all(&runtime).await;
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_starts_a_job_can_poll_it_with_no_actor_in_between() {
    let export = Tool::raw("export", "Exports.", json!({ "type": "object" }), async |_, context: tool::Context| {
        use tool::IntoOutput;
        match context.resumed().map_or(0, |(polls, _)| polls.as_u64().unwrap()) {
            3 => Output::text("Exported.").into_output(),
            polls => Wait::sleep(HOUR).then_poll(json!(polls + 1)).into_output(),
        }
    });
    let began = tokio::time::Instant::now();
    let report = Agent::new("clerk", relay([("export", json!({}))])).tool(export).run("Go.").await.unwrap();
    assert_eq!((&*report.output, report.usage.tool_calls, began.elapsed().as_secs() / 3600), ("Exported.", 1, 3));
}

#[tokio::test(start_paused = true)]
async fn an_outside_result_can_be_an_error_and_loses_to_a_cancel() {
    let locate = Tool::deferred("locate", "Finds the user.", json!({ "type": "object" }));
    let session = spawn(Agent::new("guide", relay([("locate", json!({}))])).tool(locate)).await.session("s");
    let run = session.run("Where?").start().await.unwrap();
    session.answer_error(run.until_waiting().await.unwrap().pending[0].call, "No signal.").await.unwrap();
    assert_eq!(run.finish().await.unwrap().output, "No signal.");

    let run = session.run("And now?").start().await.unwrap();
    let call = run.until_waiting().await.unwrap().pending[0].call;
    run.cancel().await.unwrap();
    run.until_ended().await.unwrap();
    assert_eq!(instead(session.answer(call, "Oslo.").await), Settlement::Cancelled);
    assert_eq!(outcomes(&session).await, [CallOutcome::Failed, CallOutcome::Interrupted]);
}
