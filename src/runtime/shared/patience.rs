//! Waiting for a store that is away.

use std::time::Duration;

use crate::RestartPolicy;
use crate::store::StoreError;

/// How often a store that is away is tried again.
pub(crate) const STORE_RETRY: RestartPolicy =
    RestartPolicy::unlimited(Duration::from_millis(50), Duration::from_secs(1));

/// Tries `work` until the store is there for it. No run fails because the store is away for a while.
pub(crate) async fn patiently<T, F: Future<Output = Result<T, StoreError>>>(
    work: impl Fn() -> F,
) -> Result<T, StoreError> {
    let mut failures = 0;
    loop {
        match work().await {
            Err(error) if error.is_transient() => failures += 1,
            result => return result,
        }
        tokio::time::sleep(STORE_RETRY.pause(failures)).await;
    }
}
