//! What the runtime asks of a store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

use super::{Archive, Head, LabelKey, NodeId, Query, Receipt, Refusal, StoreError, UsageKey, UsageQuery, Write};
use crate::journal::Entry;
use crate::{SessionId, Timestamp, Usage};

/// Keeps, for each tree, a journal, an inbox and a lease. What it acknowledges is synced.
///
/// A *node* is one runtime. It is alive from its first [`renew`](Self::renew) until it [`leave`](Self::leave)s or
/// its time runs out, and the leases of a node that is not alive can be taken. No method may block its thread.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Applies `batch` in order, with one sync, and answers each write. Each is all or nothing, and a refused one
    /// changes nothing. After an `Err`, any of them may have landed.
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError>;

    /// Applies one write on the spot. Only a store with nothing to sync or wait for can, and so spare a commit the
    /// queue for the next batch. `None` means that nothing was done.
    fn write_now(&self, _node: NodeId, _write: &Write) -> Option<Result<Receipt, Refusal>> {
        None
    }

    /// The next entries above position `after`, or above the [cut](Head::cut), in order. There are at most `limit`, and
    /// a store that has to decode them stops once they amount to some 256 KiB. Only the journal's end gives none.
    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError>;

    /// The head of each of these trees, in the same order.
    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError>;

    /// Heads that match, the most recently created first.
    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError>;

    /// Up to `limit` trees of these agents that [need an owner](super::TreeRecord::needs_owner) and that no live node holds.
    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError>;

    /// The earliest `limit` times at which trees of these agents are [due](super::TreeRecord::due), in order.
    async fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError>;

    /// Up to `limit` trees and positions that are labelled `key`, in order of both, and after `after`.
    async fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError>;

    /// Sums from the ledger.
    async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError>;

    /// The trees that `node` holds: all of them, or only those with messages waiting.
    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError>;

    /// Keeps `node` alive for `lease` from now, and keeps what it says `about` itself.
    async fn renew(&self, node: NodeId, lease: Duration, about: &str) -> Result<(), StoreError>;

    /// The nodes that are alive, with what each last said about itself.
    async fn nodes(&self) -> Result<BTreeMap<NodeId, String>, StoreError>;

    /// Ends `node` at once, so that others can take its trees.
    async fn leave(&self, node: NodeId) -> Result<(), StoreError>;

    /// The value last written with [`Write::Set`].
    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError>;

    /// Whether other nodes may write to this store, so that the runtime must poll for their changes. If this can turn
    /// true, [`changes`](Self::changes) must yield when it does.
    fn is_shared(&self) -> bool;

    /// Yields when another node may have written, so that the runtime need not wait for its next poll. Each runtime
    /// holds one such stream for as long as it runs. The default never yields.
    fn changes(&self) -> BoxStream<'static, ()> {
        Box::pin(futures::stream::pending())
    }

    /// Sends texts of under 8,000 bytes, in order, to the nodes that hold [`broadcasts`](Self::broadcasts) just now. They
    /// are not stored, and may be lost. This is how a reply's words reach other nodes early. The default drops them.
    async fn broadcast(&self, _texts: Vec<String>) -> Result<(), StoreError> {
        Ok(())
    }

    /// What nodes [`broadcast`](Self::broadcast), perhaps this one included. The default never yields.
    fn broadcasts(&self) -> BoxStream<'static, String> {
        Box::pin(futures::stream::pending())
    }

    /// Says why the store could not take new input now, if it could not. The default writes an empty batch.
    async fn health(&self) -> Result<(), StoreError> {
        self.write(NodeId(0), Arc::default()).await.map(drop)
    }

    /// Removes from the store's files whatever is left of the trees and entries that have been deleted or cut. The
    /// runtime calls it after each such write. The default does nothing.
    async fn purge(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// One whole tree as it is at one moment. Only copying needs this.
    async fn export(&self, _session: &SessionId) -> Result<Option<Archive>, StoreError> {
        Err(cannot_copy("export"))
    }

    /// Adds whole trees, held by nobody, with one sync. Answers `false` for each whose session exists, and leaves
    /// that one alone. Only copying needs this.
    async fn import(&self, _archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        Err(cannot_copy("import"))
    }

    /// Every value written with [`Write::Set`]. Only copying needs this.
    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        Err(cannot_copy("settings"))
    }
}

fn cannot_copy(method: &str) -> StoreError {
    StoreError::Other(format!("this store cannot take part in a copy; implement `Store::{method}` for it"))
}

/// The next page of `query`, which then stands after it. The last is empty.
pub(crate) async fn next_heads(store: &dyn Store, query: &mut Query) -> Result<Vec<Head>, StoreError> {
    let page = store.list(query).await?;
    query.after = page.last().map(|last| (last.created, last.session.clone())).or(query.after.take());
    Ok(page)
}
