//! What the store's files hold, and whether they belong together.

use std::fs;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::util::fs::sqlite_file::beside;

/// Reading drops this process's locks on the files, which is harmless while no other process has them open.
fn holds(folder: &Path, word: &str) -> bool {
    let holds = |file: fs::DirEntry| memchr::memmem::find(&fs::read(file.path()).unwrap(), word.as_bytes()).is_some();
    fs::read_dir(folder).unwrap().map(Result::unwrap).any(holds)
}

#[tokio::test]
async fn a_purge_leaves_no_copy_of_rows_that_have_moved_between_pages() {
    let (folder, mut random) = (tempdir().unwrap(), StdRng::seed_from_u64(1));
    let store = SqliteStore::open(folder.path().join("s.db")).unwrap();
    let mut words: Vec<_> = (0..60).map(|n| format!("<w{n:02}>")).collect();
    send_all(&store, Vec::from_iter(words.iter().map(|word| begin(word).into()))).await.unwrap();
    for after in 0..20 {
        words.shuffle(&mut random);
        let writes = words.iter().flat_map(|word| {
            let most = if random.random_bool(0.05) { 3000 } else { 200 };
            let text = word.repeat(random.random_range(1..most));
            let commit = Commit { entries: vec![entry(after + 1, &text)], consumed: after, ..commit(word, after, 1) };
            [post(word, steer(&text)).into(), commit.into()]
        });
        send_all(&store, writes.collect::<Vec<_>>()).await.unwrap();
    }
    for word in &words[..45] {
        send_all(&store, [Write::Delete { session: id(word) }]).await.unwrap();
        assert!(holds(folder.path(), word));
        store.purge().await.unwrap();
        assert!(!holds(folder.path(), word), "{word}");
    }
    for word in &words[45..] {
        assert_eq!(journal(&store, word).await.unwrap().len(), 20);
    }
}

#[tokio::test]
async fn a_purge_says_when_a_reader_holds_it_up_and_the_next_process_can_finish_it() {
    let (folder, store, raw) = written().await;
    let path = folder.path().join("s.db");
    let backup = SqliteStore::snapshot(&path).unwrap();
    send_all(&store, [Write::Delete { session: "s".into() }]).await.unwrap();
    assert!(store.purge().await.unwrap_err().is_transient());
    assert_eq!(journal(&backup, "s").await, Ok(entries(1..=6)));
    // The plain connection stays, so that closing the store does not tidy the log away.
    raw.execute_batch("SELECT * FROM upkeep").unwrap();
    drop((backup, store));
    assert!(holds(folder.path(), "entry 3"));
    SqliteStore::open(&path).unwrap().purge().await.unwrap();
    assert!(!holds(folder.path(), "entry 3"));
}

#[tokio::test]
async fn what_format_1_deleted_without_overwriting_goes_with_the_first_purge() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("s.db");
    let old = "PRAGMA application_id = 0x67726e72; PRAGMA user_version = 1;
               INSERT INTO settings VALUES ('key', replace(hex(zeroblob(9000)), '00', 'zebrapox')); DELETE FROM settings";
    Connection::open(&path).unwrap().execute_batch(&format!("{}{old}", include_str!("../1.sql"))).unwrap();
    let store = SqliteStore::open(&path).unwrap();
    assert!(holds(folder.path(), "zebrapox"));
    store.purge().await.unwrap();
    assert!(!holds(folder.path(), "zebrapox"));
}

/// Writes enough for a checkpoint, and then a little more.
async fn grow(store: &SqliteStore, session: &str) {
    let large = Commit { entries: vec![entry(1, &"x".repeat(5 << 20))], ..commit(session, 0, 1) };
    send_all(store, [begin(session).into(), large.into()]).await.unwrap();
    send_all(store, [commit(session, 1, 1).into()]).await.unwrap();
}

#[tokio::test]
async fn a_log_is_never_applied_to_another_file() {
    let (folder, store, raw) = written().await;
    let [path, older, crashed, other] = ["s.db", "older", "crashed", "other"].map(|name| folder.path().join(name));
    raw.execute("VACUUM INTO ?", [older.to_str()]).unwrap();
    drop(SqliteStore::open(&other).unwrap());
    grow(&store, "t").await;

    let crash_with = |main: &Path| {
        fs::copy(main, &crashed).and_then(|_| fs::copy(beside(&path, "-wal"), beside(&crashed, "-wal"))).unwrap();
        SqliteStore::open(&crashed)
    };
    assert_eq!(head(&crash_with(&path).unwrap(), "t").await.unwrap().position, 2);
    for main in [&older, &other] {
        let refusal = crash_with(main).unwrap_err().to_string();
        assert!(refusal.contains("crashed-wal"), "{refusal}");
        assert!(fs::read(&crashed).unwrap() == fs::read(main).unwrap());
    }

    // The same holds for a file that is copied over the store while it is open.
    drop(raw);
    fs::copy(&older, &path).unwrap();
    let refusal = send(&store, NODE, commit("t", 2, 1)).await.unwrap_err().to_string();
    assert!(refusal.contains("s.db-wal"), "{refusal}");
    drop(store);
    fs::remove_file(beside(&path, "-wal")).unwrap();
    assert_eq!(journal(&SqliteStore::open(&path).unwrap(), "s").await, Ok(entries(1..=6)));
}

#[tokio::test]
async fn the_log_stays_short_unless_a_reader_needs_it() {
    let (folder, store, _) = written().await;
    let frames = async || store.writer().unwrap().run(|writer| writer.database.log_state()).await.unwrap().frames;
    let reader = SqliteStore::snapshot(folder.path().join("s.db")).unwrap();
    grow(&store, "t").await;
    assert!(frames().await > 1000);
    drop(reader);
    grow(&store, "u").await;
    assert!(frames().await < 100);
}

#[tokio::test]
async fn a_lock_file_that_was_tidied_away_frees_nothing_and_comes_back() {
    let (folder, store, _) = written().await;
    let path = folder.path().join("s.db");
    store.renew(NODE, HOUR, "").await.unwrap();
    fs::remove_file(beside(&path, &format!("-node-{:016x}", NODE.0))).unwrap();
    let other = SqliteStore::open(&path).unwrap();
    other.renew(OTHER_NODE, HOUR, "").await.unwrap();
    assert_eq!(send(&other, OTHER_NODE, claim("s", OTHER_LEASE)).await.unwrap().unwrap().lease, None);
    store.renew(NODE, HOUR, "").await.unwrap();
    drop(store);
    assert_eq!(send(&other, OTHER_NODE, claim("s", OTHER_LEASE)).await.unwrap().unwrap().lease, Some(OTHER_LEASE));
}
