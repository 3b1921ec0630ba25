//! Turns a second on 1, 2 and 4 nodes, the time from a node's death to its run moving again, and from node to node.

use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use greenroom::journal::Event;
use greenroom::store::Query;
use greenroom::{BoxError, Status, Timestamp};
use tokio::time::sleep;

use crate::database;
use crate::node::{self, LEASE, READER_TURNS};

const RUNS: usize = 4000;
const HANDOVERS: u64 = 60;

pub(crate) async fn run() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let ledger = folder.path().join("ledger");
    for nodes in [1, 2, 4] {
        throughput(nodes, &ledger).await?;
    }
    failover(&ledger).await?;
    handover(&ledger).await
}

/// On an idle cluster: from input on one node to its run on another, and from that run's end to the first node knowing.
pub(crate) async fn handover(ledger: &Path) -> Result<(), BoxError> {
    let url = database::fresh().await?;
    let desk = node::front_desk(&url).await?;
    let greeter = desk.spawn(node::greeter()).await?;
    let _worker = node::start(&url, ledger, true)?;
    greeter.run("Warm up.").await?;
    let (mut there, mut back) = (Vec::new(), Vec::new());
    for round in 0..HANDOVERS {
        // Uneven, so that it cannot fall in step with the polls.
        sleep(Duration::from_millis(300 + round * 37 % 100)).await;
        let posted = Timestamp::now();
        let report = greeter.run("Hello.").await?;
        let (heard, entries) = (Timestamp::now(), desk.session(report.session).entries().await?);
        let (first, last) = entries.first().zip(entries.last()).ok_or("the run has no entries")?;
        there.push(first.at.since(posted));
        back.push(heard.since(last.at));
    }
    for (name, mut times) in [("input to another node", there), ("result to a watcher", back)] {
        times.sort_unstable();
        let (median, high) = (times[times.len() / 2], times[times.len() * 9 / 10]);
        println!("{name}: {median:.1?} at the median, {high:.1?} at the 90th percentile");
    }
    Ok(())
}

async fn throughput(count: usize, ledger: &Path) -> Result<(), BoxError> {
    let url = database::fresh().await?;
    let desk = node::front_desk(&url).await?;
    let reader = desk.spawn(node::reader()).await?;
    try_join_all((0..RUNS).map(|_| reader.run("Go.").start())).await?;

    let began = Instant::now();
    let nodes = (0..count).map(|_| node::start(&url, ledger, true)).collect::<Result<Vec<_>, _>>()?;
    let with_status = |status, limit| Query { status: Some(status), limit, ..Query::default() };
    while !desk.sessions(&with_status(Status::Running, 1)).await?.is_empty() {
        sleep(Duration::from_millis(50)).await;
    }
    let elapsed = began.elapsed();
    if desk.sessions(&with_status(Status::Completed, RUNS)).await?.len() < RUNS {
        return Err("not every run completed".into());
    }
    desk.shutdown().await;
    drop((nodes, reader, desk));
    sleep(Duration::from_secs(2)).await;

    let turns = (RUNS * READER_TURNS) as f64;
    let transactions = database::transactions().await? as f64;
    println!(
        "{count} nodes: {:.0} turns a second, {:.3} transactions a turn",
        turns / elapsed.as_secs_f64(),
        transactions / turns
    );
    Ok(())
}

async fn failover(ledger: &Path) -> Result<(), BoxError> {
    let url = database::fresh().await?;
    let run = node::front_desk(&url).await?.spawn(node::sleeper()).await?.run("Go.").start().await?;
    let mut updates = run.updates();
    let mut until = async |wanted: fn(&Event) -> bool| {
        while !updates.next().await.ok_or("the run ended")?.event().is_some_and(wanted) {}
        Ok::<_, BoxError>(())
    };
    let mut owner = node::start(&url, ledger, true)?;
    until(|event| *event == Event::TurnStarted).await?;
    let _heir = node::start(&url, ledger, true)?;
    sleep(LEASE).await;

    owner.kill().await?;
    let killed = Instant::now();
    until(|event| matches!(event, Event::Restarted { .. })).await?;
    println!("failover: {:.2?} after kill -9, with a lease of {LEASE:?}", killed.elapsed());
    Ok(())
}
