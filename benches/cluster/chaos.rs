//! A thousand trees on three nodes that are killed, frozen and cut off, while the database restarts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::join_all;
use greenroom::journal::{CallOutcome, Event};
use greenroom::store::Query;
use greenroom::testing::audit;
use greenroom::{AgentHandle, BoxError, Runtime, Status};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::database::{self, Link};
use crate::node::{self, LEASE};

const TREES: usize = 1000;
const WRITES_PER_TREE: usize = 3;
const FAULTS: usize = 9;
const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) async fn run(seed: u64, fenced: bool) -> Result<(), BoxError> {
    let restart =
        std::env::var("GREENROOM_TEST_POSTGRES_RESTART").map_err(|_| "set GREENROOM_TEST_POSTGRES_RESTART")?;
    let (url, folder) = (database::fresh().await?, tempfile::tempdir()?);
    let ledger = folder.path().join("ledger");
    let desk = node::front_desk(&url).await?;
    let lead = desk.spawn(node::office(&ledger)).await?;
    let mut nodes = Vec::new();
    for _ in 0..3 {
        let link = Link::to(&url).await?;
        nodes.push((node::start(&link.url, &ledger, fenced)?, link));
    }

    let began = Instant::now();
    let work = tokio::spawn(async move { tokio::join!(submit(&lead), approve_until_done(&desk)).1.map(|()| desk) });
    let mut random = StdRng::seed_from_u64(seed);
    for fault in 0..FAULTS {
        sleep(Duration::from_millis(random.random_range(300..1200))).await;
        let (process, link) = &mut nodes[random.random_range(0..3)];
        match fault % 3 {
            0 => *process = node::start(&link.url, &ledger, fenced)?,
            1 => {
                signal(process, "-STOP").await?;
                sleep(LEASE * 2).await;
                signal(process, "-CONT").await?;
            }
            _ => {
                link.cut.send_replace(true);
                sleep(LEASE * 2).await;
                link.cut.send_replace(false);
            }
        }
        if fault == FAULTS / 2 {
            succeed(Command::new("sh").args(["-c", &restart])).await?;
        }
    }
    let desk = tokio::time::timeout(PATIENCE, work).await.map_err(|_| "some runs never finished")???;
    let elapsed = began.elapsed();

    let (mut takeovers, mut unknown) = (0, 0);
    for tree in 0..TREES {
        let entries = desk.session(tree.to_string()).entries().await?;
        audit(&entries).map_err(|violation| format!("tree {tree}: {violation}"))?;
        for entry in entries {
            takeovers += usize::from(matches!(entry.event, Event::Restarted { .. }));
            unknown += usize::from(
                matches!(&entry.event, Event::CallFinished { result, .. } if result.outcome == CallOutcome::Unknown),
            );
        }
    }
    let ledger = std::fs::read_to_string(ledger)?;
    let (written, distinct) = (ledger.lines().count(), ledger.lines().collect::<HashSet<_>>().len());
    println!("seed {seed}: {TREES} runs finished in {elapsed:.0?}, with {takeovers} takeovers");
    println!(
        "{written} writes ran, {} of them again; {unknown} were reported as of unknown outcome",
        written - distinct
    );
    if written > distinct {
        return Err("a write was repeated".into());
    }
    if distinct + unknown < TREES * WRITES_PER_TREE || takeovers == 0 {
        return Err("a write was skipped, or no fault met any work".into());
    }
    Ok(())
}

/// Spreads the input over the time that the faults take. The key makes it safe to send again until it is accepted.
async fn submit(lead: &AgentHandle) {
    let submit_one = |tree: usize| async move {
        sleep(Duration::from_millis(30 * tree as u64)).await;
        while lead.session(tree.to_string()).run(format!("job {tree}")).key("once").start().await.is_err() {
            sleep(Duration::from_millis(200)).await;
        }
    };
    join_all((0..TREES).map(submit_one)).await;
}

async fn approve_until_done(desk: &Runtime) -> Result<(), BoxError> {
    loop {
        sleep(Duration::from_millis(250)).await;
        // Whatever fails while the database is away is tried again on the next round.
        let Ok(heads) = desk.sessions(&Query { limit: TREES, ..Query::default() }).await else { continue };
        if let Some(head) = heads.iter().find(|head| matches!(head.summary.status, Status::Failed | Status::Cancelled))
        {
            return Err(format!("the run of tree {} is {}", head.session, head.summary.status).into());
        }
        if heads.iter().filter(|head| head.summary.status == Status::Completed).count() == TREES {
            return Ok(());
        }
        let pending = heads
            .iter()
            .flat_map(|head| head.summary.pending.iter().map(|pending| (desk.session(&head.session), pending.call)));
        join_all(pending.map(|(session, call)| async move { session.approve(call).await })).await;
    }
}

async fn signal(process: &Child, signal: &str) -> Result<(), BoxError> {
    let id = process.id().ok_or("the node has exited")?;
    succeed(Command::new("sh").args(["-c", &format!("kill {signal} {id}")])).await
}

async fn succeed(command: &mut Command) -> Result<(), BoxError> {
    Ok(command.status().await?.success().then_some(()).ok_or(format!("{command:?} failed"))?)
}
