//! What every index must do. Each check runs on SQLite, and on PostgreSQL when asked.

use super::*;
use crate::knowledge::tests::Topics;
use crate::knowledge::{Knowledge, KnowledgeError};

fn record(source: &str, embedder: Option<&str>, chunks: &[(&str, &[f32])]) -> Record {
    let chunks = chunks.iter().map(|(text, vector)| Chunk { vector: vector.to_vec(), ..Chunk::new(*text) }).collect();
    Record { listing: Listing { source: source.into(), note: "n".into(), embedder: embedder.map(Into::into) }, chunks }
}

fn plain(source: &str, text: &str) -> Record {
    record(source, None, &[(text, &[])])
}

async fn sources(index: &impl Index, collection: &str, query: &str) -> Vec<String> {
    index.keywords(collection, query, 10).await.unwrap().into_iter().map(|found| found.source).collect()
}

async fn scores_are_bm25(index: impl Index, name: &str) {
    index.write(name, vec![plain("a", "cat"), plain("gone", "cat cat")], vec![]).await.unwrap();
    let records = vec![plain("a", "cat cat cat cat dog"), plain("b", "cat bird"), plain("c", "fish fish")];
    index.write(name, records, vec!["gone".into()]).await.unwrap();
    index.write(&format!("{name}2"), vec![plain("other", "cat")], vec![]).await.unwrap();
    let found = index.keywords(name, "cats", 10).await.unwrap();
    // ln(1 + 1.5 / 2.5) × 4 × 2.2 / (4 + 1.2 × (0.25 + 0.75 × 5 / 3)), and likewise for one use in two words.
    let rounded: Vec<_> = found.iter().map(|found| (&*found.source, (found.score * 1000.0).round())).collect();
    assert_eq!(rounded, [("a", 713.0), ("b", 544.0)]);
}

async fn the_best_of_many_matches_is_found(index: impl Index, name: &str) {
    let mut records: Vec<_> = (0..1000).map(|n| plain(&n.to_string(), "flow over wings")).collect();
    records.push(plain("best", "flow upon flow"));
    index.write(name, records, vec![]).await.unwrap();
    assert_eq!(sources(&index, name, "flow").await[0], "best");
    index.write(name, vec![], (0..1000).map(|n| n.to_string()).collect()).await.unwrap();
    assert_eq!(sources(&index, name, "flow wings").await, ["best"]);
}

async fn records_are_replaced_and_removed(index: impl Index, name: &str) {
    let first = record("a", None, &[("apple", &[]), ("apricot", &[])]);
    index.write(name, vec![first.clone(), plain("b", "banana"), record("e", None, &[])], vec![]).await.unwrap();
    assert_eq!(index.chunks(name, "a").await.unwrap(), first.chunks);
    assert_eq!(index.chunks(name, "e").await.unwrap(), []);
    index.write(name, vec![plain("a", "avocado")], vec!["b".into(), "e".into(), "never".into()]).await.unwrap();
    assert_eq!(sources(&index, name, "apple apricot banana").await, [""; 0]);
    assert_eq!(sources(&index, name, "avocado").await, ["a"]);
    assert_eq!(index.list(name).await.unwrap(), [first.listing]);
    index.write(name, vec![], vec!["a".into()]).await.unwrap();
    assert_eq!(index.list(name).await.unwrap(), []);
}

async fn a_query_is_never_syntax(index: impl Index, name: &str) {
    index.write(name, vec![plain("a", "office in Taipei, 天气 नमस्ते")], vec![]).await.unwrap();
    for query in ["who: \"TAIPEI\" (office", "NOT taipei* ^ -", "taipei'); -- \\ & !\0", "天气", "नमस्ते"]
    {
        assert_eq!(sources(&index, name, query).await, ["a"], "{query}");
    }
    assert_eq!(sources(&index, name, " \"*' ").await, [""; 0]);
}

async fn vectors_of_different_models_never_meet(index: impl Index, name: &str) {
    let records =
        vec![record("a", Some("m"), &[("east", &[1.0, 0.0]), ("north", &[0.0, 1.0]), ("west", &[-1.0, 0.0])])];
    index.write(name, records, vec![]).await.unwrap();
    let found = index.nearest(name, "m", vec![0.6, 0.8], 2).await.unwrap();
    let rounded: Vec<_> = found.iter().map(|found| (&*found.text, (found.score * 100.0).round())).collect();
    assert_eq!(rounded, [("north", 80.0), ("east", 60.0)]);
    assert_eq!(index.keywords(name, "north", 1).await.unwrap()[0].id, found[0].id);

    let longer = index.nearest(name, "m", vec![0.6, 0.8, 0.0], 2).await;
    assert!(matches!(longer, Err(KnowledgeError::Dimensions { before: 2, now: 3 })), "{longer:?}");
    for other in ["l", "n"] {
        let changed = index.nearest(name, other, vec![0.6, 0.8], 2).await;
        assert!(matches!(changed, Err(KnowledgeError::EmbedderChanged { before: Some(m), .. }) if m == "m"));
    }
    index.write(name, vec![plain("b", "south")], vec![]).await.unwrap();
    let partial = index.nearest(name, "m", vec![0.6, 0.8], 2).await;
    assert!(matches!(partial, Err(KnowledgeError::EmbedderChanged { before: None, .. })));
}

async fn writers_at_once_leave_one_version(index: impl Index, name: &str) {
    let write = |n| index.write(name, vec![plain("same", "shared"), plain(&format!("own{n}"), "own")], vec![]);
    futures::future::try_join_all((0..8).map(write)).await.unwrap();
    assert_eq!(sources(&index, name, "shared").await, ["same"]);
    assert_eq!(sources(&index, name, "own").await.len(), 8);
}

async fn of_writers_that_saw_the_same_listing_one_wins(index: impl Index, name: &str) {
    for round in 0..2 {
        let listed = index.list(name).await.unwrap();
        let write = |n| index.write_if_unchanged(name, vec![plain(&format!("{round}.{n}"), "own")], listed.clone());
        let written = futures::future::try_join_all((0..8).map(write)).await.unwrap();
        assert_eq!(written.into_iter().filter(|&won| won).count(), 1);
        assert_eq!(sources(&index, name, "own").await.len(), round + 1);
    }
}

async fn a_copy_has_every_users_memories_and_overwrites_nothing(index: impl Index, name: &str) {
    let (source, target) = (Knowledge::new(index).embedder(Topics::new("one")), Knowledge::in_memory());
    let (documents, copies) = (source.clone().collection(name), target.clone().collection(name));
    documents.add([("a", "A cat."), ("b", "An old refund.")]).await.unwrap();
    source.memory().remember(Some(name), "Is vegetarian", 0.9).await.unwrap();
    copies.add([("b", "A new refund.")]).await.unwrap();

    assert!(source.copy_to(&target).await.unwrap() >= 2);
    assert_eq!(copies.search("cat", 1).await.unwrap()[0].source, "a");
    assert_eq!(copies.search("refund", 1).await.unwrap()[0].text, "A new refund.");
    assert_eq!(target.memory().list(Some(name)).await.unwrap(), source.memory().list(Some(name)).await.unwrap());
    let embedded = copies.embedder(Topics::new("one"));
    assert_eq!(embedded.ingest([""; 0]).await.unwrap().reembedded, 2);
    assert_eq!(embedded.search("kitten", 1).await.unwrap()[0].source, "a");
}

macro_rules! on_every_index {
    ($($check:ident),*) => {$(
        mod $check {
            #[tokio::test]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                super::$check(super::SqliteIndex::new(Some(folder.path().join("index.db"))), "test").await;
            }

            #[cfg(feature = "postgres")]
            #[tokio::test]
            #[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
            async fn postgres() {
                let scratch = crate::store::backend::postgres::tests::Scratch::new().await;
                let store = crate::store::PostgresStore::connect(&scratch.url).await.unwrap();
                let index = || super::PostgresIndex::new(store.pool().clone());
                let plain = async { super::$check(index().without_pgvector().await, "plain").await };
                tokio::join!(super::$check(index(), "test"), plain);
                scratch.remove().await;
            }
        }
    )*};
}

on_every_index!(
    scores_are_bm25,
    the_best_of_many_matches_is_found,
    records_are_replaced_and_removed,
    a_query_is_never_syntax,
    vectors_of_different_models_never_meet,
    writers_at_once_leave_one_version,
    of_writers_that_saw_the_same_listing_one_wins,
    a_copy_has_every_users_memories_and_overwrites_nothing
);
