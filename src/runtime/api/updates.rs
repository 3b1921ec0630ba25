//! Following a tree: its journal, with the live pieces of replies in between.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

use super::Session;
use super::reply_text::{Addition, ReplyText};
use super::watch::Watch;
use crate::journal::{Entry, Event, any_event};
use crate::runtime::shared::reading::read_page;
use crate::runtime::shared::reports::report_on;
use crate::runtime::shared::store_retry::Backoff;
use crate::runtime::shared::subscriber::{Delta, DeltaKind, LiveUpdate, Subscriber};
use crate::runtime::shared::watchers::Watchers;
use crate::{CallId, Error, MemberId, Part, Pending, PendingKind, RunId, SpanId, Status, Timestamp};

const REMIND_AFTER: std::time::Duration = std::time::Duration::from_secs(2);
const MOST_REMINDERS: u8 = 5;

/// Something that happened in a tree.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Update {
    /// A stored event. Each comes once, in order.
    Entry(Arc<Entry>),
    /// A call needs a decision. The backlog has this only for calls that still do, so a program that is started again
    /// is not asked twice.
    Approval(Box<Pending>),
    /// A call needs its result, such as the answer to a question. The backlog has this only for calls that still do.
    Question(Box<Pending>),
    /// More of an agent's words. The pieces of a turn add up to its whole reply, even for a reader who comes late,
    /// reads slowly or is in another process. One who comes in mid-reply first gets all that has been said.
    Text {
        /// The session that speaks.
        member: MemberId,
        /// Its agent. Empty if the stream began after that agent's run did.
        agent: Arc<str>,
        /// The words.
        text: String,
    },
    /// More of an agent's readable reasoning. It is only seen live.
    Reasoning {
        /// The session that thinks.
        member: MemberId,
        /// The reasoning.
        text: String,
    },
    /// The text of that session's latest turn is void: the request is being retried, or its reply was not accepted.
    Discard {
        /// The session.
        member: MemberId,
    },
    /// A running tool said how it is going. It is only seen live.
    Progress {
        /// The session that made the call.
        member: MemberId,
        /// The call.
        call: CallId,
        /// What it said.
        text: String,
    },
}

impl Update {
    /// The stored event, if this is one.
    pub fn event(&self) -> Option<&Event> {
        if let Self::Entry(entry) = self { Some(&entry.event) } else { None }
    }

    /// The call that needs a decision, if this asks for one.
    pub fn approval(&self) -> Option<&Pending> {
        if let Self::Approval(pending) = self { Some(pending) } else { None }
    }

    /// The call that needs a person in any way, if this asks for one.
    pub fn pending(&self) -> Option<&Pending> {
        if let Self::Approval(pending) | Self::Question(pending) = self { Some(pending) } else { None }
    }
}

/// A stream of [`Update`]s. A slow reader never slows a run.
///
/// It ends early if the runtime shuts down, the session is deleted, or the store is damaged. Awaiting the run says which.
#[derive(derive_more::Debug)]
#[debug("Updates {{ .. }}")]
#[must_use = "updates are only read when they are polled"]
pub struct Updates {
    reader: Option<Reader>,
    stream: Option<BoxStream<'static, Update>>,
}

impl Session {
    /// Everything in the tree after the entry at `position` (0 for all): the backlog, then live, without end.
    pub fn updates_after(&self, position: u64) -> Updates {
        Updates::of_session(self.clone(), position)
    }
}

impl Updates {
    pub(crate) fn of_session(session: Session, after: u64) -> Self {
        let watchers = session.node.watchers.open(&session.id);
        Self { reader: Some(Reader::new(session, watchers, after, None)), stream: None }
    }

    pub(crate) fn of_run(watch: Watch) -> Self {
        let (session, watchers, after) = (watch.session.clone(), watch.watchers.clone(), watch.starts_after);
        let scope =
            RunScope { watch, is_found: false, stage: Stage::Before, ends_when_parked: true, may_be_parked: true };
        Self { reader: Some(Reader::new(session, watchers, after, Some(scope))), stream: None }
    }

    /// Keeps a run's stream open while the run waits for someone else to decide.
    pub fn through_approvals(mut self) -> Self {
        if let Some(scope) = self.reader.as_mut().and_then(|reader| reader.scope.as_mut()) {
            scope.ends_when_parked = false;
        }
        self
    }

    /// The next update. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Update> {
        StreamExt::next(self).await
    }
}

impl Stream for Updates {
    type Item = Update;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Update>> {
        if let Some(reader) = self.reader.take() {
            let stream =
                futures::stream::unfold(Box::new(reader), |mut reader| async { Some((reader.next().await?, reader)) });
            self.stream = Some(stream.fuse().boxed());
        }
        self.stream.as_mut().map_or(Poll::Ready(None), |stream| stream.poll_next_unpin(context))
    }
}

struct Reader {
    session: Session,
    watchers: Watchers,
    subscriber: Arc<Subscriber>,
    /// The last entry that was taken in.
    position: u64,
    /// When the session was made, by which one that is made again is told apart.
    created: Option<Timestamp>,
    is_behind: bool,
    ready: VecDeque<Update>,
    streams: BTreeMap<MemberId, StreamState>,
    /// Requests to a person, held back until the store confirms that they still stand.
    undecided: BTreeMap<CallId, Box<Pending>>,
    /// Whether the tree may have changed since the store was last asked about those.
    has_news: bool,
    scope: Option<RunScope>,
}

/// What has been passed on of one session's latest turn.
#[derive(Default)]
struct StreamState {
    agent: Arc<str>,
    turn: Option<SpanId>,
    said: ReplyText,
    /// Whether the turn's writer has been asked for what this reader lacks.
    has_caught_up: bool,
    /// How often that has been asked again for want of an answer.
    reminders: u8,
}

impl StreamState {
    fn pass_on(&mut self, member: MemberId, addition: Addition<'_>, ready: &mut VecDeque<Update>) {
        let (Addition::More(text) | Addition::Instead(text)) = addition else { return self.has_caught_up = false };
        ready.extend(matches!(addition, Addition::Instead(_)).then_some(Update::Discard { member }));
        ready.extend((!text.is_empty()).then(|| Update::Text {
            member,
            agent: self.agent.clone(),
            text: text.to_owned(),
        }));
    }
}

/// The one run that a reader follows.
struct RunScope {
    watch: Watch,
    stage: Stage,
    ends_when_parked: bool,
    may_be_parked: bool,
    /// Whether the journal is known to have the run, which it has not if the session was deleted and made again.
    is_found: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Before,
    Inside,
    /// It has ended, but may be reopened.
    Ended,
    Over,
}

impl RunScope {
    /// Whether `entry` belongs to the run.
    fn admits(&mut self, entry: &Entry) -> bool {
        let (before, ours) = (self.stage, |run: &RunId| *run == self.watch.waiter.run);
        if entry.member.is_root() {
            match &entry.event {
                Event::RunStarted { request, .. } if ours(&request.first_run()) => {
                    (self.stage, self.may_be_parked) = (Stage::Inside, false);
                }
                Event::RunReopened { .. } if before == Stage::Ended => self.stage = Stage::Inside,
                Event::RunFinished { continued_as: None, .. } if before == Stage::Inside => self.stage = Stage::Ended,
                Event::RunWithdrawn { run } | Event::RunJoined { run } if ours(run) => self.stage = Stage::Over,
                Event::RunStarted { .. } | Event::HistoryReplaced(_) if before == Stage::Ended => {
                    self.stage = Stage::Over
                }
                Event::Paused => self.may_be_parked = true,
                Event::Resumed | Event::RunStarted { .. } => self.may_be_parked = false,
                any_event! {
                    RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried | Replied
                    | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened | StepReopened | AttemptRecorded
                    | ApprovalRequested | ApprovalDecided | CallStarted | CallFinished | Restarted | RunFinished
                    | RunReopened | HistoryReplaced | HistoryCut | CallParked | CallWoken | StepAbandoned
                    | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked
                    | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved
                    | ModelUsed | Intervened | RequestEdited
                } => {}
            }
        }
        let admitted = before == Stage::Inside || self.stage == Stage::Inside;
        if self.stage == Stage::Ended && entry.position >= self.watch.ends_from {
            self.stage = Stage::Over;
        }
        admitted
    }
}

impl Reader {
    fn new(session: Session, watchers: Watchers, position: u64, scope: Option<RunScope>) -> Self {
        let subscriber = watchers.follow();
        Self {
            session,
            watchers,
            subscriber,
            position,
            created: None,
            is_behind: true,
            ready: VecDeque::new(),
            streams: BTreeMap::new(),
            undecided: BTreeMap::new(),
            has_news: false,
            scope,
        }
    }

    async fn next(&mut self) -> Option<Update> {
        let mut backoff = Backoff::default();
        loop {
            if let Some(update) = self.ready.pop_front() {
                return Some(update);
            }
            if self.scope.as_ref().is_some_and(|scope| scope.stage == Stage::Over) {
                return None;
            }
            let goes_on = if self.is_behind {
                Box::pin(self.catch_up()).await
            } else if self.has_news && !self.undecided.is_empty() {
                Box::pin(self.confirm_approvals()).await
            } else if let Some(live) = self.subscriber.pop() {
                self.take_live(live);
                continue;
            } else {
                self.wait().await
            };
            match goes_on {
                Ok(true) => {}
                Err(Error::Store(error)) if error.is_transient() && !self.session.node.stopped.is_cancelled() => {
                    Box::pin(backoff.wait()).await;
                }
                Ok(false) | Err(_) => return None,
            }
        }
    }

    async fn catch_up(&mut self) -> Result<bool, Error> {
        // Other processes' commits are noticed only by a node that has started.
        self.session.node.start().await?;
        let head = self.session.head().await?;
        if *self.created.get_or_insert(head.created) != head.created {
            return Ok(false);
        }
        // A position beyond the end is from an earlier session of the same id.
        if self.position > head.position {
            self.position = 0;
        }
        let page = match self.position < head.position {
            true => read_page(&*self.session.node.store, &self.session.id, self.position).await?,
            false => Vec::new(),
        };
        self.is_behind = page.last().is_some_and(|last| last.position < head.position);
        page.into_iter().for_each(|entry| self.take_entry(entry));
        self.has_news = true;
        let is_current = !self.is_behind && head.unread == 0;
        if let Some(scope) =
            self.scope.as_mut().filter(|scope| is_current && scope.stage == Stage::Before && !scope.is_found)
        {
            let node = &self.session.node;
            let report = report_on(&*node.store, &head, scope.watch.waiter.run, node.now()).await;
            scope.is_found = report.inspect_err(|_| self.is_behind = true)?.is_some();
            return Ok(scope.is_found);
        }
        Ok(true)
    }

    async fn confirm_approvals(&mut self) -> Result<bool, Error> {
        let head = self.session.head().await?;
        self.has_news = false;
        // A message may be the decision, stored just before a crash.
        if head.unread == 0 {
            let undecided = std::mem::take(&mut self.undecided).into_values();
            let summary: HashSet<_> = head.summary.pending.iter().map(|pending| pending.call).collect();
            self.ready.extend(undecided.filter(|pending| summary.contains(&pending.call)).map(|pending| {
                match pending.kind {
                    PendingKind::Approval => Update::Approval(pending),
                    PendingKind::Result => Update::Question(pending),
                }
            }));
        }
        Ok(true)
    }

    async fn wait(&mut self) -> Result<bool, Error> {
        self.session.node.check_alive(&self.watchers)?;
        let may_end = self.scope.as_ref().is_some_and(|scope| scope.ends_when_parked && scope.may_be_parked);
        if may_end && self.undecided.is_empty() {
            let head = Box::pin(self.session.head()).await?;
            if head.summary.status == Status::Waiting
                && head.unread == 0
                && head.summary.is_at_rest(self.watchers.is_owned())
                && head.position == self.position
            {
                return Ok(false);
            }
        }
        for (member, stream) in &mut self.streams {
            if let Some(turn) = stream.turn.filter(|_| !std::mem::replace(&mut stream.has_caught_up, true)) {
                self.watchers.catch_up(&self.subscriber, *member, turn, stream.said.len());
            }
        }
        // A request to another node, or its answer, may be lost.
        let is_unanswered = |stream: &&mut StreamState| {
            stream.turn.is_some() && stream.said.len() == 0 && stream.reminders < MOST_REMINDERS
        };
        if self.watchers.is_owned() || !self.streams.values_mut().any(|stream| is_unanswered(&stream)) {
            self.subscriber.notify.notified().await;
        } else if Box::pin(tokio::time::timeout(REMIND_AFTER, self.subscriber.notify.notified())).await.is_err() {
            for stream in self.streams.values_mut().filter(is_unanswered) {
                (stream.has_caught_up, stream.reminders) = (false, stream.reminders + 1);
            }
        }
        // Pieces come in bursts. Letting the rest of one arrive makes it one update, not a wake-up for each piece.
        tokio::task::yield_now().await;
        Ok(true)
    }

    fn take_live(&mut self, live: LiveUpdate) {
        let is_inside = self.scope.as_ref().is_none_or(|scope| scope.stage == Stage::Inside);
        match live {
            LiveUpdate::Entry(entry) if entry.position == self.position + 1 => self.take_entry(entry),
            LiveUpdate::Entry(entry) => self.is_behind = entry.position > self.position || entry.position == 1,
            LiveUpdate::Stale => self.is_behind = true,
            LiveUpdate::Overrun => {
                // A retry may have been among what was dropped.
                self.discard_open_turns();
                self.is_behind = true;
            }
            LiveUpdate::Delta(delta, text) => self.take_delta(delta, text),
            LiveUpdate::Progress(member, call, text) => {
                self.ready.extend(is_inside.then_some(Update::Progress { member, call, text }))
            }
        }
    }

    fn take_delta(&mut self, Delta { member, turn, kind }: Delta, text: String) {
        let Some(stream) = self.streams.get_mut(&member).filter(|stream| stream.turn == Some(turn)) else { return };
        match kind {
            DeltaKind::Text { offset } => {
                let addition = stream.said.add(offset, &text);
                stream.pass_on(member, addition, &mut self.ready);
            }
            DeltaKind::Reasoning => self.ready.push_back(Update::Reasoning { member, text }),
            DeltaKind::Discard => self.discard(member),
        }
    }

    fn take_entry(&mut self, entry: Arc<Entry>) {
        (self.position, self.has_news) = (entry.position, true);
        if self.scope.as_mut().is_some_and(|scope| scope.stage == Stage::Over || !scope.admits(&entry)) {
            return;
        }
        let member = entry.member;
        let stream = self.streams.entry(member).or_default();
        match &entry.event {
            Event::RunStarted { request, .. } => stream.agent = request.first_speaker().clone(),
            Event::HandedOff { to } => stream.agent = to.clone(),
            Event::TurnStarted => {
                *stream = StreamState { agent: stream.agent.clone(), turn: Some(entry.span), ..StreamState::default() }
            }
            Event::Replied { parts, .. } => {
                let whole = Part::text_of(parts);
                let addition = stream.said.finish(&whole);
                stream.pass_on(member, addition, &mut self.ready);
                stream.turn = None;
            }
            Event::ApprovalRequested(_) | Event::CallParked(_) => {
                self.undecided.extend(entry.event.pending().map(|pending| (pending.call, Box::new(pending.clone()))));
            }
            Event::ApprovalDecided { call, .. } | Event::CallWoken { call, .. } | Event::CallFinished { call, .. } => {
                drop(self.undecided.remove(call))
            }
            Event::ReplyDiscarded { .. } | Event::Corrected { .. } => self.discard(member),
            Event::Compacted(_) | Event::RetryScheduled { .. } | Event::Restarted { tree: false, .. }
                if stream.turn.is_some() =>
            {
                self.discard(member)
            }
            Event::Restarted { tree: true, .. } => self.discard_open_turns(),
            Event::RunFinished { outcome, .. } if outcome.status() == Status::Completed => {
                drop(self.streams.remove(&member))
            }
            any_event! {
                RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnRetried | Compacted | Steered
                | StepOpened | StepReopened | AttemptRecorded | CallStarted | Paused | Resumed | Restarted | RunFinished
                | RunReopened | HistoryReplaced | HistoryCut | StepAbandoned | SignalReceived | SignalTaken
                | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined | MessageSent | MessageDelivered | DeliveryFailed
                | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
            } => {}
        }
        self.ready.push_back(Update::Entry(entry));
    }

    fn discard_open_turns(&mut self) {
        let speaking: Vec<_> =
            self.streams.iter().filter(|(_, stream)| stream.turn.is_some()).map(|(id, _)| *id).collect();
        speaking.into_iter().for_each(|member| self.discard(member));
    }

    fn discard(&mut self, member: MemberId) {
        if let Some(stream) = self.streams.get_mut(&member) {
            // Another node may write the next try.
            stream.has_caught_up = false;
            self.ready.extend(stream.said.clear().then_some(Update::Discard { member }));
        }
    }
}
