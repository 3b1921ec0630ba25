//! When a crashed actor is started again.

use std::time::Duration;

/// How a crashed actor is restarted: after a jittered pause that doubles each time, and only so often.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct RestartPolicy {
    pub(crate) max_crashes: u32,
    first_pause: Duration,
    longest_pause: Duration,
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self { max_crashes: 3, first_pause: Duration::from_millis(50), longest_pause: Duration::from_secs(5) }
    }
}

impl RestartPolicy {
    /// A session that crashes this often without progress fails alone. The default is 3.
    pub fn max_crashes(self, crashes: u32) -> Self {
        Self { max_crashes: crashes, ..self }
    }

    /// The pause after the first crash, and the longest pause. The defaults are 50 ms and 5 s.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_pause: first, longest_pause: longest, ..self }
    }

    pub(crate) const fn unlimited(first_pause: Duration, longest_pause: Duration) -> Self {
        Self { max_crashes: u32::MAX, first_pause, longest_pause }
    }

    /// The pause after the `crashes`-th crash in a row.
    pub(crate) fn pause(&self, crashes: u32) -> Duration {
        let doubled = self.first_pause.saturating_mul(1 << crashes.saturating_sub(1).min(20));
        doubled.min(self.longest_pause).mul_f64(0.5 + crate::util::random::random::<f64>() / 2.0)
    }
}
