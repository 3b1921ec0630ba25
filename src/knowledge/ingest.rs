//! Keeping the index in step with files.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;
use tokio::task::spawn_blocking;

use super::collection::{Collection, RecordBatch, content_hash};
use super::error::Result;
use super::scan::{FILE, FileScan, Skipped};
use super::{Chunk, Knowledge, KnowledgeError, read};
use crate::BoxError;
use crate::util::fs::bounded::read_at_most;

/// What an ingest did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Ingested {
    /// Documents that were new or had changed.
    pub indexed: usize,
    /// The chunks that those were cut into.
    pub chunks: usize,
    /// Documents that had not changed.
    pub unchanged: usize,
    /// Documents whose files are gone, or are now ignored.
    pub removed: usize,
    /// Documents that were embedded anew, because the embedder changed.
    pub reembedded: usize,
    /// Files that were left out, other than hidden and ignored ones.
    pub skipped: Vec<Skipped>,
}

/// How far an ingest has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The file that is next.
    pub source: &'a str,
    /// How many files came before it.
    pub done: usize,
    /// How many there are.
    pub total: usize,
}

impl Knowledge {
    /// Indexes files and folders, and follows the edits and deletions in them since the last time.
    ///
    /// Hidden, ignored and secret files are left out, and links inside a folder are not followed. A file that cannot
    /// be read is named in the result, and keeps its last readable version. Each document is stored whole or not at
    /// all, so after a crash or a dropped future, the next ingest carries on.
    pub async fn ingest(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Result<Ingested> {
        self.ingest_with(paths, |_| {}).await
    }

    /// Like [`ingest`](Self::ingest), calling `progress` before each file.
    pub async fn ingest_with(
        &self,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<Ingested> {
        let (paths, root): (Vec<_>, _) = (paths.into_iter().map(Into::into).collect(), self.root.clone());
        let excluded = self.excluded.clone();
        let scan =
            spawn_blocking(move || FileScan::of(paths, root, &excluded)).await.map_err(KnowledgeError::index)??;
        let own = self.own_documents();
        let mut update = DocumentUpdate::begin(&own).await?;
        let gone = scan.gone(&update.notes)?;
        update.report.removed = gone.len();
        update.report.skipped = scan.skipped;
        own.write(Vec::new(), gone).await?;

        let total = scan.files.len();
        for (done, (source, path)) in scan.files.into_iter().enumerate() {
            progress(Progress { source: &source, done, total });
            let (known, limit) = (update.notes.get(&source).cloned(), self.max_file_bytes);
            let loaded = spawn_blocking(move || load(&path, known.as_deref(), limit)).await;
            match loaded.unwrap_or_else(|_| Err("its reader crashed, so it may be damaged".into())) {
                Ok(Some((note, chunks))) => update.put(source, note, chunks).await?,
                Ok(None) => update.report.unchanged += 1,
                Err(reason) => update.report.skipped.push(Skipped { source, reason: reason.to_string() }),
            }
        }
        update.finish().await
    }

    /// Indexes pairs of a name and its text or Markdown, each in place of any document of that name.
    pub async fn add(
        &self,
        documents: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Ingested> {
        let own = self.own_documents();
        let mut update = DocumentUpdate::begin(&own).await?;
        for (source, text) in documents {
            let (source, text): (String, String) = (source.into(), text.into());
            let note = content_hash(text.as_bytes()) + read::revision(Path::new("added.md"), text.as_bytes());
            if update.notes.get(&source) == Some(&note) {
                update.report.unchanged += 1;
            } else {
                let chunks = spawn_blocking(move || read::markdown(&text)).await.map_err(KnowledgeError::index)?;
                update.put(source, note, chunks).await?;
            }
        }
        update.finish().await
    }

    /// Removes the document with this path or name, if there is one.
    pub async fn remove(&self, source: &str) -> Result<()> {
        self.own_documents().write(Vec::new(), vec![source.to_owned()]).await
    }

    /// The paths and names of all documents, sorted.
    pub async fn sources(&self) -> Result<Vec<String>> {
        Ok(self.own_documents().list().await?.into_iter().map(|listing| listing.source).sorted().collect())
    }
}

/// Documents on their way into the index, a batch at a time.
struct DocumentUpdate<'a> {
    documents: &'a Collection,
    notes: HashMap<String, String>,
    batch: RecordBatch<'a>,
    report: Ingested,
}

impl<'a> DocumentUpdate<'a> {
    async fn begin(documents: &'a Collection) -> Result<Self> {
        let notes = documents.list().await?.into_iter().map(|listing| (listing.source, listing.note)).collect();
        Ok(Self { documents, notes, batch: RecordBatch::new(documents), report: Ingested::default() })
    }

    async fn put(&mut self, source: String, note: String, chunks: Vec<Chunk>) -> Result<()> {
        self.report.indexed += 1;
        self.report.chunks += chunks.len();
        self.notes.insert(source.clone(), note.clone());
        self.batch.put(source, note, chunks).await
    }

    async fn finish(mut self) -> Result<Ingested> {
        self.batch.flush().await?;
        if self.documents.embedder.is_some() {
            self.report.reembedded = self.documents.embed_stale(&self.documents.list().await?).await?;
        }
        Ok(self.report)
    }
}

/// A file's note and chunks, unless its note is the `known` one.
fn load(path: &Path, known: Option<&str>, limit: u64) -> Result<Option<(String, Vec<Chunk>)>, BoxError> {
    let too_large = || format!("it is larger than the limit of {limit} bytes; split it");
    let bytes = read_at_most(File::open(path)?, limit)?.ok_or_else(too_large)?;
    let note = format!("{FILE}{}{}", content_hash(&bytes), read::revision(path, &bytes));
    Ok(if known == Some(&note) { None } else { Some((note, read::read(path, &bytes)?)) })
}
