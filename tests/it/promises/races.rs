//! Races between two nodes, on each store.

use greenroom::store::{PostgresStore, SledStore, SqliteStore};
use greenroom::{Agent, Error, Runtime, SessionId, Settlement, Status};
use serde_json::json;

use crate::fixtures::{Probe, reaches, recorder, relay, x};

async fn race(nodes: [Runtime; 2]) {
    let (probe, tenant) = (Probe::default(), SessionId::random());
    let [one, other] = nodes.map(|node| node.for_tenant(tenant.as_str()));
    for runtime in [&one, &other] {
        runtime.replace(Agent::new("clerk", relay([("gated", x("a"))])).tool(probe.gated())).await.unwrap();
        runtime
            .replace(
                Agent::new("guide", relay([("ask_user", json!({ "question": "Where?" }))]))
                    .tool(greenroom::tool::ask_user()),
            )
            .await
            .unwrap();
        runtime.replace(Agent::new("log", recorder())).await.unwrap();
    }
    let park = async |agent| {
        let run = one.agent(agent).unwrap().run("Go.").start().await.unwrap();
        let call = run.until_waiting().await.unwrap().pending[0].call;
        (other.session(run.session().id()), run, call)
    };
    let lost_to = |result| match result {
        Ok(()) => None,
        Err(Error::NotPending { instead, .. }) => Some(instead),
        Err(error) => panic!("{error}"),
    };
    let started = || probe.log().matches('+').count();
    for _ in 0..8 {
        let ((there, run, call), before) = (park("clerk").await, started());
        let (yes, no) = tokio::join!(run.session().approve(call), there.deny(call, ""));
        reaches(&there, Status::Completed).await;
        let outcome = (lost_to(yes), lost_to(no), started() - before);
        assert!(
            matches!(outcome, (None, Some(Settlement::Approved), 1) | (Some(Settlement::Denied), None, 0)),
            "{outcome:?}"
        );

        let ((there, run, call), before) = (park("clerk").await, started());
        let (cancelled, yes) = tokio::join!(there.cancel(), run.session().approve(call));
        cancelled.unwrap();
        there.until_inbox_empty().await.unwrap();
        assert!(matches!((lost_to(yes), started() - before), (None, _) | (Some(Settlement::Cancelled), 0)));
        assert!(run.until_ended().await.unwrap().status.is_finished());

        let (there, run, call) = park("guide").await;
        let (oslo, lima) = tokio::join!(run.session().answer(call, "Oslo"), there.answer(call, "Lima"));
        let outcome = (lost_to(oslo), lost_to(lima), reaches(&there, Status::Completed).await.text().unwrap());
        assert!(matches!(
            (outcome.0, outcome.1, &*outcome.2),
            (None, Some(Settlement::Answered), "Oslo") | (Some(Settlement::Answered), None, "Lima")
        ));

        let name = SessionId::random();
        let [here, there] = [&one, &other].map(|runtime| runtime.agent("log").unwrap().instance(name.as_str()));
        let (first, second) = tokio::try_join!(here.tell("Once.").key("k"), there.tell("Once.").key("k")).unwrap();
        assert_eq!(
            (first.id(), reaches(&here.session(), Status::Completed).await.text().unwrap()),
            (second.id(), "Once.".into())
        );
    }
    tokio::join!(one.shutdown(), other.shutdown());
}

#[tokio::test(flavor = "multi_thread")]
async fn one_side_wins_and_the_other_is_told_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    race([0, 1].map(|_| Runtime::new(SqliteStore::open(folder.path().join("s.db")).unwrap()))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_side_wins_and_the_other_is_told_on_sled() {
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    race([store.clone(), store].map(Runtime::new)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_side_wins_and_the_other_is_told_in_memory() {
    let store = greenroom::store::MemoryStore::new();
    race([store.clone(), store].map(Runtime::new)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn one_side_wins_and_the_other_is_told_on_postgres() {
    let url = std::env::var("GREENROOM_TEST_POSTGRES").unwrap();
    let (one, other) = tokio::try_join!(PostgresStore::connect(&url), PostgresStore::connect(&url)).unwrap();
    race([Runtime::new(one), Runtime::new(other)]).await;
}
