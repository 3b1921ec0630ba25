//! The parts of a repository that make git run programs later, outside the sandbox. Commits and clones must still work.

use std::path::{Path, PathBuf};

/// The files of a git folder that matter, beside its hooks.
pub(super) const CONTROLS: [&str; 3] = ["config", "config.worktree", "commondir"];

/// Settings that name no program and no other file of settings. `*` is any key of that section.
const HARMLESS: &str = "core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase \
    core.symlinks core.precomposeunicode core.autocrlf core.eol core.sparsecheckout core.sparsecheckoutcone \
    core.worktree user.name user.email remote.url remote.fetch remote.tagopt remote.promisor \
    remote.partialclonefilter remote.mirror branch.* extensions.* init.defaultbranch pull.rebase pull.ff push.default \
    push.autosetupremote commit.gpgsign submodule.url submodule.active advice.* color.* index.sparse \
    lfs.repositoryformatversion";

pub(super) fn is_git_folder(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
}

/// Where a `.git` file or a `commondir` with this `text` leads, if that is inside a `.git` folder.
pub(super) fn target(pointer: &Path, text: &str) -> Option<PathBuf> {
    let target = pointer.parent()?.join(text.strip_prefix("gitdir:").unwrap_or(text).trim());
    dunce::canonicalize(target).ok().filter(|target| target.ancestors().any(is_git_folder))
}

/// Each line of a config with its section's heading, and whether it is known to be harmless.
fn lines(config: &str) -> impl Iterator<Item = (&str, &str, bool)> {
    let mut heading = "";
    config.lines().map(move |line| {
        let trimmed = line.trim();
        // Git also reads a setting after a heading on the same line, and joins lines at a backslash.
        let is_plain = !line.contains('\\') && !trimmed.contains(|c: char| c.is_control() && c != '\t');
        let is_harmless = if trimmed.starts_with('[') {
            heading = trimmed;
            trimmed.find(']') == Some(trimmed.len() - 1)
        } else {
            let section = heading.trim_matches(['[', ']']).split([' ', '\t', '.']).next().unwrap_or_default();
            let key = trimmed.split('=').next().unwrap_or_default().trim_end();
            let is_listed = |key| HARMLESS.split(' ').any(|it| it.eq_ignore_ascii_case(&format!("{section}.{key}")));
            trimmed.is_empty() || trimmed.starts_with(['#', ';']) || is_listed(key) || is_listed("*")
        };
        (heading, line, is_plain && is_harmless)
    })
}

/// Whether `after` has no line that may run a program, beside those that `before` had.
pub(super) fn adds_nothing_harmful(before: &str, after: &str) -> bool {
    let known: std::collections::HashSet<_> = lines(before).collect();
    lines(after).all(|line| line.2 || known.contains(&line))
}

pub(super) fn harmless_part(config: &str) -> String {
    let is_kept = |(heading, _, is_harmless): &(&str, &str, bool)| *is_harmless && lines(heading).all(|line| line.2);
    lines(config).filter(is_kept).flat_map(|(_, line, _)| [line, "\n"]).collect()
}
