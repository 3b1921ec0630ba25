//! Waiting for a store that is away.

use std::time::Duration;

use tokio::time::{Sleep, sleep};

use crate::Retry;
use crate::store::StoreError;
use crate::util::random::with_jitter;

const PAUSES: Retry = Retry::attempts(u32::MAX).backoff(Duration::from_millis(50), Duration::from_secs(1));

/// The growing pauses between tries at one piece of work.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Counts a failure, and waits until the next try.
    pub(crate) fn wait(&mut self) -> Sleep {
        self.failures = self.failures.saturating_add(1);
        sleep(with_jitter(PAUSES.pause(self.failures)))
    }

    /// How often it has waited.
    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }
}

/// Tries `work` until the store is there for it. No run fails because the store is away for a while.
pub(crate) async fn retry_store<T, F: Future<Output = Result<T, StoreError>>>(
    work: impl Fn() -> F,
) -> Result<T, StoreError> {
    let mut backoff = Backoff::default();
    loop {
        match work().await {
            Err(error) if error.is_transient() => {}
            result => return result,
        }
        backoff.wait().await;
    }
}
