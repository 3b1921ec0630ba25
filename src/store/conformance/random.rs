//! Seeded batches that mix every kind of write, to find what a cache or an index gets wrong.

use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::expect::{Checked, same};
use super::sample::*;
use crate::store::{Commit, Lease, MemoryStore, NodeId, Post, Query, Store, TreeSummary, UsageBy, UsageQuery, Write};
use crate::{Status, Timestamp};

const SESSIONS: [&str; 3] = ["s", "s1", "acme|s"];

pub(super) async fn random_batches_agree_with_the_memory_store(store: &dyn Store) -> Checked {
    let model = MemoryStore::new();
    let mut random = StdRng::seed_from_u64(7);
    for step in 0..150 {
        let node = NodeId(random.random_range(1..=2));
        match random.random_range(0..10) {
            0 => futures::try_join!(store.leave(node), model.leave(node)).map(drop)?,
            1 => futures::try_join!(store.renew(node, HOUR, ""), model.renew(node, HOUR, "")).map(drop)?,
            _ => {}
        }
        let (mut batch, mut expected) = (Vec::new(), Vec::new());
        for _ in 0..random.random_range(1..10) {
            let session = SESSIONS[random.random_range(0..SESSIONS.len())];
            let position = head(&model, session).await.map_or(0, |head| head.position);
            let mut write = any_write(&mut random, session, Lease(node.0), position, Timestamp(step));
            // A store may go on counting what was removed until the end of the batch.
            if let Write::Post(post) = &mut write {
                post.quota
                    .take_if(|_| batch.iter().any(|write| matches!(write, Write::Delete { .. } | Write::Prune { .. })));
            }
            expected.push(send(&model, node, write.clone()).await?);
            batch.push(write);
            if matches!(batch.last(), Some(Write::Cut { .. })) {
                break;
            }
        }
        same(store.write(node, batch.into()).await?, expected)?;

        let status = random.random_bool(0.5).then(|| any_status(&mut random));
        let query = Query { status, pending: random.random_bool(0.2), ..Query::default() };
        same(store.list(&query).await?, model.list(&query).await?)?;
        let agents: [Arc<str>; 1] = ["lead".into()];
        same(sorted(store.runnable(&agents, 9).await?), sorted(model.runnable(&agents, 9).await?))?;
        same(store.due(&agents, 9).await?, model.due(&agents, 9).await?)?;
        same(store.labelled(key(1), None, 500).await?, model.labelled(key(1), None, 500).await?)?;
        let hourly = UsageQuery { by: vec![UsageBy::Hour], ..UsageQuery::default() };
        same(store.usage(&hourly).await?, model.usage(&hourly).await?)?;
        let with_mail = random.random();
        same(sorted(store.held(node, with_mail).await?), sorted(model.held(node, with_mail).await?))?;
        let session = SESSIONS[random.random_range(0..SESSIONS.len())];
        same(journal(store, session).await?, journal(&model, session).await?)?;
        same(store.setting(session).await?, model.setting(session).await?)?;
    }
    Ok(())
}

fn any_status(random: &mut StdRng) -> Status {
    Status::ALL[random.random_range(0..Status::ALL.len())]
}

fn any_write(random: &mut StdRng, session: &str, lease: Lease, position: u64, at: Timestamp) -> Write {
    match random.random_range(0..22) {
        21 => Write::Cut { session: id(session), position: random.random_range(0..=position), before: at },
        20 => Write::Prune { session: id(session), before: Timestamp(at.0.saturating_sub(random.random_range(0..4))) },
        0 => Write::Delete { session: id(session) },
        1 => set(session, random.random_bool(0.7).then_some(&at.0.to_string())),
        2..5 => claim(session, lease),
        5..10 => {
            let agent = if random.random_bool(0.8) { "lead" } else { "writer" };
            let message = if random.random_bool(0.6) { start(agent, random.random_range(0..4)) } else { steer("Hi.") };
            let (key, claim) =
                (random.random_bool(0.5).then(|| random.random_range(0..4)), random.random_bool(0.5).then_some(lease));
            let quota = random.random_bool(0.3).then_some((super::sample::key(0), 4));
            Post { at, key, claim, quota, max_waiting: random.random_bool(0.3).then_some(2), ..post(session, message) }
                .into()
        }
        _ => {
            let after = position.saturating_sub(random.random_bool(0.1).into());
            let consumed = random.random_range(0..8);
            let (wake_at, fold_after) =
                (random.random_bool(0.4).then(|| Timestamp(at.0 + random.random_range(0..9))), after / 2);
            let summary = random
                .random_bool(0.4)
                .then(|| Box::new(TreeSummary { wake_at, fold_after, ..*summary(any_status(random)) }));
            let (labels, spent) = (vec![key(1).at(after)], vec![(row("", at.0 % 3, "ada", "m"), tokens(at.0))]);
            let release = random.random_bool(0.2);
            Commit {
                lease,
                at,
                consumed,
                summary,
                labels,
                spent,
                release,
                ..commit(session, after, random.random_range(0..3))
            }
            .into()
        }
    }
}
