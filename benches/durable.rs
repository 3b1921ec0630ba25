//! greenroom's contestant among the durable runtimes, on synced SQLite. `benches/peers/README.md` has the method.
//!
//! `durable idempotent|write JOBS` takes each job of a JSON list in turn, and prints a line of JSON on what it did.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use greenroom::store::SqliteStore;
use greenroom::tool::Effect;
use greenroom::workflow::Context;
use greenroom::{AgentHandle, BoxError, Runtime, Workflow};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::task::JoinSet;

/// `workers` callers, `apart_ms` apart, each run a workflow, and then further ones until `seconds` have passed.
#[derive(Deserialize)]
struct Job {
    workflow: String,
    size: u64,
    workers: u64,
    seconds: f64,
    apart_ms: u64,
}

static SEEDS: AtomicU64 = AtomicU64::new(0);
static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
static MARKS: Mutex<BTreeMap<u64, BTreeMap<u64, f64>>> = Mutex::new(BTreeMap::new());

/// Notes when a workflow first reached a place, which a replay may reach again.
fn mark(seed: u64, place: u64) {
    MARKS.lock().entry(seed).or_default().entry(place).or_insert(STARTED.elapsed().as_secs_f64());
}

fn add_one(seed: u64, value: u64) -> u64 {
    mark(seed, value);
    value + 1
}

fn workflows(effect: Effect) -> [(&'static str, Workflow); 4] {
    let steps = move |cx: Context, (seed, size): (u64, u64)| async move {
        let mut value = seed;
        for index in 0..size {
            value = cx.step(("step", index), move |_| async move { Ok(add_one(seed, value)) }).effect(effect).await?;
        }
        Ok(value)
    };
    let messages = |cx: Context, (seed, size): (u64, u64)| async move {
        let (mut value, other) = (seed, format!("answerer/{seed}"));
        for index in 0..size {
            value = cx.ask(("ask", index), &other, (seed, value)).output().await?;
        }
        Ok(value)
    };
    let answerer = |_: Context, (seed, value): (u64, u64)| async move { Ok(add_one(seed, value)) };
    let timer = |cx: Context, (seed, size): (u64, u64)| async move {
        mark(seed, 0);
        cx.sleep("timer", Duration::from_millis(size)).await?;
        mark(seed, 1);
        Ok(seed)
    };
    [
        ("steps", Workflow::new("steps", steps)),
        ("messages", Workflow::new("messages", messages)),
        ("answerer", Workflow::new("answerer", answerer)),
        ("timer", Workflow::new("timer", timer)),
    ]
}

/// Runs one caller's workflows, and gives the seed and the result of each.
async fn work(agent: AgentHandle, job: Arc<Job>, index: u64, began: Instant) -> Result<Vec<(u64, u64)>, BoxError> {
    tokio::time::sleep(Duration::from_millis(index * job.apart_ms)).await;
    let mut results = Vec::new();
    while results.is_empty() || began.elapsed().as_secs_f64() < job.seconds {
        let seed = SEEDS.fetch_add(1, Ordering::Relaxed);
        results.push((seed, agent.instance(seed.to_string()).ask((seed, job.size)).await?.output.parse()?));
    }
    Ok(results)
}

async fn take(agent: &AgentHandle, job: Arc<Job>) -> Result<(), BoxError> {
    let began = Instant::now();
    let workers: JoinSet<_> = (0..job.workers).map(|index| work(agent.clone(), job.clone(), index, began)).collect();
    let results = workers.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let seconds = began.elapsed().as_secs_f64();
    let runs = results.into_iter().flatten().map(|(seed, result)| {
        let marks = Vec::from_iter(MARKS.lock().remove(&seed).unwrap_or_default().into_values());
        json!({ "seed": seed, "result": result, "marks": marks })
    });
    println!("{}", json!({ "seconds": seconds, "runs": Vec::from_iter(runs) }));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let (effect, jobs) = match words.as_slice() {
        [effect, jobs] if effect == "idempotent" => (Effect::Idempotent, jobs),
        [effect, jobs] if effect == "write" => (Effect::Write, jobs),
        _ => return Err("usage: durable idempotent|write JOBS; benches/peers/durable.py runs it".into()),
    };
    let folder = tempfile::tempdir()?;
    let runtime = Runtime::new(SqliteStore::open(folder.path().join("sessions.db"))?);
    let mut agents = BTreeMap::new();
    for (name, workflow) in workflows(effect) {
        agents.insert(name, runtime.spawn(workflow).await?);
    }
    for job in serde_json::from_str::<Vec<Job>>(jobs)? {
        let agent = agents.get(job.workflow.as_str()).ok_or(format!("there is no workflow {:?}", job.workflow))?;
        take(agent, Arc::new(job)).await?;
    }
    Ok(())
}
