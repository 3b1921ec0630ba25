//! Learning about a tree from the store, whoever owns it.

use std::sync::Arc;

use crate::journal::{Entry, Event, RunRequest, any_event};
use crate::machine::TreeState;
use crate::store::{Head, Store, StoreError};
use crate::{Report, RunId, SessionId, Status};

pub(crate) const PAGE: usize = 1024;

/// The next entries after `after`. A store that skips one is damaged.
pub(crate) async fn read_page(
    store: &dyn Store,
    session: &SessionId,
    after: u64,
) -> Result<Vec<Arc<Entry>>, StoreError> {
    let entries = store.read(session, after, PAGE).await?;
    match entries.iter().zip(1..).find(|(entry, n)| entry.position != after.saturating_add(*n)) {
        Some((_, n)) => Err(StoreError::Damaged(format!("entry {} of session {session} is missing", after + n))),
        None => Ok(entries),
    }
}

/// Passes each entry after `after` to `visit`, up to the journal's present end.
pub(crate) async fn visit_entries(
    store: &dyn Store,
    session: &SessionId,
    mut after: u64,
    mut visit: impl FnMut(&Arc<Entry>),
) -> Result<(), StoreError> {
    loop {
        let page = read_page(store, session, after).await?;
        page.iter().for_each(&mut visit);
        if page.len() < PAGE {
            return Ok(());
        }
        after += PAGE as u64;
    }
}

pub(crate) async fn fold(store: &dyn Store, head: &Head) -> Result<TreeState, StoreError> {
    let mut state = TreeState::new(head.session.clone(), head.summary.fold_after);
    visit_entries(store, &head.session, head.summary.fold_after, |entry| state.apply(entry)).await?;
    Ok(state)
}

/// The report on any run of a tree, or `None` if its journal has not heard of the run.
pub(crate) async fn report_on(store: &dyn Store, head: &Head, run: RunId) -> Result<Option<Report>, StoreError> {
    let recent = report_from(store, &head.session, head.summary.fold_after, run).await?;
    if recent.is_some() || head.summary.fold_after == 0 {
        return Ok(recent);
    }
    report_from(store, &head.session, 0, run).await
}

async fn report_from(
    store: &dyn Store,
    session: &SessionId,
    after: u64,
    run: RunId,
) -> Result<Option<Report>, StoreError> {
    let mut state = TreeState::new(session.clone(), after);
    let (mut queued, mut ended): (Option<Arc<RunRequest>>, _) = (None, None);
    visit_entries(store, session, after, |entry| {
        state.apply(entry);
        match &entry.event {
            Event::RunQueued { request } if request.run == run => queued = Some(request.clone()),
            Event::RunWithdrawn { run: withdrawn } if *withdrawn == run => {
                ended = queued.as_ref().map(|request| request.report(session, Status::Cancelled));
            }
            Event::RunFinished { run: finished, .. } if *finished == run => ended = state.report(run),
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | Replied | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened | StepReopened
                | AttemptRecorded | ApprovalRequested | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed
                | Restarted | RunFinished | RunReopened | HistoryReplaced
            } => {}
        }
    })
    .await?;
    Ok(state.report(run).or(ended))
}

/// The run that a tree is at: the one in progress, else one that is about to start, else the last.
pub(crate) fn latest_run(head: &Head) -> Option<RunId> {
    let may_have_next = head.unread > 0 && head.summary.status.is_finished();
    head.last_posted.filter(|_| may_have_next).or(head.summary.run)
}
