//! The trees that a writer is working on, kept so that a commit need not read its tree first.

use std::collections::HashMap;

use crate::SessionId;
use crate::store::transition::Tree;

const MOST_TREES: usize = 16_384;

pub(crate) struct Cache<T>(HashMap<SessionId, Box<T>>);

impl<T: AsRef<Tree>> Cache<T> {
    pub(crate) fn new() -> Self {
        Self(HashMap::new())
    }

    pub(crate) fn take(&mut self, session: &SessionId) -> Option<Box<T>> {
        self.0.remove(session)
    }

    /// Keeps a tree only while it is held: one that is not may never be written again.
    pub(crate) fn put(&mut self, session: &SessionId, value: Box<T>) {
        if (*value).as_ref().owner.is_some() {
            if self.0.len() >= MOST_TREES {
                self.clear();
            }
            self.0.insert(session.clone(), value);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

impl AsRef<Tree> for Tree {
    fn as_ref(&self) -> &Tree {
        self
    }
}
