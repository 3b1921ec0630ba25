//! One simulated process. It has a Tokio runtime of its own, so dropping it is a kill, and not driving it a freeze.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};

use super::cluster::{Cluster, EPOCH, NodeInspector};
use super::link::Link;
use super::workload::{Agents, Workload};
use crate::store::NodeId;
use crate::{Error, Runtime, Timestamp};

const LEASE: Duration = Duration::from_secs(2);

/// A Tokio runtime whose time passes only when it is told to.
pub(super) struct PausedRuntime {
    pub(super) tokio: tokio::runtime::Runtime,
    /// Its clock's reading at the simulation's start.
    origin: Instant,
    started: Duration,
}

impl PausedRuntime {
    pub(super) fn new(started: Duration) -> std::io::Result<Self> {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        Ok(Self { origin: tokio.block_on(async { Instant::now() }), tokio, started })
    }

    fn instant(&self, elapsed: Duration) -> Instant {
        self.origin + (elapsed - self.started)
    }

    /// Runs all that its tasks do up to this true time.
    pub(super) fn run_until(&self, elapsed: Duration) {
        self.tokio.block_on(async { sleep_until(self.instant(elapsed)).await });
    }

    /// Lets time pass in which no task ran.
    pub(super) fn skip_to(&self, elapsed: Duration) {
        self.tokio.block_on(async {
            tokio::time::advance(self.instant(elapsed).saturating_duration_since(Instant::now())).await
        });
    }
}

pub(super) struct Process {
    pub(super) runtime: Runtime,
    pub(super) id: Arc<OnceLock<NodeId>>,
    /// What the host program is doing.
    pub(super) tasks: JoinSet<()>,
    /// The spawning of its agents, which may have ended.
    pub(super) deploying: Option<JoinHandle<Result<(), Error>>>,
    pub(super) stopping: Option<JoinHandle<()>>,
    pub(super) is_frozen: bool,
    pub(super) executor: PausedRuntime,
}

impl Process {
    /// `lead` is how many microseconds its machine's clock is ahead.
    pub(super) fn start(
        cluster: &Arc<Cluster>,
        workload: &Workload,
        node: usize,
        lead: Arc<AtomicI64>,
    ) -> std::io::Result<Self> {
        let executor = PausedRuntime::new(cluster.state.lock().elapsed)?;
        let (origin, started, handle) = (executor.origin, EPOCH + executor.started, executor.tokio.handle().clone());
        let clock = move || {
            let _clock = handle.enter();
            Timestamp((started + origin.elapsed()).0.saturating_add_signed(lead.load(Ordering::Relaxed)))
        };
        let id = Arc::<OnceLock<NodeId>>::default();
        let builder =
            Runtime::builder(Link { cluster: cluster.clone(), node, id: id.clone() }).lease(LEASE).grace(LEASE / 2);
        let runtime = (workload.settings)(builder)
            .clock(clock)
            .inspector(Arc::new(NodeInspector { cluster: cluster.clone(), node }))
            .build();
        Ok(Self { runtime, id, tasks: JoinSet::new(), deploying: None, stopping: None, is_frozen: false, executor })
    }

    /// Has it run these agents and no others.
    pub(super) fn deploy(&mut self, agents: &Agents) {
        let (runtime, agents) = (self.runtime.clone(), agents());
        let deploy = self.executor.tokio.spawn(async move {
            for agent in &agents {
                while let Err(error) = runtime.replace(agent.clone()).await {
                    match error {
                        Error::Store(_) => sleep(LEASE / 10).await,
                        other => return Err(other),
                    }
                }
            }
            for old in runtime.agents().iter().filter(|old| agents.iter().all(|agent| agent.name() != old.name())) {
                runtime.despawn(old.name()).await;
            }
            Ok(())
        });
        self.deploying.replace(deploy).iter().for_each(JoinHandle::abort);
    }

    pub(super) fn shut_down(&mut self) {
        let runtime = self.runtime.clone();
        self.stopping.get_or_insert_with(|| self.executor.tokio.spawn(async move { runtime.shutdown().await }));
    }

    pub(super) fn is_serving(&self) -> bool {
        self.deploying.is_none() && self.stopping.is_none() && !self.is_frozen
    }

    pub(super) fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(work, self.executor.tokio.handle());
    }
}
