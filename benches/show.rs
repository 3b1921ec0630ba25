//! How long `greenroom show` takes, from start to exit, on trees of about 10,000 and 100,000 events in SQLite.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use greenroom::model::ScriptedModel;
use greenroom::store::SqliteStore;
use greenroom::{Agent, BoxError, Limits, Runtime};
use serde_json::json;

const CALLS_PER_WORKER: usize = 24;
/// Each call is a turn's two events and its own two, and a worker's run, answer and delegation are six more.
const EVENTS_PER_WORKER: usize = 4 * CALLS_PER_WORKER + 6;
const TRIES: usize = 5;

/// Looks a page up.
#[greenroom::tool(read_only)]
async fn look(
    /** The page. */
    page: usize,
) -> String {
    format!("Page {page}. {}", "Some words of a result. ".repeat(20))
}

/// Records a tree of at least `events` events, and says how many it has.
async fn record(folder: &Path, events: usize) -> Result<u64, BoxError> {
    let worker = (0..CALLS_PER_WORKER).fold(ScriptedModel::new(), |model, n| model.call("look", json!({ "page": n })));
    let tasks =
        (0..events.div_ceil(EVENTS_PER_WORKER)).map(|n| ("worker", json!({ "task": format!("Read part {n}.") })));
    let lead = Agent::new("lead", ScriptedModel::new().calls(tasks).say("All read."))
        .delegate(Agent::new("worker", worker.say("Read.")).tool(look))
        .limits(Limits::default().model_calls(u64::MAX).parallel_children(64));
    std::fs::write(folder.join("greenroom.toml"), "store = 'sqlite:sessions.db'")?;
    let runtime = Runtime::new(SqliteStore::open(folder.join("sessions.db"))?);
    let session = runtime.spawn(lead).await?.session("tree");
    session.run("Read it all.").await?;
    let recorded = session.head().await?.position;
    runtime.shutdown().await;
    Ok(recorded)
}

/// The median time, and how many lines were printed.
fn show(folder: &Path) -> Result<(Duration, usize), BoxError> {
    let mut tries = Vec::new();
    for _ in 0..TRIES {
        let mut command = Command::new(env!("CARGO_BIN_EXE_greenroom"));
        let start = Instant::now();
        let output = command.arg("--config").arg(folder.join("greenroom.toml")).args(["show", "tree"]).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        tries.push((start.elapsed(), String::from_utf8_lossy(&output.stdout).lines().count()));
    }
    tries.sort();
    Ok(tries[TRIES / 2])
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut times = Vec::new();
    for wanted in [10_000, 100_000] {
        let folder = tempfile::tempdir()?;
        let events = record(folder.path(), wanted).await?;
        let (time, lines) = show(folder.path())?;
        println!("{events:>7} events, {lines:>6} lines: {time:.0?}");
        times.push(time.as_secs_f64());
    }
    println!("ten times the events take {:.1} times as long", times[1] / times[0]);
    if times[0] >= 1.0 || times[1] / times[0] > 15.0 {
        return Err("the target is under a second for 10,000 events, and growth in step with the events".into());
    }
    Ok(())
}
