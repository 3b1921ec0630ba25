//! Labels, quotas, cuts and the ledger.

use futures::future::try_join_all;

use super::expect::{Checked, same};
use super::sample::*;
use crate::store::{Commit, NodeId, Post, Refusal, Store, TreeSummary, UsageBy, UsageQuery, Write};
use crate::{RunId, Status, Timestamp};

pub(super) async fn labels_are_found_in_order_and_go_with_their_tree(store: &dyn Store) -> Checked {
    for session in ["b", "acme|a", "a"] {
        let labels = vec![key(1).at(7), key(1).at(2), key(2).at(2), key(1).at(2)];
        send_all(store, [begin(session).into(), Commit { labels, ..commit(session, 0, 9) }.into()]).await?;
    }
    let places =
        |places: &[(&str, u64)]| Vec::from_iter(places.iter().map(|(session, position)| (id(session), *position)));
    same(store.labelled(key(1), None, 3).await?, places(&[("a", 2), ("a", 7), ("acme|a", 2)]))?;
    same(store.labelled(key(1), Some(&(id("acme|a"), 2)), 9).await?, places(&[("acme|a", 7), ("b", 2), ("b", 7)]))?;
    send_all(store, [Write::Delete { session: id("a") }]).await?;
    same(store.labelled(key(2), None, 9).await?, places(&[("acme|a", 2), ("b", 2)]))?;
    same(store.labelled(key(3), None, 9).await?, vec![])
}

pub(super) async fn a_quota_holds_across_trees_and_nodes(store: &dyn Store) -> Checked {
    let counted =
        |n: u64| Post { key: Some(n), quota: Some((key(1), 5)), ..post(&format!("s{}", n % 7), start("lead", n)) };
    let answers = try_join_all((1..=20).map(|n| send(store, NodeId(n % 4), counted(n)))).await?;
    same(answers.iter().flatten().count(), 5)?;
    for (n, first) in (1..).zip(answers) {
        let again = send(store, NODE, counted(n)).await?.map(|receipt| receipt.duplicate);
        same(again, first.map(|_| Some(RunId(n))).or(Err(Refusal::OverQuota)))?;
    }
    Ok(())
}

pub(super) async fn a_cut_keeps_the_count_of_later_messages(store: &dyn Store) -> Checked {
    let summary = Some(Box::new(TreeSummary { fold_after: 200, ..*summary(Status::Completed) }));
    let counted = || Post { quota: Some((key(1), 1)), ..post("s", steer("Hi.")) };
    let cut = Write::Cut { session: id("s"), position: 200, before: Timestamp(0) };
    send_all(store, [begin("s").into(), Commit { summary, ..commit("s", 0, 300) }.into(), counted().into()]).await?;
    send_all(store, [cut]).await?;
    same(send(store, NODE, counted()).await?, Err(Refusal::OverQuota))
}

pub(super) async fn a_cut_removes_only_what_is_not_needed(store: &dyn Store) -> Checked {
    let summary = Some(Box::new(TreeSummary { fold_after: 200, ..*summary(Status::Completed) }));
    let (labels, recent) = (
        vec![key(1).at(0), key(1).at(5), key(1).at(151)],
        Post { key: Some(2), at: Timestamp(50), ..post("s", steer("Hi.")) },
    );
    send_all(
        store,
        [begin("s").into(), Commit { summary, labels, ..commit("s", 0, 300) }.into(), recent.clone().into()],
    )
    .await?;
    let cut = |position| Write::Cut { session: id("s"), position, before: Timestamp(40) };
    same(send(store, NODE, cut(201)).await?, Err(Refusal::Busy))?;
    send_all(store, [cut(150), cut(100), commit("s", 300, 1).into()]).await?;
    same((head(store, "s").await?.cut, journal(store, "s").await?), (150, entries(151..=301)))?;
    same(store.labelled(key(1), None, 9).await?, vec![(id("s"), 0), (id("s"), 151)])?;
    same(send(store, NODE, recent).await??.duplicate, Some(RunId(0)))?;
    same(send(store, NODE, begin("s")).await??.duplicate, None)
}

pub(super) async fn the_ledger_counts_each_commit_once_and_outlives_trees(store: &dyn Store) -> Checked {
    let spent = vec![
        (row("acme", 1, "ada", "m"), tokens(1)),
        (row("acme", 1, "ada", "m"), tokens(2)),
        (row("acme", 25, "lin", "n"), tokens(4)),
    ];
    let spending = Commit { spent, ..commit("s", 0, 1) };
    send_all(
        store,
        [
            begin("s").into(),
            spending.clone().into(),
            spending.clone().into(),
            Write::Spend(row("", 2, "ada", "m"), tokens(8)),
        ],
    )
    .await?;
    same(
        send(store, NODE, Commit { lease: OTHER_LEASE, after: 1, entries: entries(2..=2), ..spending }).await?,
        Err(Refusal::Fenced),
    )?;
    send_all(store, [Write::Delete { session: id("s") }]).await?;
    let (all, hour) = (UsageQuery::default, |hour| Some(row("", hour, "", "").time));
    let cases: [(UsageQuery, &[u64]); 7] = [
        (all(), &[15]),
        (UsageQuery { by: vec![UsageBy::Tenant], ..all() }, &[8, 7]),
        (UsageQuery { by: vec![UsageBy::Day], ..all() }, &[11, 4]),
        (UsageQuery { by: vec![UsageBy::User, UsageBy::Model], tenant: Some("acme".into()), ..all() }, &[3, 4]),
        (UsageQuery { user: Some("ada".into()), tenant: Some("".into()), ..all() }, &[8]),
        (UsageQuery { from: hour(2), to: hour(25), ..all() }, &[8]),
        (UsageQuery { tenant: Some("globex".into()), ..all() }, &[]),
    ];
    for (query, expected) in cases {
        let totals: Vec<_> = store.usage(&query).await?.values().map(|usage| usage.total_tokens).collect();
        same((&query, &totals[..]), (&query, expected))?;
    }
    Ok(())
}
