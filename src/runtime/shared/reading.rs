//! Learning about a tree from the store, whoever owns it.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::journal::{Entry, Event};
use crate::machine::TreeState;
use crate::store::{Head, LabelKey, Store, StoreError};
use crate::{RunId, SessionId};

const PAGE: usize = 1024;

/// The next entries after `after`, or none at the end. A journal can skip only the part that was cut before a whole
/// history; any other gap is damage.
pub(crate) async fn read_page(
    store: &dyn Store,
    session: &SessionId,
    after: u64,
) -> Result<Vec<Arc<Entry>>, StoreError> {
    let entries = store.read(session, after, PAGE).await?;
    let whole_history = entries.first().filter(|first| matches!(first.event, Event::HistoryReplaced(_)));
    let first = whole_history.map_or(0, |first| first.position).max(after.saturating_add(1));
    match entries.iter().zip(first..=u64::MAX).find(|(entry, position)| entry.position != *position) {
        Some((_, position)) => Err(StoreError::Damaged(format!("entry {position} of session {session} is missing"))),
        None => Ok(entries),
    }
}

/// Passes each entry after `after` to `visit`, until that breaks or the journal ends.
pub(crate) async fn search_entries<T>(
    store: &dyn Store,
    session: &SessionId,
    mut after: u64,
    mut visit: impl FnMut(&Arc<Entry>) -> ControlFlow<T>,
) -> Result<Option<T>, StoreError> {
    loop {
        let page = read_page(store, session, after).await?;
        match (page.iter().try_for_each(&mut visit), page.last()) {
            (ControlFlow::Break(found), _) => return Ok(Some(found)),
            (_, Some(last)) => after = last.position,
            (_, None) => return Ok(None),
        }
    }
}

/// Passes each entry after `after` to `visit`, up to the journal's present end.
pub(crate) async fn visit_entries(
    store: &dyn Store,
    session: &SessionId,
    after: u64,
    mut visit: impl FnMut(&Arc<Entry>),
) -> Result<(), StoreError> {
    let visit = |entry: &Arc<Entry>| {
        visit(entry);
        ControlFlow::<()>::Continue(())
    };
    search_entries(store, session, after, visit).await.map(drop)
}

pub(crate) async fn fold(store: &dyn Store, head: &Head) -> Result<TreeState, StoreError> {
    let mut state = TreeState::new(head.session.clone(), head.summary.fold_after);
    visit_entries(store, &head.session, head.summary.fold_after, |entry| state.apply(entry)).await?;
    Ok(state)
}

/// The run that a tree is at: the one in progress, else one that is about to start, else the last.
pub(crate) fn latest_run(head: &Head) -> Option<RunId> {
    let may_have_next = head.unread > 0 && head.summary.status.is_finished();
    head.last_posted.filter(|_| may_have_next).or(head.summary.run)
}

/// The first `most` places that are labelled `key`.
pub(crate) async fn labelled(
    store: &dyn Store,
    key: LabelKey,
    most: usize,
) -> Result<Vec<(SessionId, u64)>, StoreError> {
    let mut places = Vec::new();
    loop {
        let wanted = PAGE.min(most - places.len());
        let page = store.labelled(key, places.last(), wanted).await?;
        let is_last = page.len() < wanted;
        places.extend(page);
        if is_last || places.len() >= most {
            return Ok(places);
        }
    }
}

/// The heads of the first `most` trees that are labelled `key`, each once.
pub(crate) async fn labelled_heads(store: &dyn Store, key: LabelKey, most: usize) -> Result<Vec<Head>, StoreError> {
    let mut sessions: Vec<_> = labelled(store, key, most).await?.into_iter().map(|(session, _)| session).collect();
    sessions.dedup();
    let mut heads = Vec::new();
    for sessions in sessions.chunks(PAGE) {
        heads.extend(store.heads(sessions).await?.into_iter().flatten());
    }
    Ok(heads)
}
