//! Undoing what a command did to guarded files, where the kernel could not refuse it.
//!
//! No sandbox can forbid a name that does not exist yet, and Landlock can forbid nothing inside the workspace. So the
//! guarded files are noted before a command and compared after it. Nothing is deleted: a person may have made the change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, OpenOptions};
use parking_lot::Mutex;

use super::survey::Survey;
use super::{SandboxPolicy, git};
use crate::process::Cleanup;
use crate::toolbox::access::{Access, AccessRule, slashed};

const SET_ASIDE: &str = ".unapproved";
const LARGEST_COPY: u64 = 1 << 20;
const ALL_COPIES: u64 = 64 << 20;
/// Closing any handle to a database drops this process's locks on it, so these are never opened.
const DATABASES: [&str; 5] = [".db", ".sqlite", ".sqlite3", "-wal", "-shm"];
/// A job that has been killed may write once more, so a sweep that found something is repeated.
const MOST_SWEEPS: usize = 5;
const BETWEEN_SWEEPS: Duration = Duration::from_millis(20);
const MOST_REPORTED: usize = 20;

/// Commands that overlap share one baseline, or the later would take the earlier's changes for the person's own.
static BASELINES: Mutex<Vec<Weak<Baseline>>> = Mutex::new(Vec::new());

struct Baseline {
    rule: AccessRule,
    overrides: Vec<(PathBuf, Access)>,
    dir: Arc<Dir>,
    /// What the kernel keeps from changing, so that any change is someone else's.
    read_only: Vec<PathBuf>,
    files: Mutex<BTreeMap<PathBuf, Version>>,
}

#[derive(Clone, PartialEq)]
enum Version {
    Text(String, Permissions),
    Link(PathBuf),
    /// Of which no copy is kept.
    Other(u64, Option<SystemTime>),
}

impl Version {
    fn of(path: &Path, may_copy: bool) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        if metadata.is_symlink() {
            return fs::read_link(path).ok().map(Self::Link);
        }
        let is_database = DATABASES.iter().any(|ending| path.to_string_lossy().ends_with(ending));
        let is_small = metadata.is_file() && metadata.len() <= LARGEST_COPY;
        Some(match (may_copy && is_small && !is_database).then(|| fs::read(path).map(String::from_utf8)) {
            Some(Ok(Ok(text))) if !text.contains('\0') => Self::Text(text, metadata.permissions()),
            _ => Self::Other(metadata.len(), metadata.modified().ok()),
        })
    }

    /// What `path` holds now, in the form in which it can be compared with `before`.
    fn now(path: &Path, before: Option<&Self>) -> Option<Self> {
        Self::of(path, !matches!(before, Some(Self::Other(..))))
    }

    fn text(&self) -> Option<&str> {
        if let Self::Text(text, _) = self { Some(text) } else { None }
    }
}

/// Undoes a command's changes when it has ended, or when this is dropped.
pub(super) struct Undo(Option<Arc<Baseline>>);

impl Undo {
    pub(super) fn begin(policy: &SandboxPolicy, survey: &Survey, read_only: Vec<PathBuf>) -> Self {
        let SandboxPolicy { rule, overrides, dir, .. } = policy;
        let is_alike = |other: &Arc<Baseline>| other.rule.root == rule.root && other.overrides == *overrides;
        let mut all = BASELINES.lock();
        all.retain(|baseline| baseline.strong_count() > 0);
        if let Some(shared) = all.iter().filter_map(Weak::upgrade).find(is_alike) {
            return Self(Some(shared));
        }
        let (rule, overrides, dir) = (rule.clone(), overrides.clone(), dir.clone());
        let baseline = Arc::new(Baseline { rule, overrides, dir, read_only, files: Mutex::default() });
        let mut files = baseline.files.lock();
        all.push(Arc::downgrade(&baseline));
        drop(all);
        let mut copied = 0;
        for path in survey.guarded.iter().filter(|path| baseline.covers(path)) {
            let Some(version) = Version::of(path, copied < ALL_COPIES) else { continue };
            copied += version.text().map_or(0, |text| text.len() as u64);
            files.insert(path.clone(), version);
        }
        drop(files);
        Self(Some(baseline))
    }

    fn run(&mut self) -> BTreeSet<String> {
        let mut reports = BTreeSet::new();
        let Some(baseline) = self.0.take() else { return reports };
        for _ in 0..MOST_SWEEPS {
            match baseline.sweep() {
                Ok(found) if found.is_empty() => break,
                Ok(found) => reports.extend(found),
                Err(error) => drop(reports.insert(format!("The guarded files could not be checked: {error}."))),
            }
            std::thread::sleep(BETWEEN_SWEEPS);
        }
        reports.iter().take(MOST_REPORTED).for_each(|report| tracing::warn!("{report}"));
        reports
    }
}

impl Cleanup for Undo {
    fn finish(mut self: Box<Self>, _stdout: &mut String, stderr: &mut String) {
        let reports = self.run();
        stderr.extend(reports.iter().take(MOST_REPORTED).map(|report| format!("\n[{report}]")));
        if !reports.is_empty() {
            stderr
                .push_str("\n[Commands may not change what steers the agent or git. Use write_file if you have it, or ask the user.]");
        }
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        if self.0.is_some() {
            // The program was killed just now.
            std::thread::sleep(BETWEEN_SWEEPS);
            self.run();
        }
    }
}

fn baselines_of(path: &Path) -> Vec<Arc<Baseline>> {
    BASELINES.lock().iter().filter_map(Weak::upgrade).filter(|baseline| baseline.covers(path)).collect()
}

/// Runs `write`, a change of the guarded file at `path` that may stand, whatever commands are running.
pub(in crate::toolbox) fn exempt<T>(path: &Path, write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let baselines = baselines_of(path);
    let mut locked: Vec<_> = baselines.iter().map(|baseline| baseline.files.lock()).collect();
    let written = write()?;
    for files in &mut locked {
        files.extend(Version::of(path, true).map(|version| (path.to_owned(), version)));
    }
    Ok(written)
}

/// Whether the guarded file at `path` has a change that will be undone when a running command ends.
pub(in crate::toolbox) fn is_pending(path: &Path) -> bool {
    baselines_of(path).iter().any(|baseline| {
        let files = baseline.files.lock();
        Version::now(path, files.get(path)).as_ref() != files.get(path)
    })
}

impl Baseline {
    fn covers(&self, path: &Path) -> bool {
        path.starts_with(&self.rule.root) && !self.read_only.iter().any(|folder| path.starts_with(folder))
    }

    /// Puts back what differs, and says what that was.
    fn sweep(&self) -> io::Result<Vec<String>> {
        let mut files = self.files.lock();
        let (survey, mut reports, mut accepted) = (Survey::of(&self.rule)?, Vec::new(), Vec::new());
        let found = survey.guarded.iter().filter(|path| !path.to_string_lossy().ends_with(SET_ASIDE));
        for path in found.chain(files.keys()).filter(|path| self.covers(path)).collect::<BTreeSet<_>>() {
            let before = files.get(path);
            let now = Version::now(path, before);
            if now.as_ref() == before {
                continue;
            }
            let relative = path.strip_prefix(&self.rule.root).unwrap_or(path);
            let name = slashed(relative);
            let is_git = git::is_git_folder(path) || path.ancestors().any(|it| survey.repositories.contains(it));
            let outcome = match (before, &now) {
                // Its whole folder went, or git will run less.
                (_, None) if is_git || !path.parent().is_some_and(Path::is_dir) => None,
                (_, Some(now)) if self.is_harmless(path, before, now, &files, &survey) => None,
                (Some(Version::Other(..)), _) => {
                    reports.push(format!("{name} changed while a command ran, and no copy was kept to put back."));
                    None
                }
                _ => Some(self.put_back(relative, before, now.as_ref(), is_git)),
            };
            match outcome {
                None => accepted.push((path.clone(), now)),
                Some(Ok(done)) => reports.push(format!("{name} {done}.")),
                Some(Err(error)) => reports.push(format!("{name} changed, and could not be put back: {error}.")),
            }
        }
        for (path, version) in accepted {
            match version {
                Some(version) => files.insert(path, version),
                None => files.remove(&path),
            };
        }
        Ok(reports)
    }

    fn is_harmless(
        &self,
        path: &Path,
        before: Option<&Version>,
        now: &Version,
        files: &BTreeMap<PathBuf, Version>,
        survey: &Survey,
    ) -> bool {
        let (Some(name), Some(text)) = (path.file_name(), now.text()) else { return false };
        let in_repository = path.parent().is_some_and(|folder| survey.repositories.contains(folder));
        if git::is_git_folder(path) || (in_repository && name == "commondir") {
            return git::target(path, text).is_some_and(|target| survey.repositories.contains(&target));
        }
        if in_repository && git::CONTROLS.iter().any(|control| name == *control) {
            return git::adds_nothing_harmful(before.and_then(Version::text).unwrap_or_default(), text);
        }
        // A folder that was moved, or copied as `git worktree` does, brings nothing new.
        let is_namesake = |other: &&PathBuf| other.file_name() == Some(name);
        let mut known = files.iter().filter(|(other, _)| is_namesake(other)).map(|(_, version)| version.text());
        let mut mounted = self.read_only.iter().filter(is_namesake).filter_map(|other| Version::of(other, true));
        before.is_none()
            && path.parent() != Some(&self.rule.root)
            && (known.any(|other| other == Some(text)) || mounted.any(|other| other.text() == Some(text)))
    }

    /// Works through the workspace's handle, so that no link leads outside.
    fn put_back(
        &self,
        path: &Path,
        before: Option<&Version>,
        now: Option<&Version>,
        is_git: bool,
    ) -> io::Result<String> {
        let mut done = "was deleted while a command ran, and has been put back".to_owned();
        self.make_folder_writable(path);
        if now.is_some() {
            let numbered = |number| if number == 1 { String::new() } else { format!(".{number}") };
            let mut names = (1..).map(|number| format!("{}{}{SET_ASIDE}", path.display(), numbered(number)));
            let aside = names.find(|name| self.dir.symlink_metadata(name).is_err()).unwrap_or_default();
            self.dir.rename(path, &self.dir, &aside)?;
            done = format!("changed while a command ran. That was undone, and the changed file is now {aside}");
        }
        let create = |text: &str, permissions: &Permissions| {
            let mut file = self.dir.open_with(path, OpenOptions::new().write(true).create_new(true))?.into_std();
            file.set_permissions(permissions.clone()).and_then(|()| file.write_all(text.as_bytes()))
        };
        match (before, now) {
            (Some(Version::Text(text, permissions)), _) => create(text, permissions)?,
            #[cfg(unix)]
            (Some(Version::Link(target)), _) => self.dir.symlink_contents(target, path)?,
            // A new repository needs a config.
            (None, Some(Version::Text(text, permissions))) if is_git && path.ends_with("config") => {
                create(&git::harmless_part(text), permissions)?
            }
            _ => {}
        }
        Ok(done)
    }

    #[cfg_attr(not(unix), expect(unused_variables))]
    fn make_folder_writable(&self, path: &Path) {
        #[cfg(unix)]
        if let Some(folder) = path.parent().map(|folder| Path::new(".").join(folder))
            && let Ok(metadata) = self.dir.metadata(&folder)
        {
            use cap_std::fs::PermissionsExt;
            let mode = metadata.permissions().mode() | 0o700;
            let _ = self.dir.set_permissions(folder, cap_std::fs::Permissions::from_mode(mode));
        }
    }
}
