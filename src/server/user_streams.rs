//! Counting each caller's open streams, so that one cannot take all that the server has.

use std::sync::Arc;

use dashmap::DashMap;

use crate::Caller;

const MOST_PER_USER: usize = 100;

type TenantAndUser = (Arc<str>, Option<Arc<str>>);

#[derive(Clone, Default)]
pub(super) struct UserStreams(Arc<DashMap<TenantAndUser, usize>>);

/// Counts as one stream until it is dropped.
pub(super) struct UserStream(UserStreams, TenantAndUser);

impl UserStreams {
    /// One more for `caller`, unless they have the most that is allowed.
    pub(super) fn open(&self, caller: &Caller) -> Option<UserStream> {
        let key = (caller.tenant.clone(), caller.user.clone());
        let mut open = self.0.entry(key.clone()).or_default();
        (*open < MOST_PER_USER).then(|| {
            *open += 1;
            UserStream(self.clone(), key)
        })
    }
}

impl Drop for UserStream {
    fn drop(&mut self) {
        let Self(UserStreams(counts), key) = self;
        counts.remove_if_mut(key, |_, open| {
            *open -= 1;
            *open == 0
        });
    }
}
