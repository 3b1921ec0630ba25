//! Reading a session's journal. Only [`Session::entries`] holds all of it at once.

use std::ops::ControlFlow;
use std::sync::Arc;

use futures::stream::{self, BoxStream};

use super::Session;
use crate::journal::{Carried, Entry, Event, RequestTally};
use crate::runtime::shared::reading::{fold, read_page, search_entries, visit_entries};
use crate::runtime::shared::reports::start_of;
use crate::store::Head;
use crate::view::{Conversation, Line, Step, Trace};
use crate::{Error, MemberId, Message};

impl Session {
    /// The conversation as the model would see it now, after any compaction.
    pub async fn history(&self) -> Result<Vec<Message>, Error> {
        let state = fold(&*self.node.store, &self.head().await?).await?;
        Ok(state.history(MemberId::ROOT).map(|history| history.for_model.messages.to_vec()).unwrap_or_default())
    }

    /// The conversation as its people saw it, as [`view::transcript`](crate::view::transcript) gives it. Nothing from
    /// before the last reset is read.
    pub async fn transcript(&self) -> Result<Vec<Line>, Error> {
        let head = self.head().await?;
        let began_after = self.carried(&head).await?.map_or(0, |carried| carried.began_after);
        let mut conversation = Conversation::default();
        visit_entries(&*self.node.store, &self.id, began_after, |entry| conversation.push(entry)).await?;
        Ok(conversation.into_lines())
    }

    /// The model requests of all its runs so far, added up. This costs no more as the session ages.
    pub async fn request_tally(&self) -> Result<RequestTally, Error> {
        let head = self.head().await?;
        let (after, mut tally) = match self.carried(&head).await?.and_then(|carried| carried.requests) {
            Some(earlier) => (head.summary.fold_after + 1, earlier),
            None => Default::default(),
        };
        visit_entries(&*self.node.store, &self.id, after, |entry| tally.push(entry)).await?;
        Ok(tally)
    }

    /// What the last whole history says of the journal before it.
    async fn carried(&self, head: &Head) -> Result<Option<Box<Carried>>, Error> {
        let first = self.node.store.read(&self.id, head.summary.fold_after, 1).await?.pop();
        let Some(Event::HistoryReplaced(replacement)) = first.as_ref().map(|entry| &entry.event) else {
            return Ok(None);
        };
        Ok(replacement.carried.clone())
    }

    /// The whole journal of the tree so far.
    pub async fn entries(&self) -> Result<Vec<Arc<Entry>>, Error> {
        let mut entries = Vec::new();
        self.visit_entries(0, |entry| entries.push(entry.clone())).await?;
        Ok(entries)
    }

    /// Passes each entry after `position` to `visit`, holding only a page of them at a time.
    pub async fn visit_entries(&self, position: u64, visit: impl FnMut(&Arc<Entry>)) -> Result<(), Error> {
        self.head().await?;
        Ok(visit_entries(&*self.node.store, &self.id, position, visit).await?)
    }

    /// The journal up to its present end, a page at a time. Each is read when it is asked for.
    pub async fn entry_pages(&self) -> Result<BoxStream<'static, Result<Vec<Arc<Entry>>, Error>>, Error> {
        let Head { position: end, created, .. } = self.head().await?;
        Ok(Box::pin(stream::try_unfold((self.clone(), 0), move |(session, after)| async move {
            if after >= end {
                return Ok(None);
            }
            let page = read_page(&*session.node.store, &session.id, after).await?;
            // A slow reader must not get half of one session, or parts of two.
            let is_same = session.head().await?.created == created;
            let last =
                page.last().filter(|_| is_same).ok_or_else(|| Error::UnknownSession(session.id.clone()))?.position;
            Ok(Some((page, (session, last))))
        })))
    }

    /// Every step so far, across the whole tree. It prints as an outline.
    pub async fn trace(&self) -> Result<Trace, Error> {
        let mut trace = Trace::default();
        self.visit_entries(0, |entry| _ = trace.push(entry)).await?;
        Ok(trace)
    }

    /// As much of the journal as [`view::detail`](crate::view::detail) and [`view::request`](crate::view::request) need
    /// for these steps of its [trace](Self::trace): from the last whole history before the first, to the end of the last.
    pub async fn step_entries(&self, steps: &[Step]) -> Result<Vec<Arc<Entry>>, Error> {
        let (store, head) = (&*self.node.store, self.head().await?);
        let Some(first) = steps.iter().min_by_key(|step| step.opened) else { return Ok(Vec::new()) };
        let end = steps.iter().map(|step| step.closed.unwrap_or(u64::MAX)).max().unwrap_or(0);
        let starts = [Some(head.summary.fold_after), start_of(store, &head, first.run).await?];
        let after = starts.into_iter().flatten().filter(|after| *after < first.opened).max().unwrap_or(0);
        let mut entries = Vec::new();
        let gather = |entry: &Arc<Entry>| {
            if entry.position <= first.opened && matches!(entry.event, Event::HistoryReplaced(_)) {
                entries.clear();
            }
            entries.push(entry.clone());
            if entry.position < end { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        search_entries(store, &self.id, after, gather).await?;
        Ok(entries)
    }
}
