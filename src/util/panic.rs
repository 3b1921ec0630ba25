//! Containing panics in code that the host supplies.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::{FutureExt, TryFutureExt};

/// The output of `work`, or the message that it panicked with.
pub(crate) fn contain<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, String>> {
    // An `async fn` would hold `work` twice, and each tool call copies this future several times.
    AssertUnwindSafe(work).catch_unwind().map_err(message)
}

/// The output of `work`, or why there is none: that it panicked, or took longer than `limit`.
pub(crate) async fn contain_within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, String> {
    match super::time_limit::within(limit, contain(work)).await {
        Some(ended) => ended.map_err(|panic| format!("panicked: {panic}")),
        None => Err(format!("timed out after {}", humantime::format_duration(limit))),
    }
}

/// As [`contain`], for work that does not wait.
pub(crate) fn contain_now<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(AssertUnwindSafe(work)).map_err(message)
}

fn message(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    text.unwrap_or("no message").to_owned()
}
