//! Which nodes are alive. A node's row says until when, which catches a frozen process. It also holds a lock on a
//! file of its own, which the system drops with the process, so a dead one is noticed at once.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use super::database::Database;
use crate::Timestamp;
use crate::store::support::disk;
use crate::store::support::sql::{clamped, signed, unsigned};
use crate::store::{NodeId, StoreError};

impl Database {
    pub(super) fn is_alive(&self, node: NodeId) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM nodes WHERE id = ? AND expires > ?";
        Ok(self.row(sql, (signed(node.0), clamped(Timestamp::now().0)), |_| Ok(()))?.is_some()
            && !self.has_exited(node))
    }

    pub(super) fn nodes(&self) -> Result<std::collections::BTreeMap<NodeId, String>, StoreError> {
        let sql = "SELECT id, coalesce(about, '') FROM nodes WHERE expires > ?";
        let nodes =
            self.rows(sql, [clamped(Timestamp::now().0)], |row| Ok((NodeId(unsigned(row.get(0)?)), row.get(1)?)))?;
        Ok(nodes.into_iter().filter(|(node, _)| !self.has_exited(*node)).collect())
    }

    /// In doubt this says no, and the lease decides.
    fn has_exited(&self, node: NodeId) -> bool {
        match File::open(self.lock_path(node)) {
            // Shared, so that two who ask at once do not take each other for the node.
            Ok(file) => file.try_lock_shared().is_ok(),
            Err(_) => false,
        }
    }

    fn lock_path(&self, node: NodeId) -> PathBuf {
        let mut path = self.path.as_os_str().to_owned();
        path.push(format!("-node-{:016x}", node.0));
        path.into()
    }

    fn forget(&self, node: NodeId) -> Result<(), StoreError> {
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
        database.writing(|| {
            if !self.0.contains_key(&node) {
                self.join(database, node)?;
            }
            let expires = clamped((Timestamp::now() + lease).0);
            database.execute("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?)", (signed(node.0), expires, about))
        })
    }

    /// Clears away the nodes that died, and takes this one's lock. The write lock keeps others from doing either.
    fn join(&mut self, database: &Database, node: NodeId) -> Result<(), StoreError> {
        for other in database.rows("SELECT id FROM nodes", [], |row| Ok(NodeId(unsigned(row.get(0)?))))? {
            if database.has_exited(other) {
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

    pub(super) fn leave(&mut self, database: &Database, node: NodeId) -> Result<(), StoreError> {
        // Letting go first frees the node's trees even if the disk is too full to say so.
        self.0.remove(&node);
        database.writing(|| database.forget(node))
    }
}
