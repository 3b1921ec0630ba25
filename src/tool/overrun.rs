//! Writes whose call has ended while their thread goes on, since a thread cannot be stopped.

use std::sync::Weak;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::SessionId;

/// Those of one node, each with a token that is cancelled when its thread ends.
#[derive(Default)]
pub(crate) struct Overruns(Mutex<Vec<(SessionId, CancellationToken)>>);

impl Overruns {
    /// What ends with one of the threads that still write for `session`.
    pub(super) fn of(&self, session: &SessionId) -> Option<CancellationToken> {
        let mut all = self.0.lock();
        all.retain(|(_, ended)| !ended.is_cancelled());
        all.iter().find(|(owner, _)| owner == session).map(|(_, ended)| ended.clone())
    }

    pub(super) async fn until_none(&self, session: &SessionId) {
        while let Some(ended) = self.of(session) {
            ended.cancelled().await;
        }
    }
}

/// Held by a call while it waits for its thread. If the call ends first, the tree's later writes wait instead.
pub(super) struct AwaitedThread {
    pub(super) overruns: Weak<Overruns>,
    pub(super) session: SessionId,
    pub(super) ended: CancellationToken,
}

impl Drop for AwaitedThread {
    fn drop(&mut self) {
        if let Some(overruns) = self.overruns.upgrade().filter(|_| !self.ended.is_cancelled()) {
            overruns.0.lock().push((self.session.clone(), self.ended.clone()));
        }
    }
}
