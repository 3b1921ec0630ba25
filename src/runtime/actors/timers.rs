//! Waking trees when they are due. Their deadlines are in the store's index, so a node remembers only the next.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::poll::{PAGE, POLL};
use crate::runtime::shared::state::NodeState;
use crate::store::StoreError;
use crate::{SessionId, Timestamp};

/// How soon a node notices a deadline that another has stored, or on a store of its own, a change of the clock.
const SHARED_LOOK: Duration = Duration::from_millis(500);
const LONE_LOOK: Duration = Duration::from_secs(600);

pub(super) async fn wake_due_trees(node: Weak<NodeState>) {
    while let Some(node) = node.upgrade() {
        let next = claim_due(&node).await.unwrap_or_else(|error| {
            tracing::debug!("deadlines were not read: {error}");
            node.now() + POLL
        });
        let (timers, clock) = (node.timers.clone(), node.settings.clock.clone());
        timers.set(next.min(node.now() + if node.store.is_shared() { SHARED_LOOK } else { LONE_LOOK }));
        drop(node);
        timers.wait(&*clock).await;
    }
}

/// Takes the trees whose time has come, and says when to look again.
async fn claim_due(node: &Arc<NodeState>) -> Result<Timestamp, StoreError> {
    let deadlines = earliest(node).await?;
    let now = node.now();
    let (due, later) = deadlines.split_at(deadlines.partition_point(|(time, _)| *time <= now));
    let room = if node.lease_expiring() { 0 } else { node.room() };
    let won = node.claim_all(due.iter().take(room).map(|(_, session)| session.clone())).await?;
    let next = later.first().map(|(time, _)| *time);
    Ok(match next {
        _ if won < due.len() && won == 0 => next.unwrap_or(Timestamp::LATEST).min(now + POLL),
        None if due.is_empty() => Timestamp::LATEST,
        Some(next) if won == due.len() => next,
        _ => now,
    })
}

/// The earliest deadlines that are this node's to meet, in order.
async fn earliest(node: &NodeState) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
    if node.settings.adopt {
        let agents = node.registry.names();
        return if agents.is_empty() || node.settings.capacity == 0 {
            Ok(Vec::new())
        } else {
            node.store.due(&agents, PAGE).await
        };
    }
    let awaited = node.watchers.all().into_iter().filter(|watchers| watchers.is_awaited() && !watchers.is_owned());
    let (sessions, mut deadlines) = (Vec::from_iter(awaited.map(|watchers| watchers.session().clone())), Vec::new());
    for sessions in sessions.chunks(PAGE) {
        let heads = node
            .store
            .heads(sessions)
            .await?
            .into_iter()
            .flatten()
            .filter(|head| node.registry.knows(&head.summary.agent));
        deadlines.extend(heads.filter_map(|head| Some((head.summary.due_at()?, head.session))));
    }
    deadlines.sort_unstable();
    Ok(deadlines)
}
