//! What became of a batch's trees, as a few statements that each cover all of them.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use deadpool_postgres::ClientWrapper;
use futures::future::try_join_all;
use tokio_postgres::types::ToSql;

use super::read::bytes;
use crate::store::support::record;
use crate::store::support::sql::{add_counts, counts, signed};
use crate::store::{Label, LabelKey, NodeId, Posted, StoreError, TreeRecord, UsageKey};
use crate::{RunId, SessionId, Timestamp, Usage};

/// What a transaction has read, and what it will write.
#[derive(Default)]
pub(super) struct Staged {
    pub(super) trees: BTreeMap<SessionId, StagedTree>,
    /// The holders of those trees that are alive.
    pub(super) alive: HashSet<NodeId>,
    /// How many labels have each key that the batch has a quota on.
    pub(super) counts: BTreeMap<LabelKey, u64>,
    pub(super) spent: BTreeMap<UsageKey, Usage>,
    pub(super) shard: i64,
    pub(super) settings: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// The values that the batch's swaps find.
    pub(super) swapped: BTreeMap<String, String>,
}

/// A locked tree, and how it differs from its rows.
#[derive(Default)]
pub(super) struct StagedTree {
    /// `None` if it was deleted, or its row is only a placeholder.
    pub(super) tree: Option<TreeRecord>,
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
    /// The posts that it remembers under the batch's keys.
    pub(super) once: BTreeMap<u64, RunId>,
    pub(super) new_once: Vec<Posted>,
    pub(super) labels: Vec<Label>,
    pub(super) cut: Option<(u64, Timestamp)>,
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
    labels AS (DELETE FROM greenroom_labels WHERE session = ANY($1)),
    mail AS (DELETE FROM greenroom_mail WHERE session = ANY($1)) DELETE FROM greenroom_once WHERE session = ANY($1)";
const REMOVE: &str = "DELETE FROM greenroom_trees WHERE session = ANY($1)";
const TIPS: &str = "UPDATE greenroom_trees t SET position = n.position, updated = n.updated
    FROM unnest($1::bytea[], $2::bigint[], $3::bigint[]) n (session, position, updated) WHERE t.session = n.session";
const HEADERS: &str = "UPDATE greenroom_trees t SET position = n.position, updated = n.updated, created = n.created,
        mail = n.mail, posted = n.posted, last_posted = n.last_posted, node = n.node, lease = n.lease,
        pending = n.pending, work = n.work, status = n.status, agent = n.agent, standing = n.standing,
        tenant = n.tenant, instance = n.instance, owner = n.owner, owned = n.owned, problem = n.problem, due = n.due,
        cut = n.cut, reader = n.reader
    FROM unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[],
        $8::bigint[], $9::bigint[], $10::boolean[], $11::boolean[], $12::text[], $13::bytea[], $14::bytea[],
        $15::bytea[], $16::boolean[], $17::bytea[], $18::boolean[], $19::boolean[], $20::bigint[], $21::bigint[], $22::bigint[])
        n (session, position, updated, created, mail, posted, last_posted, node, lease, pending, work, status, agent, standing,
           tenant, instance, owner, owned, problem, due, cut, reader)
    WHERE t.session = n.session";
const COMMITS: &str = "INSERT INTO greenroom_commits SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[])";
const CONSUME: &str = "DELETE FROM greenroom_mail m USING unnest($1::bytea[], $2::bigint[]) n (session, number)
    WHERE m.session = n.session AND m.number <= n.number";
const MAIL: &str = "INSERT INTO greenroom_mail SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[])";
const ONCE: &str =
    "INSERT INTO greenroom_once SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bigint[])
    ON CONFLICT DO NOTHING";
const LABELS: &str = "INSERT INTO greenroom_labels SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::bigint[])
    ON CONFLICT DO NOTHING";
const CUT: &str = "WITH n (session, position, before) AS (SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bigint[])),
    commits AS (DELETE FROM greenroom_commits c USING n WHERE c.session = n.session AND c.position <= n.position),
    labels AS (DELETE FROM greenroom_labels l USING n WHERE l.session = n.session AND l.position BETWEEN 1 AND n.position)
    DELETE FROM greenroom_once o USING n WHERE o.session = n.session AND o.at < n.before";
/// Its rows come in the order of their keys, so two nodes that share a shard cannot deadlock.
static SPEND: LazyLock<String> = LazyLock::new(|| {
    let columns = "$1::bytea[], $2::bigint[], $3::bytea[], $4::bytea[], $5::bytea[], $6::bigint[], $7::bigint[],
        $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bigint[], $14::bigint[]";
    let (key, add) = ("tenant, hour, owner, agent, model, shard", add_counts("greenroom_usage"));
    format!("INSERT INTO greenroom_usage SELECT * FROM unnest({columns}) ON CONFLICT ({key}) {add}")
});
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
    for (id, draft) in staged.trees.iter().filter(|(_, draft)| draft.header) {
        let (session, Some(tree)) = (bytes(id), &draft.tree) else { continue };
        headers.push((id, session, tree, record::encode(&tree.summary)?));
        for message in tree.inbox.iter().filter(|mail| mail.number > draft.inbox_saved) {
            mail.push((session, message.number, record::encode_message(message)?));
        }
    }

    let mut all = Statements::default();
    add!(all, WIPE, drafts().filter(|(_, draft)| draft.wiped), |(session, _)| [session]);
    add!(all, REMOVE, drafts().filter(|(_, draft)| draft.tree.is_none()), |(session, _)| [session]);
    let tips = trees().filter(|(_, draft, _)| draft.tip && !draft.header);
    add!(all, TIPS, tips, |(session, _, tree)| [session, signed(tree.position), signed(tree.updated.0)]);
    add!(all, HEADERS, headers.iter(), |&(id, session, tree, ref summary)| [
        session,
        signed(tree.position),
        signed(tree.updated.0),
        signed(tree.created.0),
        signed(tree.inbox.len() as u64),
        signed(tree.posted),
        tree.last_posted.map(|run| signed(run.0)),
        tree.holder.map(|(node, _)| signed(node.0)),
        tree.holder.map(|(_, lease)| signed(lease.0)),
        !tree.summary.pending.is_empty(),
        tree.needs_owner(),
        tree.summary.status.as_str(),
        tree.summary.agent.as_bytes(),
        summary.clone(),
        Some(id.tenant().as_bytes()).filter(|tenant| !tenant.is_empty()),
        id.instance().is_some(),
        tree.user.as_deref().map(str::as_bytes),
        tree.is_owned,
        tree.summary.problem.is_some(),
        tree.due().map(|due| signed(due.0)),
        signed(tree.cut),
        i64::from(tree.summary.reader),
    ]);
    let commits =
        drafts().flat_map(|(session, draft)| draft.commits.iter().map(move |(end, record)| (session, *end, record)));
    add!(all, COMMITS, commits, |(session, end, record)| [session, signed(end), record]);
    let consumed = drafts().filter_map(|(session, draft)| Some((session, draft.consumed?)));
    add!(all, CONSUME, consumed, |(session, number)| [session, signed(number)]);
    add!(all, MAIL, mail.iter(), |&(session, number, ref message)| [session, signed(number), message.clone()]);
    let once = drafts().flat_map(|(session, draft)| draft.new_once.iter().map(move |run| (session, *run)));
    add!(all, ONCE, once, |(session, posted)| [session, signed(posted.key), signed(posted.run.0), signed(posted.at.0)]);
    let labels = drafts().flat_map(|(session, draft)| draft.labels.iter().map(move |label| (session, label)));
    add!(all, LABELS, labels, |(session, label)| [&label.key.0[..], session, signed(label.position)]);
    let cuts = drafts().filter_map(|(session, draft)| Some((session, draft.cut?)));
    add!(all, CUT, cuts, |(session, (position, before))| [session, signed(position), signed(before.0)]);
    add!(all, SPEND.as_str(), staged.spent.iter().map(|(key, usage)| (key, counts(*usage))), |(key, counts)| [
        key.tenant.as_bytes(),
        signed(key.time.0),
        key.user.as_bytes(),
        key.agent.as_bytes(),
        key.model.as_bytes(),
        staged.shard,
        counts[0],
        counts[1],
        counts[2],
        counts[3],
        counts[4],
        counts[5],
        counts[6],
        counts[7],
    ]);
    add!(all, SETTINGS, staged.settings.iter(), |(key, value)| [key, value]);
    Ok(all)
}
