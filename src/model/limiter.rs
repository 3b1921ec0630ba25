//! Holds back all of a provider's requests when it asks for a pause.

use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// Held requests start again at random within this share of their wait, so that they do not arrive as one burst.
const JITTER: f64 = 0.25;

pub(super) struct Limiter {
    paused_until: Mutex<Option<Instant>>,
    slots: Option<Semaphore>,
}

impl Limiter {
    pub(super) fn new(max_concurrent: Option<usize>) -> Self {
        let slots = max_concurrent.map(|slots| Semaphore::new(slots.min(Semaphore::MAX_PERMITS)));
        Self { paused_until: Mutex::new(None), slots }
    }

    /// Waits until a request may start. The permit is held for as long as it is in flight.
    pub(super) async fn admit(&self) -> Option<SemaphorePermit<'_>> {
        let permit = OptionFuture::from(self.slots.as_ref().map(Semaphore::acquire)).await.and_then(Result::ok);
        while let Some(left) = self.pause_left() {
            tokio::time::sleep(left.mul_f64(1.0 + JITTER * rand::random::<f64>())).await;
        }
        permit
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

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_longest_pause_holds_every_request() {
        let (limiter, start) = (Limiter::new(None), Instant::now());
        limiter.pause(Duration::from_secs(8));
        limiter.pause(Duration::from_secs(1));
        limiter.admit().await;
        assert!((8..=10).contains(&start.elapsed().as_secs()));
        assert!(limiter.admit().now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_request_waits_for_a_free_slot() {
        let limiter = Limiter::new(Some(1));
        let first = limiter.admit().await;
        assert!(limiter.admit().now_or_never().is_none());
        drop(first);
        assert!(limiter.admit().now_or_never().is_some());
    }
}
