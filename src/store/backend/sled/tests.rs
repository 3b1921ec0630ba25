use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::{TempDir, tempdir};

use super::database::KeyEdits;
use super::*;
use crate::journal::FORMAT_VERSION;
use crate::store::conformance::sample::*;
use crate::store::{Commit, conformance};

/// A closed store whose session `s` has three commits of two entries, each under a key of its own.
async fn written() -> TempDir {
    let folder = tempdir().unwrap();
    for after in [0, 2, 4] {
        let store = SledStore::open(&folder).unwrap();
        store.renew(NODE, HOUR, "").await.unwrap();
        let begun = (after == 0).then(|| begin("s").into());
        send_all(&store, begun.into_iter().chain([commit("s", after, 2).into()]).collect::<Vec<_>>()).await.unwrap();
    }
    folder
}

fn tamper(folder: &TempDir, edit: impl FnOnce(&SledDatabase, &mut KeyEdits)) {
    let mut database = SledDatabase::open(folder.path()).unwrap();
    let mut edits = KeyEdits::default();
    edit(&database, &mut edits);
    database.apply(edits);
    database.sync().unwrap();
}

#[tokio::test]
async fn conforms() {
    let folder = tempdir().unwrap();
    let empty = async || SledStore::open(folder.path().join(SessionId::random().as_str()));
    conformance::check(empty).await.unwrap();
    conformance::check_copying(empty).await.unwrap();
}

#[tokio::test]
async fn the_leases_of_an_earlier_process_are_dead() {
    let folder = written().await;
    let store = SledStore::open(&folder).unwrap();
    let receipt = send(&store, OTHER_NODE, claim("s", OTHER_LEASE)).await.unwrap().unwrap();
    assert_eq!((receipt.lease, receipt.position), (Some(OTHER_LEASE), 6));
}

#[test]
fn a_second_opener_is_told_why_it_cannot_have_the_store() {
    let folder = tempdir().unwrap();
    let _first = SledStore::open(&folder).unwrap();
    assert!(SledStore::open(&folder).unwrap_err().to_string().contains("one process at a time"));
}

#[tokio::test]
async fn large_entries_stay_out_of_the_files_that_sled_does_not_sync() {
    let folder = written().await;
    let store = SledStore::open(&folder).unwrap();
    for after in 6..12 {
        let large = Commit { entries: vec![entry(after + 1, &"x".repeat(300_000))], ..commit("s", after, 1) };
        send_all(&store, [large.into()]).await.unwrap();
    }
    drop(store);
    assert_eq!(std::fs::read_dir(folder.path().join("blobs")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_missing_or_changed_commit_is_reported() {
    for changed in [false, true] {
        let folder = written().await;
        tamper(&folder, |database, edits| {
            let (key, value) = database.values(b"j".into(), b"k".into()).nth(1).unwrap().unwrap();
            if changed { edits.put(&key, &value[1..]) } else { database.clear(key, edits).unwrap() }
        });
        let store = SledStore::open(&folder).unwrap();
        let outcome = journal(&store, "s").await;
        assert!(matches!(&outcome, Err(StoreError::Damaged(why)) if why.contains("session \"s\"")), "{outcome:?}");
        assert_eq!(store.read(&"s".into(), 4, 9).await, Ok(entries(5..=6)));
    }
}

#[tokio::test]
async fn a_damaged_tree_spares_the_others_and_can_be_deleted() {
    for kind in [keys::HEADER, keys::INBOX, packing::JOURNAL] {
        let folder = written().await;
        tamper(&folder, |database, edits| {
            let (key, value) = database.values(vec![kind], vec![kind + 1]).next().unwrap().unwrap();
            edits.put(&key, &value[1..]);
        });
        let store = SledStore::open(&folder).unwrap();
        store.renew(NODE, HOUR, "").await.unwrap();
        assert_spares_its_batch(&store).await;
        assert_eq!(store.list(&Query::default()).await.unwrap().len(), 1);
        send_all(&store, [Write::Delete { session: "s".into() }]).await.unwrap();
        assert_eq!(store.list(&Query::default()).await, Ok(vec![]));
    }
}

#[tokio::test]
async fn commits_of_any_size_read_back_from_any_position_once_they_are_joined() {
    let folder = tempdir().unwrap();
    let store = SledStore::open(&folder).unwrap();
    store.renew(NODE, HOUR, "").await.unwrap();
    let sizes = [10, 10, 9_000, 10, 10, 10].into_iter().chain(3_850..4_100).chain([700; 20]);
    let written: Vec<_> = sizes.zip(1..).map(|(size, position)| entry(position, &"x".repeat(size))).collect();
    for session in ["s", "s2"] {
        let commits =
            written.iter().map(|one| Commit { entries: vec![one.clone()], ..commit(session, one.position - 1, 1) });
        send_all(&store, [begin(session).into()].into_iter().chain(commits.map(Into::into)).collect::<Vec<_>>())
            .await
            .unwrap();
    }
    drop(store);
    tamper(&folder, |database, _| assert!(database.values(b"j".into(), b"k".into()).count() < 2 * written.len() - 30));
    let store = SledStore::open(&folder).unwrap();
    for (session, after) in ["s", "s2"].into_iter().flat_map(|session| (0..written.len()).map(move |n| (session, n))) {
        assert!(store.read(&session.into(), after as u64, 3).await.unwrap().iter().eq(written[after..].iter().take(3)));
    }
}

/// The folder as a crash would leave it now.
fn crashed(folder: &TempDir) -> TempDir {
    let copy = tempdir().unwrap();
    for file in ["conf", "db", "redo", "syncs"] {
        std::fs::copy(folder.path().join(file), copy.path().join(file)).unwrap();
    }
    copy
}

#[tokio::test]
async fn a_torn_group_is_dropped_unless_it_was_acknowledged() {
    let folder = written().await;
    let store = SledStore::open(&folder).unwrap();
    send_all(&store, [commit("s", 6, 1).into()]).await.unwrap();
    let (count, whole) = ["syncs", "redo"].map(|file| std::fs::read(folder.path().join(file)).unwrap()).into();
    send_all(&store, [commit("s", 7, 1).into()]).await.unwrap();
    let redo = std::fs::read(folder.path().join("redo")).unwrap();
    let reopened = async |length: usize, count: Option<&[u8]>| {
        let copy = crashed(&folder);
        std::fs::write(copy.path().join("redo"), &redo[..length]).unwrap();
        count.inspect(|count| std::fs::write(copy.path().join("syncs"), count).unwrap());
        journal(&SledStore::open(&copy)?, "s").await.map(|entries| entries.len())
    };
    assert_eq!(reopened(redo.len(), None).await, Ok(8));
    for length in [whole.len(), whole.len() + 9, whole.len() + 40, redo.len() - 1] {
        assert_eq!(reopened(length, Some(&count)).await, Ok(7));
        assert!(matches!(reopened(length, None).await, Err(StoreError::Damaged(_))));
    }
}

#[test]
fn it_reads_as_an_ordered_map_across_checkpoints_and_crashes() {
    let mut random = StdRng::seed_from_u64(7);
    let (mut folder, mut model) = (tempdir().unwrap(), BTreeMap::new());
    for _ in 0..4 {
        let mut database = SledDatabase::open(folder.path()).unwrap();
        for _ in 0..120 {
            let (key, mut edits) = (vec![b'k', random.random_range(0..40)], KeyEdits::default());
            database.clear(key.clone(), &mut edits).unwrap();
            model.remove(&key);
            if random.random_bool(0.7) {
                let value = vec![random.random::<u8>(); random.random_range(1..40_000)];
                edits.put(&key, &value);
                model.insert(key, value);
            }
            database.apply(edits);
            database.sync().unwrap();

            let (start, end) = (vec![b'k', random.random_range(0..20)], vec![b'k', random.random_range(20..41)]);
            let found: BTreeMap<_, _> = database.values(start.clone(), end.clone()).map(Result::unwrap).collect();
            assert!(found.iter().eq(model.range(start.clone()..end.clone())));
            let forwards: Vec<_> = database.keys(start.clone(), end.clone()).map(Result::unwrap).collect();
            assert!(database.keys(start, end).rev().map(Result::unwrap).eq(forwards.into_iter().rev()));
        }
        let copy = crashed(&folder);
        drop(database);
        folder = copy;
    }
}

#[test]
fn a_newer_format_and_another_programs_database_are_refused() {
    let refusal = |key: &str| {
        let folder = tempdir().unwrap();
        let db = sled::open(&folder).unwrap();
        db.insert(key, &u64::from(FORMAT_VERSION + 1).to_be_bytes()).and_then(|_| db.flush()).unwrap();
        drop(db);
        SledStore::open(&folder).unwrap_err()
    };
    assert_eq!(refusal("#format"), StoreError::TooNew { found: FORMAT_VERSION + 1, supported: FORMAT_VERSION });
    assert!(refusal("orders").to_string().contains("another program's database"));
}

#[cfg(unix)]
mod with_processes {
    use super::*;
    use crate::store::tests::process;

    #[tokio::test]
    async fn killing_the_writer_loses_nothing_acknowledged() {
        process::assert_survives_kills("sled").await;
    }

    #[tokio::test]
    async fn running_out_of_space_loses_nothing_acknowledged() {
        process::assert_survives_running_out_of_space("sled").await;
    }

    #[tokio::test]
    async fn a_damaged_file_is_reported() {
        process::assert_notices_damage("sled", "store/db").await;
    }

    #[tokio::test]
    async fn damage_far_behind_the_end_of_the_log_loses_nothing_silently() {
        const SEGMENT: usize = 512 << 10;
        let folder = tempdir().unwrap();
        let store = SledStore::open(&folder).unwrap();
        let mut acknowledged = 0;
        while folder.path().join("db").metadata().unwrap().len() < 5 * SEGMENT as u64 {
            acknowledged = process::advance(&store).await.unwrap();
        }
        drop(store);
        for hole in [0..SEGMENT, SEGMENT..SEGMENT + 4096, 2 * SEGMENT..3 * SEGMENT, SEGMENT + 90_000..SEGMENT + 99_000]
        {
            let harmed = tempdir().unwrap();
            for file in ["conf", "syncs"] {
                std::fs::copy(folder.path().join(file), harmed.path().join(file)).unwrap();
            }
            let mut log = std::fs::read(folder.path().join("db")).unwrap();
            log[hole.clone()].fill(0);
            std::fs::write(harmed.path().join("db"), log).unwrap();
            for session in ["a", "b", "c"] {
                let outcome =
                    async { journal(&SledStore::open(&harmed)?, session).await.map(|all| all.len() as u64) }.await;
                assert!(
                    outcome == Ok(acknowledged) || matches!(outcome, Err(StoreError::Damaged(_))),
                    "{hole:?}: {outcome:?}"
                );
            }
        }
    }

    #[tokio::test]
    async fn its_files_are_private() {
        let folder = tempdir().unwrap();
        let state = folder.path().join("state");
        for _ in 0..2 {
            process::advance(&SledStore::open(&state).unwrap()).await.unwrap();
            process::assert_private(&state);
        }
    }
}
