//! Which `greenroom.toml` is obeyed without being named.
//!
//! A config starts programs and directs keys, so one that came with a clone or a pull must not take effect unseen.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use greenroom::config::{Config, Power};

use crate::exit::UsageError;
use crate::terminal::{self, Line};

/// The user's own folder for what greenroom keeps outside projects.
pub(crate) fn data_folder() -> Result<PathBuf> {
    let folder = dirs::data_local_dir().context("there is no home folder; set HOME, or name a config with --config")?;
    let folder = folder.join("greenroom");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// What was trusted in one folder: its path, and then the digest of each power.
struct Record {
    file: PathBuf,
    folder: PathBuf,
}

impl Record {
    fn of(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
        let hash = ring::digest::digest(&ring::digest::SHA256, folder.as_os_str().as_encoded_bytes());
        let name: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { file: data_folder()?.join("trusted").join(name), folder })
    }

    fn read(&self) -> Result<Option<BTreeSet<String>>> {
        match fs::read_to_string(&self.file) {
            Ok(text) => Ok(Some(text.lines().skip(1).map(str::to_owned).collect())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", self.file.display())),
        }
    }

    fn write(&self, powers: &[Power]) -> Result<()> {
        let digests: String = powers.iter().flat_map(|power| [&power.digest, "\n"]).collect();
        let written = self.file.parent().map_or(Ok(()), fs::create_dir_all);
        let written = written.and_then(|()| fs::write(&self.file, format!("{:?}\n{digests}", self.folder)));
        written.with_context(|| format!("cannot write {}", self.file.display()))
    }

    fn config(&self) -> PathBuf {
        self.folder.join(Config::FILE_NAME)
    }
}

/// A line for each of `powers` that is not `trusted`, and one if some that were have gone, since that can lift a guard.
fn changes(powers: &[Power], trusted: &BTreeSet<String>) -> Vec<String> {
    let (kept, new): (Vec<_>, Vec<_>) = powers.iter().partition(|power| trusted.contains(&power.digest));
    let mut lines: Vec<_> = new.iter().map(|power| format!("  {}", power.description.replace('\n', "\\n"))).collect();
    let gone = trusted.len().saturating_sub(kept.len());
    lines.extend((gone > 0).then(|| format!("  ({} changed or removed)", terminal::counted(gone, "earlier setting"))));
    lines
}

/// Trusts the config in `folder` as it is now, and gives the lines of what is new in it.
pub(crate) fn grant(folder: &Path) -> Result<Vec<String>> {
    let record = Record::of(folder)?;
    let (powers, trusted) = (Power::from_config(record.config())?, record.read()?);
    record.write(&powers)?;
    Ok(changes(&powers, &trusted.unwrap_or_default()))
}

pub(crate) fn revoke(folder: &Path) -> Result<()> {
    let Record { file, .. } = Record::of(folder)?;
    match fs::remove_file(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", file.display())),
    }
}

/// Succeeds if the config in `folder` is trusted as it is, or if the person at the terminal trusts it now.
pub(crate) async fn require(folder: &Path) -> Result<()> {
    let record = Record::of(folder)?;
    // It may change again while the question is open.
    loop {
        let (powers, trusted) = (Power::from_config(record.config())?, record.read()?);
        let changes = changes(&powers, trusted.as_ref().unwrap_or(&BTreeSet::new()));
        let state = match trusted {
            Some(_) if changes.is_empty() => return Ok(()),
            Some(_) => "has changed since it was trusted",
            None => "is not trusted",
        };
        let risk =
            format!("{} {state}. A config can start programs and send your keys anywhere.", record.config().display());
        let notice = [risk].into_iter().chain(changes).collect::<Vec<_>>().join("\n");
        if !terminal::is_interactive() {
            bail!(UsageError(format!("{notice}\nRead it, then run `greenroom trust` or name it with --config")));
        }
        terminal::warn(&notice);
        let answer = terminal::ask("Trust it as it is now? [y/N] ").await?;
        let is_yes = matches!(answer, Line::Text(text) if terminal::is_yes(&text));
        ensure!(is_yes, UsageError("the config was not trusted, so nothing was done".to_owned()));
        record.write(&powers)?;
    }
}
