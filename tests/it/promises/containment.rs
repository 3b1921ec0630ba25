//! One run's trouble is its own.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use greenroom::journal::{Entry, Event};
use greenroom::model::{Reply, ScriptedModel};
use greenroom::store::{MemoryStore, NodeId, Receipt, Refusal, Store, StoreError, StoreWrapper, Write};
use greenroom::{Agent, Error, FailureKind, Runtime, SessionId, Status, Tool, async_trait};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use crate::fixtures::{MINUTE, Probe, relay, spawn, x};

#[tokio::test(start_paused = true)]
async fn replacing_an_agent_is_explicit_and_a_run_under_way_keeps_its_definition() {
    let (runtime, [old, new]) = (Runtime::new(MemoryStore::new()), [0, 1].map(|_| Probe::default()));
    let agent = |probe: &Probe| Agent::new("a", relay([("pay", x("a"))]).delay(MINUTE)).tool(probe.pay());
    let handle = runtime.spawn(agent(&old)).await.unwrap();
    assert!(matches!(runtime.spawn(agent(&new)).await, Err(Error::AlreadySpawned(_))));
    runtime.spawn(handle.definition().clone()).await.unwrap();

    let session = handle.session("s");
    let (_, queued) = (session.run("One.").start().await.unwrap(), session.run("Two.").start().await.unwrap());
    sleep(MINUTE / 2).await;
    runtime.replace(agent(&new)).await.unwrap();
    queued.finish().await.unwrap();
    assert_eq!((&*old.log(), &*new.log()), ("+a -a", "+a -a"));
    runtime.despawn("a").await;
    assert!(matches!(handle.run("Three.").await, Err(Error::UnknownAgent(_))));
}

#[tokio::test(start_paused = true)]
async fn a_key_names_a_new_run_once_its_session_has_been_made_again() {
    let session = spawn(Agent::new("a", ScriptedModel::new().say("Done."))).await.session("s");
    let first = session.run("Go.").key("k").await.unwrap();
    session.delete().await.unwrap();
    assert_ne!(session.run("Go.").key("k").await.unwrap().run_id, first.run_id);
}

/// One process's way to a store. It can go dead, and can lose the answer to a release.
#[derive(Default)]
struct Link {
    store: Arc<MemoryStore>,
    is_dead: AtomicBool,
    loses_release: AtomicBool,
}

#[async_trait]
impl StoreWrapper for Link {
    type Inner = MemoryStore;

    fn inner(&self) -> &MemoryStore {
        &self.store
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        if self.is_dead.load(SeqCst) {
            return Err(StoreError::Other("the process is dead".into()));
        }
        let releases = batch.iter().any(|write| matches!(write, Write::Commit(commit) if commit.release));
        let answers = self.store.write(node, batch).await;
        if releases && self.loses_release.swap(false, SeqCst) {
            Err(StoreError::Unavailable("no answer".into()))
        } else {
            answers
        }
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_hear_a_last_commit_whose_answer_was_lost() {
    let heard = Arc::<Mutex<Vec<Entry>>>::default();
    let log = heard.clone();
    let link = Link { loses_release: true.into(), ..Link::default() };
    let runtime =
        Runtime::builder(link).hook(move |_: &SessionId, entry: &Entry| log.lock().push(entry.clone())).build();
    runtime.spawn(Agent::new("a", ScriptedModel::new().say("Done."))).await.unwrap().run("Go.").await.unwrap();
    runtime.until_idle().await;
    assert_eq!(heard.lock().iter().filter(|entry| matches!(entry.event, Event::RunFinished { .. })).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_kills_its_process_is_given_up_and_those_beside_it_are_not() {
    let (store, mut deaths) = (Arc::<MemoryStore>::default(), 0);
    let runtime = loop {
        let link = Arc::new(Link { store: store.clone(), ..Link::default() });
        let (runtime, victim) = (Runtime::builder(link.clone()).grace(Duration::ZERO).build(), link.clone());
        let poison = Tool::raw("work", "Works.", json!({ "type": "object" }), move |_, context| {
            let victim = victim.clone();
            async move {
                sleep(MINUTE).await;
                victim.is_dead.fetch_or(context.session().as_str() == "poison", SeqCst);
                sleep(MINUTE / 2).await;
            }
        });
        let agent =
            runtime.spawn(Agent::new("a", relay([("work", json!({}))])).tool(poison.read_only())).await.unwrap();
        for session in ["a", "b", "poison", "x", "y"].into_iter().filter(|_| deaths == 0) {
            agent.session(session).run("Go.").start().await.unwrap();
        }
        for _ in (0..30).take_while(|_| !link.is_dead.load(SeqCst)) {
            sleep(MINUTE / 2).await;
        }
        if !link.is_dead.load(SeqCst) {
            break runtime;
        }
        deaths += 1;
        runtime.shutdown().await;
    };
    assert_eq!(
        (deaths, runtime.session("poison").report().await.unwrap().error.unwrap().kind),
        (8, FailureKind::Crashed)
    );
    for session in ["a", "b", "x", "y"] {
        assert_eq!(runtime.session(session).report().await.unwrap().status, Status::Completed);
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_damaged_session_is_set_aside_listed_and_can_be_deleted() {
    use greenroom::store::{Query, SqliteStore};

    let damages = [
        ("UPDATE trees SET standing = x'00' WHERE session = 'b'", true),
        ("DELETE FROM commits WHERE tree = (SELECT id FROM trees WHERE session = 'b')", false),
    ];
    for (damage, is_repairable) in damages {
        let (folder, probe) = (tempfile::tempdir().unwrap(), Probe::default());
        let path = folder.path().join("s.db");
        let open = async || {
            let runtime = Runtime::new(SqliteStore::open(&path).unwrap());
            let agent = Agent::new("a", ScriptedModel::from_fn(|_| Reply::say("Done."))).tool(probe.look());
            (runtime.spawn(agent).await.unwrap(), runtime)
        };
        let (agent, runtime) = open().await;
        for session in ["a", "b"] {
            agent.session(session).run("Go.").await.unwrap();
        }
        runtime.shutdown().await;
        rusqlite::Connection::open(&path).unwrap().execute(damage, []).unwrap();

        let (agent, runtime) = open().await;
        let (whole, damaged) = tokio::join!(agent.session("a").run("More."), agent.session("b").run("More."));
        assert!(whole.is_ok() && matches!(damaged, Err(Error::Store(StoreError::Damaged(_)))), "{damaged:?}");
        runtime.until_idle().await;
        let listed = runtime.sessions(&Query { problem: true, ..Query::default() }).await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|head| head.session.as_str())), ["b"]);
        assert_eq!(agent.session("b").report().await.unwrap().error.unwrap().kind, FailureKind::Damaged);
        assert_eq!(agent.session("b").resume().await.is_ok(), is_repairable);
        agent.session("b").delete().await.unwrap();
        agent.session("b").run("Afresh.").await.unwrap();
    }
}
