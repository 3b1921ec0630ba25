//! When failed work is tried again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How often something is tried, and how long is waited in between. The waits are durable.
///
/// By default the first wait is one second, and each doubles the last up to five minutes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Retry {
    pub(crate) attempts: u32,
    first_pause: Duration,
    longest_pause: Duration,
}

impl Retry {
    /// This many tries in all, the first included.
    pub const fn attempts(attempts: u32) -> Self {
        Self { attempts, first_pause: Duration::from_secs(1), longest_pause: Duration::from_secs(300) }
    }

    /// Sets the first and the longest wait.
    pub const fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_pause: first, longest_pause: longest, ..self }
    }

    /// The wait after this many failures.
    pub(crate) fn pause(&self, failures: u32) -> Duration {
        self.first_pause.saturating_mul(1 << failures.saturating_sub(1).min(24)).min(self.longest_pause)
    }
}

/// What becomes of a run that fails. A run that reached a limit, or that a guardrail blocked, is never tried again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnFailure {
    /// Whoever asked for the run is told: a worker's parent gets the failure as the call's result.
    #[default]
    Report,
    /// A worker's parent fails too, and its own policy applies.
    Escalate,
    /// The run carries on from where it failed, if the fault came from outside: from a provider or a crash.
    Retry(Retry),
    /// The agent forgets what it did in this run, and starts again from the input. Once it has made a write, or if it
    /// is a workflow, this is the same as `Retry`, since starting again could repeat that write.
    Restart(Retry),
}
