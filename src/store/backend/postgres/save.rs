//! What became of a batch's trees, as a few statements that each cover all of them.

use std::collections::{BTreeMap, HashSet};

use deadpool_postgres::ClientWrapper;
use futures::future::try_join_all;
use tokio_postgres::types::ToSql;

use super::read::bytes;
use crate::store::support::record;
use crate::store::support::sql::signed;
use crate::store::{NodeId, StoreError, TreeRecord};
use crate::{RunId, SessionId};

/// What a transaction has read, and what it will write.
#[derive(Default)]
pub(super) struct Staged {
    pub(super) trees: BTreeMap<SessionId, StagedTree>,
    /// The holders of those trees that are alive.
    pub(super) alive: HashSet<NodeId>,
    pub(super) settings: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

/// A locked tree, and how it differs from its rows.
#[derive(Default)]
pub(super) struct StagedTree {
    /// `None` if it was deleted, or its row is only a placeholder.
    pub(super) tree: Option<TreeRecord>,
    /// Why its row cannot be read. It can still be deleted.
    pub(super) damage: Option<StoreError>,
    /// Whether it was deleted, though it may have been created again since.
    pub(super) wiped: bool,
    /// Whether its whole row must be written.
    pub(super) header: bool,
    /// Whether at least its position and time must be.
    pub(super) tip: bool,
    /// New records, each with its last position.
    pub(super) commits: Vec<(u64, Vec<u8>)>,
    /// Messages up to this number were posted before this batch.
    pub(super) inbox_saved: u64,
    /// The last message that this batch consumed.
    pub(super) consumed: Option<u64>,
    /// Those of the batch's run ids that the tree has had.
    pub(super) once: HashSet<RunId>,
    pub(super) new_once: Vec<RunId>,
}

type Column<'a> = Box<dyn ToSql + Send + Sync + 'a>;

/// Statements in order, each with one array for each of its columns.
#[derive(Default)]
struct Statements<'a>(Vec<(&'static str, Vec<Column<'a>>)>);

/// Adds a statement that covers `rows`, unless there are none.
macro_rules! add {
    ($statements:ident, $sql:expr, $rows:expr, |$row:pat_param| [$($column:expr),+ $(,)?]) => {{
        let rows: Vec<_> = $rows.collect();
        if !rows.is_empty() {
            #[allow(unused_variables, reason = "each column uses only part of the row")]
            let columns: Vec<Column<'_>> = vec![$(Box::new(rows.iter().map(|&$row| $column).collect::<Vec<_>>())),+];
            $statements.0.push(($sql, columns));
        }
    }};
}

const WIPE: &str = "WITH commits AS (DELETE FROM greenroom_commits WHERE session = ANY($1)),
    mail AS (DELETE FROM greenroom_mail WHERE session = ANY($1)) DELETE FROM greenroom_once WHERE session = ANY($1)";
const REMOVE: &str = "DELETE FROM greenroom_trees WHERE session = ANY($1)";
const TIPS: &str = "UPDATE greenroom_trees t SET position = n.position, updated = n.updated
    FROM unnest($1::bytea[], $2::bigint[], $3::bigint[]) n (session, position, updated) WHERE t.session = n.session";
const HEADERS: &str = "UPDATE greenroom_trees t SET position = n.position, updated = n.updated, created = n.created,
        mail = n.mail, posted = n.posted, last_posted = n.last_posted, node = n.node, lease = n.lease,
        pending = n.pending, work = n.work, status = n.status, agent = n.agent, standing = n.standing
    FROM unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[],
        $8::bigint[], $9::bigint[], $10::boolean[], $11::boolean[], $12::text[], $13::bytea[], $14::bytea[])
        n (session, position, updated, created, mail, posted, last_posted, node, lease, pending, work, status, agent, standing)
    WHERE t.session = n.session";
const COMMITS: &str = "INSERT INTO greenroom_commits SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[])";
const CONSUME: &str = "DELETE FROM greenroom_mail m USING unnest($1::bytea[], $2::bigint[]) n (session, number)
    WHERE m.session = n.session AND m.number <= n.number";
const MAIL: &str = "INSERT INTO greenroom_mail SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[])";
const ONCE: &str = "INSERT INTO greenroom_once SELECT * FROM unnest($1::bytea[], $2::bigint[]) ON CONFLICT DO NOTHING";
const SETTINGS: &str = "INSERT INTO greenroom_settings SELECT * FROM unnest($1::bytea[], $2::bytea[]) ORDER BY 1
    ON CONFLICT (sha256(key)) DO UPDATE SET value = excluded.value";

/// Writes what is staged, and commits.
pub(super) async fn save(client: &ClientWrapper, staged: &Staged) -> Result<(), StoreError> {
    let Statements(statements) = statements(staged)?;
    let prepared = try_join_all(statements.iter().map(|(sql, _)| client.prepare_cached(sql))).await?;
    let requests = prepared.iter().zip(&statements).map(|(statement, (_, columns))| async move {
        let columns: Vec<&(dyn ToSql + Sync)> = columns.iter().map(|column| &**column as _).collect();
        client.execute(statement, &columns).await
    });
    // Requests go out in the order first polled. If the server fails one, it turns the COMMIT into a rollback.
    futures::try_join!(try_join_all(requests), client.batch_execute("COMMIT"))?;
    Ok(())
}

fn statements(staged: &Staged) -> Result<Statements<'_>, StoreError> {
    let drafts = || staged.trees.iter().map(|(session, draft)| (bytes(session), draft));
    let trees = || drafts().filter_map(|(session, draft)| Some((session, draft, draft.tree.as_ref()?)));
    let (mut headers, mut mail) = (Vec::new(), Vec::new());
    for (session, draft, tree) in trees().filter(|(_, draft, _)| draft.header) {
        headers.push((session, tree, record::encode(&tree.summary)?));
        for message in tree.inbox.iter().filter(|mail| mail.number > draft.inbox_saved) {
            mail.push((session, message.number, record::encode(&message.message)?));
        }
    }

    let mut all = Statements::default();
    add!(all, WIPE, drafts().filter(|(_, draft)| draft.wiped), |(session, _)| [session]);
    add!(all, REMOVE, drafts().filter(|(_, draft)| draft.tree.is_none() && draft.damage.is_none()), |(session, _)| [
        session
    ]);
    let tips = trees().filter(|(_, draft, _)| draft.tip && !draft.header);
    add!(all, TIPS, tips, |(session, _, tree)| [session, signed(tree.position), signed(tree.updated.0)]);
    add!(all, HEADERS, headers.iter(), |&(session, tree, ref summary)| [
        session,
        signed(tree.position),
        signed(tree.updated.0),
        signed(tree.created.0),
        signed(tree.inbox.len() as u64),
        signed(tree.posted),
        tree.last_posted.map(|run| signed(run.0)),
        tree.owner.map(|(node, _)| signed(node.0)),
        tree.owner.map(|(_, lease)| signed(lease.0)),
        !tree.summary.pending.is_empty(),
        tree.has_work(),
        tree.summary.status.as_str(),
        tree.summary.agent.as_bytes(),
        summary.clone(),
    ]);
    let commits =
        drafts().flat_map(|(session, draft)| draft.commits.iter().map(move |(end, record)| (session, *end, record)));
    add!(all, COMMITS, commits, |(session, end, record)| [session, signed(end), record]);
    let consumed = drafts().filter_map(|(session, draft)| Some((session, draft.consumed?)));
    add!(all, CONSUME, consumed, |(session, number)| [session, signed(number)]);
    add!(all, MAIL, mail.iter(), |&(session, number, ref message)| [session, signed(number), message.clone()]);
    let once = drafts().flat_map(|(session, draft)| draft.new_once.iter().map(move |run| (session, *run)));
    add!(all, ONCE, once, |(session, run)| [session, signed(run.0)]);
    add!(all, SETTINGS, staged.settings.iter(), |(key, value)| [key, value]);
    Ok(all)
}
