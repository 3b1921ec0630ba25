//! The calm after the faults, in which all work must end or be rightly parked. Nothing here wakes a tree but what a
//! person could do, so a lost wake-up shows.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;

use super::cluster::EPOCH;
use super::faults::FaultKind;
use super::world::{World, everything};
use crate::journal::{Event, OpenAsk};
use crate::store::{Head, Store, UsageQuery};
use crate::testing::write_log::Trees;
use crate::{BoxError, Error, Runtime, SessionId, Status, Timestamp, Usage};

const TICK: Duration = Duration::from_millis(100);
/// How long work may lie in the store with no node taking it up.
const PATIENCE: Duration = Duration::from_secs(30);
/// The same, where a node's own actors are at work, or a lone node's clock has jumped.
const LONG_PATIENCE: Duration = Duration::from_secs(2 * 3600);
/// Agents that remind themselves never run out of deadlines, and are cancelled after this many.
const MOST_ROUNDS: usize = 300;
const MOST_COMMITS: u64 = 100_000;

impl World<'_> {
    /// Ends the faults, sees all work through, and checks what has come of it.
    pub(super) fn end(&mut self) -> Result<Trees, BoxError> {
        let has_jumped = self.clear_faults();
        self.run_to_rest(has_jumped)?;
        for head in self.heads()?.iter().filter(|head| !head.summary.status.is_finished()) {
            self.check_parked(head).map_err(|problem| self.record_failure(&head.session, problem))?;
        }
        for _ in 0..MOST_ROUNDS {
            // A client that the faults have held up may yet bring more work.
            self.wait_until(PATIENCE, |world| Ok(world.has_no_clients() || !world.unfinished()?.is_empty()))?
                .then_some(())
                .ok_or("every run has ended, and a client is still waiting")?;
            let left = self.unfinished()?;
            if left.is_empty() {
                break;
            }
            self.remove_schedules()?;
            self.for_each(left, async |runtime, head| runtime.session(&head.session).cancel().await.map(|()| true))?;
            self.settle(has_jumped)?;
        }
        self.check_usage()?;
        let read = |head: Head| {
            Ok((head.session.clone(), self.cluster.ask(async |store| store.read(&head.session, 0, usize::MAX).await)?))
        };
        let trees = self.heads()?.into_iter().map(read).collect::<Result<_, BoxError>>()?;
        self.cluster.write_log.check_ended(&trees)?;
        Ok(trees)
    }

    fn has_no_clients(&self) -> bool {
        self.nodes.iter().flat_map(|node| &node.process).all(|process| process.tasks.is_empty())
    }

    fn unfinished(&self) -> Result<Vec<Head>, BoxError> {
        let mut heads = self.heads()?;
        heads
            .retain(|head| !head.summary.status.is_finished() || head.summary.due_at().is_some() || head.needs_owner());
        Ok(heads)
    }

    /// Says whether a clock has jumped.
    fn clear_faults(&mut self) -> bool {
        let mut state = self.cluster.state.lock();
        let has_jumped = state.lasting.keys().any(|(fault, _)| *fault == FaultKind::ClockJump);
        state.rates.clear();
        state.lasting.clear();
        drop(state);
        self.skip(Duration::ZERO);
        self.deploy_everywhere(0);
        has_jumped
    }

    /// Sets every clock this far ahead of the furthest that any has been.
    fn skip(&self, time: Duration) {
        let mut state = self.cluster.state.lock();
        state.greatest_lead += time;
        let lead = i64::try_from(state.greatest_lead.as_micros()).unwrap_or(i64::MAX);
        self.nodes.iter().for_each(|node| node.lead.store(lead, Ordering::Relaxed));
    }

    fn deploy_everywhere(&mut self, version: usize) {
        for node in self.nodes.iter_mut().filter(|node| node.version != version) {
            node.version = version;
            node.process.iter_mut().for_each(|process| process.deploy(&*self.workload.versions[version]));
        }
    }

    fn now(&self) -> Timestamp {
        let state = self.cluster.state.lock();
        EPOCH + state.elapsed + state.greatest_lead
    }

    fn heads(&self) -> Result<Vec<Head>, BoxError> {
        Ok(self.cluster.ask(async |store| store.list(&everything()).await)?)
    }

    fn record_failure(&self, session: &SessionId, problem: String) -> BoxError {
        self.cluster.write_log.0.lock().fail(Some(session), problem.clone());
        problem.into()
    }

    /// Lets people act, tries stopped runs on each version of the code, and lets deadlines come, while any of that helps.
    fn run_to_rest(&mut self, has_jumped: bool) -> Result<(), BoxError> {
        let mut versions = (1..self.workload.versions.len()).chain([0]).cycle();
        for _ in 0..MOST_ROUNDS {
            self.remove_schedules()?;
            let heads = self.settle(has_jumped)?;
            let (people, sent) = (self.people.clone(), self.sent.clone());
            let next_wake = heads.iter().filter_map(|head| head.summary.due_at()).min();
            let is_blocked =
                heads.iter().any(|head| head.summary.problem.is_some() && head.summary.status == Status::Waiting);
            let attend = move |runtime: Runtime, head: Head| {
                let (people, sent) = (people.clone(), sent.clone());
                async move { people.attend(&runtime.session(&head.session), &head, &sent).await }
            };
            if self.for_each(heads, attend)? {
                continue;
            }
            match (versions.next().filter(|_| is_blocked), next_wake) {
                (Some(version), _) => {
                    self.deploy_everywhere(version);
                    (0..20).try_for_each(|_| self.tick(TICK))?;
                }
                // Nodes that poll make time slow to simulate, so their clocks skip.
                (None, Some(time)) if self.cluster.is_shared() => self.skip(time.since(self.now())),
                (None, Some(time)) => {
                    self.tick(Duration::from_millis(time.since(self.now()).as_millis() as u64) + TICK)?
                }
                (None, None) => break,
            }
        }
        self.deploy_everywhere(0);
        self.settle(has_jumped).map(drop)
    }

    fn remove_schedules(&mut self) -> Result<(), BoxError> {
        let scheduled = self.heads()?.into_iter().filter(|head| !head.summary.schedules.is_empty()).collect();
        let remove = async |runtime: Runtime, head: Head| {
            for state in &head.summary.schedules {
                runtime.session(&head.session).unschedule(&state.schedule.name).await?;
            }
            Ok(true)
        };
        self.for_each(scheduled, remove).map(drop)
    }

    /// Does something to each of these sessions from one node, and says whether any of it returned `true`.
    fn for_each<F>(&mut self, heads: Vec<Head>, act: impl Fn(Runtime, Head) -> F) -> Result<bool, BoxError>
    where
        F: Future<Output = Result<bool, Error>> + Send + 'static,
    {
        self.wait_until(PATIENCE, |world| Ok(world.any_serving().is_some()))?;
        let (process, (sender, mut answer)) = (self.any_serving().ok_or("no node has come back")?, oneshot::channel());
        let acts = futures::future::join_all(heads.into_iter().map(|head| act(process.runtime.clone(), head)));
        process.spawn(async move { drop(sender.send(acts.await)) });
        let mut answers = None;
        self.wait_until(PATIENCE, |_| Ok(answer.try_recv().map(|given| answers = Some(given)).is_ok()))?;
        let has_acted = |answer| match answer {
            // A client that is still at work may have deleted the session meanwhile.
            Err(Error::UnknownSession(_)) => Ok(false),
            // The last faults may not have worn off, so it is tried again.
            Err(Error::Store(_)) => Ok(true),
            answer => answer,
        };
        let answers = answers.ok_or("a request was never answered")?.into_iter().map(has_acted);
        Ok(answers.collect::<Result<Vec<_>, _>>()?.contains(&true))
    }

    fn wait_until(
        &mut self,
        patience: Duration,
        mut is_done: impl FnMut(&mut Self) -> Result<bool, BoxError>,
    ) -> Result<bool, BoxError> {
        let end = self.elapsed() + patience;
        while !is_done(self)? {
            if self.elapsed() >= end {
                return Ok(false);
            }
            self.tick(TICK)?;
        }
        Ok(true)
    }

    /// Waits until no tree has work or is overdue, for as long as commits keep coming.
    fn settle(&mut self, has_jumped: bool) -> Result<Vec<Head>, BoxError> {
        let (mut commits, mut since) = (0, self.elapsed());
        loop {
            self.tick(TICK)?;
            let (heads, now, state) = (self.heads()?, self.now(), self.cluster.state.lock());
            let (is_landing, count) = (!state.late_writes.is_empty(), state.commits);
            drop(state);
            let is_active = self.runtimes().any(|runtime| runtime.active_sessions() > 0);
            let is_whole =
                self.nodes.iter().all(|node| node.process.as_ref().is_some_and(|process| process.is_serving()));
            let unfinished =
                heads.iter().find(|head| head.needs_owner() || head.summary.due_at().is_some_and(|time| time <= now));
            if unfinished.is_none() && !is_active && is_whole && !is_landing {
                return Ok(heads);
            }
            if std::mem::replace(&mut commits, count) != count {
                since = self.elapsed();
            }
            let patience =
                if is_active || (has_jumped && !self.cluster.is_shared()) { LONG_PATIENCE } else { PATIENCE };
            let problem = match unfinished {
                _ if count > MOST_COMMITS => "the work never ends",
                _ if self.elapsed() - since < patience => continue,
                Some(_) => "it has work or is overdue, and nothing wakes it",
                None => "an actor or a node never came to rest",
            };
            return Err(
                unfinished.map_or(problem.into(), |head| self.record_failure(&head.session, problem.to_owned()))
            );
        }
    }

    /// Whether something can still end the wait of a session that is parked.
    fn check_parked(&self, head: &Head) -> Result<(), String> {
        let (summary, records) = (&head.summary, self.cluster.write_log.0.lock());
        if let Some(problem) = summary.problem.as_ref().filter(|_| summary.due_at().is_none()) {
            return Err(format!("no version of the code carries its run on: {problem}"));
        }
        let will_answer = |OpenAsk { session: other, run }: &OpenAsk| {
            let events = records
                .trees
                .get(&other.in_tenant(head.session.tenant()))
                .map(|log| log.entries.iter().map(|entry| &entry.event));
            events.is_some_and(|mut events| {
                events.clone().any(|event| matches!(event, Event::RunQueued { request } | Event::RunStarted { request, .. } if request.run == *run))
                    && !events.any(|event| matches!(event, Event::RunFinished { run: ended, continued_as: None, .. } | Event::RunWithdrawn { run: ended } if ended == run))
            })
        };
        let can_wake = summary.wake_at.is_some()
            || (summary.status.is_finished() && summary.notify_at.is_some())
            || !summary.pending.is_empty()
            || !summary.signals.is_empty()
            || summary.asking.iter().any(will_answer);
        if can_wake { Ok(()) } else { Err(format!("it is {}, and nothing can wake it", summary.status)) }
    }

    /// Whether the store's ledger has each recorded request once, in its own tenant, those of deleted sessions included.
    fn check_usage(&self) -> Result<(), BoxError> {
        let records = self.cluster.write_log.0.lock();
        let logs = || records.trees.iter().chain(records.deleted.iter().map(|(session, log)| (session, log)));
        for tenant in logs().map(|(session, _)| session.tenant()).collect::<std::collections::BTreeSet<_>>() {
            let entries = logs().filter(|(session, _)| session.tenant() == tenant).flat_map(|(_, log)| &log.entries);
            let mut recorded = Usage::default();
            entries.filter_map(|entry| entry.event.record()).for_each(|record| recorded += record.usage());
            let query = UsageQuery { tenant: Some(tenant.into()), ..UsageQuery::default() };
            let counted =
                self.cluster.ask(async |store| store.usage(&query).await)?.into_values().next().unwrap_or_default();
            if (Usage { tool_calls: 0, ..counted }) != recorded {
                return Err(
                    format!("the tenant {tenant:?} has used {recorded:?}, and the store counts {counted:?}").into()
                );
            }
        }
        Ok(())
    }
}
