mod files;

use std::sync::Barrier;

use rusqlite::Connection;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::Status;
use crate::journal::FORMAT_VERSION;
use crate::store::conformance::sample::*;
use crate::store::{Commit, conformance};

/// A store whose session `s` has three commits of two entries, and a plain connection to its file.
async fn written() -> (TempDir, SqliteStore, Connection) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("s.db");
    let store = SqliteStore::open(&path).unwrap();
    send_all(&store, [begin("s").into(), commit("s", 0, 2).into(), commit("s", 2, 2).into(), commit("s", 4, 2).into()])
        .await
        .unwrap();
    (folder, store, Connection::open(path).unwrap())
}

#[tokio::test]
async fn conforms() {
    let folder = tempdir().unwrap();
    let empty = async || SqliteStore::open(folder.path().join(SessionId::random().as_str()));
    conformance::check(empty).await.unwrap();
    conformance::check_copying(empty).await.unwrap();
}

#[tokio::test]
async fn a_writer_sees_what_another_did_to_its_tree() {
    let (folder, first, _) = written().await;
    let second = SqliteStore::open(folder.path().join("s.db")).unwrap();
    send(&second, OTHER_NODE, post("s", steer("Hi."))).await.unwrap().unwrap();
    assert_eq!(numbers(&send(&first, NODE, commit("s", 6, 1)).await.unwrap().unwrap()), [1, 2]);
    send(&second, OTHER_NODE, claim("s", OTHER_LEASE)).await.unwrap().unwrap();
    assert_eq!(send(&first, NODE, commit("s", 7, 1)).await, Ok(Err(Refusal::Fenced)));
}

#[test]
fn all_who_open_a_new_store_together_succeed() {
    for _ in 0..5 {
        let folder = tempdir().unwrap();
        let together = Barrier::new(6);
        std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    together.wait();
                    SqliteStore::open(folder.path().join("new/s.db")).unwrap();
                });
            }
        });
    }
}

#[tokio::test]
async fn opening_and_reading_do_not_wait_for_a_writer() {
    let (folder, _store, raw) = written().await;
    raw.execute_batch("BEGIN IMMEDIATE").unwrap();
    let second = SqliteStore::open(folder.path().join("s.db")).unwrap();
    assert_eq!(journal(&second, "s").await, Ok(entries(1..=6)));
}

#[tokio::test]
async fn a_full_database_refuses_the_batch_and_carries_on_once_there_is_room() {
    let (_folder, store, _) = written().await;
    let limit = |pages| {
        store
            .writer()
            .unwrap()
            .run(move |writer| writer.database.row(&format!("PRAGMA max_page_count = {pages}"), [], |_| Ok(())))
    };
    let large = Commit { entries: vec![entry(7, &"x".repeat(100_000))], ..commit("s", 6, 1) };
    limit(1).await.unwrap();
    assert!(matches!(send(&store, NODE, large.clone()).await, Err(StoreError::Full(_))));
    assert_eq!(journal(&store, "s").await, Ok(entries(1..=6)));
    limit(1_000_000).await.unwrap();
    send_all(&store, [large.clone().into()]).await.unwrap();
    assert_eq!(store.read(&"s".into(), 6, 9).await, Ok(large.entries));
}

#[tokio::test]
async fn a_damaged_tree_is_named_spares_the_others_and_can_be_deleted() {
    for harm in [
        "DELETE FROM commits WHERE id = 2",
        "DELETE FROM commits WHERE id = 3",
        "UPDATE commits SET previous = 1 WHERE id = 3",
        "UPDATE commits SET previous = 3 WHERE id = 2",
        "UPDATE commits SET entries = substr(entries, 2) WHERE id = 1",
        "UPDATE trees SET standing = x'00' WHERE id = 1",
        "DELETE FROM mail WHERE tree = 1",
        "DELETE FROM tips WHERE tree = 1",
        "UPDATE tips SET last_commit = 'x' WHERE tree = 1",
        "UPDATE trees SET posted = 'x', agent = x'ff', owner = 1.5 WHERE id = 1",
    ] {
        let (_folder, store, raw) = written().await;
        send_all(&store, [begin("other").into(), settle("other", Status::Completed).into()]).await.unwrap();
        raw.execute_batch(harm).unwrap();
        let outcome = damage_in_export(&store, "s").await;
        assert!(
            matches!(&outcome, Err(StoreError::Damaged(why)) if why.contains("session \"s\"")),
            "{harm}: {outcome:?}"
        );
        assert_eq!(journal(&store, "other").await, Ok(entries(1..=2)));
        assert_spares_its_batch(&store).await;
        send_all(&store, [Write::Delete { session: "s".into() }]).await.unwrap();
        assert_eq!(store.list(&Query::default()).await.unwrap().len(), 1);
        store.purge().await.unwrap();
        // A link that skips a commit of its own tree looks whole, unless that tree has been set aside.
        let left = if harm.contains("previous = 1") { 2 } else { 1 };
        assert_eq!(raw.query_row("SELECT count(*) FROM commits", [], |row| row.get(0)), Ok(left), "{harm}");
    }
}

#[tokio::test]
async fn deleting_a_tree_removes_all_its_rows() {
    let (_folder, store, raw) = written().await;
    send_all(&store, [commit("s", 6, 200).into(), Write::Delete { session: "s".into() }]).await.unwrap();
    store.purge().await.unwrap();
    for table in ["garbage", "trees", "tips", "commits", "marks", "mail", "once", "labels"] {
        assert_eq!(raw.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)), Ok(0), "{table}");
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_even_by_a_store_that_is_already_open() {
    let (folder, store, raw) = written().await;
    raw.pragma_update(None, "user_version", FORMAT_VERSION + 1).unwrap();
    let too_new = StoreError::TooNew { found: FORMAT_VERSION + 1, supported: FORMAT_VERSION };
    assert_eq!(SqliteStore::open(folder.path().join("s.db")).unwrap_err(), too_new);
    assert_eq!(send(&store, NODE, commit("s", 6, 1)).await, Err(too_new));
}

#[test]
fn another_programs_database_and_a_folder_are_refused_untouched() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("app.db");
    Connection::open(&path).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
    let before = std::fs::read(&path).unwrap();
    assert!(SqliteStore::open(&path).unwrap_err().to_string().contains("another program's database"));
    assert_eq!(std::fs::read(&path).unwrap(), before);
    assert!(SqliteStore::open(folder.path()).unwrap_err().to_string().contains("is a directory"));
}

#[cfg(unix)]
mod with_processes {
    use super::*;
    use crate::store::tests::process::{self, Writer};

    #[tokio::test]
    async fn killing_the_writer_loses_nothing_acknowledged() {
        process::assert_survives_kills("sqlite").await;
    }

    #[tokio::test]
    async fn running_out_of_space_loses_nothing_acknowledged() {
        process::assert_survives_running_out_of_space("sqlite").await;
    }

    #[tokio::test]
    async fn a_damaged_file_is_reported() {
        process::assert_notices_damage("sqlite", "store").await;
    }

    #[tokio::test]
    async fn a_dead_process_is_noticed_long_before_its_lease_ends() {
        let folder = tempdir().unwrap();
        let path = folder.path().join("state/s.db");
        let mut writer = Writer::start("sqlite", &path, "unlimited");
        let store = SqliteStore::open(&path).unwrap();
        writer.follow(2);
        assert_eq!(store.runnable(&["lead".into()], 9).await, Ok(vec![]));
        assert!(store.export(&"a".into()).await.unwrap().unwrap().in_use);
        process::assert_private(&folder.path().join("state"));

        writer.kill();
        assert_eq!(send(&store, OTHER_NODE, claim("a", OTHER_LEASE)).await.unwrap().unwrap().lease, Some(OTHER_LEASE));

        // The next node clears away the dead one's lock file, and its own when it leaves.
        store.renew(OTHER_NODE, HOUR, "").await.unwrap();
        store.leave(OTHER_NODE).await.unwrap();
        drop(store);
        assert_eq!(std::fs::read_dir(folder.path().join("state")).unwrap().count(), 1);
    }
}
