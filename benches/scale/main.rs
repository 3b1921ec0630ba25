//! How memory, start-up and the cost of a turn grow with size. Each figure is also taken at a tenth of its size.
//!
//! `cargo bench --bench scale [-- PHASE]` runs every scenario, or the one with that phase. It fails if one misses its
//! target. It reads its memory from `/proc`, so it needs Linux.

mod ageing;
mod process;
mod timers;

use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::{MemoryStore, Query, Spec};
use greenroom::{Agent, AgentHandle, BoxError, Limits, Runtime, Status, tool};
use serde_json::json;

use self::process::resident_mb;

const SQLITE: &[&str] = &["sqlite:sessions.db"];
const DURABLE: &[&str] = &["sqlite:sessions.db", "sled:sled"];

/// Each phase has a process to itself. Those on one line share a store, and the first exits without shutting down.
const SCENARIOS: [(&[&str], usize, &[&str]); 9] = [
    (&["churn"], 100_000, DURABLE),
    (&["park", "reopen"], 100_000, DURABLE),
    (&["interrupt", "recover"], 10_000, DURABLE),
    (&["workers"], 1_000, &["memory"]),
    (&["turns"], 10_000, &["memory"]),
    (&["agent"], 10_000, SQLITE),
    (&["workflow"], 10_000, SQLITE),
    (&["timers"], 60_000, SQLITE),
    (&["instances", "restart"], 1_000_000, SQLITE),
];

/// Reads a page.
#[tool(read_only)]
async fn read() -> String {
    "word ".repeat(200)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let [phase, size, store] = &words[..] else { return run_all(words.first()) };
    let (size, store) = (size.parse()?, &Spec::parse(store, ".")?);
    let figure = match phase.as_str() {
        "churn" => churn(size, store).await,
        "park" => park(size, store).await,
        "reopen" => reopen(store).await,
        "interrupt" => interrupt(size, store).await,
        "recover" => recover(size, store).await,
        "workers" => workers(size).await,
        "turns" => turns(size).await,
        "agent" => ageing::compare(ageing::agent(), size, store).await,
        "workflow" => ageing::compare(ageing::workflow(), size, store).await,
        "timers" => timers::punctuality(size, store).await,
        "instances" => timers::populate(size, store).await,
        "restart" => timers::restart(store).await,
        _ => Err(format!("no phase is called {phase}").into()),
    };
    println!("{phase:9} {size:>7}  {:18}  {}", words[2], figure?);
    std::process::exit(0)
}

fn run_all(wanted: Option<&String>) -> Result<(), BoxError> {
    let mut scenarios = SCENARIOS.to_vec();
    scenarios.retain(|(phases, ..)| wanted.is_none_or(|wanted| phases.contains(&wanted.as_str())));
    scenarios.first().ok_or("no scenario has that phase")?;
    for (phases, full, stores) in scenarios {
        for (store, size) in stores.iter().flat_map(|store| [(store, full / 10), (store, full)]) {
            let folder = tempfile::tempdir()?;
            for phase in phases {
                let mut child = Command::new(std::env::current_exe()?);
                let status = child.arg(phase).arg(size.to_string()).arg(store).current_dir(&folder).status()?;
                status.success().then_some(()).ok_or(format!("{phase} failed"))?;
            }
        }
    }
    Ok(())
}

async fn open(store: &Spec, agent: Agent) -> Result<(Runtime, AgentHandle), BoxError> {
    let runtime = Runtime::new(store.open().await?);
    let agent = runtime.spawn(agent).await?;
    Ok((runtime, agent))
}

fn reader() -> Agent {
    Agent::new("reader", ScriptedModel::new().call("read", json!({})).say("Done."))
}

/// Makes `count` runs, a hundred at a time so that they share syncs, and checks how each settles.
async fn settle(agent: &AgentHandle, count: usize, expected: Status) -> Result<(), BoxError> {
    let runs = stream::iter(0..count).map(|_| async {
        let status = agent.run("Go.").start().await?.until_waiting().await?.status;
        if status == expected { Ok(()) } else { Err(format!("a run is {status}").into()) }
    });
    runs.buffer_unordered(100).try_collect().await
}

async fn churn(size: usize, store: &Spec) -> Result<String, BoxError> {
    let (_runtime, agent) = open(store, reader().tool(read)).await?;
    let mut resident = Vec::new();
    for _ in 0..5 {
        settle(&agent, size / 5, Status::Completed).await?;
        resident.push(format!("{:.1}", resident_mb()?));
    }
    Ok(format!("MB resident after each fifth: {}", resident.join(", ")))
}

async fn park(size: usize, store: &Spec) -> Result<String, BoxError> {
    let (_runtime, agent) = open(store, reader().tool(read().needs_approval())).await?;
    let before = resident_mb()?;
    settle(&agent, size, Status::Waiting).await?;
    Ok(format!("waiting runs added {:.1} MB", resident_mb()? - before))
}

async fn reopen(store: &Spec) -> Result<String, BoxError> {
    let began = Instant::now();
    let (runtime, _) = open(store, reader().tool(read().needs_approval())).await?;
    let listed = runtime.sessions(&Query { pending: true, ..Query::default() }).await?.len();
    let unclaimed = runtime.store().runnable(&["reader".into()], 1).await?.len();
    Ok(format!(
        "started, listed {listed} approvals and found {unclaimed} runs to carry on in {:.0?}, with {:.0} MB resident",
        began.elapsed(),
        resident_mb()?
    ))
}

/// A model that never answers, and a wait until it has been asked `count` times.
fn silent(count: usize) -> (Agent, impl Future<Output = ()>) {
    let model = ScriptedModel::new().say("Too late.").delay(Duration::from_secs(3600));
    (Agent::new("silent", model.clone()), async move {
        while model.requests() < count {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
}

async fn interrupt(size: usize, store: &Spec) -> Result<String, BoxError> {
    let (agent, all_asking) = silent(size);
    let (_runtime, agent) = open(store, agent).await?;
    stream::iter(0..size)
        .map(|_| agent.run("Go.").start())
        .buffer_unordered(500)
        .map_ok(drop)
        .try_collect::<()>()
        .await?;
    all_asking.await;
    Ok(format!("live runs hold {:.0} MB", resident_mb()?))
}

async fn recover(size: usize, store: &Spec) -> Result<String, BoxError> {
    let (began, (agent, all_asking)) = (Instant::now(), silent(size));
    let _open = open(store, agent).await?;
    all_asking.await;
    Ok(format!("all moving again after {:.2?}", began.elapsed()))
}

async fn workers(size: usize) -> Result<String, BoxError> {
    let script =
        ScriptedModel::new().calls((0..size).map(|n| ("reader", json!({ "task": format!("Page {n}.") })))).say("Done.");
    let lead = Agent::new("lead", script).delegate(reader().tool(read)).limits(Limits::default().model_calls(u64::MAX));
    let lead = Runtime::new(MemoryStore::new()).spawn(lead).await?;
    let (began, mut turns) = (Instant::now(), 0);
    for _ in 0..10_000 / size {
        turns += lead.run("Go.").await?.usage.llm_calls;
    }
    Ok(format!("{:.1?} a turn", began.elapsed() / u32::try_from(turns)?))
}

async fn turns(size: usize) -> Result<String, BoxError> {
    let asked = AtomicUsize::new(0);
    let model = ScriptedModel::from_fn(move |request| match request.tools {
        [] => Reply::say("Many pages were read."),
        _ if asked.fetch_add(1, SeqCst) < size => Reply::call("read", json!({})),
        _ => Reply::say("Done."),
    });
    let agent = Agent::new("reader", model).tool(read).context_window(16_000).max_turns(u32::MAX);
    let session = Runtime::new(MemoryStore::new())
        .spawn(agent.limits(Limits::default().model_calls(u64::MAX)))
        .await?
        .session("s");
    let began = Instant::now();
    let report = session.run("Go.").await?;
    let per_turn = began.elapsed() / u32::try_from(report.usage.llm_calls)?;
    let (journal, conversation) =
        (serde_json::to_vec(&session.entries().await?)?, serde_json::to_vec(&report.messages)?);
    Ok(format!(
        "{per_turn:.1?} a turn; the journal is {:.2} times the conversation",
        journal.len() as f64 / conversation.len() as f64
    ))
}
