//! A folder, and the rule for what may be done in it.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use cap_std::fs::{Dir, Metadata};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::access::{Access, AccessRule, CheckedPath, NOTES, follow_links};
use super::lock::InProcess;
use super::sandbox::SandboxPolicy;
use super::{FileError, PathGuard, PathLock, Sandbox};
use crate::process::Command;
use crate::util::fs::bounded::read_at_most;

/// The folder that an agent works in. It is cheap to clone.
///
/// From the start, `.greenroom/` and secrets such as `.env` are hidden, `greenroom.toml` and `.git` are protected, and
/// writing the project notes or a `SKILL.md` needs approval. Tools keep the settings that the workspace had when they
/// were made. Relative paths given to its methods start at its root, and a folder stands for all that is in it.
///
/// ```
/// # fn main() -> Result<(), greenroom::toolbox::FileError> {
/// let workspace = greenroom::toolbox::Workspace::open(".")?.hide("customers").protect("Cargo.lock");
/// assert!(workspace.file("customers/list.csv").is_err_and(|error| error.is_forbidden()));
/// assert_eq!(workspace.tools().len(), 7);
/// # Ok(()) }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Workspace {{ root: {:?}, network: {}, .. }}", _0.root, _0.network)]
#[must_use]
pub struct Workspace(pub(super) Arc<WorkspaceSettings>);

#[derive(Clone)]
pub(super) struct WorkspaceSettings {
    root: PathBuf,
    /// Files are opened through this, so a link that appears after the check still cannot lead outside.
    pub(super) dir: Arc<Dir>,
    overrides: Vec<(PathBuf, Access)>,
    lock: Arc<dyn PathLock>,
    network: bool,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    sandbox: Option<Sandbox>,
}

impl Workspace {
    /// Opens the folder `root`, which must exist.
    pub fn open(root: impl AsRef<Path>) -> Result<Self, FileError> {
        let failed = |source| FileError::Io { path: format!("the workspace {}", root.as_ref().display()), source };
        // On Windows, the standard form starts with `\\?\`, which no path from a model would match.
        let root = dunce::canonicalize(&root).map_err(failed)?;
        let dir = Arc::new(Dir::open_ambient_dir(&root, cap_std::ambient_authority()).map_err(failed)?);
        // These are known by name too. As overrides they also cover the file that a link of that name leads to.
        let mut overrides = vec![(".greenroom".into(), Access::Hidden), ("greenroom.toml".into(), Access::Protected)];
        overrides.extend(NOTES.iter().chain(&[".mcp.json"]).map(|name| (name.into(), Access::Steering)));
        let (lock, readable, writable) = (Arc::new(InProcess), Vec::new(), Vec::new());
        Ok(Self(Arc::new(WorkspaceSettings {
            root,
            dir,
            overrides,
            lock,
            network: false,
            readable,
            writable,
            sandbox: None,
        })))
    }

    fn with(mut self, change: impl FnOnce(&mut WorkspaceSettings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    fn set_access(self, path: PathBuf, access: Access) -> Self {
        self.with(|settings| settings.overrides.push((path, access)))
    }

    /// Hides `path`, such as the store, from every tool. SQLite's `-wal`, `-shm` and `-journal` files go with it.
    pub fn hide(self, path: impl AsRef<Path>) -> Self {
        ["", "-wal", "-shm", "-journal"].into_iter().fold(self, |workspace, ending| {
            let mut path = path.as_ref().as_os_str().to_owned();
            path.push(ending);
            workspace.set_access(path.into(), Access::Hidden)
        })
    }

    /// Shows `path` although it is named like a secret, as a test's `.env` may be. [`hide`](Self::hide) still wins.
    pub fn reveal(self, path: impl Into<PathBuf>) -> Self {
        self.set_access(path.into(), Access::Free)
    }

    /// Lets `path`, such as the config, be read but not changed.
    pub fn protect(self, path: impl Into<PathBuf>) -> Self {
        self.set_access(path.into(), Access::Protected)
    }

    /// Says that `path` steers the agent, as a skill or a tool's script does, so that writing it needs approval.
    pub fn steering(self, path: impl Into<PathBuf>) -> Self {
        self.set_access(path.into(), Access::Steering)
    }

    /// Whether sandboxed commands may use the network. By default they may not.
    pub fn network(self, granted: bool) -> Self {
        self.with(|settings| settings.network = granted)
    }

    /// Lets sandboxed commands also write in `folder`, such as a package cache. The file tools stay inside the root.
    pub fn writable(self, folder: impl Into<PathBuf>) -> Self {
        let real = follow_links(&self.root().join(folder.into()));
        self.with(|settings| settings.writable.extend(real))
    }

    /// Lets the file tools and sandboxed commands also read `folder`, such as a skill's or a dependency's. Secrets in it
    /// stay hidden.
    pub fn readable(self, folder: impl Into<PathBuf>) -> Self {
        let real = follow_links(&self.root().join(folder.into())).ok().filter(|real| !real.starts_with(self.root()));
        self.with(|settings| settings.readable.extend(real))
    }

    /// Uses this sandbox instead of [the best one](Sandbox::best). If the system lacks it, commands fail.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        self.with(|settings| settings.sandbox = Some(sandbox))
    }

    /// Replaces the path lock, which by default keeps apart the edits of this process only.
    pub fn path_lock(self, lock: impl PathLock) -> Self {
        self.with(|settings| settings.lock = Arc::new(lock))
    }

    /// The folder, as an absolute path without links.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// `command` in the sandbox that `bash` gets. It runs in the root, or in its own folder taken from there.
    pub fn sandboxed(&self, command: Command) -> Command {
        let dir = command.get_dir().map_or_else(|| self.root().to_owned(), |dir| self.root().join(dir));
        let workspace = self.clone();
        let launch = move |command: &Command| {
            let (sandbox, policy) = (workspace.sandbox_in_use(), workspace.sandbox_policy());
            // Not every command is shown to a person first.
            static WARNED: Once = Once::new();
            if workspace.0.sandbox.is_none() && sandbox != Sandbox::Bubblewrap {
                WARNED.call_once(|| tracing::warn!("bubblewrap does not work here. {}", sandbox.describe(&policy)));
            }
            sandbox.launch(&policy, command)
        };
        command.dir(dir).confined(launch)
    }

    pub(super) fn sandbox_in_use(&self) -> Sandbox {
        self.0.sandbox.unwrap_or_else(Sandbox::best)
    }

    pub(super) fn sandbox_policy(&self) -> SandboxPolicy {
        SandboxPolicy {
            rule: self.rule(),
            overrides: self.0.overrides.clone(),
            dir: self.0.dir.clone(),
            network: self.0.network,
            writable: self.0.writable.clone(),
        }
    }

    /// Takes the lock that edits of `path` take, for a tool of the host's own. It refuses what an edit would refuse.
    /// Dropping the future leaves the queue.
    pub async fn lock(&self, path: &str) -> Result<PathGuard, FileError> {
        let place = self.rule().writable(path)?;
        let held = self.0.lock.acquire(&self.root().join(place.relative)).await;
        held.map_err(|error| FileError::io(path, io::Error::other(format!("its lock could not be taken: {error}"))))
    }

    pub(super) fn rule(&self) -> AccessRule {
        AccessRule::new(self.root(), &self.0.overrides, &self.0.readable)
    }

    /// Opens a regular file. Anything else is refused unopened, because opening a pipe would block.
    pub(super) fn open_file(&self, place: &CheckedPath) -> Result<fs::File, FileError> {
        if !self.metadata(place)?.is_file() {
            return Err(FileError::NotAFile { path: place.name.clone() });
        }
        Ok(self.in_folder(place, |dir, path| dir.open(path))?.into_std())
    }

    pub(super) fn metadata(&self, place: &CheckedPath) -> Result<Metadata, FileError> {
        self.in_folder(place, |dir, path| dir.metadata(path))
    }

    /// Acts on `place` through the handle of the root, or of the readable folder that it lies in.
    fn in_folder<T>(&self, place: &CheckedPath, act: impl Fn(&Dir, &Path) -> io::Result<T>) -> Result<T, FileError> {
        let outside =
            self.0.readable.iter().find_map(|folder| Some((folder, place.relative.strip_prefix(folder).ok()?)));
        let acted = match outside {
            None => act(&self.0.dir, &place.relative),
            Some((folder, rest)) => Dir::open_ambient_dir(folder, cap_std::ambient_authority())
                .and_then(|dir| act(&dir, &Path::new(".").join(rest))),
        };
        acted.map_err(|error| FileError::io(&place.name, error))
    }

    /// A file as UTF-8 without a byte order mark. UTF-16 with a mark is converted, and all else passes unchanged.
    pub(super) fn open_text(&self, place: &CheckedPath) -> Result<impl BufRead + use<>, FileError> {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(self.open_file(place)?);
        // The decoder may hand over its first few bytes alone, so one read would be too little to judge by.
        let (mut start, mut rest) = (Vec::new(), BufReader::with_capacity(64 << 10, decoded));
        rest.by_ref().take(8 << 10).read_to_end(&mut start).map_err(|error| FileError::io(&place.name, error))?;
        if start.contains(&0) {
            return Err(FileError::Binary { path: place.name.clone() });
        }
        Ok(io::Cursor::new(start).chain(rest))
    }

    pub(super) fn read_bytes(&self, place: &CheckedPath, limit: u64) -> Result<Vec<u8>, FileError> {
        read_whole(self.open_file(place)?, &place.name, limit)
    }
}

pub(super) fn read_whole(file: impl Read, path: &str, limit: u64) -> Result<Vec<u8>, FileError> {
    let bytes = read_at_most(file, limit).map_err(|error| FileError::io(path, error))?;
    bytes.ok_or_else(|| FileError::TooLarge { path: path.to_owned(), limit })
}
