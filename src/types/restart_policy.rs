//! When a crashed actor is started again.

use std::time::Duration;

use super::retry::Retry;
use crate::util::random::with_jitter;

/// How a crashed actor is restarted: after a with_jitter pause that doubles each time, and only so often.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct RestartPolicy {
    pub(crate) max_crashes: u32,
    pauses: Retry,
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self::unlimited(Duration::from_millis(50), Duration::from_secs(5)).max_crashes(3)
    }
}

impl RestartPolicy {
    /// A session that crashes this often without progress fails alone. The default is 3.
    pub fn max_crashes(self, crashes: u32) -> Self {
        Self { max_crashes: crashes, ..self }
    }

    /// The pause after the first crash, and the longest pause. The defaults are 50 ms and 5 s.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { pauses: self.pauses.backoff(first, longest), ..self }
    }

    pub(crate) const fn unlimited(first_pause: Duration, longest_pause: Duration) -> Self {
        Self { max_crashes: u32::MAX, pauses: Retry::attempts(u32::MAX).backoff(first_pause, longest_pause) }
    }

    /// The pause after the `crashes`-th crash in a row.
    pub(crate) fn pause(&self, crashes: u32) -> Duration {
        with_jitter(self.pauses.pause(crashes))
    }
}
