//! How a background loop sleeps until it has something to do.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

use crate::Timestamp;

/// The earliest time at which a loop is known to have work.
pub(crate) struct Alarm {
    at: AtomicU64,
    moved: Notify,
}

impl Default for Alarm {
    fn default() -> Self {
        Self { at: AtomicU64::new(u64::MAX), moved: Notify::new() }
    }
}

impl Alarm {
    /// Has it ring at `time`, unless it will ring before.
    pub(crate) fn set(&self, time: Timestamp) {
        if self.at.fetch_min(time.0, SeqCst) > time.0 {
            self.moved.notify_one();
        }
    }

    pub(crate) fn ring(&self) {
        self.set(Timestamp(0));
    }

    /// Whether it has been set since the last call.
    pub(crate) fn take(&self) -> bool {
        self.at.swap(u64::MAX, SeqCst) != u64::MAX
    }

    /// Waits until it rings, and clears it.
    pub(crate) async fn wait(&self, now: impl Fn() -> Timestamp) {
        loop {
            let at = self.at.load(SeqCst);
            if at == u64::MAX {
                self.moved.notified().await;
                continue;
            }
            let left = Timestamp(at).since(now());
            // A wait is also over when its time has passed, since the clock may have been set back meanwhile.
            if left.is_zero() || tokio::time::timeout(left, self.moved.notified()).await.is_err() {
                return self.at.store(u64::MAX, SeqCst);
            }
        }
    }
}
