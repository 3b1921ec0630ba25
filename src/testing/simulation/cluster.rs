//! What the nodes of one simulation have in common: the store, the true time, and the source of their faults.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::StdRng;

use super::Tally;
use super::faults::FaultKind;
use crate::journal::Entry;
use crate::machine::{CallOrder, Inspector, TreeState};
use crate::store::{MemoryStore, NodeId, Receipt, Refusal, Store, StoreError, Write};
use crate::testing::write_log::WriteLog;
use crate::{Failure, FailureKind, SpanId, Timestamp};

/// When every simulation begins: the start of 2030.
pub(super) const EPOCH: Timestamp = Timestamp(1_893_456_000_000_000);
const LONGEST_FAULT_LOG: usize = 20;

pub(super) struct Cluster {
    store: MemoryStore,
    /// Its clock is the store's, on which leases run out.
    store_clock: tokio::runtime::Handle,
    pub(super) write_log: WriteLog,
    pub(super) state: Mutex<ClusterState>,
}

pub(super) struct ClusterState {
    pub(super) random: StdRng,
    pub(super) rates: BTreeMap<FaultKind, f64>,
    /// The true time since the start, at the end of the tick that nodes are working through.
    pub(super) elapsed: Duration,
    /// The furthest that any node's clock has been ahead of that.
    pub(super) greatest_lead: Duration,
    /// When each fault that lasts will end, for a node or for all.
    pub(super) lasting: BTreeMap<(FaultKind, Option<usize>), Duration>,
    pub(super) late_writes: Vec<(Duration, NodeId, Arc<[Write]>)>,
    pub(super) commits: u64,
    pub(super) tally: Tally,
    pub(super) fault_log: VecDeque<String>,
}

impl ClusterState {
    /// Whether `fault` is injected now, given this many chances. It is then counted.
    pub(super) fn injects(&mut self, fault: FaultKind, chances: f64, node: Option<usize>) -> bool {
        let is_injected = self.rates.get(&fault).is_some_and(|rate| self.random.random_bool((rate * chances).min(1.0)));
        if is_injected {
            *self.tally.faults.entry(fault.to_string()).or_default() += 1;
            self.fault_log.truncate(LONGEST_FAULT_LOG - 1);
            let place = node.map(|node| format!(" (node {node})")).unwrap_or_default();
            self.fault_log.push_front(format!("{:.2} s: {fault}{place}", self.elapsed.as_secs_f64()));
        }
        is_injected
    }

    pub(super) fn lasts(&self, fault: FaultKind, node: Option<usize>) -> bool {
        self.lasting.get(&(fault, node)).is_some_and(|end| self.elapsed < *end)
    }

    /// A time of up to `most` milliseconds. Short ones are the likeliest.
    pub(super) fn some_time(&mut self, most: u64) -> Duration {
        let most = self.random.random_range(0..=most);
        Duration::from_millis(self.random.random_range(0..=most))
    }
}

impl Cluster {
    pub(super) fn new(
        store: MemoryStore,
        store_clock: tokio::runtime::Handle,
        random: StdRng,
        rates: BTreeMap<FaultKind, f64>,
    ) -> Self {
        let (elapsed, greatest_lead, lasting, late_writes, commits, tally, fault_log) = Default::default();
        let state =
            ClusterState { random, rates, elapsed, greatest_lead, lasting, late_writes, commits, tally, fault_log };
        Self { store, store_clock, write_log: WriteLog::default(), state: Mutex::new(state) }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// Asks the store, which answers at once and by its own clock.
    pub(super) fn ask<T>(
        &self,
        question: impl AsyncFnOnce(&MemoryStore) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let _clock = self.store_clock.enter();
        question(&self.store)
            .now_or_never()
            .unwrap_or_else(|| Err(StoreError::Other("the store in memory did not answer at once".to_owned())))
    }

    pub(super) fn write(
        &self,
        node: NodeId,
        batch: &Arc<[Write]>,
    ) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let answers = self.ask(async |store| store.write(node, batch.clone()).await)?;
        let mut state = self.state.lock();
        for (write, answer) in batch.iter().zip(&answers) {
            self.write_log.note(write, answer);
            state.tally.count_answer(write, answer);
            if let (Write::Commit(commit), Ok(_)) = (write, answer) {
                state.commits += 1;
                if commit.entries.iter().any(|entry| entry.at > EPOCH + state.elapsed + state.greatest_lead) {
                    self.write_log
                        .0
                        .lock()
                        .fail(Some(&commit.session), "an entry is dated later than any clock has been");
                }
            }
        }
        Ok(answers)
    }

    /// Panics if `fault` is injected. The panic is not printed.
    pub(super) fn may_panic(&self, fault: FaultKind, node: usize) {
        let is_injected = self.state.lock().injects(fault, 1.0, Some(node));
        if is_injected {
            std::panic::resume_unwind(Box::new("a simulated fault"));
        }
    }
}

/// Watches one node for the write log, and makes its actors fail.
pub(super) struct NodeInspector {
    pub(super) cluster: Arc<Cluster>,
    pub(super) node: usize,
}

impl Inspector for NodeInspector {
    fn body_starts(&self, order: &CallOrder) {
        self.cluster.write_log.body_starts(order);
        self.cluster.may_panic(FaultKind::BodyPanics, self.node);
    }

    fn request_starts(&self, turn: SpanId) -> Result<(), Failure> {
        self.cluster.write_log.request_starts(turn)?;
        self.cluster.may_panic(FaultKind::AgentPanics, self.node);
        match self.cluster.state.lock().lasts(FaultKind::Outage, None) {
            true => Err(Failure { transient: true, ..Failure::new(FailureKind::Provider, "a simulated outage") }),
            false => Ok(()),
        }
    }

    fn committed(&self, state: &TreeState, entries: &[Arc<Entry>]) {
        // Folding a journal again costs more than all the rest, and a difference stays until the actor ends.
        if self.cluster.state.lock().random.random_bool(0.1) {
            self.cluster.write_log.committed(state, entries);
        }
        self.cluster.may_panic(FaultKind::TreePanics, self.node);
    }
}
