//! The simulation, as a test sets it up and runs it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::Tally;
use super::cluster::EPOCH;
use super::workload::Workload;
use super::world::World;
use crate::journal::Entry;
use crate::testing::Violation;
use crate::testing::people::people_methods;
use crate::text::{printable, shorten};
use crate::{Agent, BoxError, Error, Runtime, RuntimeBuilder, SessionId};

const LAST_ENTRIES: usize = 15;

/// Runs agents on a simulated cluster of one to five nodes, on one thread and a simulated clock, while nodes are killed,
/// frozen and cut off, commits fail, clocks jump and actors panic. The same seed gives the same journals.
///
/// It then ends the faults, and checks the runtime's promises against a record of its own. It needs the Cargo feature
/// `simulation`. The agents can use Tokio's timers and tasks, but no I/O and no other threads.
///
/// ```
/// use greenroom::{Agent, model::ScriptedModel, testing::Simulation};
///
/// let greeter = || [Agent::new("greeter", ScriptedModel::new().say("Hello."))];
/// let simulation = Simulation::new(greeter, |runtime, _| async move {
///     runtime.agents()[0].run("Hi.").await.map(drop)
/// });
/// for seed in 0..3 {
///     simulation.run(seed)?;
/// }
/// # Ok::<(), greenroom::testing::Violation>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("Simulation {{ .. }}")]
#[must_use]
pub struct Simulation {
    workload: Workload,
    people: crate::testing::people::People,
}

/// What one seed came to.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Simulated {
    /// The journal of each session.
    pub trees: BTreeMap<SessionId, Vec<Arc<Entry>>>,
    /// The journals of those that were deleted, as far as they got.
    pub deleted: Vec<(SessionId, Vec<Arc<Entry>>)>,
    /// What was tried.
    pub tally: Tally,
}

impl Simulation {
    /// Each node spawns `agents` when it starts. While the faults last, `client` is started about six times a second on
    /// a random node, with a rising number. It may return any error, must end once all runs have, and fails the
    /// simulation if it panics.
    pub fn new<A, I, F>(
        agents: impl Fn() -> I + Send + Sync + 'static,
        client: impl Fn(Runtime, usize) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: Into<Agent>,
        I: IntoIterator<Item = A>,
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let client = Box::new(move |runtime, number| client(runtime, number).boxed());
        let workload = Workload {
            versions: Vec::new(),
            client,
            settings: Box::new(|builder| builder),
            duration: Duration::from_secs(20),
        };
        Self { workload, people: Default::default() }.version(agents)
    }

    /// Adds another version of the code. Nodes are then moved between the versions at random.
    pub fn version<A: Into<Agent>, I: IntoIterator<Item = A>>(
        mut self,
        agents: impl Fn() -> I + Send + Sync + 'static,
    ) -> Self {
        self.workload.versions.push(Arc::new(move || agents().into_iter().map(Into::into).collect()));
        self
    }

    /// Changes the settings of each node's runtime.
    pub fn runtime(mut self, settings: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static) -> Self {
        self.workload.settings = Box::new(settings);
        self
    }

    /// How long the faults and clients go on, in simulated time. The default is 20 seconds.
    pub fn duration(mut self, duration: Duration) -> Self {
        self.workload.duration = duration;
        self
    }

    people_methods!();

    /// Runs one seed, on a thread of its own. A violation names the seed, and gives an account of what led to it.
    pub fn run(&self, seed: u64) -> Result<Simulated, Violation> {
        let simulated = std::thread::scope(|threads| threads.spawn(|| self.simulate(seed)).join());
        simulated
            .unwrap_or_else(|_| Err("the simulation panicked".into()))
            .map_err(|problem| Violation(format!("seed {seed}: {problem}")))
    }

    fn simulate(&self, seed: u64) -> Result<Simulated, BoxError> {
        let mut world = World::new(&self.workload, Arc::new(self.people.clone()), seed)?;
        let trees = world.run_with_faults().and_then(|()| world.end()).map_err(|problem| explain(&world, &problem))?;
        let (records, mut tally) = (world.cluster.write_log.0.lock(), world.cluster.state.lock().tally.clone());
        let deleted: Vec<_> =
            records.deleted.iter().map(|(session, log)| (session.clone(), log.entries.clone())).collect();
        trees
            .values()
            .chain(deleted.iter().map(|(_, entries)| entries))
            .flatten()
            .for_each(|entry| tally.count_entry(entry));
        Ok(Simulated { trees, deleted, tally })
    }
}

/// The problem, the last faults, and the end of the journal that it is about.
fn explain(world: &World<'_>, problem: &BoxError) -> String {
    let (state, records) = (world.cluster.state.lock(), world.cluster.write_log.0.lock());
    let mut text = format!(
        "{problem}\nThe last faults, on {} nodes and before {:.2} s:",
        world.nodes.len(),
        state.elapsed.as_secs_f64()
    );
    state.fault_log.iter().rev().for_each(|fault| _ = write!(text, "\n  {fault}"));
    if let Some((session, log)) =
        records.broken.as_ref().and_then(|(session, _)| records.trees.get_key_value(session.as_ref()?))
    {
        let _ = write!(text, "\nThe last entries of session {session}, in the tenant {:?}:", session.tenant());
        for entry in &log.entries[log.entries.len().saturating_sub(LAST_ENTRIES)..] {
            let (time, event) = (entry.at.since(EPOCH).as_secs_f64(), serde_json::json!(entry.event).to_string());
            let _ = write!(text, "\n  {time:.2} s: {} in {}: {}", entry.position, entry.member, shorten(&event, 200));
        }
    }
    printable(&text).into_owned()
}
