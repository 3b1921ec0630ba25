//! Sessions that live for months.

use greenroom::journal::Event;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::replay::Recording;
use greenroom::store::MemoryStore;
use greenroom::workflow::Context;
use greenroom::{Agent, Error, RunId, Runtime, Session, Status, Workflow};
use tokio::time::sleep;

use crate::fixtures::{DAY, HOUR};

/// Says how many messages it was sent, and the last.
fn counter() -> Agent {
    let model = ScriptedModel::from_fn(|request| {
        Reply::say(format!("{} {}", request.messages.len(), request.messages.last().unwrap().text()))
    });
    Agent::new("counter", model).history_window(6)
}

/// Runs once a day.
async fn age(session: &Session, days: usize) -> Vec<RunId> {
    let mut runs = Vec::new();
    for day in 0..days {
        runs.push(session.run(format!("day {day}")).key(day.to_string()).await.unwrap().run_id);
        sleep(DAY).await;
    }
    runs
}

#[tokio::test(start_paused = true)]
async fn waking_reads_little_and_any_run_is_still_found() {
    let runtime = Runtime::new(MemoryStore::new());
    let session = runtime.spawn(counter()).await.unwrap().session("s");
    let runs = age(&session, 200).await;
    let head = session.head().await.unwrap();
    assert!(head.position - head.summary.fold_after < head.position / 2 && head.summary.title == "day 0");
    assert_eq!(head.summary.total_usage().llm_calls, 200);
    for day in [3, 100, 199] {
        let answer = format!("7 day {day}");
        assert_eq!(session.run_report(runs[day]).await.unwrap().text().unwrap(), answer);
        assert_eq!(session.run_handle(runs[day]).await.unwrap().finish().await.unwrap().output, answer);
        assert_eq!(session.run("Again.").key(day.to_string()).await.unwrap().output, answer);
    }
    assert!(matches!(session.run_report(RunId(1)).await, Err(Error::UnknownRun(..))));

    let queued = session.run("Later.").after(DAY).start().await.unwrap();
    queued.until_parked().await.unwrap();
    for limit in [1, 7, 500] {
        let (mut listed, mut next) = (Vec::new(), None::<String>);
        while listed.is_empty() || next.is_some() {
            let page = session.runs(limit, next.as_deref()).await.unwrap();
            listed.extend(page.runs.iter().map(|report| report.run_id));
            next = page.next;
        }
        listed.reverse();
        assert_eq!(listed, [&runs[..], &[queued.id()]].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn retention_cuts_a_journals_old_part_and_the_session_goes_on() {
    let runtime = Runtime::builder(MemoryStore::new()).journal_retention(DAY * 30).build();
    let session = runtime.spawn(counter()).await.unwrap().session("s");
    let runs = age(&session, 200).await;
    assert!(matches!(session.run_report(runs[0]).await, Err(Error::UnknownRun(..))));
    assert_eq!(session.run_report(runs[170]).await.unwrap().status, Status::Completed);
    assert_eq!(session.run("More.").await.unwrap().output, "7 More.");

    let (recording, mut file) = (Recording::of(&session).await.unwrap(), Vec::new());
    assert!(matches!(recording.entries()[0].event, Event::HistoryReplaced(_)));
    recording.write(&mut file).unwrap();
    Recording::parse(&file).unwrap().replay(counter()).await.unwrap();
    assert!((30..170).contains(&session.runs(500, None).await.unwrap().runs.len()));
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_continues_as_new_keeps_its_id_and_its_signals() {
    let watch = Workflow::new("watch", |cx: Context, round: u32| async move {
        cx.sleep("pause", HOUR).await?;
        if round < 300 { cx.continue_as_new(round + 1) } else { cx.signal::<String>("stop").await }
    });
    let runtime = Runtime::new(MemoryStore::new());
    let session = runtime.spawn(watch.clone()).await.unwrap().session("s");
    let run = session.run("0").start().await.unwrap();
    session.signal("stop", "Stopped.").await.unwrap();
    sleep(HOUR * 200).await;
    assert_eq!(session.report().await.unwrap().run_id, run.id());
    assert_eq!(run.finish().await.unwrap().output, "Stopped.");
    let head = session.head().await.unwrap();
    assert!(head.position - head.summary.fold_after < head.position / 2);
    assert_eq!(session.runs(9, None).await.unwrap().runs.len(), 1);
    Recording::of(&session).await.unwrap().replay(watch).await.unwrap();

    let endless = session.run("0").start().await.unwrap();
    sleep(HOUR * 9).await;
    endless.cancel().await.unwrap();
    assert_eq!(endless.until_ended().await.unwrap().status, Status::Cancelled);
    assert_eq!(session.run_report(run.id()).await.unwrap().text().unwrap(), "Stopped.");
}
