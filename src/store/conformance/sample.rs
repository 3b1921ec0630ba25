//! Short ways to make writes and send them.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::journal::{Entry, Event, InboxMessage, RunConfig, RunOptions, RunRequest};
use crate::store::{Commit, Head, Lease, NodeId, Post, Receipt, Refusal, Store, StoreError, TreeSummary, Write};
use crate::{CallId, MemberId, Pending, RunId, SessionId, SpanId, Status, Timestamp, TraceId};

// Ids use all 64 bits, which signed columns get wrong.
pub(crate) const NODE: NodeId = NodeId(u64::MAX);
pub(crate) const OTHER_NODE: NodeId = NodeId(0);
pub(crate) const LEASE: Lease = Lease(u64::MAX - 1);
pub(crate) const OTHER_LEASE: Lease = Lease(0);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) fn start(agent: &str, run: u64) -> InboxMessage {
    let request = RunRequest {
        run: RunId(run),
        agent: agent.into(),
        input: "Go.".into(),
        options: RunOptions::default(),
        config: RunConfig::default(),
        trace: TraceId(1),
        parent_span: None,
    };
    InboxMessage::Start { request: Arc::new(request) }
}

pub(crate) fn steer(text: &str) -> InboxMessage {
    InboxMessage::Steer { input: text.into() }
}

/// A post that creates its tree for the agent `lead`.
pub(crate) fn post(session: &str, message: InboxMessage) -> Post {
    let create = Some("lead".into());
    Post { session: session.into(), message, at: Timestamp(10), create, once: false, max_waiting: None, claim: None }
}

/// A post that creates a tree, starts run 1 and claims it under [`LEASE`].
pub(crate) fn begin(session: &str) -> Post {
    Post { claim: Some(LEASE), once: true, ..post(session, start("lead", 1)) }
}

pub(crate) fn claim(session: &str, lease: Lease) -> Write {
    Write::Claim { session: session.into(), lease }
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
    let (session, entries) = (session.into(), entries(after + 1..=after + count));
    Commit { session, lease: LEASE, after, entries, consumed: 0, summary: None, at: Timestamp(20), release: false }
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
        arguments: serde_json::json!({ "amount": 1.5, "to": "a\0b" }),
        reason: "It spends money.".into(),
        may_repeat: false,
        preview: None,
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
    let head = store.heads(&[session.into()]).await?.pop().flatten();
    head.ok_or_else(|| StoreError::Other(format!("session {session:?} has no head")))
}

pub(crate) async fn journal(store: &dyn Store, session: &str) -> Result<Vec<Arc<Entry>>, StoreError> {
    store.read(&session.into(), 0, usize::MAX).await
}

pub(crate) fn numbers(receipt: &Receipt) -> Vec<u64> {
    receipt.inbox.iter().map(|mail| mail.number).collect()
}

pub(crate) fn ids(names: &[&str]) -> Vec<SessionId> {
    names.iter().copied().map(SessionId::from).collect()
}

pub(crate) fn sorted(mut sessions: Vec<SessionId>) -> Vec<SessionId> {
    sessions.sort_unstable();
    sessions
}
