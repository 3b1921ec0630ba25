//! Short ways to make writes and send them.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::journal::{Entry, Event, InboxMessage, RunRequest};
use crate::store::{
    Commit, Head, LabelKey, Lease, NodeId, Post, Receipt, Refusal, Store, StoreError, TreeSummary, UsageKey, Write,
};
use crate::{CallId, MemberId, Pending, PendingKind, RunId, SessionId, SpanId, Status, Timestamp, TraceId, Usage};

// Ids use all 64 bits, which signed columns get wrong.
pub(crate) const NODE: NodeId = NodeId(u64::MAX);
pub(crate) const OTHER_NODE: NodeId = NodeId(0);
pub(crate) const LEASE: Lease = Lease(u64::MAX - 1);
pub(crate) const OTHER_LEASE: Lease = Lease(0);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn start(agent: &str, run: u64) -> InboxMessage {
    let request = RunRequest::new(RunId(run), agent.into(), "Go.".into(), TraceId(1));
    InboxMessage::Start { request: Arc::new(request) }
}

pub(crate) fn steer(text: &str) -> InboxMessage {
    InboxMessage::Steer { input: text.into(), member: MemberId::ROOT, run: None }
}

/// A post that creates its tree for the agent `lead`.
pub(crate) fn post(session: &str, message: InboxMessage) -> Post {
    Post { create: Some("lead".into()), ..Post::new(id(session), message, Timestamp(10)) }
}

/// A post that creates a tree, starts run 1 and claims it under [`LEASE`].
pub(crate) fn begin(session: &str) -> Post {
    Post { claim: Some(LEASE), key: Some(1), ..post(session, start("lead", 1)) }
}

pub(crate) fn claim(session: &str, lease: Lease) -> Write {
    Write::Claim { session: id(session), lease, at: Timestamp(10) }
}

pub(crate) fn set(key: &str, value: Option<&str>) -> Write {
    Write::Set { key: key.into(), value: value.map(String::from) }
}

pub(crate) fn entry(position: u64, text: &str) -> Arc<Entry> {
    let event = Event::Corrected { feedback: text.into() };
    Arc::new(Entry { position, at: Timestamp(position), member: MemberId::ROOT, span: SpanId(1), event })
}

pub(crate) fn entries(positions: RangeInclusive<u64>) -> Vec<Arc<Entry>> {
    positions.map(|position| entry(position, &format!("entry {position}"))).collect()
}

/// A commit of `count` entries under [`LEASE`].
pub(crate) fn commit(session: &str, after: u64, count: u64) -> Commit {
    Commit::new(id(session), LEASE, after, entries(after + 1..=after + count), Timestamp(20))
}

/// The first commit of a tree that was [begun](begin): it takes the message, and leaves the tree unheld in `status`.
pub(crate) fn settle(session: &str, status: Status) -> Commit {
    Commit { consumed: 1, summary: Some(summary(status)), release: true, ..commit(session, 0, 2) }
}

/// Run 1 of `lead`, with a pending call if it is waiting.
pub(crate) fn summary(status: Status) -> Box<TreeSummary> {
    let call = Pending {
        call: CallId { position: 2, index: 0 },
        agent: "lead".into(),
        path: vec!["lead".into()],
        tool: "pay".into(),
        arguments: serde_json::json!({ "amount": 1.5, "to": "a\0b" }).into(),
        reason: "It spends money.".into(),
        may_repeat: false,
        preview: None,
        kind: PendingKind::Approval,
        requested_at: Timestamp(2),
        expires_at: Some(Timestamp(1000)),
        approvers: Vec::new(),
        schema: None,
    };
    let pending = if status == Status::Waiting { vec![call] } else { Vec::new() };
    Box::new(TreeSummary {
        run: Some(RunId(1)),
        status,
        title: "Go.".into(),
        pending,
        ..TreeSummary::new("lead".into())
    })
}

pub(crate) async fn send(
    store: &dyn Store,
    node: NodeId,
    write: impl Into<Write>,
) -> Result<Result<Receipt, Refusal>, StoreError> {
    let answers = <[_; 1]>::try_from(store.write(node, Arc::new([write.into()])).await?);
    answers
        .map(|[answer]| answer)
        .map_err(|answers| StoreError::Other(format!("one write got {} answers", answers.len())))
}

/// Sends writes from [`NODE`] as one batch, all of which must be accepted.
pub(crate) async fn send_all(store: &dyn Store, writes: impl Into<Arc<[Write]>>) -> Result<(), StoreError> {
    let refusal = store.write(NODE, writes.into()).await?.into_iter().find_map(Result::err);
    refusal.map_or(Ok(()), |refusal| Err(StoreError::Other(format!("a write was refused: {refusal}"))))
}

pub(crate) async fn head(store: &dyn Store, session: &str) -> Result<Head, StoreError> {
    let head = store.heads(&[id(session)]).await?.pop().flatten();
    head.ok_or_else(|| StoreError::Other(format!("session {session:?} has no head")))
}

pub(crate) async fn journal(store: &dyn Store, session: &str) -> Result<Vec<Arc<Entry>>, StoreError> {
    read(store, session, 0, usize::MAX).await
}

/// Up to `limit` entries, in as many pages as the store makes of them.
pub(crate) async fn read(
    store: &dyn Store,
    session: &str,
    after: u64,
    limit: usize,
) -> Result<Vec<Arc<Entry>>, StoreError> {
    let mut entries: Vec<Arc<Entry>> = Vec::new();
    loop {
        let page =
            store.read(&id(session), entries.last().map_or(after, |last| last.position), limit - entries.len()).await?;
        let is_last = page.is_empty() || entries.len() + page.len() >= limit;
        entries.extend(page);
        if is_last {
            return Ok(entries);
        }
    }
}

/// A session, which may be written as `TENANT|NAME`.
pub(crate) fn id(name: &str) -> SessionId {
    name.split_once('|').map_or_else(|| name.into(), |(tenant, name)| SessionId::from(name).in_tenant(tenant))
}

pub(crate) fn key(number: u8) -> LabelKey {
    LabelKey([number; 16])
}

pub(crate) fn tokens(total_tokens: u64) -> Usage {
    Usage { total_tokens, input_tokens: total_tokens, llm_calls: 1, ..Usage::default() }
}

pub(crate) fn row(tenant: &str, hour: u64, user: &str, model: &str) -> UsageKey {
    UsageKey::new(tenant.into(), Timestamp(hour * 3_600_000_000), user.into(), "lead".into(), model.into())
}

pub(crate) fn numbers(receipt: &Receipt) -> Vec<u64> {
    receipt.inbox.iter().map(|mail| mail.number).collect()
}

pub(crate) fn ids(names: &[&str]) -> Vec<SessionId> {
    names.iter().copied().map(id).collect()
}

pub(crate) fn sorted(mut sessions: Vec<SessionId>) -> Vec<SessionId> {
    sessions.sort_unstable();
    sessions
}

/// The damage that exporting a tree meets, whether it stops the export or has set the tree aside.
#[cfg(all(test, any(feature = "sqlite", feature = "postgres")))]
pub(crate) async fn damage_in_export(store: &dyn Store, session: &str) -> Result<(), StoreError> {
    let damage = store.export(&id(session)).await?.and_then(|archive| archive.head.summary.damage().cloned());
    damage.map_or(Ok(()), |damage| Err(StoreError::Damaged(damage.message)))
}

/// Writes to the damaged tree `s` and to a new one in one batch, which must take the latter.
#[cfg(all(test, any(feature = "sled", feature = "sqlite", feature = "postgres")))]
#[expect(clippy::unwrap_used, reason = "only tests call it")]
pub(crate) async fn assert_spares_its_batch(store: &dyn Store) {
    let batch = [post("s", steer("More.")).into(), claim("s", OTHER_LEASE), begin("new").into()];
    let answers = store.write(NODE, batch.into()).await.unwrap();
    assert!(answers[2].is_ok(), "{answers:?}");
    assert_eq!(head(store, "new").await.unwrap().unread, 1);
    send_all(store, [Write::Delete { session: id("new") }]).await.unwrap();
}
