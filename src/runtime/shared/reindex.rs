//! The part of the migration from format 1 that reads journals: each tree gets its user, and labels for its runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;

use super::reading::visit_entries;
use super::state::NodeState;
use crate::journal::{Event, any_event};
use crate::store::{Head, LabelKey, Query, StoreError, UNINDEXED, Write, next_heads};
use crate::{SessionId, Timestamp};

/// Does nothing unless a migration has asked for it. It can be stopped at any point, and run by several nodes at once.
pub(crate) async fn reindex(node: &Arc<NodeState>) -> Result<(), StoreError> {
    let Some(progress) = node.store.setting(UNINDEXED).await? else { return Ok(()) };
    let done: Option<(Timestamp, String)> = serde_json::from_str(&progress).ok();
    let mut query = Query { after: done.map(|(created, key)| (created, SessionId::from_key(key))), ..Query::default() };
    loop {
        let (page, mut writes) = (next_heads(&*node.store, &mut query).await?, Vec::new());
        for head in &page {
            match labels_of(node, head).await {
                Err(StoreError::Damaged(_)) => {}
                write => writes.push(node.submit(write?)),
            }
        }
        try_join_all(writes).await?;
        let value = page.last().map(|last| serde_json::json!([last.created, last.session.key()]).to_string());
        let _ = node.submit(Write::Set { key: UNINDEXED.to_owned(), value }).await?;
        if page.is_empty() {
            return Ok(());
        }
    }
}

async fn labels_of(node: &NodeState, Head { session, summary, .. }: &Head) -> Result<Write, StoreError> {
    let (mut user, mut labels, mut stretch) = (None, BTreeSet::new(), 1);
    visit_entries(&*node.store, session, 0, |entry| {
        let (run, named) = match &entry.event {
            Event::RunQueued { request } | Event::RunStarted { request, parent_call: None } => {
                (Some(request.run), &request.options.user)
            }
            Event::HistoryReplaced(replacement) => {
                stretch = entry.position;
                (None, &replacement.user)
            }
            any_event! {
                RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | Replied | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened | StepReopened
                | AttemptRecorded | ApprovalRequested | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed
                | Restarted | RunFinished | RunReopened | HistoryCut | CallParked | CallWoken | StepAbandoned
                | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined
                | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed
                | Intervened | RequestEdited
            } => return,
        };
        labels.extend(run.filter(|_| stretch <= summary.fold_after).map(|run| LabelKey::run(session, run).at(stretch)));
        labels.extend(named.iter().map(|user| LabelKey::user(session.tenant(), user).at(0)));
        user = named.clone().or(user.take());
    })
    .await?;
    Ok(Write::Reindex { session: session.clone(), user, labels: labels.into_iter().collect() })
}
