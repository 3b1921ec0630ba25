//! A batch as one transaction of two round trips: lock and load its trees; then save what became of them, and commit.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use deadpool_postgres::ClientWrapper;

use super::migrate::VERSION;
use super::read::{self, LOAD, LoadedTree, bytes};
use super::save::{StagedTree, StagedTrees, save};
use crate::SessionId;
use crate::journal::Entry;
use crate::store::support::record;
use crate::store::support::sql::signed;
use crate::store::transition::{self, Facts, Tree};
use crate::store::{Archive, Commit, NodeId, Post, Receipt, Refusal, StoreError, Write};

/// The server ends a transaction whose node froze between the round trips, and so frees its trees for the others.
/// Plans are cached, and one made while the tables were small would otherwise go on scanning them as they grow.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '2s'; SET LOCAL lock_timeout = '10s';
    SET LOCAL enable_seqscan = off; SET LOCAL plan_cache_mode = force_generic_plan";

/// Locks the rows that exist and inserts placeholders for the rest, all in one order, so that batches cannot deadlock.
const LOCK: &str = "INSERT INTO greenroom_trees (session) SELECT unnest($1::bytea[]) ORDER BY 1
    ON CONFLICT (session) DO UPDATE SET position = 0 WHERE false";

fn session_of(write: &Write) -> Option<&SessionId> {
    match write {
        Write::Post(Post { session, .. })
        | Write::Claim { session, .. }
        | Write::Commit(Commit { session, .. })
        | Write::Prune { session, .. }
        | Write::Delete { session } => Some(session),
        Write::Set { .. } => None,
    }
}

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

pub(super) async fn write(
    client: &ClientWrapper,
    node: NodeId,
    batch: &[Write],
) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
    // Entries can be large, so they are encoded before any lock is held.
    let encode = |write: &Write| {
        if let Write::Commit(commit) = write { record::encode(&commit.entries) } else { Ok(Vec::new()) }
    };
    let records = batch.iter().map(encode).collect::<Result<Vec<_>, _>>()?;
    let mut drafts: StagedTrees<'_> =
        batch.iter().filter_map(session_of).map(|session| (session, StagedTree::default())).collect();
    let runs: Vec<_> = batch.iter().filter_map(transition::once).map(|run| signed(run.0)).collect();

    let mut alive = HashSet::new();
    let mut unreadable = BTreeMap::new();
    for row in lock(client, &drafts.keys().copied().map(bytes).collect::<Vec<_>>(), &runs).await? {
        let session = read::session(&row)?;
        match (LoadedTree::read(&row), drafts.get_mut(&session)) {
            (Ok(LoadedTree { tree, once, holder_is_alive }), Some(draft)) => {
                alive.extend(tree.holder().filter(|_| holder_is_alive));
                *draft = StagedTree { mail_saved: tree.posted, tree: Some(tree), once, ..StagedTree::default() };
            }
            (Ok(_), None) => {}
            (Err(damage), _) => drop(unreadable.insert(session, damage)),
        }
    }

    let mut settings = BTreeMap::new();
    let mut answers = Vec::with_capacity(batch.len());
    for (write, record) in batch.iter().zip(records) {
        let session = session_of(write);
        let damage = session.and_then(|session| unreadable.remove(session));
        answers.push(match (write, session.and_then(|session| drafts.get_mut(session)), damage) {
            (Write::Set { key, value }, ..) => {
                settings.insert(key.as_bytes(), value.as_deref().map(str::as_bytes));
                Ok(Receipt::default())
            }
            // Even a damaged tree can be deleted.
            (Write::Delete { .. }, Some(draft), _) => {
                *draft = StagedTree { wiped: true, ..StagedTree::default() };
                Ok(Receipt::default())
            }
            (.., Some(damage)) => return Err(damage),
            (Write::Prune { .. }, Some(draft), None) => change(draft, node, write, record, &alive)
                .inspect(|_| *draft = StagedTree { wiped: true, ..StagedTree::default() }),
            (_, Some(draft), None) => change(draft, node, write, record, &alive),
            (_, None, None) => Err(Refusal::Missing),
        });
    }
    save(client, &drafts, &settings).await?;
    Ok(answers)
}

fn change(
    draft: &mut StagedTree,
    node: NodeId,
    write: &Write,
    record: Vec<u8>,
    alive: &HashSet<NodeId>,
) -> Result<Receipt, Refusal> {
    let mut created = None;
    let tree = match &mut draft.tree {
        Some(tree) => tree,
        None => created.insert(transition::create(write)?),
    };
    let facts = Facts {
        rival_is_alive: transition::rival(tree, node, write).is_some_and(|rival| alive.contains(&rival)),
        posted_before: transition::once(write).is_some_and(|run| draft.once.contains(&run)),
    };
    let (receipt, change) = tree.apply(node, write, facts)?;
    if created.is_some() {
        draft.tree = created;
    }
    if !change.entries.is_empty() {
        draft.commits.push((receipt.position, record));
    }
    draft.once.extend(change.once);
    draft.new_once.extend(change.once);
    draft.consumed = change.consumed.map(|numbers| *numbers.end()).or(draft.consumed);
    draft.header |= change.header;
    draft.tip |= matches!(write, Write::Commit(_));
    Ok(receipt)
}

pub(super) async fn import(client: &ClientWrapper, archives: &[Archive]) -> Result<Vec<bool>, StoreError> {
    let prepared = archives.iter().map(draft_of).collect::<Result<Vec<_>, _>>()?;
    let sessions: HashSet<_> = archives.iter().map(|archive| bytes(&archive.head.session)).collect();
    let existing = lock(client, &Vec::from_iter(sessions), &[]).await?;
    let mut taken = existing.iter().map(read::session).collect::<Result<HashSet<_>, _>>()?;

    let mut drafts = StagedTrees::new();
    let mut added = Vec::with_capacity(archives.len());
    for (archive, draft) in archives.iter().zip(prepared) {
        let is_new = taken.insert(archive.head.session.clone());
        drafts.extend(is_new.then_some((&archive.head.session, draft)));
        added.push(is_new);
    }
    save(client, &drafts, &BTreeMap::new()).await?;
    Ok(added)
}

fn draft_of(archive: &Archive) -> Result<StagedTree, StoreError> {
    archive.check()?;
    let commit =
        |entries: &[Arc<Entry>]| Ok((entries.last().map_or(0, |entry| entry.position), record::encode(entries)?));
    Ok(StagedTree {
        tree: Some(Tree::restore(archive)),
        header: true,
        commits: archive.entries.chunks(record::IMPORTED_TOGETHER).map(commit).collect::<Result<_, StoreError>>()?,
        new_once: archive.once.clone(),
        ..StagedTree::default()
    })
}
