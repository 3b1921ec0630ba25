//! A node's background duties: staying alive, noticing what other nodes did, waking trees that are due, pruning and purging.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::runtime::shared::retention::{cut_journals, prune};
use crate::runtime::shared::settings::RuntimeSettings;
use crate::runtime::shared::state::NodeState;
use crate::store::Query;
use crate::supervisor::{ChildName, Crash, Exit, Supervised};
use crate::{RestartPolicy, Timestamp};

const PRUNE_EVERY: Duration = Duration::from_secs(600);
const FIRST_RESCAN: Duration = Duration::from_secs(1);
const LAST_RESCAN: Duration = Duration::from_secs(1200);
const PURGE_RETRY: Duration = Duration::from_secs(10);

pub(crate) fn start(node: &Arc<NodeState>) {
    keep_running(node, "lease", renew_lease);
    keep_running(node, "poll", super::poll::poll_store);
    keep_running(node, "relay", super::relay::relay_replies);
    keep_running(node, "rescan", rescan_after_failures);
    keep_running(node, "timer", super::timers::wake_due_trees);
    keep_running(node, "prune", remove_old);
    keep_running(node, "purge", finish_purges);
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

async fn renew_lease(node: Weak<NodeState>) {
    let parts = |node: Arc<NodeState>| (node.settings.lease, node.activity.clone());
    let Some((lease, activity)) = node.upgrade().map(parts) else { return };
    loop {
        sleep(lease / 4).await;
        // Alone on its store, a node needs a lease only for the trees that it holds.
        if node.upgrade().is_some_and(|node| !node.store.is_shared() && node.trees.count() == 0) {
            activity.wait(Timestamp::default).await;
        }
        let Some(node) = node.upgrade() else { return };
        if let Err(error) = node.renew().await {
            tracing::debug!("the lease was not renewed: {error}");
        }
    }
}

/// A write that timed out can land long after, and give this node a tree or a message that nothing tells it of.
async fn rescan_after_failures(node: Weak<NodeState>) {
    let Some(failed) = node.upgrade().map(|node| node.failed_writes.clone()) else { return };
    loop {
        failed.wait(Timestamp::default).await;
        let mut pause = FIRST_RESCAN;
        while pause <= LAST_RESCAN {
            let has_failed_again = timeout(pause, failed.wait(Timestamp::default)).await.is_ok();
            pause = if has_failed_again { FIRST_RESCAN } else { pause * 2 };
            node.upgrade().iter().for_each(|node| node.rescan());
        }
    }
}

async fn remove_old(node: Weak<NodeState>) {
    while let Some(node) = node.upgrade() {
        let RuntimeSettings { retention, instance_retention, journal_retention, .. } = node.settings;
        let Some(shortest) = [retention, instance_retention, journal_retention].into_iter().flatten().min() else {
            return;
        };
        let of = |instances| Query { instances: Some(instances), ..Query::default() };
        let removals = [
            OptionFuture::from(retention.map(|age| prune(&node, of(false), age))).await,
            OptionFuture::from(instance_retention.map(|age| prune(&node, of(true), age))).await,
            OptionFuture::from(journal_retention.map(|age| cut_journals(&node, Query::default(), age))).await,
        ];
        if let Some(error) = removals.into_iter().flatten().find_map(Result::err) {
            tracing::warn!("old sessions were not pruned: {error}");
        }
        drop(node);
        sleep(PRUNE_EVERY.max(shortest / 100)).await;
    }
}

/// Finishes a purge that failed, or that an earlier process did not live to finish.
async fn finish_purges(node: Weak<NodeState>) {
    while let Some((store, alarm)) = node.upgrade().map(|node| (node.store.clone(), node.unpurged.clone())) {
        let purged = store.purge().await;
        drop(store);
        match purged {
            Ok(()) => alarm.wait(Timestamp::default).await,
            Err(error) => {
                tracing::debug!("the store was not purged: {error}");
                sleep(PURGE_RETRY).await;
            }
        }
    }
}
