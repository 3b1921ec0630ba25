//! Erasing a user.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use greenroom::middleware::ReplyCache;
use greenroom::store::{MemoryStore, NodeId, Query, Receipt, Refusal, Store, StoreError, StoreWrapper, Write};
use greenroom::{Agent, BoxError, Eraser, Error, Every, NotErased, Runtime, async_trait};
use serde_json::json;

use crate::fixtures::{DAY, Probe, recorder, relay, x};

/// Gives ada of acme five sessions and an instance, and words and a schedule in a shared one. Others have three.
async fn populate(runtime: &Runtime, words: &str) {
    let acme = runtime.for_tenant("acme");
    let own = acme.spawn(Agent::new("own", recorder()).middleware(ReplyCache::new(DAY))).await.unwrap();
    let shared = acme.spawn(Agent::new("shared", recorder()).shared()).await.unwrap().instance("all");
    let asking = Agent::new("asking", relay([("gated", x("a"))])).tool(Probe::default().gated());
    let asking = acme.spawn(asking).await.unwrap();

    own.session("hers").run(words).user("ada").await.unwrap();
    asking.run(words).user("ada").start().await.unwrap().until_parked().await.unwrap();
    let passed_on = own.session("passed-on");
    passed_on.run(words).user("ada").await.unwrap();
    passed_on.run("Mine now.").user("lin").await.unwrap();
    passed_on.fork(2, "forked").await.unwrap();
    let imported = acme.for_user("ada").agent("own").unwrap().session("imported");
    imported.import([greenroom::Message::User(words.into())]).await.unwrap();
    own.instance("main").for_user("ada").schedule("own", Every::hours(24), words).await.unwrap();
    shared.clone().for_user("ada").ask("In public.").await.unwrap();
    shared.for_user("ada").schedule("public", Every::hours(24), "In public.").await.unwrap();

    own.session("lins").run("Kept words.").user("lin").await.unwrap();
    runtime
        .for_tenant("globex")
        .agent("own")
        .unwrap()
        .session("namesake")
        .run("Kept words.")
        .user("ada")
        .await
        .unwrap();
}

async fn assert_only_others_remain(runtime: &Runtime) {
    let heads = runtime.sessions(&Query::default()).await.unwrap();
    let mut ids = Vec::from_iter(
        heads.iter().map(|head| head.session.instance().map_or(head.session.as_str().to_owned(), |(_, name)| name)),
    );
    ids.sort();
    assert_eq!(ids, ["all", "lins", "namesake"]);
    assert!(heads.iter().all(|head| head.summary.schedules.is_empty()));
}

async fn assert_erases(store: impl Store) {
    let runtime = Runtime::new(store);
    populate(&runtime, "Private.").await;
    let acme = runtime.for_tenant("acme");
    assert!(matches!(acme.for_user("lin").erase_user("ada").await, Err(Error::InvalidInput(_))));

    let erasure = acme.erase_user("ada").await.unwrap();
    assert_eq!(json!(erasure.removed), json!({ "cached replies": 1, "instances": 1, "schedules": 2, "sessions": 5 }));
    let session = acme.agent("shared").unwrap().instance("all").session().id().clone();
    assert_eq!(erasure.remaining, [NotErased::SharedInstance { session }, NotErased::Ledger, NotErased::Copies]);
    assert_only_others_remain(&runtime).await;
    let again = acme.erase_user("ada").await.unwrap();
    assert_eq!((again.removed.len(), again.remaining), (0, erasure.remaining));
    runtime.shutdown().await;
}

#[tokio::test(start_paused = true)]
async fn erasing_says_what_went_and_what_is_out_of_reach() {
    assert_erases(MemoryStore::new()).await;
}

#[cfg(feature = "sled")]
#[tokio::test]
async fn a_user_is_erased_from_sled() {
    let folder = tempfile::tempdir().unwrap();
    assert_erases(greenroom::store::SledStore::open(folder.path().join("store")).unwrap()).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn a_user_is_erased_from_postgres() {
    let schema = crate::fixtures::Schema::new().await;
    assert_erases(greenroom::store::PostgresStore::connect(&schema.url).await.unwrap()).await;
}

/// Takes so many more writes, and then none, as if its process had died.
struct Dying {
    store: Arc<MemoryStore>,
    writes_left: Arc<AtomicUsize>,
}

#[async_trait]
impl StoreWrapper for Dying {
    type Inner = MemoryStore;

    fn inner(&self) -> &MemoryStore {
        &self.store
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        if self.writes_left.try_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_err() {
            std::future::pending::<()>().await;
        }
        self.store.write(node, batch).await
    }
}

#[tokio::test(start_paused = true)]
async fn erasing_can_be_repeated_after_a_crash_at_any_write() {
    for writes in 0.. {
        let (store, writes_left) = (Arc::new(MemoryStore::new()), Arc::new(AtomicUsize::new(usize::MAX)));
        let first = Runtime::new(Dying { store: store.clone(), writes_left: writes_left.clone() });
        populate(&first, "Private.").await;
        first.until_idle().await;
        writes_left.store(writes, Ordering::SeqCst);
        let acme = first.for_tenant("acme");
        let is_whole = matches!(tokio::time::timeout(crate::fixtures::MINUTE, acme.erase_user("ada")).await, Ok(Ok(_)));
        first.shutdown().await;

        // Like an operator's command, this process has none of the agents.
        let second = Runtime::new(store);
        second.for_tenant("acme").erase_user("ada").await.unwrap();
        assert_only_others_remain(&second).await;
        if is_whole {
            return assert!(writes > 6, "{writes}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_eraser_that_fails_is_named_and_asked_again() {
    struct Tokens(AtomicUsize);

    #[async_trait]
    impl Eraser for Tokens {
        fn name(&self) -> &str {
            "tokens"
        }

        async fn erase_user(&self, tenant: &str, user: &str) -> Result<usize, BoxError> {
            assert_eq!((tenant, user), ("acme", "ada"));
            if self.0.fetch_add(1, Ordering::SeqCst) == 0 { Err("the vault is away".into()) } else { Ok(2) }
        }
    }
    let acme = Runtime::builder(MemoryStore::new()).eraser(Tokens(0.into())).build().for_tenant("acme");
    assert!(matches!(acme.erase_user("ada").await, Err(Error::NotErased(name, _)) if name == "tokens"));
    assert_eq!(acme.erase_user("ada").await.unwrap().removed["tokens"], 2);
}

#[cfg(feature = "knowledge")]
#[tokio::test]
async fn the_words_are_gone_from_sqlites_files_while_they_are_still_open() {
    let (folder, words) = (tempfile::tempdir().unwrap(), "Keeps a zyxwombat");
    let runtime = Runtime::new(greenroom::store::SqliteStore::open(folder.path().join("s.db")).unwrap());
    let memory = greenroom::knowledge::Knowledge::open(folder.path().join("k.db")).memory();
    let listener = Agent::new("listener", relay([("remember", json!({ "content": words }))])).memory(memory.clone());
    runtime.for_tenant("acme").spawn(listener).await.unwrap().run("Note it.").user("ada").await.unwrap();
    let _ = memory.remember(Some("ada"), "Kept words.", 1.0).await.unwrap();
    populate(&runtime, words).await;
    let files_with = |words: &str| {
        let files = std::fs::read_dir(&folder).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        files.filter(|bytes| String::from_utf8_lossy(bytes).contains(words)).count()
    };
    assert!(files_with("zyxwombat") >= 2);

    assert_eq!(runtime.for_tenant("acme").erase_user("ada").await.unwrap().removed["memories"], 1);
    assert_eq!(files_with("zyxwombat"), 0);
    assert!(files_with("Kept words.") >= 2);
    assert_only_others_remain(&runtime).await;
    runtime.shutdown().await;
}
