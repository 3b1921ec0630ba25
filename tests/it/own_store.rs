//! A host's own store, built from the public transition alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use greenroom::journal::Entry;
use greenroom::store::*;
use greenroom::{RunId, SessionId, async_trait};
use tokio::time::Instant;

type Tree = (TreeRecord, Vec<Arc<Entry>>, BTreeSet<RunId>);

#[derive(Default)]
struct Maps {
    trees: BTreeMap<SessionId, Tree>,
    nodes: BTreeMap<NodeId, Instant>,
    settings: BTreeMap<String, String>,
}

impl Maps {
    fn is_alive(&self, node: NodeId) -> bool {
        self.nodes.get(&node).is_some_and(|expiry| *expiry > Instant::now())
    }

    /// The heads of the trees that pass `test`, oldest first.
    fn find(&self, test: impl Fn(&Head, Option<NodeId>) -> bool) -> Vec<Head> {
        let all = self.trees.iter().map(|(session, (tree, ..))| (tree.head(session), tree.holder()));
        let mut heads: Vec<_> = all.filter(|(head, holder)| test(head, *holder)).map(|(head, _)| head).collect();
        heads.sort_by_key(|head| head.created);
        heads
    }
}

impl Tables for Maps {
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError> {
        Ok(self.trees.get_mut(session).map(|(tree, ..)| tree))
    }

    fn insert(&mut self, session: &SessionId, tree: TreeRecord) {
        self.trees.insert(session.clone(), (tree, Vec::new(), BTreeSet::new()));
    }

    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError> {
        let (_, entries, once) = self.trees.get_mut(session).unwrap();
        entries.extend_from_slice(change.entries);
        once.extend(&change.once);
        Ok(())
    }

    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError> {
        self.trees.remove(session);
        Ok(())
    }

    fn was_posted(&mut self, session: &SessionId, run: RunId) -> Result<bool, StoreError> {
        Ok(self.trees.get(session).is_some_and(|(.., once)| once.contains(&run)))
    }

    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError> {
        Ok(Maps::is_alive(self, node))
    }

    fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), StoreError> {
        self.settings.remove(key);
        self.settings.extend(value.map(|value| (key.to_owned(), value.to_owned())));
        Ok(())
    }
}

#[derive(Default)]
struct OwnStore(Mutex<Maps>);

#[async_trait]
impl Store for OwnStore {
    async fn write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let mut maps = self.0.lock().unwrap();
        batch.iter().map(|write| apply(&mut *maps, node, write)).collect()
    }

    async fn read(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let maps = self.0.lock().unwrap();
        let entries = maps.trees.get(session).into_iter().flat_map(|(_, entries, _)| entries);
        Ok(entries.filter(|entry| entry.position > after).take(limit).cloned().collect())
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        let maps = self.0.lock().unwrap();
        Ok(sessions.iter().map(|session| maps.trees.get(session).map(|(tree, ..)| tree.head(session))).collect())
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        Ok(self.0.lock().unwrap().find(|head, _| query.matches(head)).into_iter().rev().take(query.limit).collect())
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        let maps = self.0.lock().unwrap();
        let found = maps.find(|head, holder| {
            head.has_work() && agents.contains(&head.summary.agent) && !holder.is_some_and(|node| maps.is_alive(node))
        });
        Ok(found.into_iter().take(limit).map(|head| head.session).collect())
    }

    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        let found =
            self.0.lock().unwrap().find(|head, holder| holder == Some(node) && (head.unread > 0 || !only_unread));
        Ok(found.into_iter().map(|head| head.session).collect())
    }

    async fn renew(&self, node: NodeId, lease: Duration) -> Result<(), StoreError> {
        self.0.lock().unwrap().nodes.insert(node, Instant::now() + lease);
        Ok(())
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.0.lock().unwrap().nodes.remove(&node);
        Ok(())
    }

    async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self.0.lock().unwrap().settings.get(key).cloned())
    }

    fn is_shared(&self) -> bool {
        false
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_built_on_the_public_transition_conforms_and_is_told_what_copying_needs() {
    conformance::check(async || Ok(OwnStore::default())).await.unwrap();
    let violation = conformance::check_copying(async || Ok(OwnStore::default())).await.unwrap_err();
    assert!(violation.detail.contains("implement `Store::settings`"), "{violation}");
}
