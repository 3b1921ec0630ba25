//! Finding the files to ingest, and those that are gone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use ignore::DirEntry;
use serde::Serialize;

use super::KnowledgeError;
use super::error::Result;
use crate::util::fs::project_files;
use crate::util::fs::secret_file::is_secret;

/// Starts the note of a record that came from a file. Only those are removed when no file is found for them.
pub(super) const FILE: &str = "file ";

/// A file or folder that was not read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its path.
    pub source: String,
    /// Why.
    pub reason: String,
}

/// What is on disk under the paths of one ingest.
#[derive(Default)]
pub(super) struct FileScan {
    root: Option<PathBuf>,
    pub(super) files: BTreeMap<String, PathBuf>,
    pub(super) skipped: Vec<Skipped>,
    /// The absolute paths that were asked for.
    covered: HashSet<PathBuf>,
    /// Those that do not exist, each with how it was given.
    missing: Vec<(PathBuf, PathBuf)>,
    /// Folders that could not be listed, so nothing in them is known to be gone.
    unlisted: HashSet<PathBuf>,
}

impl FileScan {
    pub(super) fn of(paths: Vec<PathBuf>, root: Option<PathBuf>, excluded: &[PathBuf]) -> Result<Self> {
        let resolved =
            |path: &PathBuf| resolve(path).map_err(|cause| KnowledgeError::Path { path: path.clone(), cause });
        let mut scan = Self { root: root.as_ref().map(resolved).transpose()?, ..Self::default() };
        let excluded = excluded.iter().map(resolved).collect::<Result<Vec<_>, _>>()?;
        let project = scan.root.clone().map_or_else(|| resolved(&PathBuf::new()), Ok)?;
        for given in paths {
            let path = resolved(&given)?;
            if excluded.iter().any(|excluded| path.starts_with(excluded)) {
                scan.skip(&path, "it is excluded");
            } else if path.exists() {
                scan.walk(&project, &path, excluded.clone());
            } else {
                scan.missing.push((path.clone(), given));
            }
            scan.covered.insert(path);
        }
        scan.skipped.sort_by(|a, b| a.source.cmp(&b.source));
        Ok(scan)
    }

    fn walk(&mut self, project: &Path, start: &Path, excluded: Vec<PathBuf>) {
        let admits = move |entry: &DirEntry| !excluded.iter().any(|excluded| entry.path() == excluded);
        for entry in project_files::walk(project, start, false, admits).build() {
            match entry {
                Ok(entry) if project_files::is_folder(&entry) => {}
                Ok(entry) if is_secret_file(entry.path()) => self.skip(entry.path(), "it looks like a secret"),
                Ok(entry) if is_database(entry.path()) => self.skip(entry.path(), "it is a database"),
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_file()) => {
                    self.files.insert(self.name(entry.path()), entry.into_path());
                }
                Ok(entry) => self.skip(entry.path(), "it is a link or a special file"),
                Err(error) => {
                    let folder = if let ignore::Error::WithPath { path, .. } = &error { path } else { start };
                    self.skip(folder, &error.io_error().map_or_else(|| error.to_string(), io::Error::to_string));
                    self.unlisted.insert(folder.to_owned());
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
    pub(super) fn gone(&self, notes: &HashMap<String, String>) -> Result<Vec<String>> {
        let path_of = |source: &str| self.root.as_deref().unwrap_or(Path::new("")).join(source);
        let within = |source, folders: &HashSet<PathBuf>| path_of(source).ancestors().any(|up| folders.contains(up));
        let gone: Vec<_> = notes
            .iter()
            .filter(|(source, note)| note.starts_with(FILE) && !self.files.contains_key(*source))
            .filter(|(source, _)| within(source, &self.covered) && !within(source, &self.unlisted))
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
    matches!(extension.split('-').next(), Some("db" | "sqlite" | "sqlite3"))
        || ["-shm", "-wal"].iter().any(|side| path.to_string_lossy().ends_with(side))
}
