//! Topics that are folds of one session's journal: first all of the view, and then what changes in it.

use std::time::Duration;

use futures::StreamExt;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::markdown::{self, MarkdownNode};
use super::outlet::{Outlet, POLL, written};
use crate::server::access::Requester;
use crate::server::api_error::ApiResult;
use crate::server::sessions::may_decide;
use crate::server::trace::TraceChanges;
use crate::store::Head;
use crate::view::{ChatThread, ThreadItem};
use crate::{RunId, Session, SessionId, Update};

/// The most updates whose changes are sent as one event, and the shortest time between two events.
const BATCH: usize = 4096;
const PACE: Duration = Duration::from_millis(40);

pub(super) trait Changes: Default {
    fn push(&mut self, update: Update);

    /// What has changed since this was last asked. `is_whole` tells the reader to forget what it had.
    fn take(&mut self, is_whole: bool, requester: &Requester, head: &Head) -> ApiResult<Box<RawValue>>;
}

pub(super) async fn find(requester: &Requester, id: &SessionId) -> ApiResult<(Session, Head)> {
    id.check()?;
    let session = requester.session(id.clone()).await?;
    let head = session.head().await?;
    Ok((session, head))
}

/// Follows whichever session has this id. One that is missing is waited for, and one that is made again starts afresh.
pub(super) async fn follow<C: Changes>(requester: &Requester, id: &SessionId, mut outlet: Outlet) {
    loop {
        match find(requester, id).await {
            Ok((session, head)) => {
                follow_one::<C>(requester, &session, &head, &mut outlet).await;
                // A journal that cannot be read is tried again only once something has changed.
                while session.head().await.is_ok_and(|now| now == head) {
                    sleep(POLL).await;
                }
            }
            Err(refusal) => outlet.send(Err(refusal)).await,
        }
        sleep(POLL / 2).await;
    }
}

async fn follow_one<C: Changes>(requester: &Requester, session: &Session, head: &Head, outlet: &mut Outlet) {
    let mut batches = session.updates_after(0).ready_chunks(BATCH);
    let (mut view, mut position, mut is_whole) = (C::default(), 0, true);
    loop {
        if position >= head.position {
            let began = Instant::now();
            let changes = view.take(std::mem::take(&mut is_whole), requester, head);
            let rest = PACE.max(began.elapsed() * 4);
            outlet.send(changes).await;
            sleep(rest).await;
        }
        let Some(batch) = batches.next().await else { break };
        for update in batch {
            if let Update::Entry(entry) = &update {
                position = entry.position;
            }
            view.push(update);
        }
    }
    if is_whole {
        outlet.send(view.take(true, requester, head)).await;
    }
}

#[derive(Default)]
pub(super) struct ThreadChanges(ChatThread);

#[derive(Serialize)]
struct ThreadChange<'a> {
    is_whole: bool,
    run: Option<RunId>,
    items: Vec<PlacedItem<'a>>,
}

#[derive(Serialize)]
struct PlacedItem<'a> {
    place: usize,
    item: Option<&'a ThreadItem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    markdown: Option<Vec<MarkdownNode>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may_decide: bool,
}

impl Changes for ThreadChanges {
    fn push(&mut self, update: Update) {
        match update {
            Update::Entry(entry) => self.0.push(&entry),
            Update::Text { member, text, .. } if member.is_root() => self.0.push_text(&text),
            Update::Discard { member } if member.is_root() => self.0.discard_text(),
            Update::Progress { call, text, .. } => self.0.push_progress(call, text),
            _ => {}
        }
    }

    fn take(&mut self, is_whole: bool, requester: &Requester, head: &Head) -> ApiResult<Box<RawValue>> {
        let run = self.0.run();
        let items = self.0.take_changed().map(|(place, item)| PlacedItem {
            place,
            item,
            markdown: if let Some(ThreadItem::Reply { text, .. }) = item { markdown::nodes(text) } else { None },
            may_decide: matches!(item, Some(ThreadItem::Held { held, .. }) if may_decide(requester, head, &held.request)),
        });
        written(ThreadChange { is_whole, run, items: items.collect() })
    }
}

impl Changes for TraceChanges {
    fn push(&mut self, update: Update) {
        if let Update::Entry(entry) = update {
            self.push_entry(&entry);
        }
    }

    fn take(&mut self, is_whole: bool, _: &Requester, _: &Head) -> ApiResult<Box<RawValue>> {
        let (trace, steps, findings) = self.take_changed();
        written(
            json!({ "is_whole": is_whole, "forked_from": trace.forked_from(), "steps": steps, "findings": findings }),
        )
    }
}
