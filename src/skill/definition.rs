//! One skill.

use std::path::{Path, PathBuf};

/// A named set of instructions, with a description that says when to use them.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Skill {
    name: String,
    description: String,
    instructions: String,
    /// Whether only the host can bring it in.
    pub(super) hidden: bool,
    pub(super) folder: Option<PathBuf>,
}

impl Skill {
    /// A skill that the model may load.
    pub fn new(name: impl Into<String>, description: impl AsRef<str>, instructions: impl Into<String>) -> Self {
        // The catalogue has one line for each skill.
        let description = description.as_ref().split_whitespace().collect::<Vec<_>>().join(" ");
        Self { name: name.into(), description, instructions: instructions.into(), hidden: false, folder: None }
    }

    /// Keeps it from the model until the host activates it.
    pub fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    /// The name by which it is loaded and activated.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When to use it, on one line.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// What the model is told once the skill is loaded or active.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// The folder that it was read from.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// The skill as the model reads it. Instructions refer to the files beside them by relative paths.
    pub(super) fn section(&self) -> String {
        let section = format!("## Skill: {}\n\n{}", self.name, self.instructions);
        match &self.folder {
            Some(folder) => format!("{section}\n\nThis skill's files are in {}.", folder.display()),
            None => section,
        }
    }
}

/// Why a skill could not be read, added or found.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum SkillError {
    /// A file or folder does not hold a skill.
    #[error("cannot read a skill from {}: {reason}", path.display())]
    Unreadable { path: PathBuf, reason: String },
    /// The name cannot be shown on one line.
    #[error("{0:?} cannot name a skill; use 1 to 64 characters on one line")]
    InvalidName(String),
    /// The name is taken.
    #[error("there is already a skill named `{0}`; rename one of them")]
    Duplicate(String),
    /// No skill has this name.
    #[error("there is no skill named `{0}`")]
    Unknown(String),
}
