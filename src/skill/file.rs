//! Reading `SKILL.md`: optional YAML front matter, then the instructions.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Skill, SkillError};
use crate::text::shorten;

const LARGEST_FILE_MIB: u64 = 1;
const LARGEST_FRONT_MATTER: usize = 64 << 10;
const LONGEST_DESCRIPTION: usize = 4096;
const HIDING_KEY: &str = "disable-model-invocation";
const LINK: &str = "it is a symbolic link, which could lead anywhere; copy the skill here instead";

type Fields = BTreeMap<String, Value>;

pub(super) fn unreadable(path: &Path, reason: impl ToString) -> SkillError {
    SkillError::Unreadable { path: path.to_owned(), reason: reason.to_string() }
}

/// What each folder in `root` holds, in the order of their names. Loose files and dot folders are not skills.
pub(super) fn read_all(root: &Path) -> Result<Vec<Result<Skill, SkillError>>, SkillError> {
    let paths = entries(root)?;
    if paths.iter().any(|path| is_skill_file(path)) {
        return Ok(vec![Skill::read(root)]);
    }
    let folders = paths.iter().filter(|path| !name_of(path).starts_with('.') && (path.is_dir() || !path.exists()));
    let read = |folder: &PathBuf| if folder.is_symlink() { Err(unreadable(folder, LINK)) } else { Skill::read(folder) };
    Ok(folders.map(read).collect())
}

impl Skill {
    /// Reads the `SKILL.md` in `folder`. This blocks.
    pub fn read(folder: impl AsRef<Path>) -> Result<Self, SkillError> {
        let folder = folder.as_ref();
        let path = entries(folder)?.into_iter().find(|path| is_skill_file(path));
        let path = path.ok_or_else(|| unreadable(folder, "it has no SKILL.md"))?;
        let folder = std::path::absolute(folder).map_err(|error| unreadable(folder, error))?;
        let skill = text_of(&path).and_then(|text| parse(&name_of(&folder), &text));
        let mut skill = skill.map_err(|reason| unreadable(&path, reason))?;
        skill.folder = Some(folder);
        Ok(skill)
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, SkillError> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed.map_err(|error| unreadable(folder, error))?;
    paths.sort();
    Ok(paths)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_skill_file(path: &Path) -> bool {
    name_of(path).eq_ignore_ascii_case("SKILL.md")
}

fn text_of(path: &Path) -> Result<String, String> {
    let metadata = fs::symlink_metadata(path).map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        return Err(if metadata.is_symlink() { LINK } else { "it is not a file" }.to_owned());
    }
    File::open(path).and_then(|file| crate::text::read(file, LARGEST_FILE_MIB)).map_err(|error| error.to_string())
}

fn parse(folder: &str, text: &str) -> Result<Skill, String> {
    let (front, body) = split(text)?;
    let fields = fields(front)?;
    let body = body.trim();
    let name = text_field(&fields, "name")?.unwrap_or_else(|| folder.to_owned());
    let first_line = || body.lines().next().map(|line| line.trim_start_matches('#').to_owned());
    let description = text_field(&fields, "description")?.or_else(first_line).ok_or("it is empty")?;
    let skill = Skill::new(name, shorten(&description, LONGEST_DESCRIPTION), body);
    // A value that is not understood must not show the model a skill that was meant to be hidden.
    match text_field(&fields, HIDING_KEY)?.map(|value| value.to_lowercase()).as_deref() {
        None | Some("false" | "no" | "off" | "0") => Ok(skill),
        Some("true" | "yes" | "on" | "1") => Ok(skill.hidden()),
        Some(other) => Err(format!("`{HIDING_KEY}` is {other:?}; write true or false")),
    }
}

/// The front matter and the body.
fn split(text: &str) -> Result<(&str, &str), String> {
    let is_fence = |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|byte| byte == b'-');
    let Some((_, rest)) = text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first)) else {
        return Ok(("", text));
    };
    let length: usize = rest.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    if length == rest.len() {
        return Err("its front matter is never closed; end it with a line of ---".to_owned());
    }
    if length > LARGEST_FRONT_MATTER {
        return Err("its front matter is larger than 64 KiB".to_owned());
    }
    let (front, fenced) = rest.split_at(length);
    Ok((front, fenced.split_once('\n').map_or("", |(_, body)| body)))
}

fn fields(front: &str) -> Result<Fields, String> {
    let fields = yaml(front)
        .or_else(|error| hand_typed(front).ok_or_else(|| format!("its front matter is not valid YAML: {error}")))?;
    Ok(fields.into_iter().map(|(key, value)| (usual_spelling(&key), value)).collect())
}

fn yaml(text: &str) -> Result<Fields, String> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_depth: 32, max_nodes: 4096, max_aliases: 0 },
    };
    let fields = serde_saphyr::from_str_with_options::<Option<Fields>>(text, options);
    fields.map(Option::unwrap_or_default).map_err(|error| error.to_string())
}

/// Published skills often have front matter that is not YAML, such as `description: Use when: ...` or
/// `argument-hint: [file] [mode]`. This reads only the entries that matter, one by one, and a description as it stands.
fn hand_typed(front: &str) -> Option<Fields> {
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in front.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
        let entry = line.trim_start().split_once(':').map(|(key, value)| (usual_spelling(key), value));
        match entry {
            Some((key, value)) if key == HIDING_KEY || !line.starts_with([' ', '\t']) => {
                entries.push((key, value.to_owned()));
            }
            _ => entries.last_mut()?.1.extend(["\n ", line]),
        }
    }
    let mut fields = Fields::new();
    for (key, text) in entries.into_iter().filter(|(key, _)| ["name", "description", HIDING_KEY].contains(&&**key)) {
        let value = yaml(&format!("value: {text}")).ok().and_then(|mut entry| entry.remove("value"));
        let value = value.or_else(|| (key == "description").then(|| text.into()))?;
        if fields.insert(key, value).is_some() {
            return None;
        }
    }
    (!fields.is_empty()).then_some(fields)
}

fn usual_spelling(key: &str) -> String {
    key.trim().to_lowercase().replace('_', "-")
}

fn text_field(fields: &Fields, key: &str) -> Result<Option<String>, String> {
    match fields.get(key) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        Some(Value::Array(_) | Value::Object(_)) => Err(format!("`{key}` must be text; put it in quotes")),
        Some(scalar) => Ok(Some(scalar.to_string())),
    }
}
