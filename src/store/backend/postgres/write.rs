//! A batch as one transaction of two round trips: lock and load its trees; then save what became of them, and commit.

use std::collections::{BTreeMap, BTreeSet};

use deadpool_postgres::ClientWrapper;

use super::migrate::VERSION;
use super::read::{self, LOAD, LoadedTree, bytes};
use super::save::{Staged, StagedTree, save};
use crate::store::support::record;
use crate::store::support::sql::{signed, unsigned};
use crate::store::{LabelKey, NodeId, StoreError, Tables, TreeChange, TreeRecord, UsageKey, Write};
use crate::{RunId, SessionId, Usage};

const SHARDS: u64 = 16;
/// The server ends a transaction whose node froze between the round trips, and so frees its trees for the others.
/// Plans are cached, and one made while the tables were small would otherwise go on scanning them as they grow.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '2s'; SET LOCAL lock_timeout = '10s';
    SET LOCAL enable_seqscan = off; SET LOCAL plan_cache_mode = force_generic_plan";

/// Locks the rows that exist and inserts placeholders for the rest, all in one order, so that batches cannot deadlock.
const LOCK: &str = "INSERT INTO greenroom_trees (session) SELECT unnest($1::bytea[]) ORDER BY 1
    ON CONFLICT (session) DO UPDATE SET position = 0 WHERE false";

/// Begins the transaction, and returns the rows of those `sessions` that exist.
pub(super) async fn lock(
    client: &ClientWrapper,
    sessions: &[&[u8]],
    runs: &[i64],
) -> Result<Vec<tokio_postgres::Row>, StoreError> {
    let (lock, load, version) =
        futures::try_join!(client.prepare_cached(LOCK), client.prepare_cached(LOAD), client.prepare_cached(VERSION))?;
    // Requests go out in the order first polled. The load is its own statement, so it sees what the lock waited for.
    let ((), _, rows, version) = futures::try_join!(
        client.batch_execute(BEGIN),
        async { client.execute(&lock, &[&sessions]).await },
        async { client.query(&load, &[&sessions, &runs]).await },
        client.query_one(&version, &[]),
    )?;
    // A newer node may have upgraded the database since we connected.
    record::check_version(version.try_get::<_, i32>(0)?.cast_unsigned())?;
    Ok(rows)
}

/// Counts labels, once no other transaction that has a quota on them is open.
async fn count(client: &ClientWrapper, keys: &BTreeSet<LabelKey>) -> Result<BTreeMap<LabelKey, u64>, StoreError> {
    let lock = "SELECT pg_advisory_xact_lock(id) FROM unnest($1::bigint[]) id";
    let count =
        "SELECT key, (SELECT count(*) FROM greenroom_labels l WHERE l.key = k.key) FROM unnest($1::bytea[]) k (key)";
    let ids: Vec<_> =
        keys.iter().map(|key| i64::from_be_bytes(key.0.first_chunk().copied().unwrap_or_default())).collect();
    let keys: Vec<_> = keys.iter().map(|key| &key.0[..]).collect();
    let (lock, count) = futures::try_join!(client.prepare_cached(lock), client.prepare_cached(count))?;
    let (_, rows) = futures::try_join!(async { client.execute(&lock, &[&ids]).await }, async {
        client.query(&count, &[&keys]).await
    })?;
    rows.iter().map(|row| Ok((read::label_key(row)?, unsigned(row.try_get(1)?)))).collect()
}

/// Reads settings, once no other transaction that swaps them is open. A row that is missing could not be locked.
async fn lock_settings(client: &ClientWrapper, keys: &[&str]) -> Result<BTreeMap<String, String>, StoreError> {
    let lock = "SELECT pg_advisory_xact_lock(1, id)
        FROM (SELECT DISTINCT hashtext(encode(key, 'hex')) id FROM unnest($1::bytea[]) key ORDER BY 1) ids";
    let bytes: Vec<_> = keys.iter().map(|key| key.as_bytes()).collect();
    client.execute(&client.prepare_cached(lock).await?, &[&bytes]).await?;
    let values = futures::future::try_join_all(keys.iter().map(|key| read::setting(client, key))).await?;
    Ok(keys.iter().zip(values).filter_map(|(key, value)| Some(((*key).to_owned(), value?))).collect())
}

/// Locks `sessions`, lets `work` change them, and commits. `batch` holds the writes that it may ask about.
pub(super) async fn transaction<T>(
    client: &ClientWrapper,
    node: NodeId,
    sessions: Vec<SessionId>,
    batch: &[Write],
    work: impl FnOnce(&mut Staged) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let mut staged = Staged { shard: signed(node.0 % SHARDS), ..Staged::default() };
    staged.trees.extend(sessions.into_iter().map(|session| (session, StagedTree::default())));
    let posts: Vec<_> = batch.iter().filter_map(Write::post).collect();
    let keys: Vec<_> = posts.iter().filter_map(|post| post.key).map(signed).collect();
    for row in lock(client, &staged.trees.keys().map(bytes).collect::<Vec<_>>(), &keys).await? {
        let LoadedTree { tree, once, holder_is_alive } = LoadedTree::read(&row)?;
        staged.alive.extend(tree.holder().filter(|_| holder_is_alive));
        let found = StagedTree { inbox_saved: tree.posted, tree: Some(tree), once, ..StagedTree::default() };
        staged.trees.insert(read::session(&row)?, found);
    }
    let quotas: BTreeSet<_> = posts.iter().filter_map(|post| Some(post.quota?.0)).collect();
    if !quotas.is_empty() {
        staged.counts = count(client, &quotas).await?;
    }
    let swaps: Vec<_> = batch
        .iter()
        .filter_map(|write| if let Write::Swap { key, .. } = write { Some(&**key) } else { None })
        .collect();
    if !swaps.is_empty() {
        staged.swapped = lock_settings(client, &swaps).await?;
    }
    let done = work(&mut staged)?;
    save(client, &staged).await.map(|()| done)
}

impl Tables for Staged {
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError> {
        Ok(self.trees.get_mut(session).and_then(|staged| staged.tree.as_mut()))
    }

    fn insert(&mut self, session: &SessionId, tree: TreeRecord) {
        self.trees.entry(session.clone()).or_default().tree = Some(tree);
    }

    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError> {
        let staged = self.trees.entry(session.clone()).or_default();
        for entries in record::split(change.entries) {
            staged.commits.push((entries.last().map_or(0, |entry| entry.position), record::encode(entries)?));
        }
        staged.once.extend(change.once.iter().map(|posted| (posted.key, posted.run)));
        staged.labels.extend(&change.labels);
        staged.cut = change.cut.or(staged.cut);
        change.labels.iter().for_each(|label| _ = self.counts.entry(label.key).and_modify(|count| *count += 1));
        staged.new_once.extend(&change.once);
        staged.consumed = change.consumed.as_ref().map(|numbers| *numbers.end()).or(staged.consumed);
        (staged.header, staged.tip) = (staged.header || change.header, true);
        Ok(())
    }

    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError> {
        self.trees.insert(session.clone(), StagedTree { wiped: true, ..StagedTree::default() });
        Ok(())
    }

    fn posted(&mut self, session: &SessionId, key: u64) -> Result<Option<RunId>, StoreError> {
        Ok(self.trees.get(session).and_then(|staged| staged.once.get(&key)).copied())
    }

    fn count(&mut self, key: LabelKey) -> Result<u64, StoreError> {
        Ok(self.counts.get(&key).copied().unwrap_or(0))
    }

    fn spend(&mut self, key: &UsageKey, usage: Usage) {
        *self.spent.entry(key.clone()).or_default() += usage;
    }

    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError> {
        Ok(self.alive.contains(&node))
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, StoreError> {
        let written = self.settings.get(key.as_bytes());
        let written = written.map(|value| value.as_deref().map(|bytes| String::from_utf8_lossy(bytes).into_owned()));
        Ok(written.unwrap_or_else(|| self.swapped.get(key).cloned()))
    }

    fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), StoreError> {
        self.settings.insert(key.into(), value.map(Vec::from));
        Ok(())
    }
}
