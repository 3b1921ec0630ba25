//! Driving the nodes through time, a tick at a time, and striking them.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use futures::FutureExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::cluster::Cluster;
use super::faults::{self, FaultKind, IN_TIME};
use super::node::{PausedRuntime, Process};
use super::workload::Workload;
use crate::store::{MemoryStore, Query, Store};
use crate::testing::people::{People, SentSignals};
use crate::{BoxError, Runtime};

const CLIENTS_A_SECOND: f64 = 6.0;
const VISITS_A_SECOND: f64 = 2.0;

pub(super) struct World<'a> {
    pub(super) workload: &'a Workload,
    pub(super) nodes: Vec<SimulatedNode>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) people: Arc<People>,
    pub(super) sent: Arc<SentSignals>,
    store_clock: PausedRuntime,
    clients: usize,
}

/// A machine, which outlasts its processes.
#[derive(Default)]
pub(super) struct SimulatedNode {
    pub(super) process: Option<Process>,
    pub(super) version: usize,
    /// How many microseconds its clock is ahead.
    pub(super) lead: Arc<AtomicI64>,
}

impl<'a> World<'a> {
    pub(super) fn new(workload: &'a Workload, people: Arc<People>, seed: u64) -> Result<Self, BoxError> {
        let (mut random, store_clock) = (StdRng::seed_from_u64(seed), PausedRuntime::new(Duration::ZERO)?);
        crate::util::random::seed(Some(random.random()));
        let nodes = *[1, 1, 2, 2, 3, 3, 4, 5].choose(&mut random).unwrap_or(&1);
        let store = if nodes == 1 && random.random_bool(0.7) { MemoryStore::new() } else { MemoryStore::shared() };
        let mut rates = faults::rates(&mut random);
        rates.retain(|fault, _| *fault != FaultKind::Deploy || workload.versions.len() > 1);
        let cluster = Arc::new(Cluster::new(store, store_clock.tokio.handle().clone(), random, rates));
        let nodes = std::iter::repeat_with(SimulatedNode::default).take(nodes).collect();
        Ok(Self { workload, nodes, cluster, people, sent: Arc::default(), store_clock, clients: 0 })
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.cluster.state.lock().elapsed
    }

    /// Runs the clients under faults for the workload's duration.
    pub(super) fn run_with_faults(&mut self) -> Result<(), BoxError> {
        while self.elapsed() < self.workload.duration {
            let length = Duration::from_millis(self.cluster.state.lock().random.random_range(5..40));
            let chance = |rate: f64| self.cluster.state.lock().random.random_bool(rate * length.as_secs_f64());
            let (has_client, has_visit) = (chance(CLIENTS_A_SECOND), chance(VISITS_A_SECOND));
            if has_client {
                self.start_client();
            }
            if has_visit {
                self.start_visit();
            }
            IN_TIME.into_iter().try_for_each(|(fault, _)| self.try_fault(fault, length))?;
            self.tick(length)?;
        }
        Ok(())
    }

    pub(super) fn any_serving(&mut self) -> Option<&mut Process> {
        let mut serving: Vec<_> = self
            .nodes
            .iter_mut()
            .filter_map(|node| node.process.as_mut())
            .filter(|process| process.is_serving())
            .collect();
        serving.shuffle(&mut self.cluster.state.lock().random);
        serving.pop()
    }

    fn start_client(&mut self) {
        let (workload, number) = (self.workload, self.clients);
        let Some(process) = self.any_serving() else { return };
        // An error is what a client has to expect of such a cluster.
        process.spawn((workload.client)(process.runtime.clone(), number).map(drop));
        self.clients += 1;
    }

    /// Has people look at what waits for them.
    fn start_visit(&mut self) {
        let (people, sent) = (self.people.clone(), self.sent.clone());
        let Some(process) = self.any_serving() else { return };
        let runtime = process.runtime.clone();
        process.spawn(async move {
            for head in runtime.sessions(&everything()).await.unwrap_or_default() {
                let _ = people.attend(&runtime.session(&head.session), &head, &sent).await;
            }
        });
    }

    fn try_fault(&mut self, fault: FaultKind, tick: Duration) -> Result<(), BoxError> {
        let cluster = self.cluster.clone();
        let mut state = cluster.state.lock();
        let index = state.random.random_range(0..self.nodes.len());
        let place = Some(index).filter(|_| !matches!(fault, FaultKind::Outage | FaultKind::FullStore));
        let node = &mut self.nodes[index];
        let Some(process) = node.process.as_mut().filter(|_| !state.lasts(fault, place)) else { return Ok(()) };
        if !state.injects(fault, tick.as_secs_f64(), place) {
            return Ok(());
        }
        let end = state.elapsed + state.some_time(8000);
        state.lasting.insert((fault, place), end);
        match fault {
            FaultKind::Kill => {
                // On one machine, others learn of a death at once.
                let is_noticed = state.random.random_bool(0.3);
                drop(state);
                self.end_process(index, is_noticed)?;
            }
            FaultKind::Freeze => process.is_frozen = true,
            FaultKind::Shutdown => process.shut_down(),
            FaultKind::Deploy => {
                node.version = state.random.random_range(0..self.workload.versions.len());
                process.deploy(&*self.workload.versions[node.version]);
            }
            FaultKind::ClockJump => {
                let most = *[50_000, 3_000_000, 3_000_000, 600_000_000].choose(&mut state.random).unwrap_or(&0);
                let lead = state.random.random_range(-most..=most);
                node.lead.store(lead, Ordering::Relaxed);
                state.greatest_lead = state.greatest_lead.max(Duration::from_micros(lead.try_into().unwrap_or(0)));
            }
            _ => {}
        }
        Ok(())
    }

    fn end_process(&mut self, index: usize, is_noticed: bool) -> Result<(), BoxError> {
        let id = self.nodes[index].process.take().and_then(|process| process.id.get().copied());
        // A store that one process has to itself is opened anew by the next, and no write of the last is under way.
        let is_alone = !self.cluster.is_shared();
        self.cluster.state.lock().late_writes.retain(|_| !is_alone);
        id.filter(|_| is_noticed || is_alone)
            .map_or(Ok(()), |id| Ok(self.cluster.ask(async |store| store.leave(id).await)?))
    }

    /// Lets every node that runs work through the same stretch of time, in a random order.
    pub(super) fn tick(&mut self, length: Duration) -> Result<(), BoxError> {
        (0..self.nodes.len()).try_for_each(|index| self.restart_or_thaw(index))?;
        let (mut order, mut state) = (Vec::from_iter(0..self.nodes.len()), self.cluster.state.lock());
        state.elapsed += length;
        order.shuffle(&mut state.random);
        let now = state.elapsed;
        let late: Vec<_> = state.late_writes.extract_if(.., |(time, ..)| *time <= now).collect();
        drop(state);
        self.store_clock.skip_to(now);
        late.iter().try_for_each(|(_, node, batch)| self.cluster.write(*node, batch).map(drop))?;
        for index in order {
            let Some(process) = self.nodes[index].process.as_mut().filter(|process| !process.is_frozen) else {
                continue;
            };
            process.executor.run_until(now);
            while let Some(task) = process.tasks.try_join_next() {
                task.map_err(|error| format!("a client failed: {error}"))?;
            }
            if let Some(deployed) =
                process.deploying.take_if(|deploy| deploy.is_finished()).and_then(FutureExt::now_or_never)
            {
                deployed??;
            }
            if process.stopping.as_ref().is_some_and(|stopping| stopping.is_finished()) {
                self.end_process(index, false)?;
            }
        }
        self.cluster.write_log.0.lock().broken.as_ref().map_or(Ok(()), |(_, problem)| Err(problem.clone().into()))
    }

    fn restart_or_thaw(&mut self, index: usize) -> Result<(), BoxError> {
        let lasts = |fault| self.cluster.state.lock().lasts(fault, Some(index));
        let (is_down, is_frozen, now, node) =
            (lasts(FaultKind::Kill), lasts(FaultKind::Freeze), self.elapsed(), &mut self.nodes[index]);
        match &mut node.process {
            None if !is_down => {
                let process =
                    node.process.insert(Process::start(&self.cluster, self.workload, index, node.lead.clone())?);
                process.deploy(&*self.workload.versions[node.version]);
            }
            Some(process) if process.is_frozen && !is_frozen => {
                process.is_frozen = false;
                process.executor.skip_to(now);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn runtimes(&self) -> impl Iterator<Item = &Runtime> {
        self.nodes.iter().filter_map(|node| Some(&node.process.as_ref()?.runtime))
    }
}

pub(super) fn everything() -> Query {
    Query { limit: usize::MAX, ..Query::default() }
}
