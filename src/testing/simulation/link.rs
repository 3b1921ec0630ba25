//! One node's way to the store, on which requests and answers are delayed and lost.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use rand::RngExt;
use tokio::time::sleep;

use super::cluster::Cluster;
use super::faults::FaultKind;
use crate::journal::Entry;
use crate::store::{Head, LabelKey, NodeId, Query, Receipt, Refusal, Store, StoreError, UsageKey, UsageQuery, Write};
use crate::{SessionId, Timestamp, Usage};

pub(super) struct Link {
    pub(super) cluster: Arc<Cluster>,
    pub(super) node: usize,
    /// The name under which the node's runtime has made itself known.
    pub(super) id: Arc<OnceLock<NodeId>>,
}

fn unavailable<T>() -> Result<T, StoreError> {
    Err(StoreError::Unavailable("a simulated fault".to_owned()))
}

impl Link {
    fn injects(&self, fault: FaultKind) -> bool {
        self.cluster.state.lock().injects(fault, 1.0, Some(self.node))
    }

    /// One way of a round trip.
    async fn delay(&self) -> Result<(), StoreError> {
        let most = if self.injects(FaultKind::SlowStore) { 5000 } else { 8 };
        let delay = self.cluster.state.lock().some_time(most);
        if !delay.is_zero() {
            sleep(delay).await;
        }
        if !self.cluster.state.lock().lasts(FaultKind::Partition, Some(self.node)) {
            return Ok(());
        }
        sleep(Duration::from_millis(500)).await;
        unavailable()
    }

    async fn ask<T>(&self, question: impl FnOnce(&Cluster) -> Result<T, StoreError>) -> Result<T, StoreError> {
        self.delay().await?;
        let answer = if self.injects(FaultKind::ReadFails) { unavailable() } else { question(&self.cluster) };
        self.delay().await.and(answer)
    }
}

/// Passes a question on to the store, through the link's faults.
macro_rules! ask {
    ($link:ident.$method:ident($($argument:expr),*)) => {
        $link.ask(|cluster| cluster.ask(async |store| store.$method($($argument),*).await)).await
    };
}

#[async_trait]
impl Store for Link {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        self.delay().await?;
        if self.cluster.state.lock().lasts(FaultKind::FullStore, None) {
            return Err(StoreError::Full("a simulated fault".to_owned()));
        }
        self.cluster.may_panic(FaultKind::StorePanics, self.node);
        if self.injects(FaultKind::WriteFails) {
            return unavailable();
        }
        if self.injects(FaultKind::WriteLandsLate) {
            let mut state = self.cluster.state.lock();
            let time = state.elapsed + state.some_time(4000);
            state.late_writes.push((time, node, batch));
            return unavailable();
        }
        let answers = self.cluster.write(node, &batch);
        self.cluster.may_panic(FaultKind::StorePanics, self.node);
        self.delay().await?;
        if self.injects(FaultKind::AnswerLost) { unavailable() } else { answers }
    }

    fn write_now(&self, node: NodeId, write: &Write) -> Option<Result<Receipt, Refusal>> {
        let is_quick = !self.is_shared() && self.cluster.state.lock().random.random_bool(0.3);
        is_quick.then(|| self.cluster.write(node, &[write.clone()].into()).ok()?.pop()).flatten()
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        // A store may end a page wherever it likes.
        let limit = limit.min(self.cluster.state.lock().random.random_range(1..200));
        ask!(self.read(session, after, limit))
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        ask!(self.heads(sessions))
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        ask!(self.list(query))
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        ask!(self.runnable(agents, limit))
    }

    async fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        ask!(self.due(agents, limit))
    }

    async fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        ask!(self.labelled(key, after, limit))
    }

    async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        ask!(self.usage(query))
    }

    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        ask!(self.held(node, only_unread))
    }

    async fn renew(&self, node: NodeId, lease: Duration, about: &str) -> Result<(), StoreError> {
        self.id.get_or_init(|| node);
        ask!(self.renew(node, lease, about))
    }

    async fn nodes(&self) -> Result<BTreeMap<NodeId, String>, StoreError> {
        ask!(self.nodes())
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        ask!(self.leave(node))
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        ask!(self.setting(key))
    }

    fn is_shared(&self) -> bool {
        self.cluster.is_shared()
    }
}
