//! What every tool that writes a file shares: approval, preview, lock and an atomic save.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use cap_std::fs::{Dir, Metadata, OpenOptions};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::access::{Access, CheckedPath};
use super::note_files::with_notes;
use super::replace::DIFF_TIMEOUT;
use super::sandbox::undo;
use super::{FileError, Workspace};
use crate::text::shorten;
use crate::tool::{Context, Output, Tool, ToolError};
use crate::types::secret::{MASK, Secret};
use crate::util::digest::short_hash;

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
    Tool::new(name, description, move |change: C, context| run(workspace.clone(), change, context))
        .needs_approval_if(move |arguments| {
            let place = asked.rule().writable(C::deserialize(arguments).ok()?.path()).ok()?;
            (place.access == Access::Steering).then(|| format!("{} steers the agent.", place.name))
        })
        .preview(move |arguments| match PlannedChange::new(&shown, &C::deserialize(arguments).ok()?) {
            Ok(planned) => Some(planned.preview()),
            Err(error) => Some(format!("As things stand, this will fail: {}", error.message())),
        })
}

async fn run(workspace: Workspace, change: impl FileChange, context: Context) -> Result<Output, ToolError> {
    let guard = workspace.lock(change.path()).await?;
    let saving = context.run_blocking(move |context| {
        // The save finishes even if the call is dropped, so the lock must go with it.
        let _guard = guard;
        let planned = PlannedChange::new(&workspace, &change)?;
        // The runtime has just compared them, but without the lock.
        if context.approved_preview.as_ref().is_some_and(|approved| **approved != Secret::mask(&planned.preview())) {
            let advice = "Nothing was written. Read it, and make the call again.";
            return Err(format!("{} has changed since this was approved. {advice}", planned.place.name).into());
        }
        planned.save(&workspace, change.wants_backup(), &context)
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
            let advice = "Use edit_file on the text around it, if you have that tool.";
            return Err(format!("{} holds a secret that you see as {MASK}. {advice}", place.name).into());
        }
        Ok(Self { place, before, after, summary })
    }

    /// The change as a unified diff, and whether that shows every byte that changes.
    fn diff(&self) -> (String, bool) {
        let (old_bytes, name) = (self.before.as_deref().unwrap_or_default(), &self.place.name);
        let (before, after) = (decode(old_bytes), decode(&self.after));
        let from = if self.before.is_some() { format!("a/{name}") } else { "/dev/null".to_owned() };
        let began = Instant::now();
        let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*before, &*after);
        // What a diff settles for depends on the machine's speed, and the same change must always look the same.
        let hunks: String = if began.elapsed() < DIFF_TIMEOUT {
            diff.unified_diff().to_string()
        } else {
            let lines = |sign, text: &str| text.lines().map(|line| format!("{sign}{line}\n")).collect::<String>();
            format!("@@ all of the file @@\n{}{}", lines('-', &before), lines('+', &after))
        };
        let diff = format!("--- {from}\n+++ b/{name}\n{hunks}");
        let masked = Secret::mask(&diff);
        if masked.len() > LONGEST_DIFF {
            return (format!("{}\n[The diff goes on.]\n", shorten(&masked, LONGEST_DIFF)), false);
        }
        let is_exact = before.as_bytes() == old_bytes && after.as_bytes() == self.after && masked == diff;
        (masked.into_owned(), is_exact && !hunks.starts_with("@@ all"))
    }

    /// What the person approves. It differs whenever the effect would, so that they are then asked again.
    fn preview(&self) -> String {
        let (diff, shows_all) = self.diff();
        if shows_all {
            return diff;
        }
        let version = |bytes: &[u8]| format!("{} bytes ({})", bytes.len(), short_hash(bytes, 8));
        format!(
            "{diff}[In all, {} become {}.]",
            version(self.before.as_deref().unwrap_or_default()),
            version(&self.after)
        )
    }

    fn save(self, workspace: &Workspace, backup: bool, context: &Context) -> Result<Output, ToolError> {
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
        let write = || replace_file(dir, path, &self.after, original.as_ref());
        let is_free = self.place.access == Access::Free;
        if is_free { write() } else { undo::exempt(&workspace.root().join(path), write) }.map_err(failed)?;
        let summary = with_notes(workspace, &self.place, context, summary);
        Ok(Output::text(summary).details(json!({ "path": self.place.name, "diff": self.diff().0 })))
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
