//! Paths as people write them in settings.

use std::path::{Path, PathBuf};

/// `path` from `folder`, or from the home folder if it starts with `~`.
pub(crate) fn resolve(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    let in_home = path.as_ref().strip_prefix("~").ok().zip(std::env::home_dir());
    in_home.map_or_else(|| folder.join(&path), |(path, home)| home.join(path))
}
