//! Waiting out a provider, and the policies for a run that fails.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel, Stop};
use greenroom::{Agent, FailureKind, Message, OnFailure, Retry, Status};
use tokio::time::{Instant, sleep};

use crate::fixtures::{HOUR, MINUTE, Probe, failure_kind, in_order, relay, spawn, task, x};

/// A model whose provider is down for this long. Each request takes a second.
fn down_for(outage: Duration) -> ScriptedModel {
    let back = Instant::now() + outage;
    let model = ScriptedModel::try_from_fn(move |request| match Instant::now() < back {
        true => Err(ModelError::new(ModelErrorKind::Transient, "overloaded")),
        false => Ok(Reply::say(request.messages.last().unwrap().text())),
    });
    model.delay(Duration::from_secs(1))
}

#[tokio::test(start_paused = true)]
async fn a_lone_run_fails_at_once_and_one_with_input_behind_it_waits() {
    let model = down_for(MINUTE * 20);
    let agent = spawn(Agent::new("clerk", model.clone())).await;
    assert_eq!(failure_kind(agent.run("Alone.").await), FailureKind::Provider);

    let session = agent.session("s");
    let (first, second) = (session.run("One.").start().await.unwrap(), session.run("Two.").start().await.unwrap());
    sleep(MINUTE).await;
    assert_eq!(first.until_parked().await.unwrap().status, Status::Sleeping);
    assert_eq!((&*first.finish().await.unwrap().output, &*second.finish().await.unwrap().output), ("One.", "Two."));
    assert!((5..40).contains(&model.requests()), "{} requests", model.requests());
}

#[tokio::test(start_paused = true)]
async fn patience_reaches_workers_and_has_an_end() {
    let lead = |outage| {
        Agent::new("lead", relay([("clerk", task("Go."))]))
            .delegate(Agent::new("clerk", down_for(outage)))
            .retry_for(HOUR)
    };
    assert_eq!(lead(HOUR / 2).run("Go.").await.unwrap().output, "Go.");
    let began = Instant::now();
    assert!(lead(HOUR * 2).run("Go.").await.unwrap().output.contains("clerk failed (provider)"));
    assert!((HOUR..HOUR + MINUTE).contains(&began.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn a_policy_retries_escalates_or_reports() {
    let broken_twice = || {
        let requests = Arc::new(AtomicUsize::new(0));
        ScriptedModel::try_from_fn(move |_| match requests.fetch_add(1, SeqCst) {
            0 | 1 => Err(ModelError::new(ModelErrorKind::Permanent, "no credit")),
            _ => Ok(Reply::say("Done.")),
        })
    };
    let lead = |policy| {
        Agent::new("lead", relay([("clerk", task("Go."))]))
            .delegate(Agent::new("clerk", broken_twice()).on_failure(policy))
    };
    assert_eq!(lead(OnFailure::Retry(Retry::attempts(3))).run("Go.").await.unwrap().output, "Done.");
    for policy in [OnFailure::Retry(Retry::attempts(2)), OnFailure::Report] {
        assert!(lead(policy).run("Go.").await.unwrap().output.contains("no credit"));
    }
    assert_eq!(failure_kind(lead(OnFailure::Escalate).run("Go.").await), FailureKind::Provider);
}

#[tokio::test(start_paused = true)]
async fn a_restart_forgets_the_run_unless_it_has_written() {
    let refusal = || Reply { stop: Stop::Refused("No.".into()), ..Reply::say("No.") };
    for (tool, restarts) in [("look", true), ("pay", false)] {
        let (probe, (model, asked)) =
            (Probe::default(), in_order([Reply::call(tool, x("a")), refusal(), Reply::say("Done.")]));
        let agent = Agent::new("clerk", model)
            .tools([probe.look(), probe.pay()])
            .on_failure(OnFailure::Restart(Retry::attempts(2)));
        assert_eq!(agent.run("Go.").await.is_ok(), restarts);
        assert_eq!(
            asked.lock().get(2).map(|third| third.messages.iter().map(Message::text).collect()),
            restarts.then(|| vec!["Go.".to_owned()])
        );
    }
}
