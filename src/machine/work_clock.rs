//! How long a run has been at work, without its pauses.

use std::time::Duration;

use crate::Timestamp;

#[derive(Debug, PartialEq)]
pub(super) struct WorkClock {
    /// When it would have started had it never stood still.
    pub(super) origin: Timestamp,
    stopped: Option<Timestamp>,
}

impl WorkClock {
    pub(super) fn started(at: Timestamp) -> Self {
        Self { origin: at, stopped: None }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.stopped.is_some()
    }

    pub(super) fn stop(&mut self, at: Timestamp) {
        self.stopped.get_or_insert(at);
    }

    pub(super) fn go_on(&mut self, at: Timestamp) {
        if let Some(stopped) = self.stopped.take() {
            self.skip(at.since(stopped));
        }
    }

    pub(super) fn skip(&mut self, gap: Duration) {
        if !self.is_paused() {
            self.origin = self.origin + gap;
        }
    }
}
