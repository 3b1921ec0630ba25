//! A batch as one transaction of two round trips: lock and load its trees; then save what became of them, and commit.

use deadpool_postgres::ClientWrapper;

use super::migrate::VERSION;
use super::read::{self, LOAD, LoadedTree, bytes};
use super::save::{Staged, StagedTree, save};
use crate::store::support::record;
use crate::store::support::sql::signed;
use crate::store::{NodeId, StoreError, Tables, TreeChange, TreeRecord};
use crate::{RunId, SessionId};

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

/// Locks `sessions`, lets `work` change them, and commits. `runs` are the run ids that it may ask about.
pub(super) async fn transaction<T>(
    client: &ClientWrapper,
    sessions: Vec<SessionId>,
    runs: Vec<RunId>,
    work: impl FnOnce(&mut Staged) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let mut staged = Staged::default();
    staged.trees.extend(sessions.into_iter().map(|session| (session, StagedTree::default())));
    let runs: Vec<_> = runs.iter().map(|run| signed(run.0)).collect();
    for row in lock(client, &staged.trees.keys().map(bytes).collect::<Vec<_>>(), &runs).await? {
        let found = match LoadedTree::read(&row) {
            Ok(LoadedTree { tree, once, holder_is_alive }) => {
                staged.alive.extend(tree.holder().filter(|_| holder_is_alive));
                StagedTree { inbox_saved: tree.posted, tree: Some(tree), once, ..StagedTree::default() }
            }
            Err(damage) => StagedTree { damage: Some(damage), ..StagedTree::default() },
        };
        staged.trees.insert(read::session(&row)?, found);
    }
    let done = work(&mut staged)?;
    save(client, &staged).await.map(|()| done)
}

impl Tables for Staged {
    fn tree(&mut self, session: &SessionId) -> Result<Option<&mut TreeRecord>, StoreError> {
        let Some(staged) = self.trees.get_mut(session) else { return Ok(None) };
        staged.damage.clone().map_or(Ok(staged.tree.as_mut()), Err)
    }

    fn insert(&mut self, session: &SessionId, tree: TreeRecord) {
        self.trees.entry(session.clone()).or_default().tree = Some(tree);
    }

    fn save(&mut self, session: &SessionId, change: &TreeChange<'_>) -> Result<(), StoreError> {
        let staged = self.trees.entry(session.clone()).or_default();
        for entries in change.entries.chunks(record::ENTRIES_PER_RECORD) {
            staged.commits.push((entries.last().map_or(0, |entry| entry.position), record::encode(entries)?));
        }
        staged.once.extend(&change.once);
        staged.new_once.extend(&change.once);
        staged.consumed = change.consumed.as_ref().map(|numbers| *numbers.end()).or(staged.consumed);
        (staged.header, staged.tip) = (staged.header || change.header, true);
        Ok(())
    }

    fn delete(&mut self, session: &SessionId) -> Result<(), StoreError> {
        self.trees.insert(session.clone(), StagedTree { wiped: true, ..StagedTree::default() });
        Ok(())
    }

    fn was_posted(&mut self, session: &SessionId, run: RunId) -> Result<bool, StoreError> {
        Ok(self.trees.get(session).is_some_and(|staged| staged.once.contains(&run)))
    }

    fn is_alive(&mut self, node: NodeId) -> Result<bool, StoreError> {
        Ok(self.alive.contains(&node))
    }

    fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), StoreError> {
        self.settings.insert(key.into(), value.map(Vec::from));
        Ok(())
    }
}
