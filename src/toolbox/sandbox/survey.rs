//! Finding what a command must not read or change in a folder. Ignore files are not obeyed: they name `.env`.

use std::collections::BTreeSet;
use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use super::git;
use crate::process::is_shortage;
use crate::toolbox::access::{Access, AccessRule};
use crate::util::fs::project_files::{CACHE_SIGNS, is_machine_made_name};

/// How deep secrets are looked for in a folder outside the workspace, which may be a whole disk.
const DEEPEST_OUTSIDE: usize = 3;

/// Absolute paths.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) hidden: Vec<PathBuf>,
    /// Files that are protected, steer the agent, or make git run programs.
    pub(super) guarded: BTreeSet<PathBuf>,
    pub(super) repositories: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Zone {
    Project,
    /// Builds write anything here, so only secrets count. A command can make any folder look like one.
    Cache,
    Git,
    /// With this many more levels to look at.
    Outside(usize),
}

impl Survey {
    pub(super) fn of(rule: &AccessRule) -> io::Result<Self> {
        let outside = rule.readable.iter().filter(|folder| !folder.starts_with(&rule.root));
        let mut folders: Vec<_> = outside.map(|folder| (folder.clone(), Zone::Outside(DEEPEST_OUTSIDE))).collect();
        folders.push((rule.root.clone(), Zone::Project));
        let mut survey = Self::default();
        while let Some((folder, zone)) = folders.pop() {
            let entries = entries(&folder)?;
            let has = |name: &str| entries.iter().any(|(path, _)| path.ends_with(name));
            let is_cache = zone == Zone::Project && folder != rule.root && CACHE_SIGNS.into_iter().any(has);
            let is_repository = git::is_git_folder(&folder) || (has("HEAD") && (has("objects") || has("commondir")));
            if is_repository && matches!(zone, Zone::Project | Zone::Git) {
                survey.add_repository(&folder)?;
            }
            let zone = if is_cache { Zone::Cache } else { zone };
            for (path, kind) in entries {
                if let Some(inner) = survey.add(rule, &path, kind, zone, is_repository) {
                    folders.push((path, inner));
                }
            }
        }
        Ok(survey)
    }

    /// Gives the zone of `path`, if it is a folder to go into.
    fn add(&mut self, rule: &AccessRule, path: &Path, kind: FileType, zone: Zone, in_repository: bool) -> Option<Zone> {
        let is_dir = kind.is_dir();
        if zone == Zone::Git {
            let holds_repositories = !in_repository || path.ends_with("modules") || path.ends_with("worktrees");
            return (is_dir && holds_repositories).then_some(Zone::Git);
        }
        match rule.access(path, is_dir) {
            // Asking twice spares a look at each entry, and a `.env` that links to a Python environment.
            Access::Hidden if rule.access(path, path.is_dir()) == Access::Hidden => {
                self.hidden.push(path.to_owned());
                return None;
            }
            Access::Protected | Access::Steering if zone == Zone::Project && !is_dir => {
                self.guarded.insert(path.to_owned());
            }
            _ => {}
        }
        match zone {
            _ if !is_dir => None,
            Zone::Project if git::is_git_folder(path) => Some(Zone::Git),
            _ if is_machine_made_name(path) => None,
            Zone::Outside(levels) => (levels > 1).then(|| Zone::Outside(levels - 1)),
            zone => Some(zone),
        }
    }

    fn add_repository(&mut self, folder: &Path) -> io::Result<()> {
        let hooks = folder.join("hooks");
        let mut controls: Vec<_> = git::CONTROLS.iter().map(|name| folder.join(name)).collect();
        if hooks.is_symlink() {
            controls.push(hooks);
        } else {
            // Git runs no hook with a dot in its name, such as its samples.
            controls.extend(entries(&hooks)?.into_iter().map(|(hook, _)| hook).filter(|it| it.extension().is_none()));
        }
        self.guarded.extend(controls.into_iter().filter(|path| path.symlink_metadata().is_ok()));
        self.repositories.insert(folder.to_owned());
        Ok(())
    }
}

/// A folder that cannot be listed counts as empty, unless that is only for want of a descriptor.
pub(super) fn entries(folder: &Path) -> io::Result<Vec<(PathBuf, FileType)>> {
    match fs::read_dir(folder) {
        Ok(listing) => {
            Ok(listing.flatten().filter_map(|entry| Some((entry.path(), entry.file_type().ok()?))).collect())
        }
        Err(error) if is_shortage(&error) => Err(error),
        Err(_) => Ok(Vec::new()),
    }
}
