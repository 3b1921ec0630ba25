//! A node's background duties: staying alive, noticing what other nodes did, and pruning.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use crate::SessionId;
use crate::runtime::node::Node;
use crate::store::StoreError;

const POLL: Duration = Duration::from_millis(100);
/// A tree that someone here awaits, and that another node holds, is tried for on every so many polls.
const CLAIM_EVERY: u32 = 4;
const PAGE: usize = 500;
const PRUNE_EVERY: Duration = Duration::from_secs(600);

pub(crate) async fn renew_lease(node: Weak<Node>, lease: Duration) {
    loop {
        sleep(lease / 4).await;
        let Some(node) = node.upgrade() else { return };
        if let Err(error) = node.renew().await {
            tracing::debug!("the lease was not renewed: {error}");
        }
    }
}

pub(crate) async fn prune_old(node: Weak<Node>, retention: Option<Duration>) {
    while let Some((node, age)) = node.upgrade().zip(retention) {
        if let Err(error) = node.prune(age).await {
            tracing::warn!("old sessions were not pruned: {error}");
        }
        drop(node);
        sleep(PRUNE_EVERY).await;
    }
}

pub(crate) async fn poll_store(node: Weak<Node>) {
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

async fn poll(node: &Arc<Node>, try_awaited: bool) -> Result<(), StoreError> {
    let must_rescan = node.must_rescan.swap(false, Ordering::Relaxed);
    if must_rescan || node.capacity.active() > 0 {
        claim_all(node, node.store.held(node.id, !must_rescan).await?).await?;
    }

    let mut elsewhere = node.watchers.all();
    elsewhere.retain(|watchers| !watchers.is_owned());
    let mut orphans = Vec::new();
    for watchers in elsewhere.chunks(PAGE) {
        let sessions: Vec<_> = watchers.iter().map(|watchers| watchers.session().clone()).collect();
        for (watchers, head) in watchers.iter().zip(node.store.heads(&sessions).await?) {
            watchers.note_polled(head.as_ref().map(|head| (head.position, head.mail)));
            let ours = head.filter(|head| head.has_work() && (head.mail > 0 || node.knows(&head.summary.agent)));
            orphans.extend(ours.filter(|_| try_awaited && watchers.is_awaited()).map(|head| head.session));
        }
    }
    let room = node.room();
    let mut left_some = orphans.len() > room;
    orphans.truncate(room);
    claim_all(node, orphans).await?;

    let agents = node.agent_names();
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
async fn claim_all(node: &Arc<Node>, sessions: Vec<SessionId>) -> Result<usize, StoreError> {
    let answers = join_all(sessions.into_iter().map(|session| node.claim(session))).await;
    answers.into_iter().map(|answer| Ok(usize::from(answer?.is_ok_and(|receipt| receipt.lease.is_some())))).sum()
}
