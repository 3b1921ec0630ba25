//! Keeping edits of one file apart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use async_trait::async_trait;

use crate::BoxError;

/// A lock for each path. A host whose processes share a folder can supply one that they all honour.
#[async_trait]
pub trait PathLock: Send + Sync + 'static {
    /// Waits until nobody holds `path`, which is absolute and has no links. The future may be dropped while it waits.
    async fn acquire(&self, path: &Path) -> Result<PathGuard, BoxError>;
}

/// Holds a path's lock until it is dropped.
#[derive(derive_more::Debug)]
#[debug("PathGuard {{ .. }}")]
#[must_use = "the lock is released when this is dropped"]
pub struct PathGuard(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Send + Sync>);

impl PathGuard {
    /// Wraps a value that releases the lock when it is dropped.
    pub fn new(held: impl Send + Sync + 'static) -> Self {
        Self(Box::new(held))
    }
}

/// One table for the whole process, since two workspaces may cover the same file.
pub(super) struct InProcess;

static LOCKS: parking_lot::Mutex<BTreeMap<PathBuf, Weak<tokio::sync::Mutex<()>>>> =
    parking_lot::Mutex::new(BTreeMap::new());

#[async_trait]
impl PathLock for InProcess {
    async fn acquire(&self, path: &Path) -> Result<PathGuard, BoxError> {
        let lock = {
            let mut locks = LOCKS.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(path).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(path.to_owned(), Arc::downgrade(&lock));
            lock
        };
        Ok(PathGuard::new(lock.lock_owned().await))
    }
}
