//! Durable workflows.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use futures::future::try_join_all;
use greenroom::journal::{CallOutcome, Entry, Event};
use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel};
use greenroom::store::MemoryStore;
use greenroom::testing::{CrashTest, audit};
use greenroom::workflow::Context;
use greenroom::{Agent, FailureKind, Limits, Middleware, Permissions, Runtime, SessionId, Status, Workflow, guardrail};
use serde_json::json;

use crate::fixtures::{Probe, failure_kind, relay, spawn, task, turn, x};

fn echo(name: &str) -> Agent {
    Agent::new(
        name,
        ScriptedModel::from_fn(|request| Reply::say(format!("({})", request.messages.last().unwrap().text()))),
    )
}

fn survey() -> Workflow {
    Workflow::new("survey", |cx: Context, topics: Vec<String>| async move {
        let notes =
            try_join_all(topics.iter().enumerate().map(|(i, topic)| cx.run(("part", i), "researcher", topic))).await?;
        cx.run("merge", "writer", notes.concat()).await
    })
    .agent(echo("researcher"))
    .agent(echo("writer"))
}

#[tokio::test]
async fn a_wide_fan_out_keeps_its_order() {
    let topics: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    let report = survey().run(json!(topics).to_string()).await.unwrap();
    assert_eq!(report.output, format!("({})", topics.iter().map(|topic| format!("({topic})")).collect::<String>()));
    assert_eq!(report.usage.llm_calls, 101);
}

#[tokio::test]
async fn a_workflow_can_be_a_worker() {
    let model = ScriptedModel::new().call("survey", task(r#"["a"]"#)).say("Done.");
    assert_eq!(Agent::new("lead", model).delegate(survey()).run("Go.").await.unwrap().messages[2].text(), "((a))");
}

#[tokio::test]
async fn no_crash_repeats_a_finished_step_or_a_write() {
    let mut test = CrashTest::new("Go.");
    let mut unknowns = 0;
    while !test.is_done() {
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = sent.clone();
        let workflow = Workflow::new("mailer", move |cx: Context, input: String| {
            let sent = counter.clone();
            async move {
                let stamp = cx.step("stamp", |_| async { Ok(rand::random::<u32>()) }).read_only().await?;
                let drafts =
                    try_join_all([1, 2].map(|n| cx.run(("draft", n), "writer", format!("{input} {stamp}")))).await?;
                let send = cx
                    .step("send", |_| async { Ok(sent.fetch_add(1, SeqCst)) })
                    .input(&drafts)
                    .needs_approval("It sends mail.");
                match send.await {
                    Err(error) if error.step_outcome() == Some(CallOutcome::Unknown) => Ok("unknown"),
                    sent => sent.map(|_| "sent"),
                }
            }
        });
        let report = test.run_next(workflow.agent(echo("writer"))).await.unwrap().report;
        let (answer, sent) = (report.text().unwrap(), sent.load(SeqCst));
        assert!(sent == 1 || (sent == 0 && answer == "unknown"), "{answer} after {sent}");
        assert_eq!(report.usage.llm_calls, 2);
        unknowns += usize::from(answer == "unknown");
    }
    assert_eq!(unknowns, 2, "one crash falls just before the write's body, and one just after");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_workflow_holds_no_actor() {
    let workflow = Workflow::new("w", |cx: Context, _: String| async move {
        try_join_all((0..40).map(|n| cx.run(("part", n), "writer", "Go.").needs_approval("Costly."))).await
    });
    let runtime = Runtime::new(MemoryStore::new());
    let session = runtime.spawn(workflow.agent(echo("writer"))).await.unwrap().session("s");
    let waiting = session.run("Go.").start().await.unwrap().until_waiting().await.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!((waiting.status, waiting.pending.len(), runtime.active_sessions()), (Status::Waiting, 40, 0));
}

#[tokio::test]
async fn a_named_session_keeps_its_history_across_steps_and_runs() {
    let counter = Agent::new("counter", ScriptedModel::from_fn(|request| Reply::say(turn(request).to_string())));
    let workflow = Workflow::new("w", |cx: Context, _: String| async move {
        let shared =
            try_join_all([1, 2].map(|n| cx.run(("shared", n), "counter", "Count.").in_session("tally"))).await?;
        Ok(format!("{} {} {}", shared.concat(), cx.run("fresh", "counter", "Count.").await?, cx.history().len()))
    });
    let session = spawn(workflow.agent(counter)).await.session("s");
    assert_eq!(session.run("One.").await.unwrap().output, "01 0 0");
    assert_eq!(session.run("Two.").await.unwrap().output, "23 0 2");
}

#[tokio::test]
async fn resuming_after_an_outage_carries_on_inside_the_failed_step() {
    let (probe, outage) = (Probe::default(), Arc::new(AtomicBool::new(true)));
    let is_down = outage.clone();
    let model = ScriptedModel::try_from_fn(move |request| match turn(request) {
        0 => Ok(Reply::call("pay", x(&request.messages[0].text()))),
        _ if is_down.load(SeqCst) => Err(ModelError::new(ModelErrorKind::Transient, "down")),
        _ => Ok(Reply::say("Paid.")),
    });
    let workflow = Workflow::new("w", |cx: Context, _: String| async move {
        Ok(try_join_all(["a", "b"].map(|bill| cx.run(bill, "clerk", bill))).await?.concat())
    });
    let session = spawn(workflow.agent(Agent::new("clerk", model).tool(probe.pay()))).await.session("s");
    assert_eq!(failure_kind(session.run("Go.").await), FailureKind::Provider);
    outage.store(false, SeqCst);
    assert_eq!(session.resume().await.unwrap().finish().await.unwrap().output, "Paid.Paid.");
    assert_eq!([probe.log().matches("+a").count(), probe.log().matches("+b").count()], [1, 1]);
    audit(&session.entries().await.unwrap()).unwrap();
}

#[tokio::test]
async fn mistakes_in_a_body_are_named() {
    let twice = Workflow::new("w", |cx: Context, _: String| async move {
        cx.run("same", "writer", "One.").await?;
        cx.run("same", "writer", "Two.").await
    });
    assert!(
        twice.agent(echo("writer")).run("Go.").await.unwrap_err().to_string().contains("two steps are named \"same\"")
    );

    let unsteady = Workflow::new("w", |cx: Context, _: String| async move {
        let roll = cx.run("roll", "writer", rand::random::<u64>()).await?;
        cx.run("use", "writer", roll).needs_approval("Sure?").await
    });
    let session = spawn(unsteady.agent(echo("writer"))).await.session("s");
    let run = session.run("Go.").start().await.unwrap();
    session.approve(run.until_waiting().await.unwrap().pending[0].call).await.unwrap();
    assert!(run.finish().await.unwrap_err().to_string().contains("another input"));
}

#[tokio::test]
async fn an_approved_step_does_not_run_with_another_input() {
    let (amount, paid) = (Arc::new(AtomicUsize::new(10)), Arc::new(AtomicUsize::new(0)));
    let (price, till) = (amount.clone(), paid.clone());
    let workflow = Workflow::new("w", move |cx: Context, _: String| {
        let (amount, paid) = (price.load(SeqCst), till.clone());
        async move {
            cx.step("pay", |_| async { Ok(paid.fetch_add(amount, SeqCst)) })
                .input(amount)
                .needs_approval("It pays.")
                .await
        }
    });
    let run = spawn(workflow).await.run("Go.").start().await.unwrap();
    let waiting = run.until_waiting().await.unwrap();
    amount.store(900, SeqCst);
    run.session().approve(waiting.pending[0].call).await.unwrap();
    assert_eq!((failure_kind(run.finish().await), paid.load(SeqCst)), (FailureKind::Definition, 0));
}

#[tokio::test]
async fn resuming_does_not_reopen_tries_that_the_body_had_given_up_on() {
    let (probe, outage) = (Probe::default(), Arc::new(AtomicBool::new(true)));
    let is_down = outage.clone();
    let model = ScriptedModel::try_from_fn(move |request| match turn(request) {
        _ if is_down.load(SeqCst) => Err(ModelError::new(ModelErrorKind::Transient, "down")),
        0 => Ok(Reply::call("pay", x("a"))),
        _ => Ok(Reply::say("Paid.")),
    });
    let workflow = Workflow::new("w", |cx: Context, _: String| async move {
        match cx.run("first", "clerk", "Pay.").await {
            Err(_) => cx.run("second", "clerk", "Pay.").await,
            paid => paid,
        }
    });
    let session = spawn(workflow.agent(Agent::new("clerk", model).tool(probe.pay()))).await.session("s");
    assert_eq!(failure_kind(session.run("Go.").await), FailureKind::Provider);
    outage.store(false, SeqCst);
    assert_eq!(session.resume().await.unwrap().finish().await.unwrap().usage.llm_calls, 2);
    assert_eq!(probe.log(), "+a -a");
}

#[tokio::test]
async fn what_a_workflows_guardrail_blocks_is_not_stored_as_a_steps_answer() {
    let workflow = Workflow::new("w", |cx: Context, _: String| async move { cx.run("a", "writer", "Go.").await })
        .agent(Agent::new("writer", ScriptedModel::new().say("Forbidden words.")))
        .output_guardrail(|text: &str| if text.contains("Forbidden") { Err("no") } else { Ok(()) });
    let session = spawn(workflow).await.session("s");
    assert_eq!(failure_kind(session.run("Go.").await), FailureKind::Guardrail);
    assert!(!json!(session.entries().await.unwrap()).to_string().contains("Forbidden"));
}

#[tokio::test]
async fn a_workflow_keeps_to_its_own_settings() {
    let summary = spawn(survey().description("Surveys topics.").shared()).await.summary(0).await.unwrap();
    assert_eq!((&*summary.description, summary.shared), ("Surveys topics.", true));

    let limited = survey().limits(Limits::default().model_calls(1));
    assert_eq!(failure_kind(limited.run(r#"["a"]"#).await), FailureKind::Limit);

    let guarded = survey().input_guardrail(|text: &str| if text.contains("secret") { Err("No.") } else { Ok(()) });
    assert_eq!(guarded.run(r#"["a"]"#).await.unwrap().output, "((a))");
    assert_eq!(failure_kind(guarded.run(r#"["secret"]"#).await), FailureKind::Guardrail);
}

#[tokio::test]
async fn a_workflows_settings_bind_the_agents_that_it_runs() {
    let started = Arc::new(AtomicUsize::new(0));
    let counted = started.clone();
    let count = move |_: &SessionId, entry: &Entry| {
        counted.fetch_add(usize::from(matches!(entry.event, Event::RunStarted { .. })), SeqCst);
    };
    let canned = Middleware::new("canned").instead_of_model(async |_| Ok(Some(Reply::say("Canned."))));
    let session = spawn(survey().hook(count).middleware(canned)).await.session("s");
    assert_eq!(session.run(r#"["a"]"#).await.unwrap().output, "Canned.");
    assert_eq!(started.load(SeqCst), 3, "the workflow's run, and one of each of its agents");

    let probe = Probe::default();
    let till = Workflow::new("till", |cx: Context, order: String| async move { cx.run("pay", "clerk", order).await })
        .agent(Agent::new("clerk", relay([("pay", x("a"))])).tool(probe.pay()));
    let guarded = till.clone().call_guardrail(guardrail::on_call(|_, _| Err("The till is closed.")));
    assert!(guarded.run("Go.").await.unwrap().output.contains("The till is closed."));
    let asking = till.clone().permissions(Permissions::default().ask("pay"));
    assert_eq!(asking.run("Go.").await.unwrap_err().report().unwrap().status, Status::Waiting);
    assert_eq!(probe.log(), "");
    assert_eq!(till.run("Go.").await.unwrap().output, "<a>");
}
