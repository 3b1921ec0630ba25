//! The folders whose `greenroom.toml` is obeyed without being named.
//!
//! A config starts programs and directs keys, so one that came with a clone must not take effect by being there.

use std::collections::BTreeSet;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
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

/// The file that lists the trusted folders, and its lines.
fn list() -> Result<(PathBuf, BTreeSet<String>)> {
    let file = data_folder()?.join("trusted-folders");
    let text = match fs::read_to_string(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text.with_context(|| format!("cannot read {}", file.display()))?,
    };
    Ok((file, text.lines().map(str::to_owned).collect()))
}

/// Quoted and escaped, so that no folder's name can pass for another's, or for two lines.
fn line_of(folder: &Path) -> Result<String> {
    Ok(format!("{:?}", folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?))
}

pub(crate) fn grant(folder: &Path) -> Result<()> {
    let (line, (file, lines)) = (line_of(folder)?, list()?);
    if lines.contains(&line) {
        return Ok(());
    }
    let list = fs::OpenOptions::new().append(true).create(true).open(&file);
    let written = list.and_then(|mut list| list.write_all(format!("{line}\n").as_bytes()));
    written.with_context(|| format!("cannot write {}", file.display()))
}

pub(crate) fn revoke(folder: &Path) -> Result<()> {
    let (line, (file, lines)) = (line_of(folder)?, list()?);
    let others: String = lines.iter().filter(|other| **other != line).flat_map(|line| [line, "\n"]).collect();
    fs::write(&file, others).with_context(|| format!("cannot write {}", file.display()))
}

/// Succeeds if `folder` is trusted, or if the person at the terminal trusts it now.
pub(crate) async fn require(folder: &Path) -> Result<()> {
    if list()?.1.contains(&line_of(folder)?) {
        return Ok(());
    }
    let file = folder.canonicalize()?.join(Config::FILE_NAME);
    let risk = format!("{} is not trusted. A config can start programs and send your keys anywhere", file.display());
    if terminal::is_interactive() {
        terminal::warn(&format!("{risk}, so read it first."));
        let answer = terminal::ask("Trust this folder from now on? [y/N] ").await?;
        let is_yes = matches!(answer, Line::Text(text) if terminal::is_yes(&text));
        ensure!(is_yes, UsageError("the config was not trusted, so nothing was done".to_owned()));
        return grant(folder);
    }
    Err(UsageError(format!("{risk}. Read it, then run `greenroom trust` or name it with --config")).into())
}
