//! Holds back all of a provider's requests when it asks for a pause, and keeps them from using up descriptors.

use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// Held requests start again at random within this share of their wait, so that they do not arrive as one burst.
const JITTER: f64 = 0.25;

/// How many connections to providers the process may have in use. The other descriptors are left to clients, tools and
/// stores.
pub(super) static MAX_CONNECTIONS: LazyLock<usize> = LazyLock::new(|| {
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let limit = None::<u64>;
    let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    (limit - limit.min(4096) / 2).clamp(1, Semaphore::MAX_PERMITS)
});
static CONNECTIONS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*MAX_CONNECTIONS));

/// A request's share of the provider's slots and of the process's connections, held while it is in flight.
pub(super) type Permits<'a> = [Option<SemaphorePermit<'a>>; 2];

pub(super) struct Limiter {
    paused_until: Mutex<Option<Instant>>,
    slots: Option<Semaphore>,
}

impl Limiter {
    pub(super) fn new(max_concurrent: Option<usize>) -> Self {
        let slots = max_concurrent.map(|slots| Semaphore::new(slots.min(Semaphore::MAX_PERMITS)));
        Self { paused_until: Mutex::new(None), slots }
    }

    /// Waits until a request may start.
    pub(super) async fn admit(&self, needs_connection: bool) -> Permits<'_> {
        let slot = acquire(self.slots.as_ref()).await;
        loop {
            let connection = acquire(needs_connection.then(|| &*CONNECTIONS)).await;
            let Some(left) = self.pause_left() else { return [slot, connection] };
            // Other providers can use it meanwhile.
            drop(connection);
            tokio::time::sleep(left.mul_f64(1.0 + JITTER * rand::random::<f64>())).await;
        }
    }

    /// Lets no request start for `length`. A longer pause stays in force.
    pub(super) fn pause(&self, length: Duration) {
        let mut until = self.paused_until.lock();
        *until = (*until).max(Some(Instant::now() + length));
    }

    fn pause_left(&self) -> Option<Duration> {
        self.paused_until.lock().map(|until| until - Instant::now()).filter(|left| !left.is_zero())
    }
}

async fn acquire(semaphore: Option<&Semaphore>) -> Option<SemaphorePermit<'_>> {
    semaphore?.acquire().await.ok()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_longest_pause_holds_every_request() {
        let (limiter, start) = (Limiter::new(None), Instant::now());
        limiter.pause(Duration::from_secs(8));
        limiter.pause(Duration::from_secs(1));
        limiter.admit(false).await;
        assert!((8..=10).contains(&start.elapsed().as_secs()));
        assert!(limiter.admit(false).now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_request_waits_for_a_free_slot() {
        let limiter = Limiter::new(Some(1));
        let first = limiter.admit(false).await;
        assert!(limiter.admit(false).now_or_never().is_none());
        drop(first);
        assert!(limiter.admit(false).now_or_never().is_some());
    }
}
