//! Whether the store is usable, as far as this node can tell.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::store::{Store, StoreError};

/// How long a failed write counts against the store, unless a later one succeeds. Held-up work tries again sooner.
const FAILURE_COUNTS: Duration = Duration::from_secs(5);
/// Anyone may ask, so the store itself is asked at most this often.
const ANSWER_LASTS: Duration = Duration::from_millis(250);
const SLOWEST_ANSWER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct StoreHealth {
    failed_write: Mutex<Option<(Instant, StoreError)>>,
    answer: tokio::sync::Mutex<Option<(Instant, Result<(), StoreError>)>>,
}

impl StoreHealth {
    /// Notes how a batch ended, and says whether the one before it had failed.
    pub(crate) fn note_write(&self, failure: Option<&StoreError>) -> bool {
        let failure = failure.map(|error| (Instant::now(), error.clone()));
        std::mem::replace(&mut *self.failed_write.lock(), failure).is_some()
    }

    pub(crate) async fn check(&self, store: &dyn Store) -> Result<(), StoreError> {
        if let Some((_, error)) = self.failed_write.lock().as_ref().filter(|(at, _)| at.elapsed() < FAILURE_COUNTS) {
            return Err(error.clone());
        }
        let mut last = self.answer.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(at, _)| at.elapsed() < ANSWER_LASTS) {
            return answer.clone();
        }
        let late = |_| Err(StoreError::Unavailable("it does not answer".to_owned()));
        let answer = timeout(SLOWEST_ANSWER, store.health()).await.unwrap_or_else(late);
        last.insert((Instant::now(), answer)).1.clone()
    }
}
