//! The runtime that a host holds.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{AgentHandle, Session};
use crate::agent::Team;
use crate::runtime::node::Node;
use crate::store::{Head, Query, Store, Write};
use crate::tool::Host;
use crate::{Agent, BoxError, Error, SessionId};

/// Runs agents on a store. It is cheap to clone, and lives while any handle or active run does.
///
/// Its actors start on the Tokio runtime from which it is first used.
#[derive(Clone, derive_more::Debug)]
#[debug("Runtime {{ agents: {:?}, .. }}", node.registry.names())]
pub struct Runtime {
    pub(crate) node: Node,
}

impl Runtime {
    /// Checks `agent` and its workers, and makes it known by its name, in place of any agent that had that name.
    ///
    /// Its unfinished runs in the store carry on from here, unless [`adopt`](super::RuntimeBuilder::adopt) is off.
    pub async fn spawn(&self, agent: impl Into<Agent>) -> Result<AgentHandle, Error> {
        let team = Team::assemble(&agent.into())?;
        self.node.start().await?;
        self.node.registry.add(team.clone());
        self.node.backlog.store(true, Ordering::Relaxed);
        Ok(AgentHandle { node: self.node.clone(), team })
    }

    /// The spawned agent of that name.
    pub fn agent(&self, name: &str) -> Option<AgentHandle> {
        self.node.registry.team(name).map(|team| AgentHandle { node: self.node.clone(), team })
    }

    /// Every spawned agent, by name.
    pub fn agents(&self) -> Vec<AgentHandle> {
        self.node.registry.teams().into_iter().map(|team| AgentHandle { node: self.node.clone(), team }).collect()
    }

    /// A stored session, whichever agent it belongs to.
    pub fn session(&self, id: impl Into<SessionId>) -> Session {
        Session { node: self.node.clone(), id: id.into(), team: None }
    }

    /// Stored sessions, the newest first. This reads an index, not their journals.
    pub async fn sessions(&self, query: &Query) -> Result<Vec<Head>, Error> {
        Ok(self.node.store.list(query).await?)
    }

    /// Deletes finished sessions that have not changed for `age`, and says how many.
    pub async fn prune(&self, age: Duration) -> Result<usize, Error> {
        self.node.start().await?;
        Ok(self.node.prune(age).await?)
    }

    /// A value that every process on the store sees.
    pub async fn setting(&self, key: &str) -> Result<Option<String>, Error> {
        Ok(self.node.store.setting(key).await?)
    }

    /// Sets or removes such a value.
    pub async fn set_setting(&self, key: impl Into<String>, value: Option<String>) -> Result<(), Error> {
        self.node.write(Write::Set { key: key.into(), value }).await.map(drop)
    }

    /// The store.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.node.store
    }

    /// How many trees hold an actor in this process. Idle and waiting ones hold none.
    pub fn active_sessions(&self) -> usize {
        self.node.trees.count()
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
}
