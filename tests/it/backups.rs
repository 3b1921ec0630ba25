//! Backups of stores in use, and restores over stores in any state.

use std::fs;
use std::path::Path;

use greenroom::backup::{self, BackupError};
use greenroom::knowledge::Knowledge;
use greenroom::store::{Query, Spec, UsageQuery};
use greenroom::{Agent, Runtime, SessionId, Status};
use itertools::Itertools;
use serde_json::json;

use crate::fixtures::{Probe, Schema, held, outcomes, recorder, relay, x};
use crate::project::{Project, call, say};

async fn office(store: &Spec, probe: &Probe) -> Runtime {
    let runtime = Runtime::new(store.open().await.unwrap());
    runtime.spawn(Agent::new("log", recorder())).await.unwrap();
    runtime.spawn(Agent::new("clerk", relay([("gated", x("a"))])).tool(probe.gated())).await.unwrap();
    runtime.spawn(Agent::new("payer", relay([("pay", held("b"))])).tool(probe.pay())).await.unwrap();
    runtime
}

async fn assert_round_trip(store: &Spec, target: &Spec, folder: &Path) {
    let (probe, folder) = (Probe::default(), folder.join("backups/monday"));
    let runtime = office(store, &probe).await;
    let session = |agent, name| runtime.agent(agent).unwrap().session(name);
    session("log", "done").run("Before.").key("k").await.unwrap();
    session("clerk", "waiting").run("Go.").start().await.unwrap().until_waiting().await.unwrap();
    drop(session("payer", "busy").run("Go.").start().await.unwrap());
    probe.started("b").await;
    Knowledge::for_store(store).await.unwrap().memory().remember(Some("ada"), "Is vegetarian", 0.5).await.unwrap();
    let usage = runtime.usage(&UsageQuery::default()).await.unwrap();

    let saved = backup::create(store, &folder).await.unwrap();
    assert!(saved.copied == 3 && saved.is_complete(), "{saved:?}");
    assert!(matches!(backup::create(store, &folder).await, Err(BackupError::Exists(_))));
    assert!(matches!(backup::restore(&folder, store).await, Err(BackupError::InUse)));
    session("log", "after").run("After.").await.unwrap();
    probe.release();
    runtime.shutdown().await;
    drop(runtime);

    let restored = loop {
        // A sled store is closed a moment after its runtime's tasks have ended.
        match backup::restore(&folder, target).await {
            Err(BackupError::InUse) => tokio::task::yield_now().await,
            restored => break restored.unwrap(),
        }
    };
    let unfinished = Vec::from_iter(restored.unfinished.iter().map(SessionId::as_str).sorted());
    assert_eq!((restored.sessions.copied, unfinished), (3, vec!["busy", "waiting"]));
    if let Some(kept) = restored.replaced {
        let old = if let Spec::Sled(_) = store { Spec::Sled(kept) } else { Spec::Sqlite(kept.join("s.db")) };
        assert_eq!(old.snapshot().await.unwrap().list(&Query::default()).await.unwrap().len(), 4);
    }
    assert_eq!(target.snapshot().await.unwrap().usage(&UsageQuery::default()).await.unwrap(), usage);

    let runtime = office(target, &Probe::default()).await;
    assert_eq!(runtime.sessions(&Query::default()).await.unwrap().len(), 3);
    assert_eq!(runtime.session("done").run("Again.").key("k").await.unwrap().output, "Before.");
    assert_eq!(runtime.session("waiting").report().await.unwrap().status, Status::Waiting);
    runtime.session("busy").resume().await.unwrap().finish().await.unwrap();
    assert_eq!(outcomes(&runtime.session("busy")).await, [greenroom::journal::CallOutcome::Unknown]);
    assert_eq!(Knowledge::for_store(target).await.unwrap().memory().list(Some("ada")).await.unwrap().len(), 1);
    runtime.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_in_use_is_backed_up_and_put_back() {
    for spec in ["sqlite:state/s.db", "sled:state"] {
        let folder = tempfile::tempdir().unwrap();
        let store = Spec::parse(spec, &folder).unwrap();
        assert_round_trip(&store, &store, folder.path()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn postgres_in_use_is_backed_up_and_put_back() {
    let (store, target) = (Spec::Postgres(Schema::new().await.url), Spec::Postgres(Schema::new().await.url));
    assert_round_trip(&store, &target, tempfile::tempdir().unwrap().path()).await;
}

async fn assert_snapshot_stands_still(store: &Spec) {
    let runtime = office(store, &Probe::default()).await;
    let log = runtime.agent("log").unwrap();
    log.session("old").run("One.").await.unwrap();
    let (snapshot, before) = (store.snapshot().await.unwrap(), log.session("old").entries().await.unwrap());
    for name in ["old", "new"] {
        log.session(name).run("Two.").await.unwrap();
    }
    assert_eq!(snapshot.list(&Query::default()).await.unwrap().len(), 1);
    assert_eq!(snapshot.export(&"old".into()).await.unwrap().unwrap().entries, before);
    let refusal = Runtime::new(snapshot).session("old").cancel().await.unwrap_err();
    assert!(refusal.to_string().contains("read-only"), "{refusal}");
}

#[tokio::test]
async fn a_snapshot_stands_still() {
    let folder = tempfile::tempdir().unwrap();
    for spec in ["sqlite:s.db", "sled:state"] {
        assert_snapshot_stands_still(&Spec::parse(spec, &folder).unwrap()).await;
    }
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_snapshot_of_postgres_stands_still() {
    assert_snapshot_stands_still(&Spec::Postgres(Schema::new().await.url)).await;
}

#[test]
fn the_commands_name_a_damaged_session_and_go_on_with_the_rest() {
    let project = Project::new("agents.lead.model = 'mock:m'", [call("none", json!({})), say("Hello.")]);
    assert_eq!(project.run(&["backup", "nothing"]).code, 2);
    for session in ["a", "b", "c"] {
        assert_eq!(project.run(&["run", "Go.", "--session", session]).code, 0);
    }
    let harm = "UPDATE commits SET entries = x'00' WHERE tree = 2";
    rusqlite::Connection::open(project.path(".greenroom/sessions.db")).unwrap().execute_batch(harm).unwrap();
    for command in [["backup", "saved", "--json"], ["copy", "sled:copy", "--json"]] {
        let done = project.run(&command);
        assert!(done.code == 1 && done.err.contains("b is damaged"), "{done:?}");
        assert!(done.json()["copied"] == 2 && done.json()["damaged"]["b"].is_string(), "{done:?}");
    }
    assert_eq!(project.run(&["delete", "b"]).code, 0);

    // A restore needs nothing of the store that it replaces.
    fs::write(project.path(".greenroom/sessions.db"), "Not a database at all.".repeat(500)).unwrap();
    fs::write(project.path(".greenroom/sessions.db-wal"), "Nor a log.").unwrap();
    assert_eq!(project.run(&["restore", "copy"]).code, 2);
    assert_eq!(project.run(&["restore", "saved"]).out, "Restored 2 sessions.\n");
    assert_eq!(project.run(&["show", "c", "--json"]).json()["output"], "Hello.");
}

#[test]
fn a_store_that_has_only_documents_is_backed_up() {
    for store in ["sqlite:state/s.db", "sled:state"] {
        let project = Project::new(&format!("store = '{store}'\nagents.lead.model = 'mock:m'"), [say("Hello.")]);
        project.write("guide.md", "Refunds take 14 days.");
        assert_eq!(project.run(&["ingest", "guide.md"]).code, 0);
        assert_eq!(project.run(&["backup", "saved"]).code, 0);
        fs::remove_dir_all(project.path("state")).unwrap();
        assert_eq!(project.run(&["restore", "saved"]).code, 0);
        assert!(project.run(&["search", "refund"]).out.contains("14 days"));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_memories_of_a_store_that_is_a_link_are_restored_beside_the_link() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link, saved] = ["real.db", "link.db", "saved"].map(|name| folder.path().join(name));
    drop(Spec::Sqlite(file.clone()).open().await.unwrap());
    std::os::unix::fs::symlink(file, &link).unwrap();
    let store = Spec::Sqlite(link);
    let memory = async || Knowledge::for_store(&store).await.unwrap().memory();
    memory().await.remember(Some("ada"), "Is vegetarian", 0.5).await.unwrap();
    backup::create(&store, &saved).await.unwrap();
    memory().await.erase(Some("ada")).await.unwrap();
    let kept = backup::restore(&saved, &store).await.unwrap().replaced.unwrap();
    assert!(["real.db", "link.db-knowledge"].iter().all(|old| kept.join(old).exists()), "both go in one swap");
    assert_eq!(memory().await.erase(Some("ada")).await.unwrap(), 1);
}
