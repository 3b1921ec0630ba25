//! The folders whose `greenroom.toml` is obeyed without being named.
//!
//! A config starts programs and directs keys, so one that came with a clone must not take effect by being there.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use greenroom::config::Config;

use crate::exit::UsageError;
use crate::terminal::{self, Line};

/// The user's own folder for what greenroom keeps outside projects.
pub(crate) fn data_folder() -> Result<PathBuf> {
    let folder = dirs::data_local_dir().context("there is no home folder; set HOME, or name a config with --config")?;
    let folder = folder.join("greenroom");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// One folder's line in the list of trusted folders.
struct Entry {
    list: PathBuf,
    line: String,
}

impl Entry {
    fn of(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
        // Quoted and escaped, so that no folder's name can pass for another's, or for two lines.
        Ok(Self { list: data_folder()?.join("trusted-folders"), line: format!("{folder:?}") })
    }

    fn all(&self) -> Result<String> {
        match fs::read_to_string(&self.list) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
            text => text.with_context(|| format!("cannot read {}", self.list.display())),
        }
    }

    fn is_listed(&self) -> Result<bool> {
        Ok(self.all()?.lines().any(|line| line == self.line))
    }
}

pub(crate) fn grant(folder: &Path) -> Result<()> {
    let entry = Entry::of(folder)?;
    if entry.is_listed()? {
        return Ok(());
    }
    let list = fs::OpenOptions::new().append(true).create(true).open(&entry.list);
    let written = list.and_then(|mut list| list.write_all(format!("{}\n", entry.line).as_bytes()));
    written.with_context(|| format!("cannot write {}", entry.list.display()))
}

pub(crate) fn revoke(folder: &Path) -> Result<()> {
    let entry = Entry::of(folder)?;
    let others: String =
        entry.all()?.lines().filter(|line| *line != entry.line).flat_map(|line| [line, "\n"]).collect();
    fs::write(&entry.list, others).with_context(|| format!("cannot write {}", entry.list.display()))
}

/// Succeeds if `folder` is trusted, or if the person at the terminal trusts it now.
pub(crate) async fn require(folder: &Path) -> Result<()> {
    if Entry::of(folder)?.is_listed()? {
        return Ok(());
    }
    let file = folder.canonicalize()?.join(Config::FILE_NAME);
    let risk = format!("{} is not trusted. A config can start programs and send your keys anywhere", file.display());
    if terminal::is_interactive() {
        terminal::warn(&format!("{risk}, so read it first."));
        let answer = terminal::ask("Trust this folder from now on? [y/N] ").await?;
        if matches!(answer, Line::Text(text) if terminal::is_yes(&text)) {
            return grant(folder);
        }
        return Err(UsageError("the config was not trusted, so nothing was done".to_owned()).into());
    }
    Err(UsageError(format!("{risk}. Read it, then run `greenroom trust` or name it with --config")).into())
}
