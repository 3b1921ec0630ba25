//! A store that ends with its process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use futures::stream::BoxStream;
use parking_lot::Mutex;

use crate::journal::Entry;
use crate::store::support::index::{self, Facets, Key, KeyIndex};
use crate::store::support::liveness::Liveness;
use crate::store::{
    Archive, Head, Label, LabelKey, NodeId, Posted, Query, Receipt, Refusal, Store, StoreError, Tables, TreeChange,
    TreeRecord, UsageKey, UsageQuery, Write, apply, restore,
};
use crate::{RunId, SessionId, Timestamp, Usage};

/// Keeps sessions in memory, for tests and throw-away runs. Clones are handles to the same data.
///
/// Leases run out on tokio's clock, so a test with paused time controls them.
#[derive(Clone, derive_more::Debug)]
#[debug("MemoryStore {{ shared: {shared}, .. }}")]
pub struct MemoryStore {
    data: Arc<Mutex<MemoryData>>,
    nodes: Liveness,
    shared: bool,
}

impl Default for MemoryStore {
    fn default() -> Self {
        let data = MemoryData::default();
        Self { nodes: data.nodes.clone(), data: Arc::new(Mutex::new(data)), shared: false }
    }
}

impl MemoryStore {
    /// An empty store. Any number of runtimes can use it.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty store whose runtimes poll and renew their leases as on a database, even while there is only one.
    pub fn shared() -> Self {
        Self { shared: true, ..Self::default() }
    }
}

#[derive(Default)]
struct MemoryData {
    trees: HashMap<SessionId, Box<MemoryTree>>,
    index: BTreeSet<Key>,
    nodes: Liveness,
    settings: BTreeMap<String, String>,
    ledger: BTreeMap<UsageKey, Usage>,
}

struct MemoryTree {
    tree: TreeRecord,
    /// What the index has of it.
    facets: Option<Facets>,
    entries: Vec<Arc<Entry>>,
    once: BTreeMap<u64, Posted>,
    labels: BTreeSet<Label>,
}

fn reindex(keys: &mut BTreeSet<Key>, session: &SessionId, before: Option<&Facets>, after: Option<&Facets>) {
    index::update(session, before, after, |key, present| {
        _ = if present { keys.insert(key) } else { keys.remove(&key) }
    });
}

impl Tables for MemoryData {
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError> {
        Ok(self.trees.get_mut(session).map(|kept| &mut kept.tree))
    }

    fn insert(&mut self, session: &SessionId, tree: TreeRecord) {
        let kept =
            MemoryTree { tree, facets: None, entries: Vec::new(), once: BTreeMap::new(), labels: BTreeSet::new() };
        self.trees.insert(session.clone(), Box::new(kept));
    }

    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError> {
        let Some(kept) = self.trees.get_mut(session) else { return Ok(()) };
        kept.entries.extend_from_slice(change.entries);
        kept.once.extend(change.once.iter().map(|posted| (posted.key, *posted)));
        kept.labels.extend(&change.labels);
        self.index.extend(change.labels.iter().map(|label| index::label_key(session, *label)));
        if let Some((position, before)) = change.cut {
            kept.entries.retain(|entry| entry.position > position);
            kept.once.retain(|_, posted| posted.at >= before);
            for label in kept.labels.extract_if(.., |label| (1..=position).contains(&label.position)) {
                self.index.remove(&index::label_key(session, label));
            }
        }
        if change.header {
            let before = kept.facets.replace(Facets::of(&kept.tree));
            reindex(&mut self.index, session, before.as_ref(), kept.facets.as_ref());
        }
        Ok(())
    }

    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError> {
        if let Some(kept) = self.trees.remove(session) {
            reindex(&mut self.index, session, kept.facets.as_ref(), None);
            kept.labels.into_iter().for_each(|label| _ = self.index.remove(&index::label_key(session, label)));
        }
        Ok(())
    }

    fn posted(&mut self, session: &SessionId, key: u64) -> Result<Option<RunId>, StoreError> {
        Ok(self.trees.get(session).and_then(|kept| kept.once.get(&key)).map(|posted| posted.run))
    }

    fn count(&mut self, key: LabelKey) -> Result<u64, StoreError> {
        Ok(self.labelled(key, None, usize::MAX)?.len() as u64)
    }

    fn spend(&mut self, key: &UsageKey, usage: Usage) {
        match self.ledger.get_mut(key) {
            Some(sum) => *sum += usage,
            None => drop(self.ledger.insert(key.clone(), usage)),
        }
    }

    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError> {
        Ok(self.nodes.is_alive(node))
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self.settings.get(key).cloned())
    }

    fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), StoreError> {
        self.settings.remove(key);
        self.settings.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        Ok(())
    }
}

impl KeyIndex for MemoryData {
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
        self.nodes.announce();
        batch.iter().map(|write| apply(&mut *data, node, write)).collect()
    }

    fn write_now(&self, node: NodeId, write: &Write) -> Option<Result<Receipt, Refusal>> {
        let mut data = self.data.lock();
        self.nodes.announce();
        apply(&mut *data, node, write).ok()
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let data = self.data.lock();
        let rest = data
            .trees
            .get(session)
            .and_then(|kept| kept.entries.get(usize::try_from(after.saturating_sub(kept.tree.cut)).ok()?..));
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

    async fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        self.data.lock().due(agents, limit)
    }

    async fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        self.data.lock().labelled(key, after, limit)
    }

    async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        Ok(query.group(self.data.lock().ledger.iter().map(|(key, usage)| (key.clone(), *usage))))
    }

    async fn nodes(&self) -> Result<BTreeMap<NodeId, String>, StoreError> {
        Ok(self.nodes.alive())
    }

    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        self.data.lock().held(node, only_unread)
    }

    async fn renew(&self, node: NodeId, lease: Duration, about: &str) -> Result<(), StoreError> {
        self.nodes.renew(node, lease, about.to_owned());
        Ok(())
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.nodes.leave(node);
        Ok(())
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self.data.lock().settings.get(key).cloned())
    }

    fn is_shared(&self) -> bool {
        self.shared || self.nodes.has_several()
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        self.nodes.changes()
    }

    async fn export(&self, session: &SessionId) -> Result<Option<Archive>, StoreError> {
        let data = self.data.lock();
        Ok(data.trees.get(session).map(|kept| {
            let in_use = kept.tree.holder().is_some_and(|node| data.nodes.is_alive(node));
            kept.tree.archive(
                session,
                kept.entries.clone(),
                kept.once.values().copied().collect(),
                kept.labels.iter().copied().collect(),
                in_use,
            )
        }))
    }

    async fn import(&self, archives: Vec<Archive>) -> Result<Vec<bool>, StoreError> {
        restore(&mut *self.data.lock(), &archives)
    }

    async fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        Ok(self.data.lock().settings.clone())
    }
}
