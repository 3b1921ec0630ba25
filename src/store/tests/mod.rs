//! What concerns more than one store.

#[cfg(all(unix, any(feature = "sled", feature = "sqlite")))]
pub(super) mod process;

use std::sync::Arc;

use async_trait::async_trait;

use super::conformance::sample::*;
use super::*;
use crate::Status;

#[tokio::test(start_paused = true)]
async fn the_memory_store_conforms() {
    conformance::check(async || Ok(MemoryStore::new())).await.unwrap();
    conformance::check_copying(async || Ok(MemoryStore::shared())).await.unwrap();
}

/// A memory store that tampers with each write.
struct Careless(MemoryStore, fn(Write) -> Write);

#[async_trait]
impl StoreWrapper for Careless {
    type Inner = MemoryStore;

    fn inner(&self) -> &Self::Inner {
        &self.0
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        self.0.write(node, batch.iter().cloned().map(self.1).collect()).await
    }
}

#[tokio::test(start_paused = true)]
async fn the_suite_names_the_promise_that_a_store_breaks() {
    let broken =
        async |tamper| conformance::check(async || Ok(Careless(MemoryStore::new(), tamper))).await.unwrap_err().check;
    let unfenced = |write| match write {
        Write::Commit(commit) => Commit { lease: LEASE, ..commit }.into(),
        other => other,
    };
    assert_eq!(broken(unfenced).await, "a_commit_out_of_place_is_fenced");
    let forgetful = |write| match write {
        Write::Post(post) => Post { key: None, ..post }.into(),
        other => other,
    };
    assert_eq!(broken(forgetful).await, "a_run_is_posted_once");
}

#[tokio::test]
async fn a_commit_whose_entries_skip_a_position_is_refused() {
    let store = MemoryStore::new();
    send_all(&store, [begin("s").into()]).await.unwrap();
    let skipping = Commit { entries: vec![entry(1, "One."), entry(3, "Three.")], ..commit("s", 0, 2) };
    assert_eq!(send(&store, NODE, skipping).await, Ok(Err(Refusal::Fenced)));
}

#[tokio::test]
async fn a_copy_takes_every_page_and_leaves_out_what_is_in_use() {
    let (from, to) = (MemoryStore::new(), MemoryStore::new());
    for n in 0..450 {
        let session = format!("s{n}");
        let long = Commit { entries: entries(1..=30), ..settle(&session, Status::Waiting) };
        send_all(&from, [begin(&session).into(), long.into()]).await.unwrap();
    }
    from.renew(NODE, HOUR, "").await.unwrap();
    send_all(&from, [claim("s7", LEASE)]).await.unwrap();
    let first = copy(&from, &to).await.unwrap();
    assert_eq!((first.copied, &first.in_use, first.is_complete()), (449, &ids(&["s7"]), false));

    from.leave(NODE).await.unwrap();
    assert_eq!(copy(&from, &to).await.unwrap(), Copied { copied: 1, present: 449, ..Copied::default() });

    send_all(&from, [post("s8", steer("Too late.")).into()]).await.unwrap();
    assert_eq!(copy(&from, &to).await.unwrap().different, ids(&["s8"]));
}

#[cfg(all(feature = "sled", feature = "sqlite"))]
#[tokio::test]
async fn a_spec_opens_its_store_below_the_base_folder() {
    let folder = tempfile::tempdir().unwrap();
    for (spec, file) in [("sqlite:a/s.db", "a/s.db"), (" SQLite://b.db ", "b.db"), ("sled:state", "state/db")] {
        let store = Spec::parse(spec, folder.path()).unwrap().open().await.unwrap();
        assert_eq!(store.is_shared(), file.ends_with(".db"));
        assert!(folder.path().join(file).is_file(), "{spec}");
    }
    assert_eq!(Spec::parse("sqlite::memory:", ""), Ok(Spec::Memory));
    assert_eq!(Spec::parse("sled:~/s", &folder), Ok(Spec::Sled(std::env::home_dir().unwrap().join("s"))));
}

#[test]
fn an_unknown_spec_is_refused_without_being_repeated() {
    for spec in ["", "sqlite", "sled:", "memory:x", "mysql://me:hunter2@db/app", "host=db password=hunter2"] {
        let message = Spec::parse(spec, "").unwrap_err().to_string();
        assert!(message.contains("sqlite:FILE") && !message.contains("hunter2"), "{spec}: {message}");
    }
}
