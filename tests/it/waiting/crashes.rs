//! A crash at every commit of each kind of wait, with its race against the deadline run both ways.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use greenroom::model::{ModelError, ModelErrorKind, Reply, ScriptedModel};
use greenroom::testing::CrashTest;
use greenroom::workflow::Context;
use greenroom::{Agent, Retry, Tool, Workflow, tool};
use serde_json::json;

use crate::fixtures::{DAY, HOUR, Probe, relay, x};

/// The different answers that the trials end with.
async fn answers<A: Into<Agent>>(mut test: CrashTest, agent: impl Fn() -> A) -> Vec<String> {
    let mut answers = BTreeSet::new();
    while !test.is_done() {
        answers.insert(test.run_next(agent()).await.unwrap().report.text().unwrap());
    }
    answers.into_iter().collect()
}

#[tokio::test(start_paused = true)]
async fn a_sleep_and_a_retry_survive() {
    let sleeper = || Agent::new("a", relay([("sleep", json!({ "duration": "3d" }))])).tool(tool::sleep());
    assert!(answers(CrashTest::new("Go."), sleeper).await.iter().all(|answer| answer.starts_with("Slept.")));
    let retrier = || {
        Workflow::new("a", |cx: Context, _: String| async move {
            let failing = cx.step("try", |_| async { Err::<(), _>("No.".into()) }).read_only();
            Ok(failing.retry(Retry::attempts(3).backoff(DAY, DAY)).await.unwrap_err().to_string())
        })
    };
    assert_eq!(answers(CrashTest::new("Go.").downtime(HOUR), retrier).await, ["step try#3: No."]);
}

#[tokio::test(start_paused = true)]
async fn a_signal_and_its_deadline_each_win_when_they_come_first() {
    let order = || {
        Workflow::new("order", |cx: Context, _: String| async move {
            tokio::select! {
                paid = cx.signal::<String>("paid") => paid,
                _ = cx.sleep("give-up", DAY) => Ok("late".to_owned()),
            }
        })
    };
    let paying = || CrashTest::new("Go.").signal("paid", "paid".into());
    assert_eq!(answers(paying(), order).await, ["paid"]);
    assert_eq!(answers(paying().downtime(DAY * 2), order).await, ["late", "paid"]);
    assert_eq!(answers(CrashTest::new("Go."), order).await, ["late"]);

    let waiter = || {
        Agent::new("a", relay([("wait_for_signal", json!({ "name": "paid", "timeout": "1d" }))]))
            .tool(tool::wait_for_signal())
    };
    assert_eq!(
        answers(paying().downtime(DAY * 2), waiter).await,
        ["\"paid\"", "The wait for the signal \"paid\" timed out."]
    );
}

#[tokio::test(start_paused = true)]
async fn an_approval_and_its_expiry_each_win_when_they_come_first() {
    let (mut test, mut ran) = (CrashTest::new("Go.").downtime(DAY * 2), BTreeSet::new());
    while !test.is_done() {
        let probe = Probe::default();
        let clerk = Agent::new("a", relay([("gated", x("a"))])).tool(probe.gated().approval_timeout(DAY));
        let answer = test.run_next(clerk).await.unwrap().report.text().unwrap();
        assert!(probe.log().matches('+').count() <= usize::from(!answer.contains("expired")), "{answer}");
        ran.insert(answer.split([' ', ':']).next().unwrap().to_owned());
    }
    assert_eq!(Vec::from_iter(ran), ["<a>", "Outcome", "The"]);
    let ignored = || Agent::new("a", relay([("gated", x("a"))])).tool(Probe::default().gated().approval_timeout(DAY));
    assert!(
        answers(CrashTest::new("Go.").ignore_if(|_| true), ignored)
            .await
            .iter()
            .all(|answer| answer.contains("expired"))
    );
}

#[tokio::test(start_paused = true)]
async fn an_answer_and_its_expiry_each_win_when_they_come_first() {
    let locate = || Tool::deferred("locate", "Finds.", json!({ "type": "object" }));
    for (name, tool) in [("ask_user", tool::ask_user as fn() -> Tool), ("locate", locate)] {
        let asker =
            || Agent::new("a", relay([(name, json!({ "question": "Where?" }))])).tool(tool()).approval_timeout(DAY);
        let test = CrashTest::new("Go.").answer_with(|_| "Oslo.".into()).downtime(DAY * 2);
        assert_eq!(answers(test, asker).await, ["Oslo.", "The request expired: it timed out with no answer."]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_waited_out_through_any_crash() {
    let patient = || {
        let requests = AtomicUsize::new(0);
        let model = ScriptedModel::try_from_fn(move |_| match requests.fetch_add(1, Ordering::SeqCst) {
            0..3 => Err(ModelError::new(ModelErrorKind::Transient, "overloaded")),
            _ => Ok(Reply::say("Back.")),
        });
        Agent::new("a", model).retry_for(HOUR)
    };
    assert_eq!(answers(CrashTest::new("Go."), patient).await, ["Back."]);
}

#[tokio::test(start_paused = true)]
async fn input_for_later_starts_once_and_never_early() {
    let mut test = CrashTest::new("Go.");
    while !test.is_done() {
        let remind = json!({ "to": "self", "message": "Follow up.", "after": "3d" });
        let model = ScriptedModel::new().call("send_message", remind).say("Set.").say("Followed up.");
        let trace =
            greenroom::view::Trace::of(&test.run_next(Agent::new("a", model).contact("a")).await.unwrap().entries);
        let runs: Vec<_> = trace.steps().iter().filter(|step| step.parent.is_none()).collect();
        let [first, later] = runs[..] else { panic!("{trace}") };
        assert!(later.start >= first.start + DAY * 3 && later.output == "Followed up.", "{trace}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_workflows_question_and_approval_each_race_their_timeout() {
    let asking = || {
        Workflow::new("a", |cx: Context, _: String| async move {
            let city = cx.ask_user::<String>("city", "Where?").timeout(DAY).await;
            let euros = cx.approval("price", "It is a lot.", 900).timeout(DAY).await;
            let word = |error: Option<greenroom::workflow::Error>| match error {
                None => "given",
                Some(error) if error.is_expired() => "expired",
                Some(_) => "failed",
            };
            Ok([city.err(), euros.err()].map(word).join(" "))
        })
    };
    let test = CrashTest::new("Go.").downtime(DAY * 2);
    assert_eq!(answers(test, asking).await, ["expired given", "given expired", "given given"]);
}
