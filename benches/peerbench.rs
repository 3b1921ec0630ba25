//! A contestant for side-by-side benchmarks against a mock Chat Completions server. See `docs/performance.md`.
//!
//! `peerbench --store memory|sled|sqlite --url URL --model WORKLOAD --runs N --concurrency N`

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use greenroom::model::{Api, Provider};
use greenroom::store::{MemoryStore, SledStore, SqliteStore};
use greenroom::{Agent, AgentHandle, BoxError, Runtime, Update, tool};

/// Adds two integers.
#[tool(read_only)]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

/// Returns 2 KiB of text.
#[tool(read_only)]
async fn blob(seed: i64) -> String {
    format!("w{seed:07}").repeat(256)
}

/// Sleeps.
#[tool(read_only)]
async fn wait(ms: u64) -> u64 {
    tokio::time::sleep(Duration::from_millis(ms)).await;
    ms
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let flags: HashMap<_, _> =
        words.as_chunks().0.iter().map(|[flag, value]| (flag.as_str(), value.as_str())).collect();
    let flag = |name: &str| flags.get(name).copied().ok_or(format!("{name} is required"));
    let (runs, concurrency): (usize, usize) = (flag("--runs")?.parse()?, flag("--concurrency")?.parse()?);
    let streams = flag("--model")? == "stream";

    let folder = tempfile::tempdir()?;
    let runtime = match flag("--store")? {
        "memory" => Runtime::new(MemoryStore::new()),
        "sled" => Runtime::new(SledStore::open(folder.path())?),
        "sqlite" => Runtime::new(SqliteStore::open(folder.path().join("sessions.db"))?),
        other => return Err(format!("there is no store {other:?}").into()),
    };
    let provider = Provider::new("mock", Api::OpenAiChat, flag("--url")?).api_key("bench").stream(streams);
    let agent = Agent::new("bench", provider.max_concurrent(concurrency).model(flag("--model")?)?);
    let agent =
        runtime.spawn(agent.instructions("Use the tools.").tools([add(), blob(), wait()]).max_turns(250)).await?;

    let next = Arc::new(AtomicUsize::new(0));
    let workers: Vec<_> =
        (0..concurrency).map(|_| tokio::spawn(work(agent.clone(), next.clone(), runs, streams))).collect();
    let mut bytes = 0;
    for worker in workers {
        bytes += worker.await??;
    }
    println!("{bytes}");
    Ok(())
}

/// Takes runs until none is left, and returns the bytes of their answers.
async fn work(agent: AgentHandle, next: Arc<AtomicUsize>, runs: usize, streams: bool) -> Result<usize, BoxError> {
    let mut bytes = 0;
    while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < runs) {
        let request = agent.run(format!("run-{number}"));
        bytes += if streams { Box::pin(count_deltas(request)).await? } else { request.await?.output.len() };
    }
    Ok(bytes)
}

async fn count_deltas(request: greenroom::RunBuilder) -> Result<usize, BoxError> {
    let run = request.start().await?;
    let (mut updates, mut bytes) = (run.updates(), 0);
    while let Some(update) = updates.next().await {
        if let Update::Text { text, .. } = update {
            bytes += text.len();
        }
    }
    run.finish().await?;
    Ok(bytes)
}
