//! Which nodes are alive. A node's row says until when, which catches a frozen process. It also holds a lock on a
//! file of its own, which the system drops with the process, so a dead one is noticed at once.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::database::Database;
use crate::Timestamp;
use crate::store::support::disk;
use crate::store::support::sql::{clamped, signed, unsigned};
use crate::store::{NodeId, StoreError};
use crate::util::fs::sqlite_file::beside;

const LOCK_SUFFIX: &str = "-node-";
/// A node whose lock file is gone is forgotten once its lease has been over for this long.
const LONG_GONE: Duration = Duration::from_hours(1);

/// Whether any node runs on the store at `path`. This works on a damaged store too.
pub(super) fn has_live_node(path: &Path) -> bool {
    let prefix = beside(path, LOCK_SUFFIX).into_os_string().into_encoded_bytes();
    let files = path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    files
        .map(|file| file.path())
        .any(|file| file.as_os_str().as_encoded_bytes().starts_with(&prefix) && !is_unlocked(&file))
}

fn is_unlocked(path: &Path) -> bool {
    // Shared, so that two who ask at once do not take each other for the node.
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok())
}

impl Database {
    pub(super) fn is_alive(&self, node: NodeId) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM nodes WHERE id = ? AND expires > ?";
        Ok(self.row(sql, (signed(node.0), clamped(self.now().0)), |_| Ok(()))?.is_some() && !self.has_exited(node))
    }

    pub(super) fn nodes(&self) -> Result<std::collections::BTreeMap<NodeId, String>, StoreError> {
        let sql = "SELECT id, coalesce(about, '') FROM nodes WHERE expires > ?";
        let nodes = self.rows(sql, [clamped(self.now().0)], |row| Ok((NodeId(unsigned(row.get(0)?)), row.get(1)?)))?;
        Ok(nodes.into_iter().filter(|(node, _)| !self.has_exited(*node)).collect())
    }

    /// In doubt this says no, and the lease decides.
    fn has_exited(&self, node: NodeId) -> bool {
        is_unlocked(&self.lock_path(node))
    }

    fn lock_path(&self, node: NodeId) -> PathBuf {
        beside(&self.path, &format!("{LOCK_SUFFIX}{:016x}", node.0))
    }

    pub(super) fn forget(&self, node: NodeId) -> Result<(), StoreError> {
        self.execute("DELETE FROM nodes WHERE id = ?", [signed(node.0)])?;
        let path = self.lock_path(node);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(disk::fault(&path, &error)),
            _ => Ok(()),
        }
    }
}

/// The locks of the nodes that write through one store.
#[derive(Default)]
pub(super) struct NodeLocks(HashMap<NodeId, File>);

impl NodeLocks {
    pub(super) fn renew(
        &mut self,
        database: &Database,
        node: NodeId,
        lease: Duration,
        about: &str,
    ) -> Result<(), StoreError> {
        // Someone may have tidied its file away.
        if !self.0.contains_key(&node) || !database.lock_path(node).exists() {
            self.join(database, node)?;
        }
        let expires = clamped((Timestamp::now() + lease).0);
        database.execute("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?)", (signed(node.0), expires, about))
    }

    /// Clears away the nodes that died, and takes this one's lock. The write lock keeps others from doing either.
    fn join(&mut self, database: &Database, node: NodeId) -> Result<(), StoreError> {
        let read = |row: &rusqlite::Row<'_>| Ok((NodeId(unsigned(row.get(0)?)), row.get::<_, bool>(1)?));
        let long_ago = clamped((Timestamp::now() - LONG_GONE).0);
        for (other, is_old) in database.rows("SELECT id, expires < ? FROM nodes", [long_ago], read)? {
            if database.has_exited(other) || (is_old && !database.lock_path(other).exists()) {
                database.forget(other)?;
            }
        }
        let path = database.lock_path(node);
        let locked = crate::util::fs::private_file::options()
            .create(true)
            .open(&path)
            .and_then(|file| Ok(file.try_lock().map(|()| file)?));
        self.0.insert(node, locked.map_err(|error| disk::fault(&path, &error))?);
        Ok(())
    }

    pub(super) fn release(&mut self, node: NodeId) {
        self.0.remove(&node);
    }
}
