//! Who may write a tree.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::sleep;

use super::expect::{Checked, same};
use super::sample::*;
use crate::store::{Commit, Lease, NodeId, Post, Receipt, Refusal, Store, Write};
use crate::{Status, Timestamp};

pub(super) async fn a_live_nodes_tree_cannot_be_taken(store: &dyn Store) -> Checked {
    store.renew(NODE, HOUR, "").await?;
    send_all(store, [begin("s").into(), commit("s", 0, 2).into()]).await?;
    let unheld = Receipt { position: 2, updated: Timestamp(20), ..Receipt::default() };
    same(send(store, OTHER_NODE, claim("s", OTHER_LEASE)).await??, unheld.clone())?;
    same(send(store, OTHER_NODE, Post { claim: Some(OTHER_LEASE), ..post("s", steer("Hi.")) }).await??, unheld)?;
    let kept = send(store, NODE, claim("s", OTHER_LEASE)).await??;
    same((kept.lease, numbers(&kept)), (Some(LEASE), vec![1, 2]))
}

pub(super) async fn a_new_owner_fences_the_old(store: &dyn Store) -> Checked {
    store.renew(NODE, HOUR, "").await?;
    store.renew(OTHER_NODE, HOUR, "").await?;
    send_all(store, [begin("s").into(), commit("s", 0, 2).into()]).await?;
    store.leave(NODE).await?;
    let taken = send(store, OTHER_NODE, claim("s", OTHER_LEASE)).await??;
    same((taken.lease, taken.position, numbers(&taken), taken.taken_over), (Some(OTHER_LEASE), 2, vec![1], true))?;

    store.renew(NODE, HOUR, "").await?;
    for stale in [commit("s", 2, 1), commit("s", 0, 2), commit("s", 2, 0)] {
        same(send(store, NODE, stale).await?, Err(Refusal::Fenced))?;
    }
    same(store.held(NODE, false).await?, vec![])?;
    same(send(store, OTHER_NODE, Commit { lease: OTHER_LEASE, ..commit("s", 2, 1) }).await??.position, 3)
}

pub(super) async fn a_lease_runs_out_unless_renewed(store: &dyn Store) -> Checked {
    let short = Duration::from_millis(50);
    let agents = ["lead".into()];
    store.renew(NODE, short, "").await?;
    send_all(store, [begin("a").into(), begin("b").into()]).await?;
    sleep(short * 2).await;
    same(sorted(store.runnable(&agents, 9).await?), ids(&["a", "b"]))?;
    same(send(store, OTHER_NODE, claim("a", OTHER_LEASE)).await??.lease, Some(OTHER_LEASE))?;
    store.renew(OTHER_NODE, HOUR, "").await?;

    // A node that comes back keeps what nobody took.
    store.renew(NODE, HOUR, "").await?;
    same(store.runnable(&agents, 9).await?, vec![])?;
    same(store.held(NODE, false).await?, ids(&["b"]))?;
    same(send(store, NODE, commit("b", 0, 1)).await??.position, 1)
}

pub(super) async fn a_release_waits_for_the_mail(store: &dyn Store) -> Checked {
    store.renew(NODE, HOUR, "").await?;
    send_all(store, [begin("s").into(), post("s", steer("Wait.")).into()]).await?;
    let kept = send(store, NODE, settle("s", Status::Completed)).await??;
    same((kept.lease, kept.position, numbers(&kept)), (Some(LEASE), 2, vec![2]))?;
    same(send(store, NODE, Commit { consumed: 2, release: true, ..commit("s", 2, 0) }).await??.lease, None)?;
    same(send(store, NODE, commit("s", 2, 1)).await?, Err(Refusal::Fenced))?;
    same(send(store, OTHER_NODE, claim("s", OTHER_LEASE)).await??.lease, Some(OTHER_LEASE))
}

pub(super) async fn one_of_many_racing_nodes_wins(store: &dyn Store) -> Checked {
    let nodes = || (1..=6).map(NodeId);
    try_join_all(nodes().map(|node| store.renew(node, HOUR, ""))).await?;
    for round in 0..4 {
        let sessions: Vec<_> = (0..10).map(|n| format!("{round}-{n}")).collect();
        let racers = nodes().map(|node| {
            let mut batch: Vec<Write> =
                sessions.iter().map(|session| Post { claim: Some(Lease(node.0)), ..begin(session) }.into()).collect();
            // Opposite orders deadlock a store that locks trees as it meets them.
            if node.0 % 2 == 0 {
                batch.reverse();
            }
            store.write(node, batch.into())
        });
        let receipts = try_join_all(racers).await?.into_iter().flatten().collect::<Result<Vec<_>, _>>()?;
        same(receipts.iter().filter(|receipt| receipt.lease.is_some()).count(), sessions.len())?;
        same(receipts.iter().filter(|receipt| receipt.duplicate.is_none()).count(), sessions.len())?;
    }
    Ok(())
}

pub(super) async fn live_nodes_say_what_they_are(store: &dyn Store) -> Checked {
    store.renew(NODE, HOUR, "first").await?;
    store.renew(NODE, HOUR, "second: 日本語").await?;
    store.renew(OTHER_NODE, HOUR, "other").await?;
    store.leave(OTHER_NODE).await?;
    same(store.nodes().await?, [(NODE, "second: 日本語".to_owned())].into())
}
