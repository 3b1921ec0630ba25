//! The one rule for what is outside, hidden, protected or steers the agent.
//!
//! A path is judged both as written and by where its links lead, and the stricter verdict holds. Names are compared
//! without regard to ASCII case, because macOS and Windows open `.ENV` for `.env`.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::FileError;
use crate::text::shorten;
use crate::util::fs::secret_file::is_secret;

/// The project notes, in the order that the agent sees them.
pub(super) const NOTES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", LEARNINGS];
pub(super) const LEARNINGS: &str = "learnings.md";

const LONGEST_PATH: usize = 4096;
const MOST_LINKS: u32 = 40;

/// What may be done with a path, from most to least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Free,
    /// Writing needs approval.
    Steering,
    Protected,
    Hidden,
}

/// A path that the rule has admitted.
#[derive(Debug, Clone)]
pub(super) struct CheckedPath {
    /// Relative to the root, without links. The root itself is `.`. A readable path outside it is absolute.
    pub(super) relative: PathBuf,
    /// `relative` as text, with `/` between its parts.
    pub(super) name: String,
    pub(super) access: Access,
}

/// The rule at one moment: links may change, so it is made afresh for each call.
#[derive(Debug, Clone)]
pub(super) struct AccessRule {
    pub(super) root: PathBuf,
    /// Absolute, without links. [`Access::Free`] exempts a path from the names of secrets.
    pub(super) overrides: Vec<(PathBuf, Access)>,
    /// Folders outside the root that may be read. Absolute, without links.
    pub(super) readable: Vec<PathBuf>,
}

impl AccessRule {
    pub(super) fn new(root: &Path, overrides: &[(PathBuf, Access)], readable: &[PathBuf]) -> Self {
        let real = |(path, access): &(PathBuf, Access)| Some((follow_links(&root.join(path)).ok()?, *access));
        Self {
            root: root.to_owned(),
            overrides: overrides.iter().filter_map(real).collect(),
            readable: readable.to_vec(),
        }
    }

    pub(super) fn readable(&self, path: &str) -> Result<CheckedPath, FileError> {
        if path.len() > LONGEST_PATH {
            return Err(FileError::io(&shorten(path, 80), io::Error::other("the path is longer than 4096 bytes")));
        }
        let written = self.root.join(path);
        let real = follow_links(&written).map_err(|error| FileError::io(path, error))?;
        let relative = self.relative(&real).ok_or_else(|| FileError::Outside { path: path.to_owned() })?;
        let is_dir = real.is_dir();
        let mut access = self.access(&real, is_dir);
        if !written.components().any(|part| part == Component::ParentDir) {
            access = access.max(self.access(&written, is_dir));
        }
        if access == Access::Hidden {
            return Err(FileError::Hidden { path: path.to_owned() });
        }
        let relative = if relative.as_os_str().is_empty() { Path::new(".") } else { relative };
        Ok(CheckedPath { relative: relative.to_owned(), name: slashed(relative), access })
    }

    pub(super) fn writable(&self, path: &str) -> Result<CheckedPath, FileError> {
        let place = self.readable(path)?;
        let is_protected = place.access == Access::Protected || place.relative.is_absolute();
        if is_protected { Err(FileError::Protected { path: path.to_owned() }) } else { Ok(place) }
    }

    /// `path` from the root, or as it is if it lies in a readable folder outside.
    pub(super) fn relative<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_readable = || self.readable.iter().any(|folder| path.starts_with(folder));
        path.strip_prefix(&self.root).ok().or_else(|| is_readable().then_some(path))
    }

    pub(super) fn is_hidden_by_host(&self, path: &Path) -> bool {
        self.overrides.iter().any(|(prefix, access)| *access == Access::Hidden && is_within(path, prefix))
    }

    /// The verdict on an absolute path, whose links are not followed.
    pub(super) fn access(&self, path: &Path, is_dir: bool) -> Access {
        let overridden =
            || self.overrides.iter().filter(|(prefix, _)| is_within(path, prefix)).map(|(_, access)| *access);
        let named = self.relative(path).map_or(Access::Free, |relative| {
            let relative = slashed(relative).to_ascii_lowercase();
            let hidden = is_secret(&relative, is_dir) && !overridden().any(|access| access == Access::Free);
            if hidden { Access::Hidden } else { guarded_by_name(&relative) }
        });
        overridden().fold(named, Access::max)
    }
}

fn guarded_by_name(relative: &str) -> Access {
    let name = relative.rsplit('/').next().unwrap_or_default();
    if name == "greenroom.toml" || relative.split('/').any(|part| part == ".git") {
        Access::Protected
    } else if NOTES.iter().chain(&["SKILL.md", ".mcp.json"]).any(|steering| steering.eq_ignore_ascii_case(name)) {
        Access::Steering
    } else {
        Access::Free
    }
}

fn is_within(path: &Path, prefix: &Path) -> bool {
    // By bytes, since this is asked of every file before each command.
    let (path, prefix) = (path.as_os_str().as_encoded_bytes(), prefix.as_os_str().as_encoded_bytes());
    path.split_at_checked(prefix.len()).is_some_and(|(start, rest)| {
        rest.first().is_none_or(|&next| std::path::is_separator(next.into())) && start.eq_ignore_ascii_case(prefix)
    })
}

pub(super) fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// Like `canonicalize`, for a path that need not exist: a write through a dangling link lands where it points.
pub(super) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    fn follow(path: &Path, links_left: &mut u32) -> io::Result<PathBuf> {
        let mut real = PathBuf::new();
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                Component::Prefix(_) | Component::RootDir => real.push(part),
                Component::Normal(name) => match std::fs::read_link(real.join(name)) {
                    Ok(target) => {
                        let looping = || io::Error::other("its symbolic links form a loop");
                        *links_left = links_left.checked_sub(1).ok_or_else(looping)?;
                        real = follow(&real.join(target), links_left)?;
                    }
                    Err(_) => real.push(name),
                },
            }
        }
        Ok(real)
    }
    follow(path, &mut { MOST_LINKS })
}
