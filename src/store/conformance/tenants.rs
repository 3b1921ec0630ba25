//! Whose tree is whose.

use std::sync::Arc;

use super::expect::{Checked, same};
use super::sample::*;
use crate::journal::{InboxMessage, RunRequest};
use crate::store::{Commit, Ownership, Post, Query, Refusal, Store, Write};
use crate::{RunId, Status, Timestamp, TraceId};

fn run_for(session: &str, user: &str, ownership: Ownership) -> Post {
    let mut request = RunRequest::new(RunId(1), "lead".into(), "Go.".into(), TraceId(1));
    request.options.user = Some(user.into());
    Post { ownership, ..post(session, InboxMessage::Start { request: Arc::new(request) }) }
}

pub(super) async fn tenants_share_nothing_under_one_name(store: &dyn Store) -> Checked {
    for (session, count) in [("s", 1), ("acme|s", 2), ("acm|es", 3)] {
        same(send(store, NODE, begin(session)).await??.duplicate, None)?;
        send_all(store, [Commit { entries: entries(1..=count), ..settle(session, Status::Waiting) }.into()]).await?;
    }
    send_all(store, [Write::Delete { session: id("globex|s") }]).await?;
    same(store.heads(&ids(&["globex|s"])).await?, vec![None])?;
    for (tenant, session, count) in [("", "s", 1), ("acme", "acme|s", 2), ("acm", "acm|es", 3)] {
        same(journal(store, session).await?, entries(1..=count))?;
        for pending in [false, true] {
            let listed = store.list(&Query { tenant: Some(tenant.into()), pending, ..Query::default() }).await?;
            same(listed.into_iter().map(|head| head.session).collect(), ids(&[session]))?;
        }
    }
    Ok(())
}

pub(super) async fn an_owned_tree_takes_no_other_users_post(store: &dyn Store) -> Checked {
    let owned = |session, user: &str| run_for(session, user, Ownership::Require(user.into()));
    let following = |session, user| Write::from(run_for(session, user, Ownership::Follow));
    send_all(
        store,
        [
            owned("ada's", "ada").into(),
            following("ada's", "lin"),
            following("passed", "ada"),
            following("passed", "lin"),
        ],
    )
    .await?;
    send_all(
        store,
        [run_for("shared", "ada", Ownership::Shared).into(), following("shared", "ada"), begin("nobody's").into()],
    )
    .await?;
    for session in ["ada's", "shared", "nobody's"] {
        same(send(store, NODE, Post { key: Some(1), ..owned(session, "lin") }).await?, Err(Refusal::Missing))?;
    }
    for (user, expected) in [("ada", "ada's"), ("lin", "passed")] {
        let listed = store.list(&Query { user: Some(user.into()), ..Query::default() }).await?;
        same(listed.into_iter().map(|head| head.session).collect(), ids(&[expected]))?;
    }
    Ok(())
}

pub(super) async fn listing_finds_instances_problems_and_ages(store: &dyn Store) -> Checked {
    for (session, created) in [("instance:lead:main", 1), ("acme|instance:lead:main", 2), ("plain", 3), ("broken", 4)] {
        let mut summary = summary(Status::Completed);
        if session == "broken" {
            summary.set_aside("entry 2 is missing");
        }
        let settled = Commit { summary: Some(summary), ..settle(session, Status::Completed) };
        send_all(store, [Post { at: Timestamp(created), ..begin(session) }.into(), settled.into()]).await?;
    }
    let all = Query::default;
    let cases: [(Query, &[&str]); 5] = [
        (
            Query { instances: Some(true), agent: Some("lead".into()), ..all() },
            &["acme|instance:lead:main", "instance:lead:main"],
        ),
        (Query { instances: Some(false), ..all() }, &["broken", "plain"]),
        (Query { agent: Some("other".into()), ..all() }, &[]),
        (Query { problem: true, ..all() }, &["broken"]),
        (
            Query { created_from: Some(Timestamp(2)), created_before: Some(Timestamp(4)), ..all() },
            &["plain", "acme|instance:lead:main"],
        ),
    ];
    for (query, expected) in cases {
        same(
            (&query, store.list(&query).await?.into_iter().map(|head| head.session).collect()),
            (&query, ids(expected)),
        )?;
    }
    same(matches!(send(store, NODE, post("broken", steer("Hi."))).await?, Err(Refusal::Unusable(_))), true)
}
