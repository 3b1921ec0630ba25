//! Crashing a run at every commit.

use std::sync::Arc;
use std::time::Duration;

use super::crashing_store::CrashingStore;
use super::{Violation, audit};
use crate::journal::Entry;
use crate::store::{MemoryStore, Store};
use crate::{Agent, Content, Error, Pending, Report, Runtime, SessionId, Status};

/// A run that has not ended by then has been left asleep.
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs an agent again and again, crashing it just before and just after each commit in turn. Each time, a new
/// runtime recovers the run, and its journal is [audited](audit).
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
    approves: Box<dyn Fn(&Pending) -> bool + Send + Sync>,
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
}

impl CrashTest {
    /// A test of runs on `input`, in memory, in which every request for approval is granted.
    pub fn new(input: impl Into<Content>) -> Self {
        Self {
            input: input.into(),
            store: Arc::new(MemoryStore::new()),
            approves: Box::new(|_| true),
            trials: 0,
            is_done: false,
        }
    }

    /// Uses this store. Each trial is a new session in it.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Decides requests for approval: `true` approves and `false` denies.
    pub fn approve_if(self, approves: impl Fn(&Pending) -> bool + Send + Sync + 'static) -> Self {
        Self { approves: Box::new(approves), ..self }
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
        let (agent, trial) = (agent.into(), self.trials);
        self.trials += 1;
        let recovered = match tokio::time::timeout(PATIENCE, self.crash_and_recover(agent, trial)).await {
            Ok(recovered) => recovered.map_err(|error| error.to_string()),
            Err(_) => Err("the run was left asleep".to_owned()),
        };
        let audited = recovered.and_then(|run| audit(&run.entries).map(|()| run).map_err(|violation| violation.0));
        let (when, commit) = (if trial % 2 == 0 { "before" } else { "after" }, trial / 2 + 1);
        audited.map_err(|problem| Violation(format!("after a crash just {when} commit {commit}: {problem}")))
    }

    async fn crash_and_recover(&mut self, agent: Agent, trial: usize) -> Result<Recovered, crate::BoxError> {
        let session = SessionId::random();
        let crashing = Arc::new(CrashingStore::new(self.store.clone(), trial));
        let first = Runtime::builder(crashing.clone()).adopt(false).grace(Duration::ZERO).build();
        let first_life = crashing.crashed.run_until_cancelled(self.live(&first, &agent, &session)).await;
        first.shutdown().await;
        if !crashing.crashed.is_cancelled() {
            first_life.transpose()?;
            self.is_done = true;
        }

        let successor = Runtime::builder(self.store.clone()).adopt(false).build();
        if successor.session(&session).head().await.is_ok_and(|head| head.has_work())
            && !self.store.runnable(&[agent.name().into()], 1000).await?.contains(&session)
        {
            return Err("the store does not offer the unfinished run to another process".into());
        }
        let report = self.live(&successor, &agent, &session).await?;
        let entries = successor.session(&session).entries().await?;
        successor.shutdown().await;
        Ok(Recovered { report, entries })
    }

    /// What a host program does each time that it starts.
    async fn live(&self, runtime: &Runtime, agent: &Agent, session: &SessionId) -> Result<Report, Error> {
        let session = runtime.spawn(agent.clone()).await?.session(session);
        let run = session.run(self.input.clone()).key("crash test").start().await?;
        loop {
            let report = run.settled().await?;
            if report.status != Status::Waiting {
                return Ok(report);
            }
            for pending in &report.pending {
                let call = pending.call;
                let decided =
                    if (self.approves)(pending) { session.approve(call).await } else { session.deny(call, "").await };
                // An earlier decision may have ended the run that this call belonged to.
                decided.or_else(|error| if matches!(error, Error::NotPending(_)) { Ok(()) } else { Err(error) })?;
            }
        }
    }
}
