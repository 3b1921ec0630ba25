//! Reading, listing and polling.

use super::expect::{Checked, same};
use super::sample::*;
use crate::store::{Commit, Post, Query, Store, TreeSummary, Write};
use crate::{Status, Timestamp};

pub(super) async fn reading_pages_through_a_long_journal(store: &dyn Store) -> Checked {
    let mut writes: Vec<Write> = vec![begin("s").into(), begin("s1").into()];
    let mut end = 0;
    for count in [1, 2, 0, 7, 3, 150].into_iter().cycle().take(22) {
        writes.extend([commit("s", end, count).into(), commit("s1", end, count).into()]);
        end += count;
    }
    send_all(store, writes).await?;
    for after in [0, 1, 2, 5, 127, 128, 163, 300, end - 1, end, end + 1] {
        for limit in [0, 1, 2, 130, 1000] {
            same(read(store, "s", after, limit as usize).await?, entries(after + 1..=end.min(after + limit)))?;
        }
    }
    same(store.read(&"s".into(), u64::MAX, usize::MAX).await?, vec![])
}

pub(super) async fn listing_filters_and_pages(store: &dyn Store) -> Checked {
    // Trees of the same age sort by the bytes of their ids, downwards.
    let trees = [
        ("z", 1, Status::Waiting),
        ("B", 2, Status::Completed),
        ("a", 2, Status::Waiting),
        ("ab", 2, Status::Running),
        ("c", 3, Status::Completed),
    ];
    for ((session, created, status), updated) in trees.into_iter().zip([50, 40, 30, 20, 10]) {
        let post = Post { at: Timestamp(created), ..begin(session) };
        let mut summary = summary(status);
        if status == Status::Running {
            summary.pending = super::sample::summary(Status::Waiting).pending;
        }
        send_all(
            store,
            [post.into(), Commit { at: Timestamp(updated), summary: Some(summary), ..settle(session, status) }.into()],
        )
        .await?;
    }
    let all = Query::default;
    let after = |created, session: &str| Some((Timestamp(created), session.into()));
    let cases: [(Query, &[&str]); 11] = [
        (Query { limit: usize::MAX, ..all() }, &["c", "ab", "a", "B", "z"]),
        (Query { limit: 0, ..all() }, &[]),
        (Query { limit: 2, ..all() }, &["c", "ab"]),
        (Query { limit: 2, after: after(2, "ab"), ..all() }, &["a", "B"]),
        (Query { status: Some(Status::Completed), ..all() }, &["c", "B"]),
        (Query { status: Some(Status::Waiting), after: after(2, "a"), ..all() }, &["z"]),
        (Query { pending: true, ..all() }, &["ab", "a", "z"]),
        (Query { pending: true, status: Some(Status::Waiting), limit: 1, ..all() }, &["a"]),
        (Query { updated_before: Some(Timestamp(30)), ..all() }, &["c", "ab"]),
        (Query { updated_before: Some(Timestamp(41)), after: after(2, "a"), ..all() }, &["B"]),
        (Query { updated_before: Some(Timestamp(u64::MAX)), limit: 1, ..all() }, &["c"]),
    ];
    for (query, expected) in cases {
        let expected: Vec<_> = store.heads(&ids(expected)).await?.into_iter().flatten().collect();
        same((&query, store.list(&query).await?), (&query, expected))?;
    }
    same(store.list(&all()).await?.len(), trees.len())
}

pub(super) async fn runnable_finds_unheld_work_of_known_agents(store: &dyn Store) -> Checked {
    store.renew(NODE, HOUR, "").await?;
    for (session, status) in [
        ("done", Status::Completed),
        ("waiting", Status::Waiting),
        ("mailed", Status::Waiting),
        ("dropped", Status::Running),
    ] {
        send_all(store, [begin(session).into(), settle(session, status).into()]).await?;
    }
    let handed_on = Box::new(TreeSummary { agent: "leader".into(), ..*summary(Status::Running) });
    let handed_on = Commit { summary: Some(handed_on), ..settle("foreign", Status::Running) };
    send_all(
        store,
        [post("mailed", steer("Hi.")).into(), begin("held").into(), begin("foreign").into(), handed_on.into()],
    )
    .await?;

    let (lead, both) = (["lead".into()], ["lead".into(), "leader".into()]);
    same(sorted(store.runnable(&lead, usize::MAX).await?), ids(&["dropped", "mailed"]))?;
    same(sorted(store.runnable(&both, 9).await?), ids(&["dropped", "foreign", "mailed"]))?;
    same(store.runnable(&both, 2).await?.len(), 2)?;
    same(store.runnable(&[], 9).await?, vec![])?;
    store.leave(NODE).await?;
    same(sorted(store.runnable(&lead, 9).await?), ids(&["dropped", "held", "mailed"]))
}

pub(super) async fn held_finds_a_nodes_trees_and_mail(store: &dyn Store) -> Checked {
    store.renew(NODE, HOUR, "").await?;
    send(store, OTHER_NODE, begin("theirs")).await??;
    for (session, release) in [("quiet", false), ("mailed", false), ("released", true)] {
        send_all(store, [begin(session).into(), Commit { release, ..settle(session, Status::Running) }.into()]).await?;
    }
    same(store.held(NODE, true).await?, vec![])?;
    send(store, OTHER_NODE, post("mailed", steer("Hi."))).await??;
    same(store.held(NODE, true).await?, ids(&["mailed"]))?;
    same(sorted(store.held(NODE, false).await?), ids(&["mailed", "quiet"]))
}
