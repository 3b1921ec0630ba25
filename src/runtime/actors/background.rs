//! A node's background duties: staying alive, noticing what other nodes did, and pruning.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::runtime::shared::state::NodeState;
use crate::store::StoreError;
use crate::supervisor::{ChildName, Crash, Exit, Supervised};
use crate::{RestartPolicy, SessionId};

const POLL: Duration = Duration::from_millis(100);
/// A tree that someone here awaits, and that another node holds, is tried for on every so many polls.
const CLAIM_EVERY: u32 = 4;
const PAGE: usize = 500;
const PRUNE_EVERY: Duration = Duration::from_secs(600);

pub(crate) fn start(node: &Arc<NodeState>) {
    let (lease, retention) = (node.settings.lease, node.settings.retention);
    keep_running(node, "lease", move |node| renew_lease(node, lease));
    keep_running(node, "poll", poll_store);
    keep_running(node, "prune", move |node| prune_old(node, retention));
}

fn keep_running<F: Future<Output = ()> + Send>(
    node: &Arc<NodeState>,
    name: &'static str,
    body: impl Fn(Weak<NodeState>) -> F + Send + 'static,
) {
    let child = Loop { name, policy: node.settings.restart, node: Arc::downgrade(node), body };
    node.loops.lock().push(AbortOnDropHandle::new(node.supervisor.start(child)));
}

struct Loop<B> {
    name: &'static str,
    policy: RestartPolicy,
    node: Weak<NodeState>,
    body: B,
}

impl<F: Future<Output = ()> + Send, B: Fn(Weak<NodeState>) -> F + Send + 'static> Supervised for Loop<B> {
    fn name(&self) -> ChildName {
        ChildName::Loop(self.name)
    }

    fn policy(&self) -> RestartPolicy {
        self.policy
    }

    async fn run(&mut self, _: Option<Crash>) -> Exit {
        (self.body)(self.node.clone()).await;
        Exit::Finished
    }
}

async fn renew_lease(node: Weak<NodeState>, lease: Duration) {
    loop {
        sleep(lease / 4).await;
        let Some(node) = node.upgrade() else { return };
        if let Err(error) = node.renew().await {
            tracing::debug!("the lease was not renewed: {error}");
        }
    }
}

async fn prune_old(node: Weak<NodeState>, retention: Option<Duration>) {
    while let Some((node, age)) = node.upgrade().zip(retention) {
        if let Err(error) = node.prune(age).await {
            tracing::warn!("old sessions were not pruned: {error}");
        }
        drop(node);
        sleep(PRUNE_EVERY).await;
    }
}

async fn poll_store(node: Weak<NodeState>) {
    // An earlier life may have taken the flags and done nothing about them.
    node.upgrade().iter().for_each(|node| node.backlog.store(true, Ordering::Relaxed));
    for tick in (0..CLAIM_EVERY).cycle() {
        sleep(POLL).await;
        let Some(node) = node.upgrade() else { return };
        // A store that is ours alone changes only when we write to it.
        let backlog = node.backlog.swap(false, Ordering::Relaxed);
        let is_due = backlog || node.store.is_shared() || node.must_rescan.load(Ordering::Relaxed);
        if is_due && let Err(error) = poll(&node, backlog || tick == 0).await {
            tracing::debug!("the store was not polled: {error}");
            node.backlog.store(true, Ordering::Relaxed);
            node.must_rescan.store(true, Ordering::Relaxed);
        }
    }
}

async fn poll(node: &Arc<NodeState>, try_awaited: bool) -> Result<(), StoreError> {
    let must_rescan = node.must_rescan.swap(false, Ordering::Relaxed);
    if must_rescan || node.trees.count() > 0 {
        claim_all(node, node.store.held(node.id, !must_rescan).await?).await?;
    }

    let mut elsewhere = node.watchers.all();
    elsewhere.retain(|watchers| !watchers.is_owned());
    let mut orphans = Vec::new();
    for watchers in elsewhere.chunks(PAGE) {
        let sessions: Vec<_> = watchers.iter().map(|watchers| watchers.session().clone()).collect();
        for (watchers, head) in watchers.iter().zip(node.store.heads(&sessions).await?) {
            watchers.note_polled(head.as_ref().map(|head| (head.position, head.unread)));
            let ours =
                head.filter(|head| head.has_work() && (head.unread > 0 || node.registry.knows(&head.summary.agent)));
            orphans.extend(ours.filter(|_| try_awaited && watchers.is_awaited()).map(|head| head.session));
        }
    }
    let room = node.room();
    let mut left_some = orphans.len() > room;
    orphans.truncate(room);
    claim_all(node, orphans).await?;

    let agents = node.registry.names();
    while node.settings.adopt && !agents.is_empty() && !node.lease_expiring() {
        let wanted = node.room().min(PAGE);
        let mut found = if wanted == 0 { Vec::new() } else { node.store.runnable(&agents, wanted).await? };
        // New input may have taken some of the room meanwhile.
        let room = node.room().min(wanted);
        let may_be_more = found.len() >= room;
        found.truncate(room);
        let won = claim_all(node, found).await?;
        if won < PAGE {
            left_some |= may_be_more;
            break;
        }
    }
    node.backlog.fetch_or(left_some, Ordering::Relaxed);
    Ok(())
}

/// Claims these trees in one batch, and says how many this node now holds.
async fn claim_all(node: &Arc<NodeState>, sessions: Vec<SessionId>) -> Result<usize, StoreError> {
    let answers = join_all(sessions.into_iter().map(|session| node.claim(session))).await;
    answers.into_iter().map(|answer| Ok(usize::from(answer?.is_ok_and(|receipt| receipt.lease.is_some())))).sum()
}
