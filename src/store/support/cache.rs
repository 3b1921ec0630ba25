//! The trees that a writer is working on, kept so that a commit need not read its tree first.

use foldhash::HashMap;

use crate::SessionId;
use crate::store::StoreError;

const MOST_TREES: usize = 16_384;

pub(crate) struct Cache<T>(HashMap<SessionId, Box<T>>);

impl<T> Cache<T> {
    pub(crate) fn new() -> Self {
        Self(HashMap::default())
    }

    pub(crate) fn get_or_load(
        &mut self,
        session: &SessionId,
        load: impl FnOnce() -> Result<Option<T>, StoreError>,
    ) -> Result<Option<&mut T>, StoreError> {
        if !self.0.contains_key(session)
            && let Some(value) = load()?
        {
            self.insert(session, value);
        }
        Ok(self.get(session))
    }

    pub(crate) fn get(&mut self, session: &SessionId) -> Option<&mut T> {
        self.0.get_mut(session).map(Box::as_mut)
    }

    pub(crate) fn insert(&mut self, session: &SessionId, value: T) {
        if self.0.len() >= MOST_TREES {
            self.clear();
        }
        self.0.insert(session.clone(), Box::new(value));
    }

    pub(crate) fn remove(&mut self, session: &SessionId) {
        self.0.remove(session);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}
