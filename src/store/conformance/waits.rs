//! Deadlines, and the races between those who end a wait.

use futures::future::try_join_all;

use super::expect::{Checked, same};
use super::sample::*;
use crate::journal::{Decision, InboxMessage, Signal};
use crate::store::{Commit, NodeId, Post, Refusal, Store, TreeSummary, Write};
use crate::{CallId, RunId, Settlement, Status, Timestamp};

fn sleep(session: &str, agent: &str, until: u64) -> [Write; 2] {
    let summary = TreeSummary { agent: agent.into(), wake_at: Some(Timestamp(until)), ..*summary(Status::Sleeping) };
    [begin(session).into(), Commit { summary: Some(Box::new(summary)), ..settle(session, Status::Sleeping) }.into()]
}

pub(super) async fn a_deadline_is_offered_until_its_tree_is_taken(store: &dyn Store) -> Checked {
    store.renew(NODE, HOUR, "").await?;
    let latest = Timestamp::LATEST.0;
    send_all(
        store,
        [sleep("c", "lead", latest), sleep("acme|b", "lead", 200), sleep("a", "lead", 300), sleep("x", "other", 100)]
            .concat(),
    )
    .await?;
    let (lead, both) = (["lead".into()], ["lead".into(), "other".into()]);
    let due = |time, session| (Timestamp(time), id(session));
    same(store.due(&lead, 9).await?, vec![due(200, "acme|b"), due(300, "a"), due(latest, "c")])?;
    same(store.due(&both, 2).await?, vec![due(100, "x"), due(200, "acme|b")])?;
    same(store.runnable(&both, 9).await?, vec![])?;
    same(send(store, NODE, Write::Prune { session: id("a"), before: Timestamp::LATEST }).await?, Err(Refusal::Busy))?;

    // A node that takes a tree for its deadline and then dies has not used the deadline up.
    let taken = send(store, NODE, Write::Claim { session: id("a"), lease: LEASE, at: Timestamp(300) }).await??;
    same((taken.updated, store.due(&lead, 9).await?.len()), (Timestamp(300), 2))?;
    store.leave(NODE).await?;
    same(store.runnable(&lead, 9).await?, ids(&["a"]))
}

fn decide(session: &str, approved: bool, run: Option<u64>, at: u64) -> Post {
    let (call, decision) = (CallId { position: 2, index: 0 }, Decision { approved, ..Decision::default() });
    Post { at: Timestamp(at), ..post(session, InboxMessage::Decide { call, run: run.map(RunId), decision }) }
}

pub(super) async fn a_call_takes_only_the_decision_that_settles_it(store: &dyn Store) -> Checked {
    for session in ["s", "late", "cancelled"] {
        send_all(store, [begin(session).into(), settle(session, Status::Waiting).into()]).await?;
    }
    let lost = |instead| Err(Refusal::NotPending(Some(instead)));
    same(send(store, NODE, decide("s", true, Some(2), 30)).await?, lost(Settlement::OtherRun))?;
    let on_earlier_request = Post { requested_at: Some(Timestamp(1)), ..decide("s", true, Some(1), 30) };
    same(send(store, NODE, on_earlier_request).await?, lost(Settlement::OtherRequest))?;
    send(store, NODE, decide("s", false, Some(1), 999)).await??;
    same(send(store, OTHER_NODE, decide("s", true, None, 30)).await?, lost(Settlement::Denied))?;
    send_all(store, [post("cancelled", InboxMessage::Cancel { run: None, sender: None }).into()]).await?;
    same(send(store, NODE, decide("cancelled", true, None, 30)).await?, lost(Settlement::Cancelled))?;

    // Once an owner has seen the deadline pass, a node whose clock is behind cannot slip a decision in before it.
    send_all(store, [claim("late", LEASE), Commit { at: Timestamp(1000), ..commit("late", 2, 0) }.into()]).await?;
    same(send(store, OTHER_NODE, decide("late", true, None, 30)).await?, lost(Settlement::Expired))
}

pub(super) async fn one_of_many_racing_decisions_is_taken(store: &dyn Store) -> Checked {
    send_all(store, [begin("s").into(), settle("s", Status::Waiting).into()]).await?;
    let answers =
        try_join_all((1..=8).map(|node| send(store, NodeId(node), decide("s", node % 2 == 0, None, 30)))).await?;
    same((answers.iter().flatten().count(), head(store, "s").await?.unread), (1, 1))
}

pub(super) async fn signals_and_queued_input_are_bounded_apart(store: &dyn Store) -> Checked {
    let signal = || Post { max_waiting: Some(2), ..post("s", InboxMessage::Signal(Signal::new("paid", &().into()))) };
    let kept = Box::new(TreeSummary { kept: 1, queued: 1, ..*summary(Status::Sleeping) });
    send_all(
        store,
        [begin("s").into(), Commit { summary: Some(kept), ..settle("s", Status::Sleeping) }.into(), signal().into()],
    )
    .await?;
    same(send(store, NODE, signal()).await?, Err(Refusal::QueueFull))?;
    send(store, NODE, Post { max_waiting: Some(2), ..post("s", start("lead", 2)) }).await??;
    Ok(())
}
