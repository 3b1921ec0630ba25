//! The runtime that a host holds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;

use super::{AgentHandle, AgentSummary, Session};
use crate::agent::Team;
use crate::runtime::node::{Node, narrower};
use crate::runtime::protocol::{TreeMessage, send};
use crate::runtime::shared::contexts::setting_key;
use crate::runtime::shared::retention::{cut_journals, prune, purge};
use crate::store::{Head, NodeId, Query, Store, StoreError, UsageBy, UsageKey, UsageQuery, Write};
use crate::tool::Host;
use crate::view::{SessionSummary, UsageRow};
use crate::{Agent, BoxError, Caller, Error, NodeInfo, RunContext, RuntimeEvent, RuntimeEvents, SessionId, Usage};

/// Runs agents, and saves everything that they do in a [store](crate::store).
///
/// Make one with [`new`](Self::new) or [`builder`](Self::builder), and [`spawn`](Self::spawn) your agents on it. Runs that
/// an earlier process left unfinished in the store then continue by themselves.
///
/// ```
/// use greenroom::{Agent, Runtime, model::ScriptedModel, store::MemoryStore};
///
/// # #[tokio::main] async fn main() -> Result<(), greenroom::BoxError> {
/// let runtime = Runtime::new(MemoryStore::new());
/// let support = runtime.spawn(Agent::new("support", ScriptedModel::new().say("On its way."))).await?;
///
/// let report = support.session("ticket-17").run("Where is my order?").await?;
/// assert_eq!(report.output, "On its way.");
/// runtime.shutdown().await;
/// # Ok(()) }
/// ```
///
/// To serve several customers or people, take a handle [`for_tenant`](Self::for_tenant), [`for_user`](Self::for_user) or
/// [`for_caller`](Self::for_caller). Such a handle reaches only their sessions.
///
/// A runtime is cheap to clone, and lives as long as any handle or active run does. Its tasks start on the Tokio runtime
/// from which it is first used.
#[derive(Clone, derive_more::Debug)]
#[debug("Runtime {{ agents: {:?}, .. }}", node.registry.names())]
pub struct Runtime {
    pub(crate) node: Node,
}

impl Runtime {
    /// Registers an agent or a workflow under its name, and returns a handle on it. This fails if its definition has a
    /// mistake, or if another agent already has that name.
    ///
    /// Its unfinished runs in the store now continue, unless [`adopt`](super::RuntimeBuilder::adopt) is off.
    pub async fn spawn(&self, agent: impl Into<Agent>) -> Result<AgentHandle, Error> {
        let team = self.assemble(agent.into())?;
        self.node.start().await?;
        match self.node.registry.add(team.clone()) {
            Some(known) if !Arc::ptr_eq(&known.lead().0, &team.lead().0) => {
                return Err(Error::AlreadySpawned(team.lead().name().to_owned()));
            }
            Some(_) => {}
            None => self.announce().await,
        }
        Ok(AgentHandle { node: self.node.clone(), team })
    }

    /// Like [`spawn`](Self::spawn), but takes the place of any agent of that name, for all its handles. A run that is
    /// under way keeps the old definition until it parks or ends.
    pub async fn replace(&self, agent: impl Into<Agent>) -> Result<AgentHandle, Error> {
        let team = self.assemble(agent.into())?;
        self.node.start().await?;
        self.node.registry.replace(team.clone());
        self.announce().await;
        Ok(AgentHandle { node: self.node.clone(), team })
    }

    /// Stops running the agent of this name here, and says whether there was one. Its started writes finish, and its
    /// runs then wait in the store for a process that has the agent.
    pub async fn despawn(&self, name: &str) -> bool {
        let was_known = self.node.registry.remove(name);
        if was_known {
            self.node.trees.all().iter().for_each(|tree| send(tree, TreeMessage::Wake));
            self.announce().await;
        }
        was_known
    }

    pub(super) fn assemble(&self, agent: Agent) -> Result<Arc<Team>, Error> {
        let team = Team::assemble(&agent)?;
        team.check_state(&self.node.settings.state)?;
        Ok(team)
    }

    /// Acts on a change in the agents that this node has.
    async fn announce(&self) {
        self.node.must_recheck.store(true, Ordering::Relaxed);
        self.node.backlog.ring();
        self.node.timers.ring();
        if self.node.store.is_shared() && !self.node.draining.is_cancelled() {
            // If this fails, the next renewal says the same.
            let _ = self.node.renew().await;
        }
    }

    /// A handle on the same runtime that reaches only one tenant, such as one customer of yours.
    ///
    /// Each tenant has its own session ids, instances and schedules. A runtime without this works for the default tenant,
    /// whose name is empty.
    #[must_use]
    pub fn for_tenant(&self, tenant: impl Into<Arc<str>>) -> Self {
        Self { node: self.node.narrowed(|reach| reach.caller.tenant = tenant.into()) }
    }

    /// A handle on the same runtime that reaches only one user's sessions, within its tenant. The sessions that it creates
    /// belong to that user for good, and it treats all others as unknown.
    #[must_use]
    pub fn for_user(&self, user: impl Into<Arc<str>>) -> Self {
        let user = Some(user.into());
        Self { node: self.node.narrowed(|reach| (reach.owner, reach.caller.user) = (user.clone(), user)) }
    }

    /// A handle on the same runtime for the caller's [tenant](Self::for_tenant) and [user](Self::for_user). The runs and
    /// schedules that it starts have the caller's roles and data.
    #[must_use]
    pub fn for_caller(&self, caller: Caller) -> Self {
        Self { node: self.node.narrowed(|reach| (reach.owner, reach.caller) = (caller.user.clone(), caller)) }
    }

    /// A context for work outside any run, on behalf of this handle's tenant and user. See [`RunContext::scope`].
    pub fn context(&self) -> RunContext {
        self.node.context_for(self.node.caller().cloned().unwrap_or_default())
    }

    /// The same tenant, for no caller and with every user's sessions.
    #[cfg(feature = "server")]
    pub(crate) fn whole_tenant(&self) -> Self {
        self.for_caller(Caller::default().tenant(self.node.tenant().cloned().unwrap_or_default()))
    }

    /// The same caller, among the sessions of `owner`.
    #[cfg(feature = "server")]
    pub(crate) fn reaching(&self, owner: Option<Arc<str>>) -> Self {
        Self { node: self.node.narrowed(|reach| reach.owner = owner) }
    }

    /// The spawned agent of that name.
    pub fn agent(&self, name: &str) -> Option<AgentHandle> {
        self.node.registry.team(name).map(|team| AgentHandle { node: self.node.clone(), team })
    }

    /// Every spawned agent, by name.
    pub fn agents(&self) -> Vec<AgentHandle> {
        self.node.registry.teams().into_iter().map(|team| AgentHandle { node: self.node.clone(), team }).collect()
    }

    /// The [summary](AgentHandle::summary) of an agent that need not be spawned.
    pub async fn agent_summary(&self, agent: impl Into<Agent>, most_instances: usize) -> Result<AgentSummary, Error> {
        AgentHandle { node: self.node.clone(), team: Team::assemble(&agent.into())? }.summary(most_instances).await
    }

    /// A stored session, whichever agent it belongs to.
    pub fn session(&self, id: impl Into<SessionId>) -> Session {
        Session { node: self.node.clone(), id: self.node.session_id(id.into()), agent: None }
    }

    /// Stored sessions, the newest first. This reads an index, not their journals.
    pub async fn sessions(&self, query: &Query) -> Result<Vec<Head>, Error> {
        self.node.sessions(query).await
    }

    /// Turns the result of [`sessions`](Self::sessions) into rows for a listing. If no live process has the agent of an
    /// unfinished session, its row gives that as its problem.
    pub async fn session_summaries(&self, heads: Vec<Head>) -> Result<Vec<SessionSummary>, Error> {
        let (mut summaries, mut missing) =
            (Vec::from_iter(heads.into_iter().map(SessionSummary::from)), BTreeMap::new());
        for summary in summaries.iter_mut().filter(|it| !it.status.is_finished() && it.problem.is_none()) {
            if !missing.contains_key(&summary.agent) {
                let problem = self.session(&summary.session).missing_agent(&summary.agent).await?;
                missing.insert(summary.agent.clone(), problem);
            }
            summary.problem = missing.get(&summary.agent).cloned().flatten();
        }
        Ok(summaries)
    }

    /// What has been used, from a ledger that outlives sessions.
    pub async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, Error> {
        let Some((tenant, user)) =
            narrower(self.node.tenant(), &query.tenant).zip(narrower(self.node.owner(), &query.user))
        else {
            return Ok(BTreeMap::new());
        };
        Ok(self.node.store.usage(&UsageQuery { tenant, user, ..query.clone() }).await?)
    }

    /// The same usage as a table, with one row for each tenant, user, agent, model, day or hour. If `query` is
    /// by day or hour, each of those is kept apart too.
    pub async fn usage_by(&self, by: UsageBy, query: UsageQuery) -> Result<Vec<UsageRow>, Error> {
        // Users of two tenants may have one name.
        let mut groups = if by == UsageBy::User { vec![UsageBy::Tenant, by] } else { vec![by] };
        groups.extend(query.by.iter().filter(|period| matches!(period, UsageBy::Day | UsageBy::Hour)));
        let sums = self.usage(&UsageQuery { by: groups, ..query }).await?;
        Ok(sums.into_iter().map(|(group, usage)| UsageRow::new(by, group, usage)).collect())
    }

    /// The live runtimes on this store, this one included.
    pub async fn nodes(&self) -> Result<BTreeMap<NodeId, NodeInfo>, Error> {
        Ok(self.node.nodes().await?)
    }

    /// What happens to this runtime's actors from now on. A slow reader misses events, and is told so.
    ///
    /// A handle that is held to a tenant or a user hears only of the sessions that it can reach.
    pub fn events(&self) -> RuntimeEvents {
        let events = self.node.supervisor.events.subscribe().take_until(self.node.stopped.clone().cancelled_owned());
        if self.node.tenant().is_none() {
            return RuntimeEvents(events.boxed());
        }
        let runtime = self.clone();
        RuntimeEvents(events.filter_map(move |event| runtime.clone().if_in_reach(event)).boxed())
    }

    async fn if_in_reach(self, event: RuntimeEvent) -> Option<RuntimeEvent> {
        let is_in_reach = match event.session() {
            None => matches!(event, RuntimeEvent::Missed { .. }),
            Some(session) if self.node.session_id(session.clone()) != *session => false,
            Some(session) => self.node.owner().is_none() || self.session(session).head().await.is_ok(),
        };
        is_in_reach.then_some(event)
    }

    /// Deletes finished sessions that have not changed for `age`, and says how many. Instances are left alone.
    pub async fn prune(&self, age: Duration) -> Result<usize, Error> {
        self.node.start().await?;
        let query = self.node.confined(&Query { instances: Some(false), ..Query::default() }).unwrap_or_default();
        Ok(prune(&self.node, query, age).await?)
    }

    /// Removes the start of each long journal, as far as it is older than `age`, and says how many it cut. Sessions go
    /// on as before, with their histories. The reports, traces and idempotency keys of the runs that were cut are gone.
    pub async fn cut_journals(&self, age: Duration) -> Result<usize, Error> {
        self.node.start().await?;
        Ok(cut_journals(&self.node, self.node.confined(&Query::default()).unwrap_or_default(), age).await?)
    }

    /// Succeeds only once the store has dropped what was left of everything deleted so far. A SQLite store's files then
    /// hold none of its words. Deleting, pruning and cutting do this themselves, unless the disk is too full.
    pub async fn purge(&self) -> Result<(), Error> {
        Ok(purge(&self.node).await?)
    }

    /// Says why this runtime cannot take input and carry it on now, if it cannot. It is cheap enough for any probe.
    pub async fn health(&self) -> Result<(), Error> {
        if self.node.draining.is_cancelled() {
            return Err(Error::ShutDown);
        }
        self.node.health.check(&*self.node.store).await?;
        if self.node.trees.count() > 0 && self.node.lease_expiring() {
            return Err(StoreError::Unavailable("this process has not been able to renew its lease".to_owned()).into());
        }
        Ok(())
    }

    /// Reads a named value from the store. Every process on the store sees the same values, and each tenant has its own.
    pub async fn setting(&self, key: &str) -> Result<Option<String>, Error> {
        Ok(self.node.store.setting(&self.setting_key(key)).await?)
    }

    /// Stores a value for [`setting`](Self::setting) to read, or removes it if `value` is `None`.
    pub async fn set_setting(&self, key: impl Into<String>, value: Option<String>) -> Result<(), Error> {
        self.node.write(Write::Set { key: self.setting_key(&key.into()), value }).await.map(drop)
    }

    fn setting_key(&self, key: &str) -> String {
        setting_key(self.node.tenant().map_or("", |tenant| tenant), key)
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.node.store
    }

    /// How many sessions this process is working on, not counting their workers. Idle and parked sessions do not count.
    pub fn active_sessions(&self) -> usize {
        self.node.trees.count()
    }

    /// Waits until this process has no [active sessions](Self::active_sessions), because each run has ended or parked.
    pub async fn until_idle(&self) {
        self.node.trees.until_empty().await;
    }

    /// Starts nothing new, gives started writes their [grace](super::RuntimeBuilder::grace), and hands every unfinished run
    /// back to the store, from where this or another process can carry it on.
    pub async fn shutdown(&self) {
        self.node.shutdown().await;
    }
}

/// Lets a host ask a toolset what it would offer on this runtime's store, such as which skills are active.
#[async_trait::async_trait]
impl Host for Runtime {
    async fn setting(&self, key: &str) -> Result<Option<String>, BoxError> {
        Ok(Runtime::setting(self, key).await?)
    }

    fn run(&self) -> RunContext {
        self.context()
    }
}
