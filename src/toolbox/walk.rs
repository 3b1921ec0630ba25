//! Going through a folder under the workspace's rule.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::DirEntry;

use super::access::{Access, AccessRule, CheckedPath, slashed};
use crate::util::fs::project_files;

/// What a walk takes in, beside ordinary files.
#[derive(Default)]
pub(super) struct Walk {
    pub(super) dot_files: bool,
    /// What ignore files name, and machine-made folders.
    pub(super) ignored: bool,
    pub(super) max_depth: Option<usize>,
    pub(super) exclude_dirs: GlobSet,
}

pub(super) struct WalkEntry {
    pub(super) place: CheckedPath,
    pub(super) is_dir: bool,
    pub(super) is_link: bool,
    /// 1 for what lies directly in the start.
    pub(super) depth: usize,
}

impl Walk {
    /// What is in `start`, depth first and by name, or `start` itself if it is a file. Links are listed if the rule
    /// admits their target, and never entered. Folders that cannot be read count as empty.
    pub(super) fn run(self, rule: AccessRule, start: &CheckedPath) -> impl Iterator<Item = WalkEntry> + use<> {
        let top: std::path::PathBuf = rule.root.join(&start.relative).components().collect();
        let (Self { dot_files, ignored, max_depth, exclude_dirs }, filter_rule) = (self, rule.clone());
        let mut walk = project_files::walk(&rule.root, &top, ignored, move |entry| {
            let (path, is_dir) = (entry.path(), project_files::is_folder(entry));
            let excluded = is_dir && exclude_dirs.is_match(path.strip_prefix(&filter_rule.root).unwrap_or(path));
            !excluded && filter_rule.access(path, is_dir) != Access::Hidden
        });
        walk.hidden(!dot_files).max_depth(max_depth).sort_by_file_name(Ord::cmp);
        walk.build().flatten().filter_map(move |entry| describe(&rule, &entry))
    }
}

fn describe(rule: &AccessRule, entry: &DirEntry) -> Option<WalkEntry> {
    let (kind, relative) = (entry.file_type()?, rule.relative(entry.path())?);
    let name = slashed(relative);
    if (entry.depth() == 0 && kind.is_dir()) || (kind.is_symlink() && rule.readable(&name).is_err()) {
        return None;
    }
    let is_dir = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
    let place = CheckedPath { relative: relative.to_owned(), name, access: rule.access(entry.path(), is_dir) };
    Some(WalkEntry { place, is_dir, is_link: kind.is_symlink(), depth: entry.depth() })
}

/// Globs that match the end of a path, so that both `*.rs` and `src/*.rs` mean what a model expects.
pub(super) fn globs(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.as_ref().trim_start_matches("./").trim_matches('/');
        if !pattern.is_empty() {
            set.add(GlobBuilder::new(&format!("**/{pattern}")).literal_separator(true).build()?);
        }
    }
    set.build()
}
