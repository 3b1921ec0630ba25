//! Where a tree's actor and those who wait on it meet. Nothing here is durable: all of it can be had from the store.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::relay::{RelayQueue, Relayed};
use super::subscriber::{Delta, DeltaKind, LiveUpdate, Subscriber};
use crate::journal::{Entry, Event, any_event};
use crate::store::{Head, StoreError};
use crate::{CallId, MemberId, Report, RunId, Secret, SessionId, SpanId, Status, Timestamp};

#[derive(Default)]
struct WatchedSessions {
    sessions: DashMap<SessionId, Weak<WatchedSession>>,
    relay: Arc<RelayQueue>,
}

/// The watchers that anyone holds.
#[derive(Default)]
pub(crate) struct WatcherRegistry(Arc<WatchedSessions>);

impl WatcherRegistry {
    pub(crate) fn open(&self, session: &SessionId) -> Watchers {
        let mut slot = self.0.sessions.entry(session.clone()).or_default();
        Watchers(slot.upgrade().unwrap_or_else(|| {
            let shared = Arc::new(WatchedSession {
                session: session.clone(),
                registry: self.0.clone(),
                owners: AtomicUsize::new(0),
                has_subscribers: AtomicBool::new(false),
                state: Mutex::default(),
            });
            *slot = Arc::downgrade(&shared);
            shared
        }))
    }

    pub(crate) fn get(&self, session: &SessionId) -> Option<Watchers> {
        self.0.sessions.get(session)?.upgrade().map(Watchers)
    }

    pub(crate) fn relay(&self) -> Arc<RelayQueue> {
        self.0.relay.clone()
    }

    pub(crate) fn all(&self) -> Vec<Watchers> {
        // Dropping watchers locks the registry, so none may be dropped while it is being walked.
        let mut all: Vec<_> = self.0.sessions.iter().filter_map(|slot| slot.upgrade().map(Watchers)).collect();
        all.sort_unstable_by(|one, other| one.session().cmp(other.session()));
        all
    }

    pub(crate) fn wake_all(&self) {
        self.all().iter().for_each(Watchers::wake_all);
    }
}

/// One session's watchers.
#[derive(Clone)]
pub(crate) struct Watchers(Arc<WatchedSession>);

struct WatchedSession {
    session: SessionId,
    registry: Arc<WatchedSessions>,
    owners: AtomicUsize,
    has_subscribers: AtomicBool,
    state: Mutex<WatcherLists>,
}

impl Drop for WatchedSession {
    fn drop(&mut self) {
        self.registry.sessions.remove_if(&self.session, |_, watchers| watchers.strong_count() == 0);
    }
}

/// What changes in a head when its tree does.
type Polled = (Timestamp, u64, u64, Status, bool);

fn polled(head: &Head) -> Polled {
    (head.created, head.position, head.unread, head.summary.status, head.summary.is_busy)
}

#[derive(Default)]
struct WatcherLists {
    waiters: Vec<Weak<Waiter>>,
    subscribers: Vec<Weak<Subscriber>>,
    fault: Option<StoreError>,
    polled: Option<Polled>,
    replies: Vec<OpenReply>,
}

/// A reply that a model is writing in this process.
struct OpenReply {
    member: MemberId,
    turn: SpanId,
    /// What it has said, for those who come late.
    text: String,
    /// Whether someone on another node follows it.
    is_relayed: bool,
}

impl OpenReply {
    /// Its text from this byte on. A reader who is out of step gets all of it.
    fn rest(&self, from: usize) -> (Delta, &str) {
        let offset = if self.text.is_char_boundary(from) { from } else { 0 };
        (Delta { member: self.member, turn: self.turn, kind: DeltaKind::Text { offset } }, &self.text[offset..])
    }

    fn is_closed_by(&self, entry: &Entry) -> bool {
        let ends_turn = matches!(entry.event, any_event!(Replied | ReplyDiscarded | Compacted));
        let stops_actor = matches!(entry.event, any_event!(RunFinished | RetryScheduled | Restarted));
        (ends_turn && entry.span == self.turn)
            || (stops_actor && entry.member == self.member)
            || matches!(entry.event, Event::Restarted { tree: true, .. })
    }
}

impl WatcherLists {
    fn reply(&mut self, member: MemberId, turn: SpanId) -> &mut OpenReply {
        match self.replies.iter().position(|reply| reply.turn == turn) {
            Some(index) => &mut self.replies[index],
            None => self.replies.push_mut(OpenReply { member, turn, text: String::new(), is_relayed: false }),
        }
    }
}

/// Someone who waits for one run.
pub(crate) struct Waiter {
    pub(crate) run: RunId,
    pub(crate) report: Mutex<Option<Box<Report>>>,
    /// Notified when the report is there, or when the store is worth another look.
    pub(crate) notify: Notify,
    was_woken: AtomicBool,
}

impl Waiter {
    pub(crate) fn was_woken(&self) -> bool {
        self.was_woken.load(Ordering::SeqCst)
    }

    fn wake(&self) {
        self.was_woken.store(true, Ordering::SeqCst);
        self.notify.notify_waiters();
    }
}

impl Watchers {
    pub(crate) fn session(&self) -> &SessionId {
        &self.0.session
    }

    /// Notes that a tree's actor in this process publishes here, until it calls [`disown`](Self::disown).
    pub(crate) fn owned(self) -> Self {
        self.0.owners.fetch_add(1, Ordering::SeqCst);
        self
    }

    pub(crate) fn disown(&self) {
        self.0.owners.fetch_sub(1, Ordering::SeqCst);
        self.0.state.lock().replies = Vec::new();
        self.report_fault(None);
    }

    pub(crate) fn is_owned(&self) -> bool {
        self.0.owners.load(Ordering::SeqCst) > 0
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.0.state.lock().waiters.iter().any(|waiter| waiter.strong_count() > 0)
    }

    pub(crate) fn wait_for(&self, run: RunId) -> Arc<Waiter> {
        let waiter = Arc::new(Waiter {
            run,
            report: Mutex::default(),
            notify: Notify::new(),
            was_woken: AtomicBool::new(false),
        });
        let waiters = &mut self.0.state.lock().waiters;
        waiters.retain(|waiter| waiter.strong_count() > 0);
        waiters.push(Arc::downgrade(&waiter));
        waiter
    }

    pub(crate) fn follow(&self) -> Arc<Subscriber> {
        let subscriber = Arc::<Subscriber>::default();
        let mut state = self.0.state.lock();
        state.subscribers.retain(|subscriber| subscriber.strong_count() > 0);
        state.subscribers.push(Arc::downgrade(&subscriber));
        self.0.has_subscribers.store(true, Ordering::SeqCst);
        subscriber
    }

    fn each_subscriber(&self, mut tell: impl FnMut(&Subscriber)) {
        if self.0.has_subscribers.load(Ordering::SeqCst) {
            self.0.state.lock().subscribers.iter().filter_map(Weak::upgrade).for_each(|subscriber| tell(&subscriber));
        }
    }

    pub(crate) fn publish(&self, entries: &[Arc<Entry>]) {
        self.0.state.lock().replies.retain(|reply| !entries.iter().any(|entry| reply.is_closed_by(entry)));
        self.each_subscriber(|subscriber| {
            entries.iter().for_each(|entry| subscriber.push(LiveUpdate::Entry(entry.clone())))
        });
    }

    pub(crate) fn publish_delta(&self, delta: Delta, text: &str) {
        let mut state = self.0.state.lock();
        let reply = state.reply(delta.member, delta.turn);
        match delta.kind {
            DeltaKind::Text { offset } if offset == reply.text.len() => reply.text.push_str(text),
            DeltaKind::Text { offset: 0 } | DeltaKind::Discard => text.clone_into(&mut reply.text),
            DeltaKind::Text { .. } | DeltaKind::Reasoning => {}
        }
        if reply.is_relayed {
            self.0.registry.relay.push_delta(self.session(), delta, text);
        }
        state.subscribers.iter().filter_map(Weak::upgrade).for_each(|subscriber| subscriber.push_delta(delta, text));
    }

    /// What each turn that is under way here has said so far.
    pub(crate) fn open_replies(&self) -> Vec<(MemberId, SpanId, Box<str>)> {
        let said = |reply: &OpenReply| (reply.member, reply.turn, Secret::mask(&reply.text).into());
        self.0.state.lock().replies.iter().map(said).collect()
    }

    /// Gets `subscriber` a turn's reply from this byte on, from whichever node is writing it.
    pub(crate) fn catch_up(&self, subscriber: &Subscriber, member: MemberId, turn: SpanId, from: usize) {
        if !self.is_owned() {
            self.0.registry.relay.push(self.session(), Relayed::Follow { member, turn, from });
        } else if let Some(reply) = self.0.state.lock().replies.iter().find(|reply| reply.turn == turn) {
            let (delta, text) = reply.rest(from);
            subscriber.push_delta(delta, text);
        }
    }

    /// Acts on what a node has broadcast about this session.
    pub(crate) fn receive(&self, message: Relayed) {
        match (message, self.is_owned()) {
            (Relayed::Follow { member, turn, from }, true) => {
                let mut state = self.0.state.lock();
                let reply = state.reply(member, turn);
                reply.is_relayed = true;
                let (delta, text) = reply.rest(from);
                self.0.registry.relay.push_delta(self.session(), delta, text);
            }
            (Relayed::Delta(delta, text), false) => {
                self.each_subscriber(|subscriber| subscriber.push_delta(delta, &text))
            }
            (Relayed::Follow { .. }, false) | (Relayed::Delta(..), true) => {}
        }
    }

    pub(crate) fn publish_progress(&self, member: MemberId, call: CallId, text: &str) {
        self.each_subscriber(|subscriber| {
            subscriber.push(LiveUpdate::Progress(member, call, Secret::mask(text).into_owned()))
        });
    }

    /// Hands a finished run's report to those who wait for it.
    pub(crate) fn deliver(&self, report: Box<Report>) {
        let waiters: Vec<_> = self.0.state.lock().waiters.iter().filter_map(Weak::upgrade).collect();
        let run = report.run_id;
        let waiters: Vec<_> = waiters.into_iter().filter(|waiter| waiter.run == run).collect();
        for (waiter, report) in waiters.iter().zip(std::iter::repeat_n(report, waiters.len())) {
            *waiter.report.lock() = Some(report);
            waiter.wake();
        }
    }

    /// Has everyone look at the store again.
    pub(crate) fn wake_all(&self) {
        for waiter in self.0.state.lock().waiters.iter().filter_map(Weak::upgrade) {
            waiter.wake();
        }
        self.each_subscriber(|subscriber| subscriber.push(LiveUpdate::Stale));
    }

    /// Notes how the store shows the tree, and wakes everyone if that is news.
    pub(crate) fn note_polled(&self, head: Option<&Head>) {
        let polled = head.map(polled);
        // A tree that is missing again may have come and gone between two polls.
        if std::mem::replace(&mut self.0.state.lock().polled, polled) != polled || polled.is_none() {
            self.wake_all();
        }
    }

    /// Notes what someone has read between two polls. It may have changed back by the next, which must wake them anyway.
    pub(crate) fn note_read(&self, head: &Head) {
        self.0.state.lock().polled.take_if(|last| *last != polled(head));
    }

    /// Sets or clears the fault that holds the tree up.
    pub(crate) fn report_fault(&self, fault: Option<StoreError>) {
        self.0.state.lock().fault = fault;
        self.wake_all();
    }

    pub(crate) fn fault(&self) -> Option<StoreError> {
        self.0.state.lock().fault.clone()
    }
}
