//! What a run costs in an old session, against one in a young session.

use std::time::Duration;

use greenroom::journal::Event;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::Spec;
use greenroom::workflow::Context;
use greenroom::{Agent, BoxError, Message, Runtime, Session, Workflow};
use serde_json::json;

use crate::process::{cpu_time, judged};
use crate::read;

/// The cost of a run rises and falls between checkpoints, so this many are averaged. The young ones are the first.
const WINDOW: usize = 200;
const BLOCK: usize = 10;
/// Each young session, and each stretch of the old one, adds to the means.
const REPEATS: usize = 5;
const TARGET: f64 = 1.5;

/// Calls a tool once in each run.
pub(crate) fn agent() -> Agent {
    let model = ScriptedModel::from_fn(|request| match request.messages.last() {
        Some(Message::Tool(_)) => Reply::say("Done."),
        _ => Reply::call("read", json!({})),
    });
    Agent::new("reader", model).tool(read).history_window(40)
}

/// Takes two code steps and runs an agent.
pub(crate) fn workflow() -> Agent {
    let body = |cx: Context, input: String| async move {
        let page = cx.step("fetch", |_| async { Ok("word ".repeat(200)) }).read_only().await?;
        let summary = cx.run("summarise", "writer", page).await?;
        cx.step("save", |_| async { Ok(format!("{input} {summary}")) }).await
    };
    Workflow::new("digest", body).agent(Agent::new("writer", ScriptedModel::new().say("A summary."))).into()
}

/// The CPU time of `count` runs, each of which wakes the session from its journal.
async fn run(runtime: &Runtime, session: &Session, count: usize) -> Result<Duration, BoxError> {
    let began = cpu_time()?;
    for _ in 0..count {
        session.run("Go.").await?;
        runtime.until_idle().await;
    }
    Ok(cpu_time()? - began)
}

pub(crate) async fn compare(agent: Agent, age: usize, store: &Spec) -> Result<String, BoxError> {
    let (old, young) =
        (Runtime::new(store.open().await?), Runtime::new(Spec::parse("sqlite:young.db", ".")?.open().await?));
    let (old_session, young_agent) = (old.spawn(agent.clone()).await?.session("s"), young.spawn(agent).await?);
    run(&old, &old_session, age - REPEATS * WINDOW / 2).await?;
    // A new store pays for growing its log, which would flatter the old one.
    run(&young, &young_agent.session("warm-up"), WINDOW).await?;

    let (start, mut costs) = (old_session.head().await?.position, [Duration::ZERO; 2]);
    for repeat in 0..REPEATS {
        // They take turns, so that whatever else the machine does weighs on both.
        for _ in 0..WINDOW / BLOCK {
            costs[0] += run(&young, &young_agent.session(repeat.to_string()), BLOCK).await?;
            costs[1] += run(&old, &old_session, BLOCK).await?;
        }
    }
    let checkpoints = [checkpoints(&young_agent.session("0"), 0).await?, checkpoints(&old_session, start).await?];
    let [young, old] = costs.map(|cost| cost / (REPEATS * WINDOW) as u32);
    let ratio = old.div_duration_f64(young);
    let figures = format!(
        "{old:.2?} of CPU a run, over {} checkpoints; {ratio:.2} times the {young:.2?} around the 100th, over {}",
        checkpoints[1], checkpoints[0]
    );
    judged(figures, ratio <= TARGET)
}

async fn checkpoints(session: &Session, after: u64) -> Result<usize, BoxError> {
    let mut count = 0;
    session
        .visit_entries(after, |entry| count += usize::from(matches!(entry.event, Event::HistoryReplaced(_))))
        .await?;
    Ok(count)
}
