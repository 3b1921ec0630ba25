//! Where a tree's actor and those who wait on it meet. Nothing here is durable: all of it can be had from the store.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::journal::Entry;
use crate::store::{Head, StoreError};
use crate::{CallId, MemberId, Report, RunId, Secret, SessionId, SpanId, Status, Timestamp};

/// A subscriber that falls this many bytes behind loses its place, and catches up from the journal.
const LONGEST_QUEUE: usize = 1 << 20;

type Registry = DashMap<SessionId, Weak<WatchedSession>>;

/// The watchers that anyone holds.
#[derive(Default)]
pub(crate) struct WatcherRegistry(Arc<Registry>);

impl WatcherRegistry {
    pub(crate) fn open(&self, session: &SessionId) -> Watchers {
        let mut slot = self.0.entry(session.clone()).or_default();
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

    pub(crate) fn all(&self) -> Vec<Watchers> {
        // Dropping watchers locks the registry, so none may be dropped while it is being walked.
        let mut all: Vec<_> = self.0.iter().filter_map(|slot| slot.upgrade().map(Watchers)).collect();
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
    registry: Arc<Registry>,
    owners: AtomicUsize,
    has_subscribers: AtomicBool,
    state: Mutex<WatcherLists>,
}

impl Drop for WatchedSession {
    fn drop(&mut self) {
        self.registry.remove_if(&self.session, |_, watchers| watchers.strong_count() == 0);
    }
}

/// What changes in a head when its tree does.
type Polled = (Timestamp, u64, u64, Status, bool);

#[derive(Default)]
struct WatcherLists {
    waiters: Vec<Weak<Waiter>>,
    subscribers: Vec<Weak<Subscriber>>,
    fault: Option<StoreError>,
    polled: Option<Polled>,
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

/// Someone who wants everything as it happens.
#[derive(Default)]
pub(crate) struct Subscriber {
    /// What it has yet to take, and the size of that.
    queue: Mutex<(VecDeque<LiveUpdate>, usize)>,
    pub(crate) notify: Notify,
}

pub(crate) enum LiveUpdate {
    Entry(Arc<Entry>),
    Delta(Delta, String),
    Progress(MemberId, CallId, String),
    /// The journal may have entries that did not come this way.
    Stale,
    /// Items were dropped here.
    Overrun,
}

impl LiveUpdate {
    fn weight(&self) -> usize {
        match self {
            Self::Entry(entry) => entry.event.weight(),
            Self::Delta(_, text) | Self::Progress(.., text) => size_of::<Self>() + text.len(),
            Self::Stale | Self::Overrun => size_of::<Self>(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Delta {
    pub(crate) member: MemberId,
    pub(crate) turn: SpanId,
    pub(crate) kind: DeltaKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeltaKind {
    Text { offset: usize },
    Reasoning,
    Discard,
}

impl Subscriber {
    pub(crate) fn pop(&self) -> Option<LiveUpdate> {
        let (queue, bytes) = &mut *self.queue.lock();
        queue.pop_front().inspect(|item| *bytes -= item.weight())
    }

    fn push(&self, item: LiveUpdate) {
        let (queue, bytes) = &mut *self.queue.lock();
        if *bytes >= LONGEST_QUEUE {
            (*queue, *bytes) = ([LiveUpdate::Overrun].into(), LiveUpdate::Overrun.weight());
        }
        if !matches!((queue.back(), &item), (Some(LiveUpdate::Stale), LiveUpdate::Stale)) {
            *bytes += item.weight();
            queue.push_back(item);
        }
        self.notify.notify_one();
    }

    /// Pieces that the reader has not yet taken are joined, so a burst costs one update.
    fn push_delta(&self, delta: Delta, text: &str) {
        if let (queue, bytes @ ..LONGEST_QUEUE) = &mut *self.queue.lock()
            && let Some(LiveUpdate::Delta(last, so_far)) = queue.back_mut()
        {
            let continued = match last.kind {
                DeltaKind::Text { offset } => DeltaKind::Text { offset: offset + so_far.len() },
                other => other,
            };
            if delta == (Delta { kind: continued, ..*last }) {
                *bytes += text.len();
                return so_far.push_str(text);
            }
        }
        self.push(LiveUpdate::Delta(delta, text.to_owned()));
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
        self.0.state.lock().fault = None;
        self.wake_all();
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
        self.each_subscriber(|subscriber| {
            entries.iter().for_each(|entry| subscriber.push(LiveUpdate::Entry(entry.clone())))
        });
    }

    pub(crate) fn publish_delta(&self, delta: Delta, text: &str) {
        self.each_subscriber(|subscriber| subscriber.push_delta(delta, text));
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
        let polled =
            head.map(|head| (head.created, head.position, head.unread, head.summary.status, head.summary.is_busy));
        // A tree that is missing again may have come and gone between two polls.
        if std::mem::replace(&mut self.0.state.lock().polled, polled) != polled || polled.is_none() {
            self.wake_all();
        }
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
