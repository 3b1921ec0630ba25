//! Stores that were written in each format must open, whole, in every later version.
//!
//! Never change what is under `tests/stores`. For a new format, add a folder with
//! `cargo test --test it -- --ignored write_the_samples`, and list it in `FORMATS`. That needs a PostgreSQL server in
//! `GREENROOM_TEST_POSTGRES`, and `pg_dump`.

mod long_lived;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use greenroom::journal::FORMAT_VERSION;
use greenroom::knowledge::Knowledge;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::{SledStore, Spec, SqliteStore, Store};
use greenroom::testing::audit;
use greenroom::{Agent, Passage, Runtime, Status, context, pattern};
use serde_json::json;

use crate::fixtures::{Probe, Schema, copy_folder, task, turn, x};

const FORMATS: [u32; 2] = [1, 2];
const EMBEDDED: [&str; 3] = ["sqlite:sessions.db", "sled:sled", "sled:sled-unclosed"];

fn samples(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stores/format-{format}"))
}

fn copy_of_samples(format: u32) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&samples(format), folder.path());
    folder
}

/// A workflow around a lead, whose clerk makes one payment and then waits for approval of another.
fn office(probe: &Probe) -> Agent {
    let model = ScriptedModel::from_fn(|request| match (request.system, turn(request)) {
        ("clerk", 0) => Reply::calls([("pay", x("first")), ("gated", x("東京"))]),
        ("lead", 0) => Reply::call("clerk", task("Pay both.")),
        ("lead" | "clerk", _) => Reply::say("Paid."),
        _ => Reply::say(json!({ "good_enough": true }).to_string()),
    });
    let rules = context::from_fn("rules", |_| async { Ok(vec![Passage::new("rules.md", "Pay on time.")]) });
    let clerk = Agent::new("clerk", model.clone()).instructions("clerk").tools([probe.pay(), probe.gated()]);
    let lead = Agent::new("lead", model.clone()).instructions("lead").context(rules).delegate(clerk);
    pattern::reflect(lead).critic(Agent::new("critic", model)).into()
}

async fn write_sample(store: impl Store) {
    let store: Arc<dyn Store> = Arc::new(store);
    let runtime = Runtime::new(store.clone());
    let lead = runtime.spawn(office(&Probe::default())).await.unwrap();
    lead.session("finished").run("Pay the bills.").key("k").approve_all().await.unwrap();
    lead.session("waiting").run("Pay the bills.").start().await.unwrap().until_waiting().await.unwrap();
    runtime.set_setting("colour", Some("green".into())).await.unwrap();
    runtime.shutdown().await;
    long_lived::write(store).await;
}

#[tokio::test]
#[ignore = "writes the sample stores of a new format"]
async fn write_the_samples() {
    let folder = samples(FORMAT_VERSION);
    std::fs::create_dir(&folder).expect("the samples of a format are written once");
    write_sample(SqliteStore::open(folder.join("sessions.db")).unwrap()).await;
    write_sample(SledStore::open(folder.join("sled")).unwrap()).await;
    // As after a crash, with everything still in the redo file.
    let unclosed = SledStore::open(folder.join("sled-unclosed")).unwrap();
    std::mem::forget(unclosed.clone());
    write_sample(unclosed).await;
    let schema = Schema::new().await;
    write_sample(Spec::Postgres(schema.url.clone()).open().await.unwrap()).await;
    std::fs::write(folder.join("postgres.sql"), schema.dump()).unwrap();
    let knowledge = Knowledge::open(folder.join("knowledge.db"));
    knowledge.add([("refunds.md", "# Refunds\n\nThey take 14 days."), ("東京.md", "東京の事務所。")]).await.unwrap();
    knowledge.memory().remember(Some("ada"), "Is vegetarian", 0.5).await.unwrap();
}

#[tokio::test]
async fn indexes_of_every_format_keep_their_documents_and_memories() {
    for format in FORMATS {
        let folder = copy_of_samples(format);
        let knowledge = Knowledge::open(folder.path().join("knowledge.db"));
        for (query, source) in [("refund", "refunds.md"), ("東京", "東京.md")] {
            assert_eq!(knowledge.search(query, 1).await.unwrap()[0].source, source);
        }
        assert_eq!(knowledge.memory().list(Some("ada")).await.unwrap()[0].content, "Is vegetarian");
    }
}

async fn assert_carries_on(format: u32, store: Arc<dyn Store>) {
    let (probe, runtime) = (Probe::default(), Runtime::new(store.clone()));
    let lead = runtime.spawn(office(&probe)).await.unwrap();
    assert_eq!(runtime.setting("colour").await.unwrap().as_deref(), Some("green"));

    let finished = lead.session("finished").run("Pay the bills.").key("k").await.unwrap();
    assert_eq!((&*finished.output, finished.usage.llm_calls, finished.attempts.len()), ("Paid.", 5, 1));

    let session = lead.session("waiting");
    let waiting = session.report().await.unwrap();
    assert_eq!((waiting.status, &*waiting.pending[0].arguments), (Status::Waiting, &x("東京")));
    session.approve(waiting.pending[0].call).await.unwrap();
    assert_eq!(session.resume().await.unwrap().finish().await.unwrap().usage.llm_calls, 5);
    assert_eq!(probe.log(), "+東京 -東京");
    assert_eq!(lead.session("finished").runs(9, None).await.unwrap().runs.len(), 1);
    audit(&session.entries().await.unwrap()).unwrap();
    runtime.shutdown().await;
    if format >= 2 {
        long_lived::assert_carries_on(store).await;
    }
}

#[tokio::test]
async fn stores_of_every_format_open_and_their_runs_carry_on() {
    assert!(FORMATS.contains(&FORMAT_VERSION), "the current format has no samples");
    for format in FORMATS {
        let folder = copy_of_samples(format);
        for spec in EMBEDDED {
            assert_carries_on(format, Spec::parse(spec, folder.path()).unwrap().open().await.unwrap()).await;
        }
    }
}

/// Format 1's sample for PostgreSQL is opened by the tests in `upgrade`.
#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn postgres_of_every_later_format_opens_and_its_runs_carry_on() {
    for format in FORMATS.into_iter().skip(1) {
        let (schema, dump) = (Schema::new().await, samples(format).join("postgres.sql"));
        schema.client.batch_execute(&std::fs::read_to_string(dump).unwrap()).await.unwrap();
        assert_carries_on(format, Spec::Postgres(schema.url.clone()).open().await.unwrap()).await;
    }
}
