//! Removing what is old: whole sessions, or the start of a journal.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;

use super::state::NodeState;
use super::store_retry::Backoff;
use crate::Timestamp;
use crate::journal::Event;
use crate::store::{Head, Query, StoreError, Write, next_heads};

/// How often a purge is tried before its caller is told that it has to wait.
const PURGE_TRIES: u32 = 8;

/// Has the store drop what is left of all that was deleted. If that fails, the node goes on trying.
pub(crate) async fn purge(node: &NodeState) -> Result<(), StoreError> {
    let mut backoff = Backoff::default();
    loop {
        let Err(error) = node.store.purge().await else { return Ok(()) };
        if !error.is_transient() || backoff.failures() + 1 == PURGE_TRIES {
            node.unpurged.ring();
            return Err(error);
        }
        backoff.wait().await;
    }
}

/// Purges after a deletion. A full disk is no reason to report that deletion as failed, since it is the way out.
pub(crate) async fn purge_if_room(node: &NodeState) -> Result<(), StoreError> {
    purge(node).await.or_else(|error| match error {
        StoreError::Full(_) => {
            tracing::warn!("{error}");
            Ok(())
        }
        other => Err(other),
    })
}

/// Deletes the sessions of `query` that have nothing left to do and have not changed for `age`. Says how many.
pub(crate) async fn prune(node: &Arc<NodeState>, query: Query, age: Duration) -> Result<usize, StoreError> {
    let before = node.now() - age;
    let (mut query, mut deleted) = (Query { updated_before: Some(before), ..query }, 0);
    while let page @ [_, ..] = &next_heads(&*node.store, &mut query).await?[..] {
        let finished = page.iter().filter(|head| head.summary.status.is_finished() && head.summary.due_at().is_none());
        // The store checks again, since input may have come since the listing.
        let prunes = finished.map(|head| node.submit(Write::Prune { session: head.session.clone(), before }));
        deleted += try_join_all(prunes).await?.iter().flatten().count();
    }
    purge_if_room(node).await.map(|()| deleted)
}

/// Cuts each journal of `query` before its last whole history that is older than `age`. Says how many it cut.
pub(crate) async fn cut_journals(node: &Arc<NodeState>, query: Query, age: Duration) -> Result<usize, StoreError> {
    let before = node.now() - age;
    let (mut query, mut count) = (Query { created_before: Some(before), ..query }, 0);
    while let page @ [_, ..] = &next_heads(&*node.store, &mut query).await?[..] {
        for head in page {
            let position = match last_old_history(node, head, before).await {
                Err(StoreError::Damaged(_)) => None,
                found => found?,
            };
            if let Some(position) = position {
                count += usize::from(
                    node.submit(Write::Cut { session: head.session.clone(), position, before }).await?.is_ok(),
                );
            }
        }
    }
    purge_if_room(node).await.map(|()| count)
}

async fn last_old_history(node: &NodeState, head: &Head, before: Timestamp) -> Result<Option<u64>, StoreError> {
    let mut after = head.summary.fold_after;
    while after > head.cut
        && let Some(entry) = node.store.read(&head.session, after, 1).await?.pop()
        && let Event::HistoryReplaced(replacement) = &entry.event
    {
        if entry.at < before {
            return Ok(Some(after));
        }
        after = replacement.carried.as_ref().map_or(0, |carried| carried.previous.min(after - 1));
    }
    Ok(None)
}
