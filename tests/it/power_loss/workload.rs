//! Batches of writes that follow from a seed, and what a store holds after each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use greenroom::journal::{Entry, Event, InboxMessage, RunRequest, TreeSummary};
use greenroom::store::{
    Archive, Commit, Label, LabelKey, Lease, NodeId, Post, Query, Store, UsageKey, UsageQuery, Write,
};
use greenroom::{BoxError, MemberId, RunId, SessionId, SpanId, Status, Timestamp, TraceId, Usage};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const NODE: NodeId = NodeId(1);
const LEASE: Lease = Lease(1);
const AGENT: &str = "writer";
const LABEL: LabelKey = LabelKey([7; 16]);
const STATUSES: [Status; 3] = [Status::Running, Status::Sleeping, Status::Completed];
/// The setting in which each batch leaves its number.
const BATCHES: &str = "batches";
const TREES: usize = 5;
/// A tree is deleted once it has this many bytes, so that much is written and little must be read back.
const LARGEST_TREE: usize = 40_000;

#[derive(Clone, Copy, Default)]
struct Tree {
    position: u64,
    posted: u64,
    bytes: usize,
}

pub(super) fn batches(seed: u64) -> impl Iterator<Item = Arc<[Write]>> {
    let (mut random, mut trees) = (StdRng::seed_from_u64(seed), [Tree::default(); TREES]);
    (1..).map(move |number: u64| {
        let mut batch = vec![Write::Set { key: BATCHES.into(), value: Some(number.to_string()) }];
        // The sample stores have this one.
        batch.extend((number == 2).then(|| Write::Delete { session: "finished".into() }));
        for (index, tree) in trees.iter_mut().enumerate() {
            let session = SessionId::from(format!("tree-{index}"));
            if tree.bytes > LARGEST_TREE {
                batch.push(Write::Delete { session });
                *tree = Tree::default();
            } else if random.random_bool(0.6) {
                batch.extend(advance(tree, session, number, &mut random));
            }
        }
        batch.into()
    })
}

/// Posts to a tree, commits to it, and now and then cuts its journal.
fn advance(tree: &mut Tree, session: SessionId, batch: u64, random: &mut StdRng) -> Vec<Write> {
    let at = Timestamp(batch);
    let request = RunRequest::new(RunId(batch), AGENT.into(), format!("Input {batch}.").into(), TraceId(1));
    let mut post = Post::new(session.clone(), InboxMessage::Start { request: Arc::new(request) }, at);
    (post.create, post.key, post.claim) = (Some(AGENT.into()), Some(batch), Some(LEASE));
    tree.posted += 1;

    let after = tree.position;
    tree.position += random.random_range(1..4);
    let entry = |position| {
        // The largest fill several of sled's segments at once.
        let most = match random.random_range(0..200) {
            0 => 2_000_000,
            1..30 => 40_000,
            _ => 1_000,
        };
        let feedback = format!("{batch:05}.{position:03} ").repeat(random.random_range(0..most / 10));
        tree.bytes += feedback.len();
        let event = Event::Corrected { feedback: feedback.into() };
        Arc::new(Entry { position, at, member: MemberId::ROOT, span: SpanId(1), event })
    };
    let mut commit = Commit::new(session.clone(), LEASE, after, (after + 1..=tree.position).map(entry).collect(), at);
    let mut summary = TreeSummary::new(AGENT.into());
    (summary.status, summary.fold_after) = (*STATUSES.choose(random).unwrap(), after);
    summary.wake_at = (summary.status == Status::Sleeping).then_some(Timestamp(batch + 1_000));
    (commit.summary, commit.labels) = (Some(Box::new(summary)), vec![Label { key: LABEL, position: tree.position }]);
    (commit.consumed, commit.release) = (tree.posted - random.random_range(0..2), random.random_bool(0.5));
    let mut usage = Usage::default();
    usage.llm_calls = 1;
    commit.spent = vec![(UsageKey::new("".into(), at, "".into(), AGENT.into(), "model".into()), usage)];

    let cut = (after > 0 && random.random_bool(0.1)).then_some(Write::Cut { session, position: after, before: at });
    [post.into(), commit.into()].into_iter().chain(cut).collect()
}

/// Joins a store as a runtime does, and says how many batches it holds.
pub(super) async fn join(store: &dyn Store) -> Result<usize, BoxError> {
    store.renew(NODE, Duration::from_secs(3600), "").await?;
    Ok(store.setting(BATCHES).await?.map_or(Ok(0), |count| count.parse())?)
}

pub(super) async fn write(store: &dyn Store, batch: Arc<[Write]>) -> Result<(), BoxError> {
    Ok(store.write(NODE, batch).await?.into_iter().try_for_each(|answer| answer.map(drop))?)
}

/// All that a store holds, and what its indexes say.
pub(super) struct Contents {
    trees: Vec<Archive>,
    settings: BTreeMap<String, String>,
    usage: BTreeMap<UsageKey, Usage>,
    indexes: Vec<Vec<SessionId>>,
}

impl Contents {
    pub(super) async fn of(store: &dyn Store) -> Result<Self, BoxError> {
        let (mut trees, mut indexes, agents) = (Vec::new(), Vec::new(), [AGENT.into()]);
        for head in store.list(&Query::default()).await? {
            trees.push(store.export(&head.session).await?.ok_or("a tree that is listed is missing")?);
        }
        for status in STATUSES {
            let heads = store.list(&Query { status: Some(status), ..Query::default() }).await?;
            indexes.push(heads.into_iter().map(|head| head.session).collect());
        }
        indexes.push(store.due(&agents, 100).await?.into_iter().map(|(_, session)| session).collect());
        indexes.push(store.labelled(LABEL, None, 10_000).await?.into_iter().map(|(session, _)| session).collect());
        indexes.push(store.runnable(&agents, 100).await?);
        Ok(Self {
            trees,
            settings: store.settings().await?,
            usage: store.usage(&UsageQuery::default()).await?,
            indexes,
        })
    }

    pub(super) fn expect(&self, expected: &Self) -> Result<(), BoxError> {
        let parts = [
            ("trees", self.trees == expected.trees),
            ("settings", self.settings == expected.settings),
            ("usage", self.usage == expected.usage),
            ("indexes", self.indexes == expected.indexes),
        ];
        let wrong = parts.iter().find(|(_, is_right)| !is_right);
        wrong.map_or(Ok(()), |(part, _)| Err(format!("it has other {part} than were written").into()))
    }
}
