//! Stores that release 0.1 left in the middle of its work, and what this version makes of them.
//!
//! The samples in `tests/stores/format-1/busy` were written by `write_the_busy_samples`. Never change them.

mod workload;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Instant;

use greenroom::config::Config;
use greenroom::journal::{CallOutcome, Entry};
use greenroom::store::{Query, Spec, Store, StoreError};
use greenroom::{Runtime, SessionId, Status, backup};
use serde_json::json;

use self::workload::{OldServer, USERS, until};
use crate::fixtures::{Schema, copy_folder, outcomes};
use crate::project::Project;

const EMBEDDED: [&str; 2] = ["sqlite:store/sessions.db", "sled:store/sled"];
const CONFIG: &str = "GREENROOM_TEST_UPGRADE";

type Journals = BTreeMap<SessionId, Vec<Arc<Entry>>>;

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores/format-1/busy")
}

fn with_samples(store: &str) -> (Project, Spec) {
    let project = workload::project(store, false);
    copy_folder(&samples(), &project.path("store"));
    let spec = Spec::parse(store, project.path("")).unwrap();
    (project, spec)
}

async fn with_dump() -> (Project, Spec, Schema) {
    let schema = Schema::new().await;
    schema.client.batch_execute(&fs::read_to_string(samples().join("postgres.sql")).unwrap()).await.unwrap();
    (workload::project(&schema.url, false), Spec::Postgres(schema.url.clone()), schema)
}

async fn journals(store: Arc<dyn Store>) -> Journals {
    let mut journals = Journals::new();
    for head in store.list(&Query::default()).await.unwrap() {
        journals.insert(head.session.clone(), store.export(&head.session).await.unwrap().unwrap().entries);
    }
    assert_eq!(journals.len(), 9);
    journals
}

/// What only the migration can know: whose each session is, and where its old runs are.
async fn assert_indexed(runtime: &Runtime) {
    for (user, sessions) in USERS {
        let heads = runtime.sessions(&Query { user: Some(user.into()), ..Query::default() }).await.unwrap();
        let mut found: Vec<_> = heads.iter().map(|head| head.session.as_str()).collect();
        found.sort_unstable();
        assert_eq!(found, sessions);
    }
    let session = runtime.session("compacted");
    assert!(session.head().await.unwrap().summary.fold_after > 0, "the sample has no checkpoint");
    let runs = session.runs(9, None).await.unwrap().runs;
    assert_eq!(runs.len(), 6);
    for run in runs {
        assert_eq!(session.run_report(run.run_id).await.unwrap().text().unwrap(), "Noted.");
    }
}

async fn assert_carries_on(project: &Project) {
    let config = Config::read(project.path("greenroom.toml")).unwrap();
    let runtime = config.runtime().await.unwrap().build();
    assert_indexed(&runtime).await;
    for name in config.agent_names() {
        runtime.spawn(config.agent(name).await.unwrap()).await.unwrap();
    }
    let answer = async |name: &str| runtime.session(name).resume().await.unwrap().finish().await.unwrap();

    for (name, output) in [("waiting", "Result: signed"), ("plan", "Planned.")] {
        let report = runtime.session(name).report().await.unwrap();
        assert_eq!(report.status, Status::Waiting);
        runtime.session(name).approve(report.pending[0].call).await.unwrap();
        assert_eq!(answer(name).await.output, output);
    }
    for (name, output, requests) in [("reflect", "Revised.", 4), ("verify", "Rebuilt.", 4)] {
        let report = answer(name).await;
        assert_eq!((&*report.output, report.usage.llm_calls, report.attempts.len()), (output, requests, 2));
    }
    answer("mid-call").await;
    assert_eq!(outcomes(&runtime.session("mid-call")).await, [CallOutcome::Unknown]);

    // A key finds its old run, whether that has ended or has yet to start.
    let again = async |name: &str, key: &str| runtime.session(name).run("Again.").key(key).await.unwrap().output;
    assert_eq!(again("mid-request", "Queued").await, "Think. Queued.");
    assert_eq!(again("keyed", "First").await, "First.");
    assert_eq!(again("compacted", "Round 0").await, "Noted.");
    assert_eq!(again("forked", "new").await, "First. Again.");

    let compacted = runtime.session("compacted");
    let before = compacted.request_tally().await.unwrap().count;
    compacted.run("More.").await.unwrap();
    let entries = compacted.entries().await.unwrap();
    let recorded = entries.iter().filter(|entry| entry.event.record().is_some()).count() as u64;
    assert!(before > 6 && compacted.request_tally().await.unwrap().count == recorded);
    assert_eq!(compacted.transcript().await.unwrap().len(), 14);

    runtime.until_idle().await;
    for entries in journals(runtime.store().clone()).await.values() {
        greenroom::testing::audit(entries).unwrap();
    }
    runtime.shutdown().await;
    // Nothing that had been answered was asked again, and the interrupted payment was not repeated.
    let mut asked = BTreeMap::<_, usize>::new();
    project.requests().iter().for_each(|request| *asked.entry(request["model"].to_string()).or_default() += 1);
    let asked = ["clerk", "planner", "writer", "builder", "judge"].map(|model| asked.remove(&json!(model).to_string()));
    assert_eq!(asked, [Some(5), Some(2), Some(2), None, Some(1)]);
    assert_eq!(fs::read_to_string(project.path("effects")).unwrap(), "sign\nsign\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn work_in_every_state_carries_on() {
    for store in EMBEDDED {
        assert_carries_on(&with_samples(store).0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn work_in_every_state_carries_on_in_postgres() {
    assert_carries_on(&with_dump().await.0).await;
}

/// Backs `old` up, and carries on from the backup in a store of another kind.
async fn assert_backs_up(old: &Spec) {
    let project = workload::project("sled:restored", false);
    assert!(backup::create(old, project.path("backup")).await.unwrap().is_complete());
    assert_eq!(old.snapshot().await.unwrap().health().await, Err(StoreError::ReadOnly));
    backup::restore(project.path("backup"), &Spec::Sled(project.path("restored"))).await.unwrap();
    assert_carries_on(&project).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_leaves_a_store_in_its_old_format() {
    for (store, file) in EMBEDDED.into_iter().zip(["sessions.db", "sled/db"]) {
        let (project, spec) = with_samples(store);
        assert_backs_up(&spec).await;
        assert!(fs::read(project.path("store").join(file)).unwrap() == fs::read(samples().join(file)).unwrap());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_backup_leaves_postgres_in_its_old_format() {
    let (_project, spec, schema) = with_dump().await;
    assert_backs_up(&spec).await;
    assert_eq!(format_of(&schema).await, 1);
}

#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_column_that_is_added_under_a_node_on_postgres_is_a_passing_fault() {
    let schema = Schema::new().await;
    let store = Spec::Postgres(schema.url.clone()).open().await.unwrap();
    store.list(&Query::default()).await.unwrap();
    schema.client.batch_execute("ALTER TABLE greenroom_trees ADD later bigint").await.unwrap();
    assert!(store.list(&Query::default()).await.unwrap_err().is_transient());
    assert_eq!(store.list(&Query::default()).await, Ok(vec![]));
}

async fn format_of(schema: &Schema) -> i32 {
    schema.client.query_one("SELECT max(version) FROM greenroom_migrations", &[]).await.unwrap().get(0)
}

/// A process that upgrades the store and indexes it.
fn start_upgrade(project: &Project) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "upgrade::upgrader", "--ignored"]).env(CONFIG, project.path("greenroom.toml"));
    command.stdout(std::process::Stdio::null()).spawn().unwrap()
}

#[tokio::test]
#[ignore = "not a test: the child process of the tests that kill an upgrade"]
async fn upgrader() {
    let Some(config) = std::env::var_os(CONFIG) else { return };
    let runtime = Config::read(config).unwrap().runtime().await.unwrap().build();
    runtime.sessions(&Query { user: Some("ada".into()), ..Query::default() }).await.unwrap();
    runtime.purge().await.unwrap();
}

async fn assert_whole(spec: &Spec, before: &Journals) {
    let runtime = Runtime::new(spec.open().await.unwrap());
    assert_indexed(&runtime).await;
    assert!(journals(runtime.store().clone()).await == *before);
    runtime.shutdown().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_during_the_upgrade_loses_nothing() {
    const KILLS: u32 = 8;
    for (store, file) in EMBEDDED.into_iter().zip(["store/sessions.db-wal", "store/sled/redo"]) {
        let before = journals(with_samples(store).1.snapshot().await.unwrap()).await;
        let begin = |project: &Project| {
            let size = || fs::metadata(project.path(file)).map_or(0, |file| file.len());
            let (at_first, mut child) = (size(), start_upgrade(project));
            until("the first write", || size() != at_first || child.try_wait().unwrap().is_some());
            (child, Instant::now())
        };
        let (project, _) = with_samples(store);
        let (mut child, began) = begin(&project);
        assert!(child.wait().unwrap().success());
        let whole_time = began.elapsed();
        for kill in 0..KILLS {
            let (project, spec) = with_samples(store);
            let (mut child, _) = begin(&project);
            // Not a wait for anything: it moves the kill through the upgrade, and most kills fall early.
            std::thread::sleep(whole_time * kill * kill / (KILLS * KILLS));
            child.kill().and_then(|()| child.wait()).unwrap();
            assert_whole(&spec, &before).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_kill_during_the_upgrade_of_postgres_loses_nothing() {
    let (project, spec, schema) = with_dump().await;
    let before = journals(spec.snapshot().await.unwrap()).await;
    // The first lock stops the script near its end, and the second the indexing that follows it.
    for (lock, format) in [("greenroom_nodes IN ACCESS SHARE MODE", 1), ("greenroom_commits", 2)] {
        schema.client.batch_execute(&format!("BEGIN; LOCK {lock}")).await.unwrap();
        let mut child = start_upgrade(&project);
        let is_held_up =
            "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid)))";
        while !schema.client.query_one(is_held_up, &[]).await.unwrap().get::<_, bool>(0) {
            assert!(child.try_wait().unwrap().is_none(), "it was not held up by {lock}");
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        schema.client.batch_execute("ROLLBACK").await.unwrap();
        assert_eq!(format_of(&schema).await, format);
    }
    assert_whole(&spec, &before).await;
    assert_carries_on(&project).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the binary of 0.1 in GREENROOM_TEST_RELEASE, and a server in GREENROOM_TEST_POSTGRES"]
async fn a_running_node_of_the_old_release_gives_up_its_trees_and_changes_nothing() {
    let (folder, schema) = (tempfile::tempdir().unwrap(), Schema::new().await);
    for store in [format!("sqlite:{}/sessions.db", folder.path().display()), schema.url] {
        let (mut old, spec) = (workload::project(&store, true), Spec::parse(&store, "").unwrap());
        let server = OldServer::busy(&mut old);
        let before = journals(spec.open().await.unwrap()).await;

        // Its write ends now, and it has a result to commit.
        fs::remove_file(old.path("hold")).unwrap();
        let (status, refusal) = server.request("POST", "late/runs", json!({ "input": "Late." }));
        // Each of its connections to PostgreSQL fails once on a statement that it prepared for the old tables.
        let names = |cause| refusal["error"].as_str().unwrap().contains(cause);
        assert!(status == 500 && (names("upgrade greenroom") || names("cached plan")), "{refusal}");
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        assert!(journals(spec.open().await.unwrap()).await == before);

        assert_carries_on(&workload::project(&store, false)).await;
        assert_eq!(fs::read_to_string(old.path("effects")).unwrap(), "pay\n");
        assert_eq!(old.requests().len(), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "writes samples with the binary of 0.1 in GREENROOM_TEST_RELEASE, and pg_dump"]
async fn write_the_busy_samples() {
    let (folder, schema) = (samples(), Schema::new().await);
    fs::create_dir(&folder).expect("the samples are written once");
    let (file, sled) = (folder.join("sessions.db"), folder.join("sled"));
    for store in [format!("sqlite:{}", file.display()), format!("sled:{}", sled.display()), schema.url.clone()] {
        drop(OldServer::busy(&mut workload::project(&store, true)));
    }
    // The log is many times the size of the store.
    rusqlite::Connection::open(&file).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    fs::write(folder.join("postgres.sql"), schema.dump()).unwrap();
}
