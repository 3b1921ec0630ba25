//! Input that recurs.

use std::sync::Arc;

use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::MemoryStore;
use greenroom::{Agent, Caller, Error, Every, Runtime, Timestamp};
use tokio::time::{Instant, sleep};

use crate::fixtures::{DAY, HOUR, MINUTE, Probe, relay, x};

fn ticker() -> ScriptedModel {
    ScriptedModel::from_fn(|_| Reply::say("Done."))
}

#[tokio::test(start_paused = true)]
async fn two_nodes_fire_each_tick_once_and_setting_it_again_changes_nothing() {
    let (store, model, mut instances) = (Arc::new(MemoryStore::shared()), ticker(), Vec::new());
    for _ in 0..2 {
        let instance =
            Runtime::new(store.clone()).spawn(Agent::new("a", model.clone())).await.unwrap().instance("main");
        instance.schedule("tick", Every::seconds(10), "Tick.").await.unwrap();
        instances.push(instance);
        sleep(MINUTE / 12).await;
    }
    sleep(MINUTE * 11 / 12).await;
    assert_eq!(model.requests(), 6);
    assert!(instances[1].unschedule("tick").await.unwrap() && !instances[0].unschedule("tick").await.unwrap());
    sleep(MINUTE).await;
    assert_eq!(model.requests(), 6);
}

#[tokio::test(start_paused = true)]
async fn ticks_do_not_pile_up_behind_a_slow_run_or_during_downtime() {
    let (store, model) = (Arc::new(MemoryStore::new()), ticker().delay(MINUTE * 90));
    let runtime = Runtime::new(store.clone());
    let main = runtime.spawn(Agent::new("a", model.clone())).await.unwrap().instance("main");
    main.schedule("tick", Every::hours(1), "Tick.").await.unwrap();
    sleep(HOUR * 6 + MINUTE * 45).await;
    assert_eq!(model.requests(), 3);
    runtime.shutdown().await;

    sleep(DAY * 7).await;
    let (runtime, model) = (Runtime::new(store), ticker());
    runtime.spawn(Agent::new("a", model.clone())).await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(model.requests(), 1);
    let (_, state) = runtime.schedules(None).await.unwrap().remove(0);
    assert_eq!(state.next.unwrap().since(state.last.unwrap().at).as_secs().div_ceil(10), 90);
}

#[tokio::test(start_paused = true)]
async fn a_daily_time_fires_once_a_day_through_both_changes_of_the_clocks() {
    for (start, expected) in
        [("2027-03-26T12:00:00Z", ["01:30", "01:00", "00:30"]), ("2027-10-29T12:00:00Z", ["00:30", "00:30", "01:30"])]
    {
        let (start, began) = (start.parse::<Timestamp>().unwrap(), Instant::now());
        let runtime = Runtime::builder(MemoryStore::new()).clock(move || start + began.elapsed()).build();
        let main = runtime.spawn(Agent::new("a", ticker())).await.unwrap().instance("main");
        assert!(matches!(
            main.schedule("night", Every::cron("30 2 * *", "UTC"), "Go.").await,
            Err(Error::InvalidSchedule(_))
        ));
        main.schedule("night", Every::cron("30 2 * * *", "Europe/Copenhagen"), "Go.").await.unwrap();
        sleep(DAY * 3).await;
        let trace = main.session().trace().await.unwrap();
        let runs: Vec<_> = trace.steps().iter().filter(|step| step.parent.is_none()).collect();
        assert_eq!(Vec::from_iter(runs.iter().map(|run| run.start.to_string()[11..16].to_owned())), expected);
        assert_ne!(runs[0].trace, runs[1].trace);
    }
}

#[tokio::test(start_paused = true)]
async fn a_schedule_that_is_dropped_during_downtime_does_not_fire_for_it() {
    let (store, model, (start, began)) = (Arc::new(MemoryStore::new()), ticker(), (Timestamp::now(), Instant::now()));
    let open = || Runtime::builder(store.clone()).clock(move || start + began.elapsed()).build();
    let runtime = open();
    let main = runtime.spawn(Agent::new("a", model.clone())).await.unwrap().instance("main");
    runtime.declare_schedules([("tick", main, Every::hours(1), "Tick.")]).await.unwrap();
    runtime.shutdown().await;
    sleep(DAY).await;
    let runtime = open();
    runtime.retain_declared_schedules(|_| false).await.unwrap();
    runtime.spawn(Agent::new("a", model.clone())).await.unwrap();
    sleep(DAY).await;
    assert_eq!(model.requests(), 0);
}

#[tokio::test(start_paused = true)]
async fn resuming_starts_input_that_has_come_due() {
    let (store, (start, began)) = (Arc::new(MemoryStore::new()), (Timestamp::now(), Instant::now()));
    let open = async || {
        let runtime = Runtime::builder(store.clone()).adopt(false).clock(move || start + began.elapsed()).build();
        (runtime.spawn(Agent::new("a", ticker())).await.unwrap().session("s"), runtime)
    };
    let (session, runtime) = open().await;
    let later = session.run("Later.").after(HOUR).start().await.unwrap().id();
    session.run("Now.").await.unwrap();
    runtime.shutdown().await;
    sleep(DAY).await;
    assert_eq!(open().await.0.resume().await.unwrap().finish().await.unwrap().run_id, later);
}

#[tokio::test(start_paused = true)]
async fn a_tick_does_not_store_its_schedule_again() {
    let (runtime, probe) = (Runtime::new(MemoryStore::new()), Probe::default());
    runtime.spawn(Agent::new("a", relay([("gated", x("a"))])).tool(probe.gated())).await.unwrap();
    let main = runtime.for_caller(Caller::new("ada").role("auditor")).agent("a").unwrap().instance("main");
    main.schedule("tick", Every::hours(1), "Check the books.").await.unwrap();
    sleep(DAY).await;
    let entries = main.session().entries().await.unwrap();
    let journal = serde_json::to_string(&entries).unwrap();
    // Once for the schedule, and once for the run that still waits for approval.
    assert_eq!((journal.matches("Check the books.").count(), journal.matches("auditor").count()), (2, 2));
    assert!(journal.matches("schedule_ticked").count() >= 23);
    let summary = serde_json::to_string(&main.session().head().await.unwrap().summary).unwrap();
    assert!(summary.contains("ada") && !summary.contains("auditor"));
}
