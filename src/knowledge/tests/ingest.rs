use super::*;

#[tokio::test]
async fn ingesting_again_follows_edits_and_deletions_in_that_folder_only() {
    let library = Library::new();
    for name in ["docs/a.md", "docs/b.md", "docs/c.md", "docs2/d.md"] {
        library.write(name, "Refunds take a fortnight.");
    }
    assert_eq!(library.ingest("").await.unwrap().indexed, 4);
    library.knowledge.add([("docs/typed", "Not from a file.")]).await.unwrap();
    library.write("docs/a.md", "Refunds take a month.");
    std::fs::remove_file(library.folder.path().join("docs/b.md")).unwrap();

    let report = library.ingest("./docs2/../docs/").await.unwrap();
    assert_eq!(report, Ingested { indexed: 1, chunks: 1, unchanged: 1, removed: 1, ..Ingested::default() });
    assert_eq!(sources(&library.knowledge, "fortnight").await, ["docs/c.md", "docs2/d.md"]);
    assert_eq!(sources(&library.knowledge, "month").await, ["docs/a.md"]);

    std::fs::remove_dir_all(library.folder.path().join("docs")).unwrap();
    assert_eq!(library.ingest("docs").await.unwrap().removed, 2);
    assert_eq!(library.knowledge.sources().await.unwrap(), ["docs/typed", "docs2/d.md"]);
    assert!(matches!(library.ingest("dcos").await, Err(KnowledgeError::Path { .. })));
}

#[cfg(unix)]
#[tokio::test]
async fn secret_ignored_and_linked_files_stay_out_even_when_named() {
    let library = Library::new();
    for name in [".env", "prod.ENV", "keys/id_rsa", "build/out.txt", "app.environment.ts", "store.db-wal"] {
        library.write(name, "token");
    }
    library.write(".gitignore", "build/\n");
    std::os::unix::fs::symlink(".env", library.folder.path().join("link.txt")).unwrap();
    let skipped: Vec<_> = library.ingest("").await.unwrap().skipped.into_iter().map(|file| file.source).collect();
    assert_eq!(skipped, ["keys/id_rsa", "link.txt", "prod.ENV", "store.db-wal"]);
    for named in [".env", "link.txt"] {
        assert_eq!(library.ingest(named).await.unwrap().skipped[0].reason, "it looks like a secret");
    }
    assert_eq!(library.knowledge.sources().await.unwrap(), ["app.environment.ts"]);
}

#[tokio::test]
async fn ignore_files_count_from_the_root_down_and_dependencies_stay_out() {
    let library = Library::new();
    library.write(".gitignore", "*\n");
    library.write("project/.gitignore", "drafts/\n*.md\n");
    library.write("project/.ignore", "/docs/private.txt\n");
    library.write("project/.git/info/exclude", "mine.txt\n");
    library.write("project/docs/.gitignore", "!a.md\n");
    for name in ["a.md", "b.md", "drafts/c.txt", "node_modules/d.txt", "private.txt", "mine.txt"] {
        library.write(&format!("project/docs/{name}"), "Text.");
    }
    let project = library.folder.path().join("project");
    let knowledge = Knowledge::in_memory().root(&project);
    knowledge.ingest([project.join("docs")]).await.unwrap();
    assert_eq!(knowledge.sources().await.unwrap(), ["docs/a.md"]);
}

#[tokio::test]
async fn an_interrupted_ingest_carries_on_where_it_stopped() {
    let library = Library::new();
    (0..5).for_each(|n| library.write(&format!("{n}.jsonl"), "\"a cat\"\n".repeat(100)));
    let failing = library.knowledge.clone().embedder(Topics::failing_after("one", 300));
    assert!(failing.ingest([library.folder.path()]).await.unwrap_err().to_string().contains("out of credit"));

    let (embedder, mut seen) = (Topics::new("one"), Vec::new());
    let knowledge = library.knowledge.clone().embedder(embedder.clone());
    let report = knowledge.ingest_with([library.folder.path()], |at| seen.push((at.done, at.total))).await.unwrap();
    assert_eq!((report.unchanged, report.indexed, embedder.documents()), (2, 3, 300));
    assert_eq!(seen, [(0, 5), (1, 5), (2, 5), (3, 5), (4, 5)]);
    assert_eq!(knowledge.search("kitten", 1000).await.unwrap().len(), 500);
}

#[tokio::test]
async fn a_changed_embedder_is_refused_until_the_next_ingest() {
    let library = Library::new();
    library.write("a.txt", "A cat.");
    library.knowledge.clone().embedder(Topics::new("one")).add([("typed", "A refund.")]).await.unwrap();
    let changed = library.knowledge.clone().embedder(Topics::new("two"));
    let error = changed.search("money", 5).await.unwrap_err().to_string();
    assert_eq!(error, "the index was built with one, but searches now use two; ingest again to embed it anew");

    let path = library.folder.path().to_owned();
    let ingesting = changed.clone();
    assert_eq!(tokio::spawn(async move { ingesting.ingest([path]).await }).await.unwrap().unwrap().reembedded, 1);
    assert_eq!(sources(&changed, "money").await, ["typed"]);
}

#[cfg(unix)]
#[tokio::test]
async fn the_index_is_private_and_several_can_open_it_at_once() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/index.db");
    let handles: Vec<_> = (0..4).map(|_| Knowledge::open(&path)).collect();
    let add = handles.iter().enumerate().map(|(n, knowledge)| knowledge.add([(n.to_string(), "shared")]));
    futures::future::try_join_all(add).await.unwrap();
    assert_eq!(sources(&handles[0], "shared").await.len(), 4);
    for file in std::fs::read_dir(folder.path().join("new")).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
