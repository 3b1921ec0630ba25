//! Watching what is committed.

use crate::SessionId;
use crate::journal::Entry;

/// Observes every entry that this process commits, in order: runs, turns and calls, at any depth.
///
/// A hook runs inside the session's actor, so it must be quick; spawn a task for anything slow. It cannot change a
/// run, and its panics are logged and otherwise ignored. Any `Fn(&SessionId, &Entry)` is a hook.
pub trait Hook: Send + Sync + 'static {
    /// An entry has just been committed.
    fn observe(&self, session: &SessionId, entry: &Entry);

    /// An entry committed earlier, perhaps by another process. When a session becomes active, these come first, and
    /// cover at least its latest run.
    fn recall(&self, _session: &SessionId, _entry: &Entry) {}

    /// The session is no longer active in this process, so anything kept about it can go. If new input wakes the
    /// session just as it goes idle, this can come after the next activation's first calls, from another task.
    fn release(&self, _session: &SessionId) {}

    /// The runtime is shutting down, so anything buffered should be sent on. This one may block for a while.
    fn flush(&self) {}
}

/// A hook that may be turned off.
impl<H: Hook> Hook for Option<H> {
    fn observe(&self, session: &SessionId, entry: &Entry) {
        self.iter().for_each(|hook| hook.observe(session, entry));
    }

    fn recall(&self, session: &SessionId, entry: &Entry) {
        self.iter().for_each(|hook| hook.recall(session, entry));
    }

    fn release(&self, session: &SessionId) {
        self.iter().for_each(|hook| hook.release(session));
    }

    fn flush(&self) {
        self.iter().for_each(H::flush);
    }
}

impl<F: Fn(&SessionId, &Entry) + Send + Sync + 'static> Hook for F {
    fn observe(&self, session: &SessionId, entry: &Entry) {
        self(session, entry);
    }
}
