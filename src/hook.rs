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
}

impl<F: Fn(&SessionId, &Entry) + Send + Sync + 'static> Hook for F {
    fn observe(&self, session: &SessionId, entry: &Entry) {
        self(session, entry);
    }
}
