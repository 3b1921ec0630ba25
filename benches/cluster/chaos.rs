//! Runs that write, and instances that message each other, on three nodes that are killed, frozen and cut off,
//! while the database restarts.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use greenroom::journal::{CallOutcome, Event};
use greenroom::store::Query;
use greenroom::testing::audit_trees;
use greenroom::{AgentHandle, BoxError, Runtime, Status};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::Url;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::database::{self, Link};
use crate::messaging::{Messaging, Record, until_accepted};
use crate::node::{self, LEASE};

/// How much work there is, and how many faults.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    trees: usize,
    receivers: usize,
    faults: u32,
}

pub(crate) const FULL: Size = Size { trees: 1000, receivers: 10, faults: 9 };
/// Small enough for a debug build.
pub(crate) const SHORT: Size = Size { trees: 150, receivers: 4, faults: 6 };

const WRITES_PER_TREE: usize = 3;
/// How long a fault takes on average, with the pause before it.
const TIME_PER_FAULT: Duration = Duration::from_millis(3400);
const PATIENCE: Duration = Duration::from_secs(180);
/// Whether a fault meets an instance at work is chance, so a round in which none did is followed by another.
const MOST_ROUNDS: u64 = 5;

pub(crate) async fn run(size: Size, seed: u64, fenced: bool) -> Result<(), BoxError> {
    for seed in seed..seed + MOST_ROUNDS {
        if round(size, seed, fenced).await? {
            return Ok(());
        }
    }
    Err("the faults met too little work".into())
}

/// Fails if a promise is broken. Otherwise it says whether both runs and instances were taken over.
async fn round(size: Size, seed: u64, fenced: bool) -> Result<bool, BoxError> {
    let (url, folder) = (database::fresh().await?, tempfile::tempdir()?);
    let ledger = folder.path().join("ledger");
    let (desk, record) = (node::front_desk(&url).await?, Record::beside(&ledger));
    let lead = desk.spawn(node::office(&ledger)).await?;
    let messaging = Messaging::start(&desk, &record, size.receivers).await?;
    let mut nodes = Vec::new();
    for _ in 0..3 {
        let link = Link::to(&url).await?;
        nodes.push((node::start(&link.url, &ledger, fenced)?, link));
    }

    let (began, span) = (Instant::now(), TIME_PER_FAULT * size.faults);
    let work = async {
        tokio::try_join!(
            inject_faults(&mut nodes, size.faults, seed, |url| node::start(url, &ledger, fenced)),
            submit(&lead, size.trees, span).map(Ok),
            approve_until_done(&desk, size.trees),
            messaging.signal(&desk, span),
        )?;
        messaging.finish(&desk).await
    };
    tokio::time::timeout(span + PATIENCE, work).await.map_err(|_| "some runs never finished")??;
    let elapsed = began.elapsed();

    let mut trees = BTreeMap::new();
    for head in desk.sessions(&Query { limit: 2 * size.trees, ..Query::default() }).await? {
        trees.insert(head.session.clone(), desk.session(head.session).entries().await?);
    }
    let count = |of_instances: bool, is_counted: fn(&Event) -> bool| {
        let journals = trees.iter().filter(|(session, _)| session.instance().is_some() == of_instances);
        journals.flat_map(|(_, entries)| entries).filter(|entry| is_counted(&entry.event)).count()
    };
    let [of_runs, of_instances] =
        [false, true].map(|kind| count(kind, |event| matches!(event, Event::Restarted { .. })));
    let unknown = count(
        false,
        |event| matches!(event, Event::CallFinished { result, .. } if result.outcome == CallOutcome::Unknown),
    );
    let ledger = std::fs::read_to_string(ledger)?;
    let (written, distinct) = (ledger.lines().count(), ledger.lines().collect::<HashSet<_>>().len());
    println!("seed {seed}: {} runs finished in {elapsed:.0?}", size.trees);
    println!("{of_runs} runs were taken over, and {of_instances} instances");
    println!(
        "{written} writes ran, {} of them again; {unknown} were reported as of unknown outcome",
        written - distinct
    );
    if written > distinct {
        return Err("a write was repeated".into());
    }
    if distinct + unknown < size.trees * WRITES_PER_TREE {
        return Err("a write was skipped".into());
    }
    println!("{}", messaging.check(&record)?);
    audit_trees(&trees)?;
    Ok(of_runs > 0 && of_instances > 0)
}

async fn inject_faults(
    nodes: &mut [(Child, Link)],
    count: u32,
    seed: u64,
    start_node: impl Fn(&Url) -> Result<Child, BoxError>,
) -> Result<(), BoxError> {
    let restart =
        std::env::var("GREENROOM_TEST_POSTGRES_RESTART").map_err(|_| "set GREENROOM_TEST_POSTGRES_RESTART")?;
    let mut random = StdRng::seed_from_u64(seed);
    for fault in 0..count {
        sleep(Duration::from_millis(random.random_range(300..1200))).await;
        let (process, link) = &mut nodes[random.random_range(0..3)];
        match fault % 3 {
            0 => *process = start_node(&link.url)?,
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
        if fault == count / 2 {
            succeed(Command::new("sh").args(["-c", &restart])).await?;
        }
    }
    Ok(())
}

/// Spreads the input over the time that the faults take.
async fn submit(lead: &AgentHandle, trees: usize, span: Duration) {
    let submit_one = |tree: usize| async move {
        sleep(span.mul_f64(tree as f64 / trees as f64)).await;
        until_accepted(|| lead.session(tree.to_string()).run(format!("job {tree}")).key("once").start()).await;
    };
    join_all((0..trees).map(submit_one)).await;
}

async fn approve_until_done(desk: &Runtime, trees: usize) -> Result<(), BoxError> {
    loop {
        sleep(Duration::from_millis(250)).await;
        // Whatever fails while the database is away is tried again on the next round.
        let Ok(heads) = desk.sessions(&Query { limit: trees, instances: Some(false), ..Query::default() }).await else {
            continue;
        };
        if let Some(head) = heads.iter().find(|head| matches!(head.summary.status, Status::Failed | Status::Cancelled))
        {
            return Err(format!("the run of tree {} is {}", head.session, head.summary.status).into());
        }
        if heads.iter().filter(|head| head.summary.status == Status::Completed).count() == trees {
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
