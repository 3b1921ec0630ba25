//! A workflow's races, retries and waits.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use greenroom::journal::CallOutcome;
use greenroom::model::ScriptedModel;
use greenroom::replay::Recording;
use greenroom::store::MemoryStore;
use greenroom::tool::{Json, ToolError};
use greenroom::workflow::Context;
use greenroom::{Agent, BoxError, Error, Retry, Runtime, Status, Workflow};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::fixtures::{DAY, HOUR, MINUTE, audit_all, outcomes, spawn};

fn writer(name: &str, delay: Duration) -> Agent {
    Agent::new(name, ScriptedModel::new().say(name).delay(delay))
}

#[tokio::test(start_paused = true)]
async fn a_race_keeps_its_winner_on_every_replay_and_its_loser_is_cancelled() {
    let race = Workflow::new("race", |cx: Context, _: String| async move {
        let winner = tokio::select! {
            slow = cx.run("slow", "slow", "Go.") => slow?,
            quick = cx.run("quick", "quick", "Go.") => quick?,
        };
        for nap in 0..20 {
            cx.sleep(("nap", nap), HOUR).await?;
            cx.step(("publish", nap), |_| async { Ok(()) }).input(&winner).await?;
        }
        Ok(winner)
    });
    let race = race.agent(writer("slow", MINUTE)).agent(writer("quick", Duration::from_secs(1)));
    let runtime = Runtime::new(MemoryStore::new());
    let session = runtime.spawn(race.clone()).await.unwrap().session("s");
    let report = session.run("Go.").await.unwrap();
    assert_eq!((&*report.output, report.usage.llm_calls), ("quick", 1));
    Recording::of(&session).await.unwrap().replay(race).await.unwrap();
    audit_all(&runtime).await;
}

#[tokio::test(start_paused = true)]
async fn results_that_came_together_are_handed_back_in_their_order() {
    let flow = Workflow::new("order", |cx: Context, _: String| async move {
        let (mut first, mut second) = (cx.signal::<u8>("a"), cx.signal::<u8>("b"));
        let order = tokio::select! {
            a = &mut first => [a?, second.await?],
            b = &mut second => [b?, first.await?],
        };
        for nap in 0..20 {
            cx.sleep(("nap", nap), HOUR).await?;
            cx.step(("use", nap), |_| async { Ok(()) }).input(order).await?;
        }
        Ok(order)
    });
    let run = spawn(flow).await.run("Go.").output::<[u8; 2]>().start().await.unwrap();
    run.until_parked().await.unwrap();
    tokio::try_join!(run.session().signal("b", 2), run.session().signal("a", 1)).unwrap();
    assert_eq!(run.finish().await.unwrap().output, [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_write_is_unknown_and_does_not_keep_the_run_from_parking() {
    let flow = Workflow::new("joiner", |cx: Context, _: String| async move {
        let slow = cx.step("slow", |_| async {
            sleep(MINUTE).await;
            Ok(())
        });
        let failing = cx.step("failing", |_| async { Err::<(), _>(ToolError::new("No.")) }).read_only();
        assert!(tokio::try_join!(slow, failing).is_err());
        cx.step("ask", |_| async { Ok(()) }).needs_approval("Go on?").await
    });
    let run = spawn(flow).await.run("Go.").start().await.unwrap();
    assert_eq!(run.until_waiting().await.unwrap().status, Status::Waiting);
    assert_eq!(outcomes(run.session()).await, [CallOutcome::Failed, CallOutcome::Unknown]);
}

#[tokio::test(start_paused = true)]
async fn a_step_is_retried_after_an_error_but_never_after_an_unknown_outcome() {
    static TRIES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    let flow = Workflow::new("payer", |cx: Context, _: String| async move {
        let flaky = |_| async { if TRIES[0].fetch_add(1, SeqCst) < 2 { Err(ToolError::new("Busy.")) } else { Ok(7) } };
        let hanging = |_| async {
            TRIES[1].fetch_add(1, SeqCst);
            std::future::pending::<Result<(), ToolError>>().await
        };
        let number = cx.step("flaky", flaky).retry(Retry::attempts(3).backoff(DAY, DAY * 9)).await?;
        let error = cx.step("hanging", hanging).retry(Retry::attempts(3)).timeout(MINUTE).await.unwrap_err();
        Ok(format!("{number} {:?}", error.step_outcome()))
    });
    let began = Instant::now();
    assert_eq!(flow.run("Go.").await.unwrap().output, "7 Some(Unknown)");
    assert_eq!(
        (TRIES.each_ref().map(|tries| tries.load(SeqCst)), began.elapsed().as_secs() / DAY.as_secs()),
        ([3, 1], 3)
    );
}

#[tokio::test(start_paused = true)]
async fn writes_take_turns_and_reads_overlap() {
    for (reads, expected) in [(false, "+0 -0 +1 -1"), (true, "+0 +1 -0 -1")] {
        let log = Arc::<Mutex<Vec<String>>>::default();
        let seen = log.clone();
        let flow = Workflow::new("both", move |cx: Context, _: String| {
            let steps = [0, 1].map(|n| {
                let log = seen.clone();
                let step = cx.step(("step", n), move |_| async move {
                    log.lock().push(format!("+{n}"));
                    sleep(MINUTE * (n + 1)).await;
                    log.lock().push(format!("-{n}"));
                    Ok(())
                });
                if reads { step.read_only() } else { step }
            });
            futures::future::try_join_all(steps)
        });
        flow.run("Go.").await.unwrap();
        assert_eq!(log.lock().join(" "), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_loses_a_race_to_a_timer_is_kept_for_the_next_wait() {
    let flow = Workflow::new("patient", |cx: Context, _: String| async move {
        assert!(cx.signal::<u8>("n").timeout(HOUR).await.unwrap_err().is_expired());
        tokio::select! {
            number = cx.signal::<u8>("n") => return number,
            _ = cx.sleep("nap", HOUR) => {}
        }
        cx.sleep("rest", DAY).await?;
        Ok(cx.signal::<u8>("n").await? + 100)
    });
    let run = spawn(flow).await.run("Go.").start().await.unwrap();
    sleep(HOUR * 3).await;
    run.session().signal("n", 7).await.unwrap();
    assert_eq!(run.finish().await.unwrap().output, "107");
}

#[tokio::test(start_paused = true)]
async fn people_answer_and_edit_typed_values() {
    let flow = Workflow::new("refund", |cx: Context, euros: u32| async move {
        let count: u32 = cx.ask_user("count", "How many?").await?;
        let boxed: Result<u32, BoxError> = Ok(euros * count);
        cx.approval("refund", "It is a lot.", boxed?).await
    });
    let session = spawn(flow.input::<u32>()).await.session("s");
    assert!(matches!(session.run(Json("much")).await, Err(Error::InvalidInput(_))));
    let run = session.run(Json(450)).start().await.unwrap();
    let call = run.until_waiting().await.unwrap().pending[0].call;
    assert!(matches!(session.answer(call, "several").await, Err(Error::InvalidInput(_))));
    session.answer(call, "2").await.unwrap();
    let pending = run.until_waiting().await.unwrap().pending.remove(0);
    assert_eq!(*pending.arguments, 900);
    assert!(matches!(session.approve(pending.call).arguments(-1).await, Err(Error::InvalidInput(_))));
    session.approve(pending.call).arguments(500).await.unwrap();
    assert_eq!(run.finish().await.unwrap().output, "500");
}

#[tokio::test(start_paused = true)]
async fn spaces_around_a_signals_name_do_not_count() {
    let flow = Workflow::new("till", |cx: Context, _: String| async move { cx.signal::<String>("paid ").await });
    let run = spawn(flow).await.run("Go.").start().await.unwrap();
    run.session().signal("paid ", "cash").await.unwrap();
    assert_eq!(tokio::time::timeout(HOUR, run.finish()).await.unwrap().unwrap().output, "cash");
}
