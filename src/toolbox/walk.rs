//! Going through a folder under the workspace's rule.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::gitignore::Gitignore;
use ignore::{DirEntry, WalkBuilder};

use super::access::{Access, Place, Rule, slashed};

const MACHINE_MADE: &str = ".git .hg .svn node_modules __pycache__ venv .venv .tox .mypy_cache .pytest_cache \
    .ruff_cache .gradle .next .idea .vscode";

/// Whether a folder holds history, dependencies or a cache rather than the project's own files.
pub(super) fn is_machine_made(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| MACHINE_MADE.split(' ').any(|known| name == known))
        || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|sign| folder.join(sign).exists())
}

/// What a walk takes in, beside ordinary files.
#[derive(Default)]
pub(super) struct Walk {
    pub(super) dot_files: bool,
    /// What ignore files name, and machine-made folders.
    pub(super) ignored: bool,
    pub(super) max_depth: Option<usize>,
    pub(super) exclude_dirs: GlobSet,
}

pub(super) struct Entry {
    pub(super) place: Place,
    pub(super) is_dir: bool,
    pub(super) is_link: bool,
    /// 1 for what lies directly in the start.
    pub(super) depth: usize,
}

impl Walk {
    /// What is in `start`, depth first and by name, or `start` itself if it is a file. Links are listed if the rule
    /// admits their target, and never entered. Folders that cannot be read count as empty.
    pub(super) fn run(self, rule: Rule, start: &Place) -> impl Iterator<Item = Entry> + use<> {
        let top: std::path::PathBuf = rule.root.join(&start.relative).components().collect();
        // Ignore files above the root are left out: one in a home folder may ignore everything.
        let above = top.ancestors().skip(1).take_while(|folder| folder.starts_with(&rule.root));
        let above: Vec<_> = above.map(|folder| Gitignore::new(folder.join(".gitignore")).0).collect();
        let mut builder = WalkBuilder::new(top);
        builder.standard_filters(!self.ignored).parents(false).git_global(false).require_git(false);
        builder.hidden(!self.dot_files).max_depth(self.max_depth).sort_by_file_name(Ord::cmp);
        let filter_rule = rule.clone();
        builder.filter_entry(move |entry| self.admits(&filter_rule, &above, entry));
        builder.build().flatten().filter_map(move |entry| describe(&rule, &entry))
    }

    fn admits(&self, rule: &Rule, above: &[Gitignore], entry: &DirEntry) -> bool {
        let (path, is_dir) = (entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir()));
        let ignored = || {
            let nearest = above.iter().map(|file| file.matched(path, is_dir)).find(|verdict| !verdict.is_none());
            nearest.is_some_and(|verdict| verdict.is_ignore()) || (is_dir && is_machine_made(path))
        };
        let excluded = is_dir && self.exclude_dirs.is_match(path.strip_prefix(&rule.root).unwrap_or(path));
        !excluded && (self.ignored || !ignored()) && rule.access(path, is_dir) != Access::Hidden
    }
}

fn describe(rule: &Rule, entry: &DirEntry) -> Option<Entry> {
    let (kind, relative) = (entry.file_type()?, entry.path().strip_prefix(&rule.root).ok()?);
    let name = slashed(relative);
    if (entry.depth() == 0 && kind.is_dir()) || (kind.is_symlink() && rule.readable(&name).is_err()) {
        return None;
    }
    let is_dir = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
    let place = Place { relative: relative.to_owned(), name, access: rule.access(entry.path(), is_dir) };
    Some(Entry { place, is_dir, is_link: kind.is_symlink(), depth: entry.depth() })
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
