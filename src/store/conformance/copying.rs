//! Export and import.

use super::expect::{Checked, same};
use super::sample::*;
use crate::store::{Archive, Commit, Copied, MemoryStore, Post, Query, Store, UsageQuery, Write, copy};
use crate::{RunId, Status};

/// A long tree that waits for a decision, with a message unread, and a short one that is done.
async fn source() -> Checked<MemoryStore> {
    let source = MemoryStore::new();
    let writes = [
        begin("s").into(),
        commit("s", 0, 298).into(),
        Commit { after: 298, entries: entries(299..=300), ..settle("s", Status::Waiting) }.into(),
        Post { key: Some(u64::MAX), labels: vec![key(1).at(0)], ..post("s", start("lead", u64::MAX)) }.into(),
        Write::Spend(row("acme", 3, "ada", "m"), tokens(7)),
        begin("acme|done").into(),
        settle("acme|done", Status::Completed).into(),
        set("key", Some("value")),
        set("removed", Some("value")),
    ];
    send_all(&source, writes).await?;
    Ok(source)
}

pub(super) async fn a_copied_tree_carries_on(store: &dyn Store) -> Checked {
    let source = source().await?;
    same(copy(&source, store).await?, Copied { copied: 2, ..Copied::default() })?;
    same(store.export(&"s".into()).await?, source.export(&"s".into()).await?)?;
    same(store.export(&"missing".into()).await?, None)?;
    for query in [Query::default(), Query { pending: true, ..Query::default() }] {
        same(store.list(&query).await?, source.list(&query).await?)?;
    }
    same(store.runnable(&["lead".into()], 9).await?, ids(&["s"]))?;
    same(store.read(&"s".into(), 130, 5).await?, entries(131..=135))?;

    store.renew(NODE, HOUR, "").await?;
    let receipt = send(store, NODE, begin("s")).await??;
    same((receipt.duplicate, receipt.lease, numbers(&receipt)), (Some(RunId(1)), Some(LEASE), vec![2]))?;
    same(numbers(&send(store, NODE, post("s", steer("Hi."))).await??), vec![2, 3])?;
    send(store, NODE, Commit { consumed: 3, ..commit("s", 300, 2) }).await??;
    same(journal(store, "s").await?, entries(1..=302))?;
    same(store.export(&"s".into()).await?.map(|archive| archive.in_use), Some(true))?;
    same(copy(&source, store).await?, Copied { present: 2, ..Copied::default() })?;

    same(store.labelled(key(1), None, 9).await?, vec![(id("s"), 0)])?;
    same(store.usage(&UsageQuery::default()).await?.into_values().collect(), vec![tokens(7)])?;
    send_all(store, [set("removed", None)]).await?;
    same(store.settings().await?, [("key".into(), "value".into())].into())
}

pub(super) async fn an_import_overwrites_nothing(store: &dyn Store) -> Checked {
    let source = source().await?;
    let other = Commit { entries: vec![entry(1, "Something else.")], ..settle("s", Status::Completed) };
    send_all(store, [begin("s").into(), other.into(), set("key", Some("ours"))]).await?;
    let before = store.export(&"s".into()).await?;

    let done: Vec<Archive> = source.export(&id("acme|done")).await?.into_iter().collect();
    let torn = done.iter().map(|archive| Archive { entries: entries(2..=2), ..archive.clone() });
    same(store.import(torn.collect()).await.is_err(), true)?;
    same(store.import([done.clone(), done].concat()).await?, vec![true, false])?;

    let expected =
        Copied { present: 1, different: ids(&["s"]), different_settings: vec!["key".into()], ..Copied::default() };
    same(copy(&source, store).await?, expected)?;
    same(store.export(&"s".into()).await?, before)?;
    same(store.setting("key").await?.as_deref(), Some("ours"))
}
