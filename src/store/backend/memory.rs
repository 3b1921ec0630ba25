//! A store that ends with its process.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::journal::Entry;
use crate::store::support::index::{self, Facets, Key, KeyIndex};
use crate::store::support::liveness::Liveness;
use crate::store::transition::{self, Facts, Tree};
use crate::store::{Archive, Head, NodeId, Query, Receipt, Refusal, Store, StoreError, Write};
use crate::{RunId, SessionId};

/// Keeps sessions in memory, for tests and throw-away runs. Clones are handles to the same data.
///
/// Leases run out on tokio's clock, so a test with paused time controls them.
#[derive(Clone, Default)]
pub struct MemoryStore {
    data: Arc<Mutex<Data>>,
    shared: bool,
}

impl MemoryStore {
    /// An empty store for one runtime at a time.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty store that several runtimes use side by side, each polling for the changes of the others.
    pub fn shared() -> Self {
        Self { shared: true, ..Self::default() }
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("shared", &self.shared).finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Data {
    trees: HashMap<SessionId, Box<MemoryTree>>,
    index: BTreeSet<Key>,
    nodes: Liveness,
    settings: BTreeMap<String, String>,
}

struct MemoryTree {
    tree: Tree,
    entries: Vec<Arc<Entry>>,
    once: BTreeSet<RunId>,
}

fn reindex(keys: &mut BTreeSet<Key>, session: &SessionId, before: Option<&Facets>, after: Option<&Facets>) {
    index::update(session, before, after, |key, present| {
        if present {
            keys.insert(key);
        } else {
            keys.remove(&key);
        }
    });
}

impl Data {
    fn write(&mut self, node: NodeId, write: &Write) -> Result<Receipt, Refusal> {
        match write {
            Write::Post(post) => return self.change(node, &post.session, write),
            Write::Claim { session, .. } => return self.change(node, session, write),
            Write::Commit(commit) => return self.change(node, &commit.session, write),
            Write::Prune { session, .. } => {
                self.change(node, session, write)?;
                return self.write(node, &Write::Delete { session: session.clone() });
            }
            Write::Delete { session } => {
                let before = self.trees.remove(session).map(|kept| Facets::of(&kept.tree));
                reindex(&mut self.index, session, before.as_ref(), None);
            }
            Write::Set { key, value: Some(value) } => drop(self.settings.insert(key.clone(), value.clone())),
            Write::Set { key, value: None } => drop(self.settings.remove(key)),
        }
        Ok(Receipt::default())
    }

    fn change(&mut self, node: NodeId, session: &SessionId, write: &Write) -> Result<Receipt, Refusal> {
        let mut created = None;
        let (before, kept) = match self.trees.get_mut(session) {
            Some(kept) => (Some(Facets::of(&kept.tree)), kept),
            None => {
                let kept = MemoryTree { tree: transition::create(write)?, entries: Vec::new(), once: BTreeSet::new() };
                (None, created.insert(Box::new(kept)))
            }
        };
        let facts = Facts {
            rival_is_alive: transition::rival(&kept.tree, node, write).is_some_and(|rival| self.nodes.is_alive(rival)),
            posted_before: transition::once(write).is_some_and(|run| kept.once.contains(&run)),
        };
        let (receipt, change) = kept.tree.apply(node, write, facts)?;
        kept.entries.extend_from_slice(change.entries);
        kept.once.extend(change.once);
        if change.header {
            reindex(&mut self.index, session, before.as_ref(), Some(&Facets::of(&kept.tree)));
        }
        self.trees.extend(created.map(|kept| (session.clone(), kept)));
        Ok(receipt)
    }

    fn import(&mut self, archive: &Archive) -> bool {
        let session = &archive.head.session;
        if self.trees.contains_key(session) {
            return false;
        }
        let tree = Tree::restore(archive);
        reindex(&mut self.index, session, None, Some(&Facets::of(&tree)));
        let kept = MemoryTree { tree, entries: archive.entries.clone(), once: archive.once.iter().copied().collect() };
        self.trees.insert(session.clone(), Box::new(kept));
        true
    }
}

impl KeyIndex for Data {
    fn keys(&self, start: Key, end: Key) -> impl DoubleEndedIterator<Item = Result<impl AsRef<[u8]>, StoreError>> {
        self.index.range(start..end).map(Ok)
    }

    fn head(&self, session: &SessionId) -> Result<Option<Head>, StoreError> {
        Ok(self.trees.get(session).map(|kept| kept.tree.head(session)))
    }

    fn is_alive(&self, node: NodeId) -> bool {
        self.nodes.is_alive(node)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let mut data = self.data.lock();
        Ok(batch.iter().map(|write| data.write(node, write)).collect())
    }

    fn write_now(&self, node: NodeId, write: &Write) -> Option<Result<Receipt, Refusal>> {
        Some(self.data.lock().write(node, write))
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let data = self.data.lock();
        let rest = data.trees.get(session).and_then(|kept| kept.entries.get(usize::try_from(after).ok()?..));
        Ok(rest.unwrap_or_default().iter().take(limit).cloned().collect())
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        let data = self.data.lock();
        sessions.iter().map(|session| data.head(session)).collect()
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        self.data.lock().list(query)
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        self.data.lock().runnable(agents, limit)
    }

    async fn held(&self, node: NodeId, only_with_mail: bool) -> Result<Vec<SessionId>, StoreError> {
        self.data.lock().held(node, only_with_mail)
    }

    async fn renew(&self, node: NodeId, lease: Duration) -> Result<(), StoreError> {
        self.data.lock().nodes.renew(node, lease);
        Ok(())
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.data.lock().nodes.leave(node);
        Ok(())
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self.data.lock().settings.get(key).cloned())
    }

    fn is_shared(&self) -> bool {
        self.shared
    }

    async fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let data = self.data.lock();
        Ok(data.trees.get(session).map(|kept| {
            let in_use = kept.tree.holder().is_some_and(|node| data.is_alive(node));
            kept.tree.archive(session, kept.entries.clone(), kept.once.iter().copied().collect(), in_use)
        }))
    }

    async fn import(&self, archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        archives.iter().try_for_each(Archive::check)?;
        let mut data = self.data.lock();
        Ok(archives.iter().map(|archive| data.import(archive)).collect())
    }

    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        Ok(self.data.lock().settings.clone())
    }
}
