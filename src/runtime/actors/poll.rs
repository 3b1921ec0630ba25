//! Noticing work in the store: what other nodes have posted or left, and what this one had no room or agent for.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::runtime::shared::state::NodeState;
use crate::store::{Query, StoreError, next_heads};
use crate::util::pace::Pace;
use crate::{Status, Timestamp};

pub(super) const POLL: Duration = Duration::from_millis(100);
pub(super) const PAGE: usize = 500;
/// A tree that someone here awaits, and that another node holds, is tried for on every so many polls.
const CLAIM_EVERY: u32 = 4;

pub(super) async fn poll_store(node: Weak<NodeState>) {
    let Some((backlog, changes)) = node.upgrade().map(|node| (node.backlog.clone(), node.store.changes())) else {
        return;
    };
    let (mut changes, mut pace) = (changes.chain(stream::pending()), Pace::default());
    let (mut is_shared, mut tells_of_changes) = (false, false);
    // An earlier life may have taken the alarm and done nothing about it.
    backlog.ring();
    for tick in (0..CLAIM_EVERY).cycle() {
        let is_due = async {
            sleep(POLL).await;
            // A store that is ours alone changes only when we write to it.
            if !is_shared {
                backlog.wait(Timestamp::default).await;
            }
        };
        let has_changed = tokio::select! {
            biased;
            _ = changes.next() => true,
            () = is_due => false,
        };
        if has_changed {
            pace.wait().await;
        }
        tells_of_changes |= has_changed;
        let try_awaited = backlog.take() || !is_shared || tick == 0;
        let Some(node) = node.upgrade() else { return };
        // Asked before the poll, so that there is one more after the last other node has gone.
        if !std::mem::replace(&mut is_shared, node.store.is_shared()) && is_shared {
            node.activity.ring();
            node.timers.ring();
        }
        // There can be thousands of watchers, so they are not looked up while nothing happens.
        let watched = (has_changed || try_awaited || !tells_of_changes).then_some(try_awaited);
        if let Err(error) = poll(&node, watched).await {
            tracing::debug!("the store was not polled: {error}");
            node.rescan();
        }
    }
}

/// `watched` is `None` to leave the watched trees out, and else says whether to try for the awaited ones.
async fn poll(node: &Arc<NodeState>, watched: Option<bool>) -> Result<(), StoreError> {
    let must_rescan = node.must_rescan.swap(false, Ordering::Relaxed);
    if must_rescan || node.trees.count() > 0 {
        node.claim_all(node.store.held(node.id, !must_rescan).await?).await?;
    }
    if must_rescan {
        node.timers.ring();
    }
    let mut left_some = match watched {
        Some(try_awaited) => poll_watched(node, try_awaited).await?,
        None => false,
    };
    if node.settings.adopt && !node.lease_expiring() {
        left_some |= adopt(node).await?;
        if node.room() > 0 && node.must_recheck.swap(false, Ordering::Relaxed) {
            recheck(node).await.inspect_err(|_| node.must_recheck.store(true, Ordering::Relaxed))?;
        }
    }
    if left_some {
        node.backlog.ring();
    }
    Ok(())
}

/// Tells watchers what other nodes have done, and takes the awaited trees that have work. Says whether it left some.
async fn poll_watched(node: &Arc<NodeState>, try_awaited: bool) -> Result<bool, StoreError> {
    let mut elsewhere = node.watchers.all();
    elsewhere.retain(|watchers| !watchers.is_owned());
    let mut orphans = Vec::new();
    for watchers in elsewhere.chunks(PAGE) {
        let sessions: Vec<_> = watchers.iter().map(|watchers| watchers.session().clone()).collect();
        for (watchers, head) in watchers.iter().zip(node.store.heads(&sessions).await?) {
            watchers.note_polled(head.as_ref());
            let ours =
                head.filter(|head| head.needs_owner() && (head.unread > 0 || node.registry.knows(&head.summary.agent)));
            orphans.extend(ours.filter(|_| try_awaited && watchers.is_awaited()).map(|head| head.session));
        }
    }
    let (found, room) = (orphans.len(), node.room());
    node.claim_all(orphans.into_iter().take(room)).await?;
    Ok(found > room)
}

/// Takes the trees that have work and no live owner. Says whether there may be more.
async fn adopt(node: &Arc<NodeState>) -> Result<bool, StoreError> {
    let agents = node.registry.names();
    while !agents.is_empty() {
        let wanted = node.room().min(PAGE);
        let found = if wanted == 0 { Vec::new() } else { node.store.runnable(&agents, wanted).await? };
        // New input may have taken some of the room meanwhile.
        let room = node.room().min(wanted);
        let may_be_more = found.len() >= room;
        if node.claim_all(found.into_iter().take(room)).await? < PAGE {
            return Ok(may_be_more);
        }
    }
    Ok(false)
}

/// Tries the runs that other code could not carry on.
async fn recheck(node: &Arc<NodeState>) -> Result<(), StoreError> {
    let mut query = Query { problem: true, ..Query::default() };
    while let page @ [_, ..] = &next_heads(&*node.store, &mut query).await?[..] {
        let blocked = page
            .iter()
            .filter(|head| head.summary.status == Status::Waiting && node.registry.knows(&head.summary.agent));
        node.claim_all(blocked.map(|head| head.session.clone())).await?;
    }
    Ok(())
}
