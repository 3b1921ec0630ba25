//! What a runtime makes of its store's troubles, and of its other users.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::StreamExt;
use greenroom::store::{MemoryStore, NodeId, Receipt, Refusal, Store, StoreError, StoreWrapper, Write};
use greenroom::{Agent, Error, Runtime, RuntimeEvent, async_trait};
use tokio::time::{sleep, timeout};

use crate::fixtures::{HOUR, MINUTE, Probe, held, recorder, relay, x};

#[tokio::test(start_paused = true)]
async fn two_runtimes_on_a_store_made_for_one_hear_each_other() {
    let (store, probe) = (MemoryStore::new(), Probe::default());
    let clerk = Agent::new("clerk", relay([("gated", held("a"))])).tool(probe.gated());
    let first = Runtime::new(store.clone());
    let run = first.spawn(clerk.clone()).await.unwrap().session("s").run("Go.").start().await.unwrap();
    let call = run.until_waiting().await.unwrap().pending[0].call;
    // By now the first has let its lease lapse, and polls no more.
    sleep(HOUR).await;
    assert!(!store.is_shared());

    let second = Runtime::new(store.clone());
    second.spawn(clerk).await.unwrap();
    second.session("s").approve(call).await.unwrap();
    probe.started("a").await;
    sleep(MINUTE).await;
    // The second holds the tree, so the first's message must reach it, and its answer the first.
    first.session("s").cancel().await.unwrap();
    probe.release();
    assert!(timeout(MINUTE, run.until_ended()).await.unwrap().unwrap().status.is_finished());
    assert_eq!(probe.log().matches('+').count(), 1);

    second.shutdown().await;
    sleep(MINUTE).await;
    assert!(!store.is_shared());
}

/// A store in which every call panics while it is broken.
struct Panicking {
    store: MemoryStore,
    is_broken: AtomicBool,
}

impl StoreWrapper for Panicking {
    type Inner = MemoryStore;

    fn inner(&self) -> &MemoryStore {
        assert!(!self.is_broken.load(SeqCst), "a planted panic");
        &self.store
    }
}

#[tokio::test(start_paused = true)]
async fn the_lease_and_poll_loops_are_reported_and_restarted_after_a_panic() {
    let shared = MemoryStore::shared();
    let store = Arc::new(Panicking { store: shared.clone(), is_broken: false.into() });
    let (worker, door) = (Runtime::new(store.clone()), Runtime::builder(shared.clone()).capacity(0).build());
    worker.spawn(Agent::new("log", recorder())).await.unwrap().run("Before.").await.unwrap();
    worker.until_idle().await;

    let (mut events, mut unheard) = (Box::pin(worker.events()), vec!["the lease loop", "the poll loop"]);
    store.is_broken.store(true, SeqCst);
    while !unheard.is_empty() {
        if let Some(RuntimeEvent::Restarted { actor, .. }) = timeout(MINUTE, events.next()).await.unwrap() {
            unheard.retain(|name| *name != actor);
        }
    }
    store.is_broken.store(false, SeqCst);
    sleep(MINUTE).await;
    assert_eq!(shared.nodes().await.unwrap().len(), 1);
    let log = door.spawn(Agent::new("log", recorder())).await.unwrap();
    assert_eq!(timeout(MINUTE, log.run("After.").into_future()).await.unwrap().unwrap().output, "After.");
}

/// A store that takes only removals while it is full.
#[derive(Default)]
struct Filling {
    store: MemoryStore,
    is_full: AtomicBool,
}

#[async_trait]
impl StoreWrapper for Filling {
    type Inner = MemoryStore;

    fn inner(&self) -> &MemoryStore {
        &self.store
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        sleep(Duration::from_millis(1)).await;
        if self.is_full.load(SeqCst) && !batch.iter().all(Write::is_removal) {
            return Err(StoreError::Full("no room".into()));
        }
        self.store.write(node, batch).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_store_is_unhealthy_and_deletes_beside_writes_that_fail() {
    let store = Arc::new(Filling::default());
    let runtime = Runtime::new(store.clone());
    let log = runtime.spawn(Agent::new("log", recorder())).await.unwrap();
    log.session("old").run("Go.").await.unwrap();
    runtime.health().await.unwrap();

    store.is_full.store(true, SeqCst);
    let (old, input) = (log.session("old"), || log.run("Go.").start());
    let (before, deleted, after) = tokio::join!(input(), old.delete(), input());
    assert!(before.is_err() && deleted.is_ok() && after.is_err(), "{deleted:?}");
    assert!(input().await.is_err() && matches!(runtime.health().await, Err(Error::Store(StoreError::Full(_)))));

    store.is_full.store(false, SeqCst);
    sleep(MINUTE).await;
    runtime.health().await.unwrap();
    runtime.shutdown().await;
    assert!(matches!(runtime.health().await, Err(Error::ShutDown)));
}

#[cfg(all(unix, feature = "sqlite", feature = "sled"))]
#[tokio::test]
async fn a_store_that_was_deleted_or_replaced_acknowledges_nothing() {
    for (spec, file) in [("sqlite:s", "s"), ("sqlite:s", "s-wal"), ("sled:.", "db"), ("sled:.", "redo")] {
        for is_replaced in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let runtime = Runtime::new(greenroom::store::Spec::parse(spec, &folder).unwrap().open().await.unwrap());
            let log = runtime.spawn(Agent::new("log", recorder())).await.unwrap();
            log.run("Go.").await.unwrap();
            let (file, moved) = (folder.path().join(file), folder.path().join("moved"));
            std::fs::rename(&file, &moved).unwrap();
            if is_replaced {
                std::fs::copy(&moved, &file).unwrap();
            }
            for refusal in [runtime.health().await.unwrap_err(), log.run("Go.").start().await.unwrap_err()] {
                assert!(refusal.to_string().contains("deleted or replaced"), "{file:?}: {refusal}");
            }
        }
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn deleting_pruning_and_cutting_leave_no_words_in_a_running_sqlite_store() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = Runtime::new(greenroom::store::SqliteStore::open(folder.path().join("s.db")).unwrap());
    let probe = Probe::default();
    let clerk = runtime.spawn(Agent::new("clerk", relay([("look", x("a"))])).tool(probe.look())).await.unwrap();
    // Another process reads, since closing a file would drop this one's locks on it.
    let holds =
        |word| std::process::Command::new("grep").args(["-rq", word]).arg(folder.path()).status().unwrap().success();
    for (name, word) in [("deleted", "zebrapox"), ("cut", "okapiflu"), ("pruned", "tapirrash")] {
        clerk.session(name).run(format!("I have {word}. {} It is {word}.", "More. ".repeat(2000))).await.unwrap();
        assert!(holds(word));
    }
    runtime.session("deleted").delete().await.unwrap();
    assert!(!holds("zebrapox") && holds("okapiflu"));
    runtime.session("cut").reset().await.unwrap();
    runtime.until_idle().await;
    assert_eq!(runtime.cut_journals(Duration::ZERO).await.unwrap(), 1);
    assert!(!holds("okapiflu") && holds("tapirrash"));
    assert_eq!(runtime.prune(Duration::ZERO).await.unwrap(), 2);
    assert!(!holds("tapirrash"));
}
