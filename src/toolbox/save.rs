//! What every tool that writes a file shares: approval, preview, lock and an atomic save.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use cap_std::fs::{Dir, Metadata, OpenOptions};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::access::{Access, CheckedPath};
use super::replace::DIFF_TIMEOUT;
use super::{FileError, Workspace};
use crate::text::shorten;
use crate::tool::{Output, Tool, ToolError};
use crate::types::secret::{MASK, Secret};

pub(super) const LARGEST_FILE: usize = 16 << 20;
const LONGEST_DIFF: usize = 256 << 10;
const MOST_BACKUPS: u32 = 1000;

/// The arguments of a tool that changes one file.
pub(super) trait FileChange: DeserializeOwned + JsonSchema + Send + 'static {
    fn path(&self) -> &str;

    /// The file's new bytes, given its present ones, and a sentence for the model.
    fn apply(&self, name: &str, before: Option<&[u8]>) -> Result<(Vec<u8>, String), ToolError>;

    fn wants_backup(&self) -> bool {
        false
    }
}

pub(super) fn tool<C: FileChange>(workspace: Workspace, name: &str, description: &str) -> Tool {
    let (asked, shown) = (workspace.clone(), workspace.clone());
    Tool::new(name, description, move |change: C, _| run(workspace.clone(), change))
        .needs_approval_if(move |arguments| {
            let place = asked.rule().writable(C::deserialize(arguments).ok()?.path()).ok()?;
            (place.access == Access::Steering).then(|| format!("{} steers the agent.", place.name))
        })
        .preview(move |arguments| match PlannedChange::new(&shown, &C::deserialize(arguments).ok()?) {
            Ok(planned) => Some(planned.diff()),
            Err(error) => Some(format!("As things stand, this will fail: {}", error.message())),
        })
}

async fn run(workspace: Workspace, change: impl FileChange) -> Result<Output, ToolError> {
    let guard = workspace.lock(change.path()).await?;
    let saving = tokio::task::spawn_blocking(move || {
        // The save finishes even if the call is dropped, so the lock must go with it.
        let _guard = guard;
        PlannedChange::new(&workspace, &change)?.save(&workspace, change.wants_backup())
    });
    saving.await.map_err(|error| ToolError::outcome_unknown(format!("saving was interrupted: {error}")))?
}

/// A change that has been worked out and not yet made.
struct PlannedChange {
    place: CheckedPath,
    before: Option<Vec<u8>>,
    after: Vec<u8>,
    summary: String,
}

impl PlannedChange {
    fn new(workspace: &Workspace, change: &impl FileChange) -> Result<Self, ToolError> {
        let place = workspace.rule().writable(change.path())?;
        let before = match workspace.read_bytes(&place, LARGEST_FILE as u64) {
            Err(FileError::Missing { .. }) => None,
            read => Some(read?),
        };
        let (after, summary) = change.apply(&place.name, before.as_deref())?;
        if after.len() > LARGEST_FILE {
            return Err(format!("{} would grow past the limit of 16 MiB.", place.name).into());
        }
        let old = decode(before.as_deref().unwrap_or_default());
        // The model saw the file with its secrets masked, so writing that back would destroy them.
        if Secret::mask(&old) != old && decode(&after).matches(MASK).count() > old.matches(MASK).count() {
            let advice = "Use edit_file on the text around it.";
            return Err(format!("{} holds a secret that you see as {MASK}. {advice}", place.name).into());
        }
        Ok(Self { place, before, after, summary })
    }

    fn diff(&self) -> String {
        let (before, after) = (decode(self.before.as_deref().unwrap_or_default()), decode(&self.after));
        let from = if self.before.is_some() { format!("a/{}", self.place.name) } else { "/dev/null".to_owned() };
        let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*before, &*after);
        let diff = diff.unified_diff().header(&from, &format!("b/{}", self.place.name)).to_string();
        if diff.len() <= LONGEST_DIFF { diff } else { format!("{}\n[The diff goes on.]", shorten(&diff, LONGEST_DIFF)) }
    }

    fn save(self, workspace: &Workspace, backup: bool) -> Result<Output, ToolError> {
        let (dir, path) = (&workspace.0.dir, &self.place.relative);
        let failed = |error| format!("{} could not be written: {error}", self.place.name);
        let original = dir.metadata(path).ok();
        // A rename would go through whatever the file's own mode says.
        if original.as_ref().is_some_and(|file| file.permissions().readonly()) {
            return Err(format!("{} is read-only. Ask the user before changing its mode.", self.place.name).into());
        }
        let mut summary = self.summary.clone();
        if let Some(before) = self.before.as_ref().filter(|_| backup) {
            let name = back_up(workspace, &self.place, before, original.as_ref()).map_err(failed)?;
            summary = format!("{summary} The old version is in {name}.");
        }
        replace_file(dir, path, &self.after, original.as_ref()).map_err(failed)?;
        Ok(Output::text(summary).details(json!({ "path": self.place.name, "diff": self.diff() })))
    }
}

fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Writes `NAME.bak`, or `NAME.bak.1` and so on, so that no earlier file is lost.
fn back_up(
    workspace: &Workspace,
    place: &CheckedPath,
    bytes: &[u8],
    original: Option<&Metadata>,
) -> io::Result<String> {
    let rule = workspace.rule();
    for number in 0..MOST_BACKUPS {
        let name = if number == 0 { format!("{}.bak", place.name) } else { format!("{}.bak.{number}", place.name) };
        if rule.writable(&name).is_ok_and(|backup| backup.access <= place.access) {
            match create(&workspace.0.dir, name.as_ref(), bytes, original) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                written => return written.map(|()| name),
            }
        }
    }
    Err(io::Error::other("there is no free name for its backup"))
}

/// Readers see the old file or the new one, never a part, even after a crash.
fn replace_file(dir: &Dir, path: &Path, bytes: &[u8], original: Option<&Metadata>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    dir.create_dir_all(folder)?;
    let temporary = folder.join(format!(".greenroom-{:016x}.tmp", rand::random::<u64>()));
    let saved = create(dir, &temporary, bytes, original).and_then(|()| dir.rename(&temporary, dir, path));
    if saved.is_err() {
        let _ = dir.remove_file(&temporary);
    }
    saved
}

fn create(dir: &Dir, path: &Path, bytes: &[u8], original: Option<&Metadata>) -> io::Result<()> {
    let mut file = dir.open_with(path, OpenOptions::new().write(true).create_new(true))?;
    if let Some(original) = original {
        #[cfg(unix)]
        {
            use cap_std::fs::MetadataExt;
            // Only root may give a file away, and for anyone else it rarely has another owner.
            let _ = std::os::unix::fs::fchown(&file, Some(original.uid()), Some(original.gid()));
        }
        file.set_permissions(original.permissions())?;
    }
    file.write_all(bytes)?;
    file.sync_all()
}
