use std::fs;
use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::BoxError;
use crate::tool::{Context, Host, Toolset};

const CLEAN: &str = "---\nname: review\ndescription: Prüft Code.\n---\nAnswer with a table.\nBe brief.\n";

fn folder_of(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, bytes) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    root
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Skill, SkillError> {
    Skill::read(folder_of(&[("folder/SKILL.md", bytes.as_ref())]).path().join("folder"))
}

fn three() -> Skills {
    let skills = Skills::new();
    skills.add(Skill::new("tdd", "Tests first.", "Write a red test.")).unwrap();
    skills.add(Skill::new("deploy", "Ships it.", "Push the button.").hidden()).unwrap();
    skills.add(Skill::new("review", "Reviews\ncode.", "Answer with a table.")).unwrap();
    skills
}

struct Stored(Vec<(String, String)>);

#[async_trait::async_trait]
impl Host for Stored {
    async fn setting(&self, key: &str) -> Result<Option<String>, BoxError> {
        Ok(self.0.iter().find(|(stored, _)| stored == key).map(|(_, value)| value.clone()))
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("\n\n{}", CLEAN.replace("---\n", "--- \n\n")),
        CLEAN.replace("name", "Name").replace("description", "DESCRIPTION"),
        CLEAN.replace("Prüft Code.", ">-\n  Prüft\n  Code."),
        CLEAN.replace("Prüft Code.", "\"Prüft Code.\"\nmetadata:\n  name: other\nallowed-tools: [Read]"),
        CLEAN.replace("Prüft Code.", "|\n  Prüft Code.\nargument-hint: [file] [mode]"),
        CLEAN.replace("name: ", "name:"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let skill = read(&bytes).unwrap();
        let found = (skill.name(), skill.description(), skill.instructions());
        assert_eq!(found, ("review", "Prüft Code.", "Answer with a table.\nBe brief."), "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_description_that_is_not_yaml_is_taken_as_it_stands() {
    for description in ["Use when: tests fail", "`cargo` helper", "\"Quoted\" and more", "Triggers:"] {
        assert_eq!(read(format!("---\ndescription: {description}\n---\nBody")).unwrap().description(), description);
    }
}

#[test]
fn a_missing_name_and_description_come_from_the_folder_and_the_first_line() {
    for text in ["# Release notes\n\nList the changes.", "---\n---\n# Release notes\n\n---\nList the changes."] {
        let skill = read(text).unwrap();
        assert_eq!((skill.name(), skill.description()), ("folder", "Release notes"));
    }
}

#[test]
fn a_skill_is_hidden_however_that_is_spelled() {
    let spellings =
        ["disable-model-invocation: true", "disable_model_invocation: 'Yes'", "Disable-Model-Invocation: TRUE"];
    for line in spellings.into_iter().chain(["disable-model-invocation:true", "  disable-model-invocation: true"]) {
        for description in ["Ships it", "Use when: shipping"] {
            assert!(read(format!("---\ndescription: {description}\n{line}\n---\nGo")).unwrap().hidden, "{line}");
        }
    }
    assert!(!read("---\ndisable-model-invocation: false # for now\n---\nGo").unwrap().hidden);
}

#[test]
fn each_unreadable_skill_is_skipped_with_its_path_and_cause() {
    let huge = vec![b'x'; (1 << 20) + 1];
    let broken: [(&str, &[u8], &str); 8] = [
        ("empty/SKILL.md", b"", "is empty"),
        ("flag/SKILL.md", b"---\ndisable-model-invocation: maybe\n---\nx", "true or false"),
        ("huge/SKILL.md", &huge, "1 MiB"),
        ("latin/SKILL.md", b"caf\xe9", "UTF-8"),
        ("misnamed/SKILL.md.txt", b"x", "no SKILL.md"),
        ("open/SKILL.md", b"---\nname: [\n", "never closed"),
        ("twin/SKILL.md", CLEAN.as_bytes(), "already a skill named `review`"),
        ("yaml/SKILL.md", b"---\nname: [\n---\nx", "not valid YAML"),
    ];
    let mut files = vec![("good/skill.md", CLEAN.as_bytes()), ("README.md", b"x"), (".git/HEAD", b"x")];
    files.extend(broken.map(|(path, bytes, _)| (path, bytes)));
    let skills = Skills::from_folder(folder_of(&files).path());
    assert_eq!(skills.names(), ["review"]);
    assert_eq!(skills.warnings().len(), broken.len());
    for (warning, (path, _, cause)) in skills.warnings().iter().zip(broken) {
        assert!(warning.contains(path.split('/').next().unwrap()) && warning.contains(cause), "{warning}");
    }
}

#[cfg(unix)]
#[test]
fn a_link_cannot_put_another_file_in_the_prompt() {
    let root = folder_of(&[(".env", b"KEY=1"), ("skills/leak/notes", b""), ("elsewhere/SKILL.md", b"x")]);
    std::os::unix::fs::symlink("../../.env", root.path().join("skills/leak/SKILL.md")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", root.path().join("skills/linked")).unwrap();
    let skills = Skills::from_folder(root.path().join("skills"));
    assert!(skills.names().is_empty());
    assert_eq!(skills.warnings().iter().filter(|warning| warning.contains("symbolic link")).count(), 2);
}

#[tokio::test]
async fn a_missing_folder_offers_nothing_and_says_so() {
    let skills = Skills::from_folder(folder_of(&[]).path().join("skils"));
    let offer = skills.offer(&()).await.unwrap();
    assert!(offer.instructions.is_empty() && offer.tools.is_empty());
    assert!(skills.warnings()[0].contains("skils"));
}

#[tokio::test]
async fn the_model_sees_descriptions_and_loads_only_visible_skills() {
    let offer = three().offer(&()).await.unwrap();
    assert!(offer.instructions.ends_with("\n\n- review: Reviews code.\n- tdd: Tests first."), "{}", offer.instructions);
    let load = async |name: &str| offer.tools[0].call(json!({ "name": name }), Context::default()).await;
    assert_eq!(&*load("TDD").await.unwrap().content.text, "## Skill: tdd\n\nWrite a red test.");
    assert_eq!(
        load("deploy").await.unwrap_err().message(),
        "There is no skill named \"deploy\". Choose from: review, tdd."
    );
}

#[tokio::test]
async fn active_skills_join_the_prompt_in_name_order_and_leave_it_again() {
    let skills = three();
    let before = skills.offer(&()).await.unwrap();
    assert!(Arc::ptr_eq(&before, &skills.offer(&()).await.unwrap()));
    skills.clone().activate("tdd").unwrap();
    skills.activate("deploy").unwrap();
    let active = "\n\n## Skill: deploy\n\nPush the button.\n\n## Skill: tdd\n\nWrite a red test.";
    assert_eq!(skills.offer(&()).await.unwrap().instructions, before.instructions.clone() + active);
    skills.deactivate("tdd").unwrap();
    skills.deactivate("deploy").unwrap();
    assert_eq!(skills.offer(&()).await.unwrap().instructions, before.instructions);
}

#[tokio::test]
async fn a_stored_setting_reaches_other_nodes_and_overrides_memory() {
    let store = Stored(vec![three().setting("deploy", true).unwrap(), three().setting("tdd", false).unwrap()]);
    let node = three();
    node.activate("tdd").unwrap();
    node.activate("review").unwrap();
    assert_eq!(node.active(&store).await.unwrap(), ["deploy", "review"]);
    assert!(node.offer(&store).await.unwrap().instructions.contains("Push the button."));
}

#[test]
fn unknown_taken_and_unprintable_names_are_errors() {
    assert!(matches!(three().activate("nope"), Err(SkillError::Unknown(_))));
    assert!(matches!(three().setting("nope", true), Err(SkillError::Unknown(_))));
    assert!(matches!(three().add(Skill::new("tdd", "", "")), Err(SkillError::Duplicate(_))));
    assert!(matches!(three().add(Skill::new("a\nb", "", "")), Err(SkillError::InvalidName(_))));
}
