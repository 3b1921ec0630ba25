//! Posts, commits, deletions and settings.

use super::expect::{Checked, same};
use super::sample::*;
use crate::store::{Commit, Head, InboxItem, NodeId, Post, Query, Receipt, Refusal, Store, TreeSummary, Write};
use crate::{RunId, Status, Timestamp};

pub(super) async fn a_post_creates_a_tree_only_when_asked(store: &dyn Store) -> Checked {
    same(send(store, NODE, Post { create: None, ..begin("s") }).await?, Err(Refusal::Missing))?;
    same(send(store, NODE, claim("s", LEASE)).await?, Err(Refusal::Missing))?;
    same(send(store, NODE, commit("s", 0, 1)).await?, Err(Refusal::Missing))?;
    same(send(store, NODE, Post { max_waiting: Some(0), ..begin("s") }).await?, Err(Refusal::QueueFull))?;
    same(store.list(&Query::default()).await?, vec![])?;
    same(journal(store, "s").await?, vec![])?;

    same(
        send(store, NODE, post("s", steer("Hello."))).await?,
        Ok(Receipt { updated: Timestamp(10), ..Receipt::default() }),
    )?;
    let (session, at, summary) = ("s".into(), Timestamp(10), TreeSummary::new("lead".into()));
    let head = Head {
        session,
        created: at,
        updated: at,
        position: 0,
        cut: 0,
        user: None,
        unread: 1,
        last_posted: None,
        summary,
    };
    same(store.heads(&ids(&["s", "other", "s"])).await?, vec![Some(head.clone()), None, Some(head)])
}

pub(super) async fn a_start_wakes_only_a_finished_tree(store: &dyn Store) -> Checked {
    for status in Status::ALL {
        let session = status.as_str();
        let next = Post { at: Timestamp(30), ..post(session, start("writer", u64::MAX)) };
        send_all(store, [begin(session).into(), settle(session, status).into(), next.into()]).await?;
        let Head { summary, last_posted, created, updated, .. } = head(store, session).await?;
        same((last_posted, created, updated), (Some(RunId(u64::MAX)), Timestamp(10), Timestamp(30)))?;
        let expected = if status.is_finished() {
            ("writer", last_posted, Status::Running)
        } else {
            ("lead", Some(RunId(1)), status)
        };
        same((&*summary.agent, summary.run, summary.status), expected)?;
    }
    Ok(())
}

pub(super) async fn a_run_is_posted_once(store: &dyn Store) -> Checked {
    send_all(store, [begin("s").into(), begin("s").into(), settle("s", Status::Completed).into()]).await?;
    let before = head(store, "s").await?;
    same(before.unread, 0)?;
    let again = send(store, NODE, Post { at: Timestamp(99), ..begin("s") }).await??;
    same(
        again,
        Receipt {
            position: 2,
            lease: Some(LEASE),
            updated: Timestamp(20),
            duplicate: Some(RunId(1)),
            ..Receipt::default()
        },
    )?;
    same(head(store, "s").await?, before)?;

    // Only what is posted with a key is remembered or dropped, and only within its tree.
    for post in [
        begin("other"),
        post("s", start("lead", 1)),
        post("s", start("lead", 2)),
        Post { key: Some(2), ..post("s", start("lead", 2)) },
    ] {
        same(send(store, NODE, post).await??.duplicate, None)?;
    }
    Ok(())
}

pub(super) async fn a_full_queue_refuses_all_but_duplicates(store: &dyn Store) -> Checked {
    let queued = Box::new(TreeSummary { queued: 2, ..*summary(Status::Running) });
    send_all(store, [begin("s").into(), Commit { summary: Some(queued), ..settle("s", Status::Running) }.into()])
        .await?;
    let bounded = |run| Post { key: Some(run), max_waiting: Some(3), ..post("s", start("lead", run)) };
    send(store, NODE, bounded(2)).await??;
    same(send(store, NODE, Post { claim: Some(LEASE), ..bounded(3) }).await?, Err(Refusal::QueueFull))?;
    same(store.held(NODE, false).await?, vec![])?;
    same(send(store, NODE, bounded(2)).await??.duplicate, Some(RunId(2)))?;
    same(send(store, NODE, Post { max_waiting: None, ..bounded(3) }).await??.duplicate, None)?;
    same(head(store, "s").await?.unread, 2)
}

pub(super) async fn commits_append_and_consume_mail(store: &dyn Store) -> Checked {
    same(
        send(store, NODE, begin("s")).await??.inbox,
        vec![InboxItem { number: 1, at: Timestamp(10), message: start("lead", 1) }],
    )?;
    same(
        send(store, OTHER_NODE, post("s", steer("Two."))).await?,
        Ok(Receipt { updated: Timestamp(10), ..Receipt::default() }),
    )?;
    let folded = Box::new(TreeSummary { fold_after: 1, ..*summary(Status::Waiting) });
    let receipt =
        send(store, NODE, Commit { consumed: 1, summary: Some(folded.clone()), ..commit("s", 0, 2) }).await??;
    let inbox = vec![InboxItem { number: 2, at: Timestamp(10), message: steer("Two.") }];
    same(
        receipt,
        Receipt { position: 2, fold_after: 1, lease: Some(LEASE), inbox, updated: Timestamp(20), ..Receipt::default() },
    )?;

    same(numbers(&send(store, NODE, Commit { consumed: 2, ..commit("s", 2, 0) }).await??), vec![])?;
    same(numbers(&send(store, NODE, post("s", steer("Three."))).await??), vec![3])?;
    send(store, NODE, Commit { at: Timestamp(40), ..commit("s", 2, 1) }).await??;
    let Head { position, unread, updated, summary, .. } = head(store, "s").await?;
    same((position, unread, updated, summary), (3, 1, Timestamp(40), *folded))?;
    same(journal(store, "s").await?, entries(1..=3))
}

pub(super) async fn a_commit_out_of_place_is_fenced(store: &dyn Store) -> Checked {
    send_all(store, [begin("s").into(), commit("s", 0, 2).into()]).await?;
    let before = head(store, "s").await?;
    for wrong in
        [commit("s", 3, 1), commit("s", 1, 2), commit("s", 0, 0), Commit { lease: OTHER_LEASE, ..commit("s", 2, 1) }]
    {
        let wrong = Commit { consumed: 1, summary: Some(summary(Status::Failed)), release: true, ..wrong };
        same(send(store, NODE, wrong).await?, Err(Refusal::Fenced))?;
    }
    same(head(store, "s").await?, before)?;
    same(send(store, NODE, commit("s", 2, 1)).await??.position, 3)?;
    same(journal(store, "s").await?, entries(1..=3))
}

pub(super) async fn a_repeated_commit_is_harmless(store: &dyn Store) -> Checked {
    let finish = Commit { release: false, ..settle("s", Status::Completed) };
    send_all(store, [begin("s").into(), finish.clone().into(), post("s", start("lead", 2)).into()]).await?;
    let before = head(store, "s").await?;
    let again = send(store, NODE, finish).await??;
    same((again.position, numbers(&again)), (2, vec![2]))?;
    same(head(store, "s").await?, before)?;
    same(journal(store, "s").await?, entries(1..=2))
}

pub(super) async fn a_batch_applies_in_order_around_refusals(store: &dyn Store) -> Checked {
    same(store.write(NODE, [].into()).await?, vec![])?;
    let batch = [
        commit("b", 0, 1).into(),
        begin("b").into(),
        set("key", Some("first")),
        commit("b", 0, 1).into(),
        commit("b", 5, 1).into(),
        begin("a").into(),
        commit("b", 1, 2).into(),
        set("key", Some("second")),
    ];
    let positions: Vec<_> = store
        .write(NODE, batch.into())
        .await?
        .into_iter()
        .map(|answer| answer.map(|receipt| receipt.position))
        .collect();
    same(positions, vec![Err(Refusal::Missing), Ok(0), Ok(0), Ok(1), Err(Refusal::Fenced), Ok(0), Ok(3), Ok(0)])?;
    same(journal(store, "b").await?, entries(1..=3))?;
    same(store.setting("key").await?.as_deref(), Some("second"))
}

pub(super) async fn deleting_leaves_nothing_behind(store: &dyn Store) -> Checked {
    let waiting = Commit { summary: Some(summary(Status::Waiting)), ..commit("s", 0, 300) };
    send_all(store, [begin("s2").into(), settle("s2", Status::Completed).into(), begin("s").into(), waiting.into()])
        .await?;
    for _ in 0..2 {
        same(send(store, OTHER_NODE, Write::Delete { session: "s".into() }).await?, Ok(Receipt::default()))?;
    }
    same(send(store, NODE, commit("s", 300, 1)).await?, Err(Refusal::Missing))?;
    same(journal(store, "s").await?, vec![])?;
    same(store.list(&Query::default()).await?, vec![head(store, "s2").await?])?;
    same(store.list(&Query { pending: true, ..Query::default() }).await?, vec![])?;
    same((store.held(NODE, false).await?, store.runnable(&["lead".into()], 9).await?), (vec![], vec![]))?;

    let reborn = send(store, NODE, begin("s")).await??;
    same((reborn.duplicate, reborn.position, numbers(&reborn)), (None, 0, vec![1]))?;
    send(store, NODE, Commit { entries: vec![entry(1, "New.")], ..commit("s", 0, 1) }).await??;
    same(journal(store, "s").await?, vec![entry(1, "New.")])?;
    same(journal(store, "s2").await?, entries(1..=2))
}

pub(super) async fn any_text_of_any_size_is_kept(store: &dyn Store) -> Checked {
    let awkward = "nul \0, quotes '\", \\u0000, %_, 日本語 🦀\r\n";
    let session = "'; 会话 %_\\/..";
    let large = awkward.repeat(8_000);
    let texts = [&large, awkward, ""];
    send_all(store, [Post { claim: Some(LEASE), ..post(session, start(awkward, 1)) }.into()]).await?;
    same(store.runnable(&[awkward.into()], 9).await?, ids(&[session]))?;
    for (text, position) in texts.into_iter().zip(1..) {
        let titled = Box::new(TreeSummary { title: text.into(), ..*summary(Status::Running) });
        let commit =
            Commit { entries: vec![entry(position, text)], summary: Some(titled), ..commit(session, position - 1, 1) };
        send_all(store, [commit.into(), post(session, steer(text)).into(), set(awkward, Some(text))]).await?;
        same(head(store, session).await?.summary.title.as_str(), text)?;
        same(store.setting(awkward).await?.as_deref(), Some(text))?;
    }
    same(journal(store, session).await?, (1..).zip(texts).map(|(position, text)| entry(position, text)).collect())?;
    let mail = send(store, OTHER_NODE, claim(session, OTHER_LEASE)).await??.inbox;
    same(mail.into_iter().skip(1).map(|mail| mail.message).collect(), texts.map(steer).to_vec())?;

    same((store.setting("nul ").await?, store.heads(&ids(&[awkward])).await?), (None, vec![None]))?;
    send_all(store, [set(awkward, None)]).await?;
    same(store.setting(awkward).await?, None)
}

pub(super) async fn one_of_many_racing_swaps_is_taken(store: &dyn Store) -> Checked {
    let swap = |expected: Option<&str>, value: Option<&str>| Write::Swap {
        key: "key".into(),
        expected: expected.map(String::from),
        value: value.map(String::from),
    };
    let racers = (1..=8).map(|node| store.write(NodeId(node), [swap(None, Some(&node.to_string()))].into()));
    let answers = futures::future::try_join_all(racers).await?.concat();
    let winners: Vec<_> = (1..).zip(&answers).filter(|(_, answer)| answer.is_ok()).map(|(node, _)| node).collect();
    let won = store.setting("key").await?;
    same(winners.iter().map(u64::to_string).collect::<Vec<_>>(), Vec::from_iter(won.clone()))?;

    let batch = [swap(won.as_deref(), Some("next")), swap(won.as_deref(), Some("late")), swap(Some("next"), None)];
    let answers: Vec<_> = store.write(NODE, batch.into()).await?.into_iter().map(|answer| answer.map(drop)).collect();
    same(answers, vec![Ok(()), Err(Refusal::Changed), Ok(())])?;
    same(store.setting("key").await?, None)
}
