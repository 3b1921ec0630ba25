//! The `edit_file` and `write_file` tools.

use schemars::JsonSchema;
use serde::Deserialize;

use super::replace::Document;
use super::save::{FileChange, LARGEST_FILE};
use crate::tool::ToolError;

// Unknown fields are refused: a misspelt `new_content` would otherwise delete the match.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    path: String,
    old_content: Option<String>,
    new_content: Option<String>,
    replace_all: Option<bool>,
    create_if_missing: Option<bool>,
    backup: Option<bool>,
}

impl FileChange for Edit {
    fn path(&self) -> &str {
        &self.path
    }

    fn apply(&self, name: &str, before: Option<&[u8]>) -> Result<(Vec<u8>, String), ToolError> {
        let old = self.old_content.as_deref().filter(|old| !old.trim_start_matches('\u{feff}').is_empty());
        let new = self.new_content.as_deref().unwrap_or_default();
        let refusal = match (before, old) {
            (Some(before), Some(old)) if old != new => {
                let all = self.replace_all == Some(true);
                let edited = Document::open(before).and_then(|file| file.replace(old, new, all, LARGEST_FILE));
                return match edited.map_err(|mismatch| format!("{name} {mismatch}"))? {
                    (after, 1) => Ok((after, format!("Edited {name}."))),
                    (after, places) => Ok((after, format!("Edited {name} in {places} places."))),
                };
            }
            (None, None) if self.create_if_missing == Some(true) => {
                return Ok((new.into(), format!("Created {name}.")));
            }
            (Some([]), None) => return Ok((new.into(), format!("Edited {name}."))),
            (Some(_), Some(_)) => "would not change: old_content and new_content are the same.",
            (Some(_), None) => "already exists. Give old_content to change part of it.",
            (None, _) => "does not exist. To create it, set create_if_missing and leave out old_content.",
        };
        Err(format!("{name} {refusal}").into())
    }

    fn wants_backup(&self) -> bool {
        self.backup == Some(true)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Overwrite {
    path: String,
    content: String,
}

impl FileChange for Overwrite {
    fn path(&self) -> &str {
        &self.path
    }

    fn apply(&self, name: &str, before: Option<&[u8]>) -> Result<(Vec<u8>, String), ToolError> {
        let done = if before.is_some() { "Replaced" } else { "Created" };
        Ok((self.content.as_bytes().to_vec(), format!("{done} {name}.")))
    }
}
