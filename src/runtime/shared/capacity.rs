//! How many trees a node has, counting those that it is about to have.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

pub(crate) struct Capacity {
    limit: usize,
    active: AtomicUsize,
    claimed: Arc<AtomicUsize>,
}

/// Room for one tree, held from when it is claimed until it is active or the claim has failed.
pub(crate) struct Reservation(Arc<AtomicUsize>);

impl Capacity {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, active: AtomicUsize::new(0), claimed: Arc::default() }
    }

    pub(crate) fn active(&self) -> usize {
        self.active.load(SeqCst)
    }

    pub(crate) fn set_active(&self, trees: usize) {
        self.active.store(trees, SeqCst);
    }

    pub(crate) fn room(&self) -> usize {
        // A tree becomes active before its slot is dropped, so in this order it is never missed.
        let claimed = self.claimed.load(SeqCst);
        self.limit.saturating_sub(claimed + self.active())
    }

    pub(crate) fn reserve(&self) -> Reservation {
        self.claimed.fetch_add(1, SeqCst);
        Reservation(self.claimed.clone())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
