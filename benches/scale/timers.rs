//! Instances that sleep: how punctually they wake, and what they cost until then.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use greenroom::store::{Query, Spec};
use greenroom::workflow::Context;
use greenroom::{Agent, AgentHandle, BoxError, Runtime, Status, Timestamp, Workflow};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::open;
use crate::process::{cpu_time, judged, resident_mb};

const SPACING: Duration = Duration::from_millis(1);
const LATEST: Duration = Duration::from_millis(100);

const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);
const IDLE: Duration = Duration::from_secs(30);
const MOST_MB: f64 = 50.0;
const MOST_PERCENT: f64 = 1.0;
const SLOWEST_START: Duration = Duration::from_secs(1);

/// Sleeps until the time that it is told, and then calls `woke` with that time.
fn sleeper(woke: impl Fn(Timestamp) + Clone + Send + Sync + 'static) -> Agent {
    let body = move |cx: Context, due: Timestamp| {
        let woke = woke.clone();
        async move { cx.sleep_until("timer", due).await.map(|()| woke(due)) }
    };
    Workflow::new("sleeper", body).into()
}

/// Puts `count` instances to sleep, the first until `first` and each a moment longer than the last.
async fn set_timers(sleeper: &AgentHandle, count: usize, first: Timestamp) -> Result<(), BoxError> {
    let timers = stream::iter(0..u32::try_from(count)?).map(|n| async move {
        let status = sleeper.instance(n.to_string()).tell(first + SPACING * n).await?.until_parked().await?.status;
        if status == Status::Sleeping { Ok(()) } else { Err(format!("timer {n} is {status} once it is set").into()) }
    });
    timers.buffer_unordered(200).try_collect().await
}

pub(crate) async fn punctuality(count: usize, store: &Spec) -> Result<String, BoxError> {
    let (woke, mut wakings) = mpsc::unbounded_channel();
    let (_runtime, sleeper) =
        open(store, sleeper(move |due| woke.send((due, SystemTime::now())).unwrap_or(()))).await?;
    let span = SPACING * u32::try_from(count)?;
    let first = Timestamp::now() + span;
    set_timers(&sleeper, count, first).await?;
    sleep(SystemTime::from(first).duration_since(SystemTime::now()).map_err(|_| "setting the timers took too long")?)
        .await;

    let (began, mut delays) = (cpu_time()?, BTreeMap::new());
    while delays.len() < count {
        let (due, at) = timeout(IDLE, wakings.recv()).await.ok().flatten().ok_or("a timer never fired")?;
        delays.entry(due).or_insert(at.duration_since(due.into()).map_err(|_| "a timer fired early")?);
    }
    let busy = 100.0 * (cpu_time()? - began).div_duration_f64(span);
    let mut delays = Vec::from_iter(delays.into_values());
    delays.sort_unstable();
    let [median, most, last] = [count / 2, count * 99 / 100, count - 1].map(|place| delays[place]);
    let figures =
        format!("none early; half within {median:.1?}, 99% in {most:.1?}, all in {last:.1?}; {busy:.0}% of a core");
    judged(figures, most <= LATEST)
}

/// The memory that has been added to `before`, and the share of a core that the process takes while it has no work.
async fn at_rest(runtime: &Runtime, before: f64) -> Result<(String, bool), BoxError> {
    runtime.until_idle().await;
    let began = cpu_time()?;
    sleep(IDLE).await;
    let (percent, added) = (100.0 * (cpu_time()? - began).div_duration_f64(IDLE), resident_mb()? - before);
    Ok((
        format!("{added:.1} MB more memory, and {percent:.2}% of a core while idle"),
        added <= MOST_MB && percent < MOST_PERCENT,
    ))
}

pub(crate) async fn populate(count: usize, store: &Spec) -> Result<String, BoxError> {
    let (before, (runtime, sleeper)) = (resident_mb()?, open(store, sleeper(drop)).await?);
    set_timers(&sleeper, count, Timestamp::now() + MONTH).await?;
    let (figures, is_met) = at_rest(&runtime, before).await?;
    let bytes = store.path().ok_or("the store has no file")?.metadata()?.len();
    judged(format!("{figures}; {} bytes of disk each", bytes / count as u64), is_met)
}

/// Start-up ends when the store has been listed, and the timer loop has woken one more instance.
pub(crate) async fn restart(store: &Spec) -> Result<String, BoxError> {
    let (before, began) = (resident_mb()?, Instant::now());
    let (runtime, sleeper) = open(store, sleeper(drop)).await?;
    let asleep = sleeper.instances(&Query { status: Some(Status::Sleeping), ..Query::default() }).await?;
    asleep.first().ok_or("nobody is asleep")?;
    sleeper.instance("new").ask(Timestamp::now() + Duration::from_millis(20)).await?;
    let started = began.elapsed();
    let (figures, is_met) = at_rest(&runtime, before).await?;
    judged(format!("a first timer fired {started:.0?} after the start; {figures}"), is_met && started < SLOWEST_START)
}
