//! Following a run for one client, until it ends or needs that client.

use std::collections::VecDeque;

use axum::http::StatusCode;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt, stream};
use serde_json::Value;

use super::items::{FeedEnd, FeedItem, ItemFold};
use super::thread::Thread;
use crate::server::api_error::ApiError;
use crate::server::streams::{EventStream, SseEvent, StreamSlot};
use crate::{Error, Run, Status, Update, Updates};

pub(super) struct Feed {
    thread: Thread,
    run: Run,
    updates: Updates,
    fold: ItemFold,
    /// The client has all that the entries up to this position say.
    after: u64,
    ready: VecDeque<FeedItem>,
    /// The journal's end, while the run waits for other people.
    held_at: Option<u64>,
    /// Whether `updates` began after the run was known to have ended.
    is_last_read: bool,
    ends_when_held: bool,
    drops_earlier_run: bool,
    is_over: bool,
}

impl Feed {
    pub(super) fn new(thread: Thread, run: Run, after: u64) -> Self {
        Self {
            updates: run.updates(),
            thread,
            run,
            fold: ItemFold::default(),
            after,
            ready: VecDeque::new(),
            held_at: None,
            is_last_read: false,
            ends_when_held: false,
            drops_earlier_run: false,
            is_over: false,
        }
    }

    /// Makes [`FeedItem::Held`] the last item. Otherwise a run that waits for other people is only a slow run.
    pub(super) fn ending_when_held(self) -> Self {
        Self { ends_when_held: true, ..self }
    }

    /// Cancels a run that this one is queued behind, once that waits only for the requester. They have written on instead
    /// of replying, so their new message would wait for ever.
    pub(super) fn dropping_earlier_run(self) -> Self {
        Self { drops_earlier_run: true, ..self }
    }

    /// Streams `opening`, what `translate` makes of each item, and `closing`.
    pub(super) fn send(
        self,
        mut slot: StreamSlot,
        opening: Vec<Value>,
        mut translate: impl FnMut(FeedItem) -> Vec<Value> + Send + 'static,
        closing: Option<&'static str>,
    ) -> EventStream {
        let translated = self.items(slot.take_revocation()).flat_map(move |item| stream::iter(translate(item)));
        let lines = stream::iter(opening).chain(translated).map(|event| event.to_string());
        slot.send(lines.chain(stream::iter(closing.map(str::to_owned))).map(SseEvent::unnamed))
    }

    /// The last item, for a client that waits for one answer.
    pub(super) async fn last(self, mut slot: StreamSlot) -> Option<FeedItem> {
        self.items(slot.take_revocation()).fold(None, async |_, item| Some(item)).await
    }

    /// Most clients take a stream that just stops for a success, so there is always a last item that says why.
    fn items(self, revoked: BoxFuture<'static, ()>) -> impl Stream<Item = FeedItem> + Send + use<> {
        stream::unfold((self, revoked), |(mut feed, mut revoked)| async move {
            while feed.ready.is_empty() && !feed.is_over {
                let read = tokio::select! {
                    read = feed.read() => read.map_err(ApiError::from),
                    () = &mut revoked => Err(ApiError::new(StatusCode::UNAUTHORIZED, "the credentials no longer hold")),
                };
                read.unwrap_or_else(|error| feed.end(FeedEnd::Lost(error)));
            }
            Some((feed.ready.pop_front()?, (feed, revoked)))
        })
    }

    async fn read(&mut self) -> Result<(), Error> {
        if let Some(position) = self.held_at.take() {
            self.thread.session.updates_after(position).next().await;
            self.read_again();
        }
        let Some(update) = self.updates.next().await else { return self.look().await };
        // Text comes ahead of the entry that closes its turn.
        let position = if let Update::Entry(entry) = &update { entry.position } else { self.fold.position + 1 };
        let items = self.fold.take(update);
        self.ready.extend(items.into_iter().filter(|_| position > self.after));
        Ok(())
    }

    /// Finds out why the updates have ended. The run may have moved on since.
    async fn look(&mut self) -> Result<(), Error> {
        let report = self.run.until_waiting().await?;
        if report.status.is_finished() {
            if self.fold.has_ended || std::mem::replace(&mut self.is_last_read, true) {
                self.end(FeedEnd::Finished(Box::new(report)));
            } else {
                self.read_again();
            }
            return Ok(());
        }
        // A run at rest still has a report when the runtime has stopped, but its updates would end again at once.
        self.thread.session.node.check_alive(&self.run.watch.watchers)?;
        let head = self.thread.session.head().await?;
        let (summary, is_current) = (&head.summary, head.summary.run == Some(self.run.id()));
        if summary.status != Status::Waiting || head.unread > 0 || is_current && head.position > self.fold.position {
            self.read_again();
            return Ok(());
        }
        if let Some(earlier) = self.thread.run_awaiting_reply(&head).filter(|_| self.drops_earlier_run && !is_current) {
            // This run may have ended since its report, and the other is then a later one.
            if !self.thread.session.run_report(self.run.id()).await?.status.is_finished() {
                self.thread.session.run_handle(earlier).await?.cancel().await?;
            }
            self.read_again();
            return Ok(());
        }
        let own = self.thread.own_calls(&head, &summary.pending).into_iter().filter(|_| is_current);
        let asks: Vec<_> = own.filter_map(|it| Some((self.fold.calls.get(&it.call)?.clone(), it.clone()))).collect();
        if !asks.is_empty() {
            self.end(FeedEnd::Asks(asks));
        } else if let Some(problem) = &summary.problem {
            self.end(FeedEnd::Lost(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, problem)));
        } else {
            self.ready.push_back(FeedItem::Held(summary.pending.clone()));
            (self.held_at, self.is_over) = (Some(head.position), self.ends_when_held);
        }
        Ok(())
    }

    fn read_again(&mut self) {
        self.after = self.after.max(std::mem::take(&mut self.fold).position);
        self.updates = self.run.updates();
    }

    fn end(&mut self, end: FeedEnd) {
        self.ready.push_back(FeedItem::End(end));
        self.is_over = true;
    }
}
