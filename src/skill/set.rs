//! An agent's skills, and which of them are active.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Skill, SkillError, file};
use crate::BoxError;
use crate::tool::{Host, Offer, Tool, Toolset};

const LONGEST_NAME: usize = 64;
const CATALOGUE_HEADING: &str =
    "## Skills\n\nWhen a task fits one of these, call load_skill for its instructions first.\n";

type ByName = BTreeMap<String, Arc<Skill>>;

/// A set of skills to give to an agent. Clones share their skills and what is active.
///
/// Skills are shown in the order of their names, so the prompt is the same in every process.
#[derive(Debug, Clone, Default)]
pub struct Skills(Arc<Mutex<SkillsState>>);

#[derive(Debug, Default)]
struct SkillsState {
    skills: ByName,
    activated: BTreeSet<String>,
    warnings: Vec<String>,
    /// The last offer, and the active names that it was made for.
    offered: Option<(Vec<String>, Arc<Offer>)>,
}

impl Skills {
    /// No skills yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The skills in `folder`, as [`add_folder`](Self::add_folder) reads them.
    pub fn from_folder(folder: impl AsRef<Path>) -> Self {
        let skills = Self::new();
        skills.add_folder(folder);
        skills
    }

    /// Adds every `NAME/SKILL.md` in `folder`, or the folder itself if it is a skill. What cannot be read is skipped
    /// and named in [`warnings`](Self::warnings). This blocks.
    pub fn add_folder(&self, folder: impl AsRef<Path>) {
        for read in file::read_all(folder.as_ref()).unwrap_or_else(|error| vec![Err(error)]) {
            let added = read.and_then(|skill| {
                let folder = skill.folder.clone().unwrap_or_default();
                self.add(skill).map_err(|error| file::unreadable(&folder, error))
            });
            self.0.lock().warnings.extend(added.err().map(|error| error.to_string()));
        }
    }

    /// Adds a skill, unless its name is taken.
    pub fn add(&self, skill: Skill) -> Result<(), SkillError> {
        let name = skill.name().to_owned();
        if name.trim().is_empty() || name.chars().count() > LONGEST_NAME || name.contains(char::is_control) {
            return Err(SkillError::InvalidName(name));
        }
        let mut state = self.0.lock();
        if state.skills.contains_key(&name) {
            return Err(SkillError::Duplicate(name));
        }
        state.skills.insert(name, Arc::new(skill));
        state.offered = None;
        Ok(())
    }

    /// One line for each skill that was skipped, with its path and the reason.
    pub fn warnings(&self) -> Vec<String> {
        self.0.lock().warnings.clone()
    }

    /// The names of all skills, hidden ones too, in order.
    pub fn names(&self) -> Vec<String> {
        self.0.lock().skills.keys().cloned().collect()
    }

    /// The folders of the skills that were read from one. Pass each to [`Workspace::readable`], and an agent can read a
    /// skill's other files wherever they lie.
    ///
    /// [`Workspace::readable`]: crate::toolbox::Workspace::readable
    pub fn folders(&self) -> Vec<PathBuf> {
        self.0.lock().skills.values().filter_map(|skill| skill.folder.clone()).collect()
    }

    /// The skill of that name.
    pub fn get(&self, name: &str) -> Option<Skill> {
        self.0.lock().skills.get(name).map(|skill| Skill::clone(skill))
    }

    /// Puts a skill's instructions in the system prompt from the next model request on, in this process.
    pub fn activate(&self, name: &str) -> Result<(), SkillError> {
        self.check(name)?;
        self.0.lock().activated.insert(name.to_owned());
        Ok(())
    }

    /// Undoes [`activate`](Self::activate).
    pub fn deactivate(&self, name: &str) -> Result<(), SkillError> {
        self.check(name)?;
        self.0.lock().activated.remove(name);
        Ok(())
    }

    /// The key and value of the store setting that switches a skill on or off for every node, and across restarts.
    /// Once stored, it overrides [`activate`](Self::activate) and [`deactivate`](Self::deactivate) for that skill.
    pub fn setting(&self, name: &str, active: bool) -> Result<(String, String), SkillError> {
        self.check(name)?;
        Ok((setting_key(name), active.to_string()))
    }

    /// The names of the active skills, in order. Pass `&()` to leave out the store's settings.
    pub async fn active(&self, host: &dyn Host) -> Result<Vec<String>, BoxError> {
        let mut active = Vec::new();
        for name in self.names() {
            let stored = host.setting(&setting_key(&name)).await?.and_then(|value| value.parse().ok());
            if stored.unwrap_or_else(|| self.0.lock().activated.contains(&name)) {
                active.push(name);
            }
        }
        Ok(active)
    }

    fn check(&self, name: &str) -> Result<(), SkillError> {
        if self.0.lock().skills.contains_key(name) { Ok(()) } else { Err(SkillError::Unknown(name.to_owned())) }
    }
}

/// Each skill has a key of its own, so that two nodes that switch different skills cannot undo each other.
fn setting_key(name: &str) -> String {
    format!("skill.active.{name}")
}

#[async_trait]
impl Toolset for Skills {
    async fn offer(&self, host: &dyn Host) -> Result<Arc<Offer>, BoxError> {
        let active = self.active(host).await?;
        let mut state = self.0.lock();
        if let Some((_, offer)) = state.offered.as_ref().filter(|(made_for, _)| *made_for == active) {
            return Ok(offer.clone());
        }
        let offer = Arc::new(offer(&state.skills, &active));
        state.offered = Some((active, offer.clone()));
        Ok(offer)
    }
}

fn offer(skills: &ByName, active: &[String]) -> Offer {
    let mut visible = skills.clone();
    visible.retain(|_, skill| !skill.hidden);
    let (mut sections, mut tools) = (Vec::new(), Vec::new());
    if !visible.is_empty() {
        let lines: String =
            visible.values().map(|skill| format!("\n- {}: {}", skill.name(), skill.description())).collect();
        sections.push(format!("{CATALOGUE_HEADING}{lines}"));
        tools.push(load_skill(visible));
    }
    sections.extend(active.iter().filter_map(|name| skills.get(name)).map(|skill| skill.section()));
    Offer { instructions: sections.join("\n\n"), tools }
}

#[derive(Deserialize, JsonSchema)]
struct Load {
    /// The skill's name, as listed.
    name: String,
}

fn load_skill(visible: ByName) -> Tool {
    let load = move |Load { name }, _| {
        let wanted = name.trim();
        let by_any_case = || visible.values().find(|skill| skill.name().eq_ignore_ascii_case(wanted));
        std::future::ready(visible.get(wanted).or_else(by_any_case).map(|skill| skill.section()).ok_or_else(|| {
            let names: Vec<_> = visible.keys().map(String::as_str).collect();
            format!("There is no skill named {wanted:?}. Choose from: {}.", names.join(", "))
        }))
    };
    Tool::new("load_skill", "Returns the full instructions of one of the listed skills.", load).read_only()
}
