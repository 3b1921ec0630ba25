//! Keeping the index in step with files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tokio::task::spawn_blocking;

use super::collection::{Collection, fingerprint};
use super::read::read;
use super::{Chunk, Knowledge, KnowledgeError, Record, split};
use crate::BoxError;
use crate::secret_file::is_secret;

/// Starts the note of a record that came from a file. Only those are removed when no file is found for them.
const FILE: &str = "file ";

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

/// A file or folder that was not read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its path.
    pub source: String,
    /// Why.
    pub reason: String,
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
    pub async fn ingest(
        &self,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Result<Ingested, KnowledgeError> {
        self.ingest_with(paths, |_| {}).await
    }

    /// Like [`ingest`](Self::ingest), calling `progress` before each file.
    pub async fn ingest_with(
        &self,
        paths: impl IntoIterator<Item = impl Into<PathBuf>>,
        mut progress: impl FnMut(Progress<'_>),
    ) -> Result<Ingested, KnowledgeError> {
        let (paths, root): (Vec<_>, _) = (paths.into_iter().map(Into::into).collect(), self.root.clone());
        let survey = spawn_blocking(move || Survey::of(paths, root)).await.map_err(KnowledgeError::index)??;
        let mut update = Update::begin(&self.documents).await?;
        let gone = survey.gone(&update.notes)?;
        update.report.removed = gone.len();
        update.report.skipped = survey.skipped;
        self.documents.write(Vec::new(), gone).await?;

        let total = survey.files.len();
        for (done, (source, path)) in survey.files.into_iter().enumerate() {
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
    ) -> Result<Ingested, KnowledgeError> {
        let mut update = Update::begin(&self.documents).await?;
        for (source, text) in documents {
            let (source, text): (String, String) = (source.into(), text.into());
            let note = fingerprint(text.as_bytes());
            if update.notes.get(&source) == Some(&note) {
                update.report.unchanged += 1;
            } else {
                let chunks =
                    spawn_blocking(move || split::markdown(&text, true)).await.map_err(KnowledgeError::index)?;
                update.put(source, note, chunks).await?;
            }
        }
        update.finish().await
    }

    /// Removes the document with this path or name, if there is one.
    pub async fn remove(&self, source: &str) -> Result<(), KnowledgeError> {
        self.documents.write(Vec::new(), vec![source.to_owned()]).await
    }

    /// The paths and names of all documents, sorted.
    pub async fn sources(&self) -> Result<Vec<String>, KnowledgeError> {
        let mut sources: Vec<_> = self.documents.list().await?.into_iter().map(|listing| listing.source).collect();
        sources.sort_unstable();
        Ok(sources)
    }
}

/// Documents on their way into the index, a batch at a time.
struct Update<'a> {
    documents: &'a Collection,
    notes: HashMap<String, String>,
    batch: BTreeMap<String, Record>,
    waiting: usize,
    report: Ingested,
}

impl<'a> Update<'a> {
    async fn begin(documents: &'a Collection) -> Result<Self, KnowledgeError> {
        let notes = documents.list().await?.into_iter().map(|listing| (listing.source, listing.note)).collect();
        Ok(Self { documents, notes, batch: BTreeMap::new(), waiting: 0, report: Ingested::default() })
    }

    async fn put(&mut self, source: String, note: String, chunks: Vec<Chunk>) -> Result<(), KnowledgeError> {
        self.report.indexed += 1;
        self.report.chunks += chunks.len();
        self.waiting += chunks.len();
        self.notes.insert(source.clone(), note.clone());
        self.batch.insert(source.clone(), self.documents.record(source, note, chunks));
        if self.documents.is_batch(self.waiting) { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<(), KnowledgeError> {
        self.waiting = 0;
        self.documents.write(std::mem::take(&mut self.batch).into_values().collect(), Vec::new()).await
    }

    async fn finish(mut self) -> Result<Ingested, KnowledgeError> {
        self.flush().await?;
        if self.documents.embedder.is_some() {
            self.report.reembedded = self.documents.embed_stale(&self.documents.list().await?).await?;
        }
        Ok(self.report)
    }
}

/// A file's note and chunks, unless its note is the `known` one.
fn load(path: &Path, known: Option<&str>, limit: u64) -> Result<Option<(String, Vec<Chunk>)>, BoxError> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(format!("it is larger than the limit of {limit} bytes; split it").into());
    }
    let note = format!("{FILE}{}", fingerprint(&bytes));
    Ok(if known == Some(&note) { None } else { Some((note, read(path, &bytes)?)) })
}

/// What is on disk under the paths of one ingest.
#[derive(Default)]
struct Survey {
    root: Option<PathBuf>,
    files: BTreeMap<String, PathBuf>,
    skipped: Vec<Skipped>,
    /// The absolute paths that were asked for.
    covered: HashSet<PathBuf>,
    /// Those that do not exist, each with how it was given.
    missing: Vec<(PathBuf, PathBuf)>,
    /// Folders that could not be listed, so nothing in them is known to be gone.
    closed: HashSet<PathBuf>,
}

impl Survey {
    fn of(paths: Vec<PathBuf>, root: Option<PathBuf>) -> Result<Self, KnowledgeError> {
        let resolved =
            |path: &PathBuf| resolve(path).map_err(|cause| KnowledgeError::Path { path: path.clone(), cause });
        let mut survey = Self { root: root.as_ref().map(resolved).transpose()?, ..Self::default() };
        for given in paths {
            let path = resolved(&given)?;
            if path.exists() {
                survey.walk(&path);
            } else {
                survey.missing.push((path.clone(), given));
            }
            survey.covered.insert(path);
        }
        survey.skipped.sort_by(|a, b| a.source.cmp(&b.source));
        Ok(survey)
    }

    fn walk(&mut self, start: &Path) {
        for entry in ignore::WalkBuilder::new(start).require_git(false).build() {
            match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {}
                Ok(entry) if is_secret_file(entry.path()) => self.skip(entry.path(), "it looks like a secret"),
                Ok(entry) if is_database(entry.path()) => self.skip(entry.path(), "it is a database"),
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    self.files.insert(self.name(entry.path()), entry.into_path());
                }
                Ok(entry) => self.skip(entry.path(), "it is a link or a special file"),
                Err(error) => {
                    let folder = if let ignore::Error::WithPath { path, .. } = &error { path } else { start };
                    self.skip(folder, &error.io_error().map_or_else(|| error.to_string(), io::Error::to_string));
                    self.closed.insert(folder.to_owned());
                }
            }
        }
    }

    fn skip(&mut self, path: &Path, reason: &str) {
        self.skipped.push(Skipped { source: self.name(path), reason: reason.to_owned() });
    }

    fn name(&self, path: &Path) -> String {
        self.root.as_ref().and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// The indexed files that are no longer there. A missing path under which nothing was indexed is a mistake.
    fn gone(&self, notes: &HashMap<String, String>) -> Result<Vec<String>, KnowledgeError> {
        let path_of = |source: &str| self.root.as_deref().unwrap_or(Path::new("")).join(source);
        let within = |source, folders: &HashSet<PathBuf>| path_of(source).ancestors().any(|up| folders.contains(up));
        let gone: Vec<_> = notes
            .iter()
            .filter(|(source, note)| note.starts_with(FILE) && !self.files.contains_key(*source))
            .filter(|(source, _)| within(source, &self.covered) && !within(source, &self.closed))
            .map(|(source, _)| source.clone())
            .collect();
        match self.missing.iter().find(|(path, _)| !gone.iter().any(|source| path_of(source).starts_with(path))) {
            Some((_, given)) => {
                Err(KnowledgeError::Path { path: given.clone(), cause: io::ErrorKind::NotFound.into() })
            }
            None => Ok(gone),
        }
    }
}

/// The one spelling of a path, which need not exist any more.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(if path.as_os_str().is_empty() { Path::new(".") } else { path })?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == io::ErrorKind::NotFound => {
            Ok(resolve(parent)?.join(name))
        }
        (result, ..) => result,
    }
}

fn is_secret_file(path: &Path) -> bool {
    is_secret(&path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/").to_ascii_lowercase(), false)
}

/// These are not even opened: closing a SQLite file drops every lock that this process holds on it.
fn is_database(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    matches!(extension.split('-').next(), Some("db" | "sqlite" | "sqlite3")) || path.to_string_lossy().ends_with("-shm")
}
