//! Which files are a project's own.

use std::path::Path;

use ignore::{DirEntry, WalkBuilder};

const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
const MACHINE_MADE: &str = ".git .hg .svn node_modules __pycache__ venv .venv .tox .mypy_cache .pytest_cache \
    .ruff_cache .gradle .next .idea .vscode";

/// Files that mark their folder as a cache or a Python environment.
pub(crate) const CACHE_SIGNS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// Whether a folder holds history, dependencies or a cache rather than the project's own files.
pub(crate) fn is_machine_made(folder: &Path) -> bool {
    is_machine_made_name(folder) || CACHE_SIGNS.iter().any(|sign| folder.join(sign).exists())
}

pub(crate) fn is_machine_made_name(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| MACHINE_MADE.split(' ').any(|known| name == known))
}

/// A walk of `start` that takes what `admits` does. Unless it is `with_ignored`, it leaves out machine-made folders
/// and what ignore files name.
///
/// Ignore files above `root` do not count: one in a home folder may ignore everything.
pub(crate) fn walk(
    root: &Path,
    start: &Path,
    with_ignored: bool,
    admits: impl Fn(&DirEntry) -> bool + Send + Sync + 'static,
) -> WalkBuilder {
    let mut builder = WalkBuilder::new(start);
    builder.standard_filters(!with_ignored).parents(false).git_global(false).require_git(false);
    let above: Vec<_> =
        start.ancestors().skip(1).take_while(|folder| !with_ignored && folder.starts_with(root)).collect();
    // Those added later win. Most do not exist.
    for (folder, name) in above.into_iter().rev().flat_map(|folder| IGNORE_FILES.map(|name| (folder, name))) {
        builder.current_dir(folder).add_ignore(folder.join(name));
    }
    builder.filter_entry(move |entry| {
        (with_ignored || !is_folder(entry) || !is_machine_made(entry.path())) && admits(entry)
    });
    builder
}

pub(crate) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}
