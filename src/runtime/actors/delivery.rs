//! Posting one message of an outbox to another tree, which drops it if it has had it before.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::journal::{Cause, InboxMessage, ReplyMode, RunRequest};
use crate::machine::trace_of;
use crate::policy::webhook::Undelivered;
use crate::runtime::shared::reports::report_on;
use crate::runtime::shared::state::NodeState;
use crate::runtime::shared::store_retry::{Backoff, retry_store};
use crate::store::{LabelKey, Ownership, Post, Receipt, Refusal, StoreError};
use crate::{RunId, SessionId};

/// A message that is delayed this long may open a new exchange.
const SHORTEST_RENEWAL: Duration = Duration::from_secs(55);

/// Returns once the receiver has the message, or with the reason why it will not.
pub(super) async fn deliver(
    node: &Arc<NodeState>,
    to: &SessionId,
    id: RunId,
    body: InboxMessage,
) -> Result<(), Undelivered> {
    submit(node, Post { key: Some(id.0), ..node.post(to, body) }).await.map_err(explain).map_err(Undelivered::ForGood)
}

/// The same for input, which counts against its exchange and its caller's budgets.
pub(super) async fn deliver_input(
    node: &Arc<NodeState>,
    from: &SessionId,
    to: SessionId,
    id: RunId,
    is_shared: bool,
    request: &Arc<RunRequest>,
) -> Result<(), String> {
    // What is meant for a session that has been deleted must not reach a new one of the same name.
    let is_for_sender = |cause: &&Cause| cause.is_reply || to == *from;
    let created_by = request.cause.as_deref().filter(is_for_sender).and_then(|cause| cause.sent_at);
    let input =
        Post { created_by, key: Some(id.0), ..node.post(&to, InboxMessage::Start { request: request.clone() }) };
    // A reply is never refused: each answers a message that has been counted.
    let Some(cause) = request.cause.as_deref().filter(|cause| !cause.is_reply) else {
        return submit(node, input).await.map_err(explain);
    };
    let input = Post {
        create: Some(request.agent.clone()).filter(|_| to != *from),
        ownership: if is_shared { Ownership::Shared } else { Ownership::Follow },
        labels: vec![LabelKey::contact(from, request.options.user.as_deref()).at(0)],
        max_waiting: Some(node.settings.most_waiting(&input.message)),
        ..input
    };
    let exchange = LabelKey::exchange(from.tenant(), cause.exchange);
    if let Some(budgets) = &node.settings.budgets
        && let Err(failure) = budgets.check(&request.options.caller(from.tenant()), node.now()).await
    {
        return withdraw(node, &input, request).await.map_err(|_| failure.message);
    }
    let is_ask = cause.reply_to.as_ref().is_some_and(|sender| sender.mode == ReplyMode::Result);
    if is_ask && retry_store(|| waits_for(node, &to, from)).await.unwrap_or(false) {
        let refusal = "the receiver is itself waiting for this session's answer, so asking it would never end";
        return withdraw(node, &input, request).await.map_err(|_| refusal.to_owned());
    }
    if request.not_before.is_some_and(|time| time.since(node.now()) >= SHORTEST_RENEWAL) {
        let quota = Some((LabelKey::renewal(from.tenant(), cause.exchange), 1));
        match submit(node, Post { message: in_new_exchange(request), quota, ..input.clone() }).await {
            Err(Refusal::OverQuota) => {}
            answer => return answer.map_err(explain),
        }
    }
    submit(node, Post { quota: Some((exchange, cause.most_messages)), ..input }).await.map_err(
        |refusal| match refusal {
            Refusal::OverQuota => format!(
                "the agents have sent their {} messages for this task (limits.messages), so finish without more",
                cause.most_messages
            ),
            other => explain(other),
        },
    )
}

fn in_new_exchange(request: &RunRequest) -> InboxMessage {
    let mut request = RunRequest { trace: trace_of(request.run), parent_span: None, ..request.clone() };
    request.cause.iter_mut().for_each(|cause| cause.exchange = request.run);
    InboxMessage::Start { request: Arc::new(request) }
}

/// Posts a message. A full inbox may have room a moment later, so its refusal is made final.
async fn submit(node: &Arc<NodeState>, post: Post) -> Result<(), Refusal> {
    match (write(node, &post).await, &post.message) {
        (Err(Refusal::QueueFull), InboxMessage::Start { request }) => withdraw(node, &post, request).await,
        (Ok(Receipt { duplicate: Some(run), .. }), InboxMessage::Start { request }) if run != request.run => {
            Err(Refusal::QueueFull)
        }
        (answer, _) => answer.map(drop),
    }
}

/// Uses up a message's key, so that no earlier try can land after its sender has been told of a refusal. It succeeds if
/// one has landed already.
async fn withdraw(node: &Arc<NodeState>, post: &Post, request: &RunRequest) -> Result<(), Refusal> {
    // An instance that this creates is named after its user, so an erasure must find it.
    let labels = request.options.user.iter().map(|user| LabelKey::user(post.session.tenant(), user).at(0)).collect();
    let receipt =
        write(node, &Post { message: InboxMessage::KeyOnly, labels, quota: None, max_waiting: None, ..post.clone() })
            .await?;
    if receipt.duplicate == Some(request.run) { Ok(()) } else { Err(Refusal::QueueFull) }
}

async fn write(node: &Arc<NodeState>, post: &Post) -> Result<Receipt, Refusal> {
    let mut backoff = Backoff::default();
    loop {
        if !node.lease_expiring()
            && let Ok(answer) = node.submit(Post { at: node.now(), ..post.clone() }.into()).await
        {
            return answer;
        }
        backoff.wait().await;
    }
}

fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::Missing => "the receiver does not exist".to_owned(),
        Refusal::QueueFull => "the receiver's inbox is full, so try again later".to_owned(),
        other => other.to_string(),
    }
}

/// Whether `first` waits for an answer from `last`, directly or through others. Each ask is committed before it is
/// checked, so of the asks that close a circle together, at least one sees all the others.
async fn waits_for(node: &NodeState, first: &SessionId, last: &SessionId) -> Result<bool, StoreError> {
    let (mut seen, mut asks) = (BTreeMap::new(), VecDeque::from([(first.clone(), None::<RunId>)]));
    while let Some((session, run)) = asks.pop_front() {
        if !seen.contains_key(&session) {
            seen.insert(session.clone(), (node.head(&session).await?, false));
        }
        let Some((Some(head), is_followed @ false)) = seen.get_mut(&session) else { continue };
        // An ask whose answer is only on its way holds nothing up.
        if let Some(run) = run.filter(|_| session == *last || !head.summary.asking.is_empty())
            && report_on(&*node.store, head, run, node.now()).await?.is_some_and(|report| report.status.is_finished())
        {
            continue;
        }
        if session == *last {
            return Ok(true);
        }
        *is_followed = true;
        asks.extend(head.summary.asking.iter().map(|ask| (ask.session.in_tenant(last.tenant()), Some(ask.run))));
    }
    Ok(false)
}
