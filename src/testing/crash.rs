//! Crashing a run at every commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::Violation;
use super::crashing_store::CrashingStore;
use super::people::{People, SentSignals, people_methods};
use super::write_log::WriteLog;
use crate::journal::Entry;
use crate::store::{Head, MemoryStore, Query, Store};
use crate::{Agent, BoxError, Caller, Content, Report, Runtime, RuntimeBuilder, SessionId, Timestamp};

/// A run that has not ended by then has been left asleep.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs an agent again and again, crashing it just before and just after each commit in turn. Each time, a new
/// runtime recovers the run, and every journal is [audited](super::audit_trees). Whenever nothing can go on without a time
/// coming, the test skips to that time.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), greenroom::BoxError> {
/// use greenroom::{Agent, model::ScriptedModel, testing::CrashTest};
///
/// let mut test = CrashTest::new("Hello?");
/// while !test.is_done() {
///     let recovered = test.run_next(Agent::new("greeter", ScriptedModel::new().say("Hello."))).await?;
///     assert_eq!(recovered.report.text().as_deref(), Some("Hello."));
/// }
/// # Ok(()) }
/// ```
#[derive(derive_more::Debug)]
#[debug("CrashTest {{ trials: {trials}, .. }}")]
#[must_use]
pub struct CrashTest {
    input: Content,
    store: Arc<dyn Store>,
    people: People,
    downtime: Duration,
    caller: Caller,
    configure: Box<dyn Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync>,
    trials: usize,
    is_done: bool,
}

/// A run after its crash and recovery.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Recovered {
    /// How it ended.
    pub report: Report,
    /// Its whole journal.
    pub entries: Vec<Arc<Entry>>,
    /// The journals of its session and of all the instances that were written to.
    pub trees: BTreeMap<SessionId, Vec<Arc<Entry>>>,
}

impl CrashTest {
    /// A test of runs on `input`, in memory, in which every request for approval is granted.
    pub fn new(input: impl Into<Content>) -> Self {
        Self {
            input: input.into(),
            store: Arc::new(MemoryStore::new()),
            people: People::default(),
            downtime: Duration::ZERO,
            caller: Caller::default(),
            configure: Box::new(|builder| builder),
            trials: 0,
            is_done: false,
        }
    }

    /// Uses this store. Each trial is a new tenant in it.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Gives the run this caller's user, roles and data.
    pub fn caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Adds to each runtime what the agent needs, such as state and middleware.
    pub fn runtime(self, configure: impl Fn(RuntimeBuilder) -> RuntimeBuilder + Send + Sync + 'static) -> Self {
        Self { configure: Box::new(configure), ..self }
    }

    people_methods!();

    /// Lets this much time pass between each crash and its recovery. If that is beyond a deadline, the crashes before a
    /// decision or signal is stored make it lose its race, and those after make it win.
    pub fn downtime(self, downtime: Duration) -> Self {
        Self { downtime, ..self }
    }

    /// Whether every crash has been tried. The last trial is the one that ends before its crash comes.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// How many trials there have been.
    pub fn trials(&self) -> usize {
        self.trials
    }

    /// Tries the next crash. Give each trial a fresh `agent` if you count what its tools do.
    pub async fn run_next(&mut self, agent: impl Into<Agent>) -> Result<Recovered, Violation> {
        self.run_next_with(agent, []).await
    }

    /// Like [`run_next`](Self::run_next), with the other agents that `agent` writes to.
    pub async fn run_next_with(
        &mut self,
        agent: impl Into<Agent>,
        others: impl IntoIterator<Item = Agent>,
    ) -> Result<Recovered, Violation> {
        let (agents, trial) = (Vec::from_iter([agent.into()].into_iter().chain(others)), self.trials);
        self.trials += 1;
        let recovered = match tokio::time::timeout(PATIENCE, self.crash_and_recover(agents, trial)).await {
            Ok(recovered) => recovered.map_err(|error| error.to_string()),
            Err(_) => Err("the run was left asleep".to_owned()),
        };
        let (when, commit) = (if trial % 2 == 0 { "before" } else { "after" }, trial / 2 + 1);
        recovered.map_err(|problem| Violation(format!("after a crash just {when} commit {commit}: {problem}")))
    }

    async fn crash_and_recover(&mut self, agents: Vec<Agent>, moments: usize) -> Result<Recovered, BoxError> {
        let trial =
            CrashTrial { agents, session: SessionId::random(), skipped: Arc::default(), write_log: Arc::default() };
        let crashing = Arc::new(CrashingStore::new(self.store.clone(), moments, trial.write_log.clone()));
        let first = trial.runtime((self.configure)(Runtime::builder(crashing.clone())));
        let first_life = crashing.crashed.run_until_cancelled(self.run_to_end(&first, &trial)).await;
        first.shutdown().await;
        if !crashing.crashed.is_cancelled() {
            first_life.transpose()?;
            self.is_done = true;
        }

        trial.skip(self.downtime);
        let steady = CrashingStore::new(self.store.clone(), usize::MAX, trial.write_log.clone());
        let (successor, mut trees) = (trial.runtime((self.configure)(Runtime::builder(steady))), BTreeMap::new());
        let report = self.run_to_end(&successor, &trial).await?;
        for head in successor.sessions(&all()).await? {
            trees.insert(head.session.clone(), successor.session(head.session).entries().await?);
        }
        successor.shutdown().await;
        trial.write_log.check_ended(&trees)?;
        Ok(Recovered { entries: trees.get(&report.session).cloned().unwrap_or_default(), report, trees })
    }

    /// What a host program, its users and the passing of time do, each time that the program starts.
    async fn run_to_end(&self, runtime: &Runtime, trial: &CrashTrial) -> Result<Report, BoxError> {
        let (mut lead, callers) = (None, runtime.for_caller(self.caller.clone().tenant(trial.session.as_str())));
        for agent in &trial.agents {
            lead.get_or_insert(callers.spawn(agent.clone()).await?);
        }
        let session = lead.ok_or("there is no agent")?.session(&trial.session);
        let run = session.run(self.input.clone()).key("crash test").start().await?.id();
        let sent = SentSignals::default();
        loop {
            runtime.until_idle().await;
            let (heads, mut has_moved) = (runtime.sessions(&all()).await?, false);
            for head in &heads {
                has_moved |= self.people.attend(&runtime.session(&head.session), head, &sent).await?;
            }
            if !has_moved && !trial.wake(runtime).await? {
                let stuck = heads.iter().find(|head| !head.summary.status.is_finished() || head.needs_owner());
                let problem =
                    |head: &Head| format!("session {} is {}, and nothing wakes it", head.session, head.summary.status);
                return stuck.map_or(Ok(session.run_report(run).await?), |head| Err(problem(head).into()));
            }
        }
    }
}

fn all() -> Query {
    Query { limit: 10_000, ..Query::default() }
}

/// What the two lives of one trial share. The session's id names their tenant too.
struct CrashTrial {
    agents: Vec<Agent>,
    session: SessionId,
    /// How much time has been skipped, in microseconds.
    skipped: Arc<AtomicU64>,
    write_log: Arc<WriteLog>,
}

impl CrashTrial {
    fn runtime(&self, builder: RuntimeBuilder) -> Runtime {
        let skipped = self.skipped.clone();
        let clock = move || Timestamp::now() + Duration::from_micros(skipped.load(Ordering::SeqCst));
        builder
            .adopt(false)
            .grace(Duration::ZERO)
            .clock(clock)
            .inspector(self.write_log.clone())
            .build()
            .for_tenant(self.session.as_str())
    }

    fn skip(&self, time: Duration) {
        self.skipped.fetch_add((Timestamp::default() + time).0, Ordering::SeqCst);
    }

    /// Takes the work that the store offers to any process, or else skips to the next deadline. Says if there was either.
    async fn wake(&self, runtime: &Runtime) -> Result<bool, BoxError> {
        let agents: Vec<_> = self.agents.iter().map(|agent| agent.name().into()).collect();
        let is_ours = |session: &SessionId| session.tenant() == self.session.as_str();
        let mut next = runtime.store().runnable(&agents, 10_000).await?.into_iter().find(is_ours);
        if next.is_none()
            && let Some((time, session)) =
                runtime.store().due(&agents, 10_000).await?.into_iter().find(|(_, session)| is_ours(session))
        {
            self.skip(time.since(runtime.node.now()));
            next = Some(session);
        }
        let Some(session) = next else { return Ok(runtime.active_sessions() > 0) };
        runtime.node.claim(session).await??;
        Ok(true)
    }
}
