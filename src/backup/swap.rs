//! Putting finished files in their place, so that no crash leaves half of them to pass for a whole store.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::error::{BackupError, at};
use crate::Timestamp;
#[cfg(feature = "sled")]
use crate::store::SledStore;
use crate::store::{Spec, SqliteStore};
use crate::util::fs::private_file;
use crate::util::fs::sqlite_file::beside;

/// A private folder in `parent`, which is removed unless it is kept.
pub(super) fn staging_folder(parent: &Path) -> Result<TempDir, BackupError> {
    let made = private_file::create_folder(parent).and_then(|()| private_file::scratch_folder(parent, ".unfinished-"));
    made.map_err(at(parent))
}

/// Gives a finished folder its name.
pub(super) fn publish(staging: TempDir, folder: &Path) -> Result<(), BackupError> {
    sync_all_in(staging.path()).and_then(|()| fs::rename(&staging, folder)).map_err(at(folder))?;
    drop(staging.keep());
    folder.parent().map_or(Ok(()), sync).map_err(at(folder))
}

/// Files that are built on the same disk as the ones that they will replace.
pub(super) struct StagedFiles {
    staging: TempDir,
    /// The store to replace, and the folder that holds its files.
    store: Spec,
    folder: PathBuf,
}

impl StagedFiles {
    fn beside(store: Spec) -> Result<Self, BackupError> {
        let folder = match &store {
            Spec::Sqlite(file) => file.parent().unwrap_or(file).to_owned(),
            other => other.path().unwrap_or(Path::new(".")).to_owned(),
        };
        Ok(Self { staging: staging_folder(&folder)?, store, folder })
    }

    pub(super) fn spec(&self) -> Spec {
        match &self.store {
            Spec::Sqlite(file) => Spec::Sqlite(moved_to(self.staging.path(), file)),
            _ => Spec::Sled(self.staging.path().to_owned()),
        }
    }

    /// Each of these staged files, with the path that it is to have.
    fn moves(&self, files: Vec<PathBuf>) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        files.into_iter().map(|file| (file.clone(), moved_to(&self.folder, &file)))
    }
}

/// A store and its index. They can be on two disks, since a SQLite store that is a link has its sessions where that
/// leads, and its index beside the link.
pub(super) struct StagedStore {
    pub(super) sessions: StagedFiles,
    pub(super) index: StagedFiles,
}

impl StagedStore {
    pub(super) fn beside(store: &Spec) -> Result<Self, BackupError> {
        let (followed, named) = match store {
            Spec::Sqlite(file) => {
                let file = std::path::absolute(file).map_err(at(file))?;
                (Spec::Sqlite(file.canonicalize().unwrap_or_else(|_| file.clone())), Spec::Sqlite(file))
            }
            other => (other.clone(), other.clone()),
        };
        check_unused(&followed)?;
        Ok(Self { sessions: StagedFiles::beside(followed)?, index: StagedFiles::beside(named)? })
    }

    /// Gives the folder that now holds the old files, if there were any.
    pub(super) fn swap_in(self) -> Result<Option<PathBuf>, BackupError> {
        check_unused(&self.sessions.store)?;
        self.swap_files().map_err(at(&self.sessions.folder))
    }

    fn swap_files(&self) -> io::Result<Option<PathBuf>> {
        let Self { sessions, index } = self;
        [index, sessions].iter().try_for_each(|staged| sync_all_in(staged.staging.path()))?;
        let old = [index_files(&index.store), session_files(&sessions.store)?].concat();
        let new_index = Vec::from_iter(index.moves(index_files(&index.spec())));
        let new_sessions = Vec::from_iter(sessions.moves(session_files(&sessions.spec())?));
        let kept = (!old.is_empty()).then(|| self.keep(&old)).transpose()?;
        self.close_old_store()?;
        let is_replaced =
            |path: &&PathBuf| path.is_file() && new_index.iter().chain(&new_sessions).any(|(_, place)| place == *path);
        let (logs, others): (Vec<_>, Vec<_>) =
            old.iter().filter(|path| !is_replaced(path)).partition(|path| self.is_own_log(path));
        others.into_iter().try_for_each(|path| remove(path))?;
        // The sessions go last, so that no crash leaves them restored beside the old index.
        new_index.iter().try_for_each(|(file, place)| fs::rename(file, place))?;
        sync(&index.folder)?;
        new_sessions.iter().try_for_each(|(file, place)| fs::rename(file, place))?;
        logs.into_iter().try_for_each(|path| remove(path))?;
        sync(&sessions.folder).map(|()| kept)
    }

    /// The old store stays whole in both places, until the one step that makes it refuse to open.
    fn keep(&self, old: &[PathBuf]) -> io::Result<PathBuf> {
        let time = Timestamp::now().to_string().replace(':', "-");
        let kept = private_file::scratch_folder(&self.sessions.folder, &format!("replaced-{time}-"))?.keep();
        old.iter().try_for_each(|path| link(path, &moved_to(&kept, path)))?;
        sync(&kept).map(|()| kept)
    }

    /// A SQLite store refuses a log that is not its own, so the old one goes last.
    fn is_own_log(&self, path: &Path) -> bool {
        matches!(&self.sessions.store, Spec::Sqlite(file) if ["-wal", "-shm"].iter().any(|suffix| beside(file, suffix) == path))
    }

    /// A sled store refuses to open while its count of syncs is ahead of it, and that file is the last to be replaced.
    fn close_old_store(&self) -> io::Result<()> {
        #[cfg(feature = "sled")]
        if let Spec::Sled(folder) = &self.sessions.store {
            SledStore::mark_incomplete(folder)?;
        }
        Ok(())
    }
}

fn check_unused(store: &Spec) -> Result<(), BackupError> {
    let is_in_use = match store {
        Spec::Sqlite(file) => SqliteStore::is_in_use(file),
        #[cfg(feature = "sled")]
        Spec::Sled(folder) => SledStore::is_in_use(folder),
        _ => false,
    };
    if is_in_use { Err(BackupError::InUse) } else { Ok(()) }
}

#[cfg_attr(not(feature = "knowledge"), expect(unused_variables))]
pub(super) fn index_files(store: &Spec) -> Vec<PathBuf> {
    #[cfg(feature = "knowledge")]
    if let Some(file) = crate::knowledge::index_file(store) {
        return database_files(&file);
    }
    Vec::new()
}

pub(super) fn session_files(store: &Spec) -> io::Result<Vec<PathBuf>> {
    match store {
        Spec::Sqlite(file) => Ok(database_files(file)),
        #[cfg(feature = "sled")]
        Spec::Sled(folder) if folder.exists() => SledStore::files(folder),
        _ => Ok(Vec::new()),
    }
}

fn database_files(file: &Path) -> Vec<PathBuf> {
    ["-shm", "-wal", ""].map(|suffix| beside(file, suffix)).into_iter().filter(|path| path.exists()).collect()
}

fn moved_to(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.file_name().unwrap_or_default())
}

fn link(path: &Path, to: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return fs::hard_link(path, to).or_else(|_| fs::copy(path, to).and_then(|_| sync(to)));
    }
    fs::create_dir(to)?;
    fs::read_dir(path)?.try_for_each(|file| file.and_then(|file| link(&file.path(), &to.join(file.file_name()))))
}

fn remove(path: &Path) -> io::Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn sync_all_in(folder: &Path) -> io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|file| sync(&file?.path())).and_then(|()| sync(folder))
}

fn sync(path: &Path) -> io::Result<()> {
    // Windows can sync neither a folder nor a file that is open for reading.
    if cfg!(unix) { fs::File::open(path)?.sync_all() } else { Ok(()) }
}
