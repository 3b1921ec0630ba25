//! Where a tree's actor and those who wait on it meet. Nothing here is durable: all of it can be had from the store.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::journal::Entry;
use crate::store::StoreError;
use crate::{CallId, MemberId, Report, RunId, Secret, SessionId, SpanId};

/// A follower that falls this far behind loses its place, and catches up from the journal.
const LONGEST_QUEUE: usize = 1024;

type Registry = DashMap<SessionId, Weak<Shared>>;

/// The lines that anyone holds.
#[derive(Default)]
pub(crate) struct Lines(Arc<Registry>);

impl Lines {
    pub(crate) fn open(&self, session: &SessionId) -> Line {
        let mut slot = self.0.entry(session.clone()).or_default();
        Line(slot.upgrade().unwrap_or_else(|| {
            let shared = Arc::new(Shared {
                session: session.clone(),
                registry: self.0.clone(),
                owners: AtomicUsize::new(0),
                has_followers: AtomicBool::new(false),
                state: Mutex::default(),
            });
            *slot = Arc::downgrade(&shared);
            shared
        }))
    }

    pub(crate) fn all(&self) -> Vec<Line> {
        // Dropping a line locks the registry, so none may be dropped while it is being walked.
        self.0.iter().filter_map(|slot| slot.upgrade().map(Line)).collect()
    }

    pub(crate) fn disturb_all(&self) {
        self.all().iter().for_each(Line::disturb);
    }
}

/// One session's meeting place.
#[derive(Clone)]
pub(crate) struct Line(Arc<Shared>);

struct Shared {
    session: SessionId,
    registry: Arc<Registry>,
    owners: AtomicUsize,
    has_followers: AtomicBool,
    state: Mutex<State>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.registry.remove_if(&self.session, |_, line| line.strong_count() == 0);
    }
}

#[derive(Default)]
struct State {
    waiters: Vec<Weak<Waiter>>,
    followers: Vec<Weak<Follower>>,
    fault: Option<StoreError>,
    /// The position and mail count at which the store was last seen.
    polled: Option<(u64, u64)>,
}

/// Someone who waits for one run.
pub(crate) struct Waiter {
    pub(crate) run: RunId,
    pub(crate) report: Mutex<Option<Box<Report>>>,
    /// Rung when the report is there, or when the store is worth another look.
    pub(crate) bell: Notify,
    was_rung: AtomicBool,
}

impl Waiter {
    pub(crate) fn was_rung(&self) -> bool {
        self.was_rung.load(Ordering::SeqCst)
    }

    fn ring(&self) {
        self.was_rung.store(true, Ordering::SeqCst);
        self.bell.notify_waiters();
    }
}

/// Someone who wants everything as it happens.
#[derive(Default)]
pub(crate) struct Follower {
    queue: Mutex<VecDeque<Live>>,
    pub(crate) bell: Notify,
}

pub(crate) enum Live {
    Entry(Arc<Entry>),
    Delta(Delta, String),
    Progress(MemberId, CallId, String),
    /// The journal may have entries that did not come this way.
    Stale,
    /// Items were dropped here.
    Overrun,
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

impl Follower {
    pub(crate) fn pop(&self) -> Option<Live> {
        self.queue.lock().pop_front()
    }

    fn push(&self, item: Live) {
        let mut queue = self.queue.lock();
        if queue.len() >= LONGEST_QUEUE {
            queue.clear();
            queue.push_back(Live::Overrun);
        }
        if !matches!((queue.back(), &item), (Some(Live::Stale), Live::Stale)) {
            queue.push_back(item);
        }
        self.bell.notify_one();
    }

    /// Pieces that the reader has not yet taken are joined, so a burst costs one update.
    fn push_delta(&self, delta: Delta, text: &str) {
        if let Some(Live::Delta(last, so_far)) = self.queue.lock().back_mut() {
            let continued = match last.kind {
                DeltaKind::Text { offset } => DeltaKind::Text { offset: offset + so_far.len() },
                other => other,
            };
            if delta == (Delta { kind: continued, ..*last }) {
                return so_far.push_str(text);
            }
        }
        self.push(Live::Delta(delta, text.to_owned()));
    }
}

impl Line {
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
        self.disturb();
    }

    pub(crate) fn is_owned(&self) -> bool {
        self.0.owners.load(Ordering::SeqCst) > 0
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.0.state.lock().waiters.iter().any(|waiter| waiter.strong_count() > 0)
    }

    pub(crate) fn wait_for(&self, run: RunId) -> Arc<Waiter> {
        let waiter =
            Arc::new(Waiter { run, report: Mutex::default(), bell: Notify::new(), was_rung: AtomicBool::new(false) });
        let waiters = &mut self.0.state.lock().waiters;
        waiters.retain(|waiter| waiter.strong_count() > 0);
        waiters.push(Arc::downgrade(&waiter));
        waiter
    }

    pub(crate) fn follow(&self) -> Arc<Follower> {
        let follower = Arc::<Follower>::default();
        let mut state = self.0.state.lock();
        state.followers.retain(|follower| follower.strong_count() > 0);
        state.followers.push(Arc::downgrade(&follower));
        self.0.has_followers.store(true, Ordering::SeqCst);
        follower
    }

    fn each_follower(&self, mut tell: impl FnMut(&Follower)) {
        if self.0.has_followers.load(Ordering::SeqCst) {
            self.0.state.lock().followers.iter().filter_map(Weak::upgrade).for_each(|follower| tell(&follower));
        }
    }

    pub(crate) fn publish(&self, entries: &[Arc<Entry>]) {
        self.each_follower(|follower| entries.iter().for_each(|entry| follower.push(Live::Entry(entry.clone()))));
    }

    pub(crate) fn publish_delta(&self, delta: Delta, text: &str) {
        self.each_follower(|follower| follower.push_delta(delta, text));
    }

    pub(crate) fn publish_progress(&self, member: MemberId, call: CallId, text: &str) {
        self.each_follower(|follower| follower.push(Live::Progress(member, call, Secret::mask(text).into_owned())));
    }

    /// Hands a finished run's report to those who wait for it.
    pub(crate) fn deliver(&self, report: Box<Report>) {
        let waiters: Vec<_> = self.0.state.lock().waiters.iter().filter_map(Weak::upgrade).collect();
        let run = report.run_id;
        let waiters: Vec<_> = waiters.into_iter().filter(|waiter| waiter.run == run).collect();
        for (waiter, report) in waiters.iter().zip(std::iter::repeat_n(report, waiters.len())) {
            *waiter.report.lock() = Some(report);
            waiter.ring();
        }
    }

    /// Has everyone look at the store again.
    pub(crate) fn disturb(&self) {
        for waiter in self.0.state.lock().waiters.iter().filter_map(Weak::upgrade) {
            waiter.ring();
        }
        self.each_follower(|follower| follower.push(Live::Stale));
    }

    /// Notes how the store shows the tree, and disturbs everyone if that is news.
    pub(crate) fn note_polled(&self, position_and_mail: Option<(u64, u64)>) {
        if std::mem::replace(&mut self.0.state.lock().polled, position_and_mail) != position_and_mail {
            self.disturb();
        }
    }

    /// Sets or clears the fault that holds the tree up.
    pub(crate) fn report_fault(&self, fault: Option<StoreError>) {
        self.0.state.lock().fault = fault;
        self.disturb();
    }

    pub(crate) fn fault(&self) -> Option<StoreError> {
        self.0.state.lock().fault.clone()
    }
}
