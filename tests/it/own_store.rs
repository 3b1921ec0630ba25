//! A host's own store, built from the public transition alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use greenroom::journal::Entry;
use greenroom::store::*;
use greenroom::{RunId, SessionId, Timestamp, Usage, async_trait};
use tokio::time::Instant;

struct Tree {
    record: TreeRecord,
    entries: Vec<Arc<Entry>>,
    posts: Vec<Posted>,
    labels: BTreeSet<Label>,
}

#[derive(Default)]
struct Maps {
    trees: BTreeMap<SessionId, Tree>,
    nodes: BTreeMap<NodeId, (Instant, String)>,
    ledger: Vec<(UsageKey, Usage)>,
    settings: BTreeMap<String, String>,
}

impl Maps {
    fn is_alive(&self, node: NodeId) -> bool {
        self.nodes.get(&node).is_some_and(|(expiry, _)| *expiry > Instant::now())
    }

    fn places(&self, key: LabelKey) -> impl Iterator<Item = (SessionId, u64)> {
        let labels =
            self.trees.iter().flat_map(|(session, tree)| tree.labels.iter().map(move |label| (session, label)));
        labels.filter(move |(_, label)| label.key == key).map(|(session, label)| (session.clone(), label.position))
    }

    /// The heads of the trees that pass `test`, oldest first.
    fn find(&self, test: impl Fn(&Head, &TreeRecord) -> bool) -> Vec<Head> {
        let all = self.trees.iter().map(|(session, tree)| (tree.record.head(session), &tree.record));
        let mut heads: Vec<_> = all.filter(|(head, record)| test(head, record)).map(|(head, _)| head).collect();
        heads.sort_by_key(|head| head.created);
        heads
    }
}

impl Tables for Maps {
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError> {
        Ok(self.trees.get_mut(session).map(|tree| &mut tree.record))
    }

    fn insert(&mut self, session: &SessionId, record: TreeRecord) {
        self.trees
            .insert(session.clone(), Tree { record, entries: Vec::new(), posts: Vec::new(), labels: BTreeSet::new() });
    }

    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError> {
        let tree = self.trees.get_mut(session).unwrap();
        tree.entries.extend_from_slice(change.entries);
        tree.posts.extend(&change.once);
        tree.labels.extend(&change.labels);
        if let Some((position, before)) = change.cut {
            tree.entries.retain(|entry| entry.position > position);
            tree.posts.retain(|post| post.at >= before);
            tree.labels.retain(|label| label.position == 0 || label.position > position);
        }
        Ok(())
    }

    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError> {
        self.trees.remove(session);
        Ok(())
    }

    fn posted(&mut self, session: &SessionId, key: u64) -> Result<Option<RunId>, StoreError> {
        Ok(self.trees.get(session).and_then(|tree| tree.posts.iter().find(|post| post.key == key)).map(|post| post.run))
    }

    fn count(&mut self, key: LabelKey) -> Result<u64, StoreError> {
        Ok(self.places(key).count() as u64)
    }

    fn spend(&mut self, key: &UsageKey, usage: Usage) {
        self.ledger.push((key.clone(), usage));
    }

    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError> {
        Ok(Maps::is_alive(self, node))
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
        let entries = maps.trees.get(session).into_iter().flat_map(|tree| &tree.entries);
        Ok(entries.filter(|entry| entry.position > after).take(limit).cloned().collect())
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<Option<Head>>, StoreError> {
        let maps = self.0.lock().unwrap();
        Ok(sessions.iter().map(|session| maps.trees.get(session).map(|tree| tree.record.head(session))).collect())
    }

    async fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        Ok(self.0.lock().unwrap().find(|head, _| query.matches(head)).into_iter().rev().take(query.limit).collect())
    }

    async fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        let maps = self.0.lock().unwrap();
        let found = maps.find(|head, tree| {
            tree.needs_owner()
                && agents.contains(&head.summary.agent)
                && !tree.holder().is_some_and(|node| maps.is_alive(node))
        });
        Ok(found.into_iter().take(limit).map(|head| head.session).collect())
    }

    async fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        let found =
            self.0.lock().unwrap().find(|head, tree| tree.due().is_some() && agents.contains(&head.summary.agent));
        let due: BTreeSet<_> =
            found.into_iter().filter_map(|head| Some((head.summary.due_at()?, head.session))).collect();
        Ok(due.into_iter().take(limit).collect())
    }

    async fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        Ok(self.0.lock().unwrap().places(key).filter(|place| Some(place) > after).take(limit).collect())
    }

    async fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        Ok(query.group(self.0.lock().unwrap().ledger.clone()))
    }

    async fn nodes(&self) -> Result<BTreeMap<NodeId, String>, StoreError> {
        let maps = self.0.lock().unwrap();
        Ok(maps
            .nodes
            .iter()
            .filter(|(node, _)| maps.is_alive(**node))
            .map(|(node, (_, about))| (*node, about.clone()))
            .collect())
    }

    async fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        let found =
            self.0.lock().unwrap().find(|head, tree| tree.holder() == Some(node) && (head.unread > 0 || !only_unread));
        Ok(found.into_iter().map(|head| head.session).collect())
    }

    async fn renew(&self, node: NodeId, lease: Duration, about: &str) -> Result<(), StoreError> {
        self.0.lock().unwrap().nodes.insert(node, (Instant::now() + lease, about.to_owned()));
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
