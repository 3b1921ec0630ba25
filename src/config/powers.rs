//! What obeying a config lets it do, so that a person is asked again only when that changes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use super::ConfigError;
use super::scripts::{is_script, scripts};
use super::tables::{self, LARGEST_FILE_MIB};
use crate::Secret;
use crate::text::{self, shorten};
use crate::util::digest::short_hash;
use crate::util::fs::path::resolve;
use crate::util::fs::project_files::is_machine_made;

/// Keys that start nothing, send nothing anywhere new and lift no guard. `*` is any name. Every other key counts.
const HARMLESS: [(&str, &str); 7] = [
    ("", "default_agent lease grace capacity max_queued budgets knowledge embeddings"),
    (
        "agents.*",
        "description instructions model fallback max_turns max_output_tokens context_window context_budget \
         temperature reasoning_effort output_schema limits pattern knowledge memory max_tools input_schema \
         history_window retry_for on_failure approval_timeout",
    ),
    ("agents.*.verify", "timeout max_attempts"),
    ("tools.*", "description parameters timeout approval_timeout stand_in"),
    ("mcp.*", "timeout startup_timeout max_tools"),
    ("remote_agents.*", "description timeout"),
    ("providers.*", "timeout max_retries max_concurrent"),
];
const HASHED_OF_A_SCRIPT: u64 = 64 << 20;
const SHOWN_OF_A_VALUE: usize = 2000;

/// One thing that a config does when it is obeyed: a setting that starts a program, directs a key or lifts a guard, or
/// a script that it starts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Power {
    /// One line for a person, with secrets masked.
    pub description: String,
    /// It changes when the setting or the script does.
    pub digest: String,
}

impl Power {
    /// Those of the config file at `path`, of its `mcp_servers` file and of their scripts. This needs no variable to be
    /// set, and blocks.
    pub fn from_config(path: impl AsRef<Path>) -> Result<Vec<Self>, ConfigError> {
        let path = path.as_ref();
        let unreadable = |reason: String| ConfigError::File { path: path.to_owned(), reason };
        let text = read(path).map_err(|error| unreadable(error.to_string()))?;
        let mut config: Value = toml::from_str(&text).map_err(|error| unreadable(tables::explain(error, &text)))?;
        let folder = path.parent().unwrap_or(path).join(".");
        if let Some(file) = config["mcp_servers"].as_str() {
            // One that is no plain JSON counts as a whole.
            let text = read(&resolve(&folder, file)).unwrap_or_default();
            config["mcp_servers"] =
                Value::from_iter([(file, serde_json::from_str(&text).unwrap_or(Value::from(text)))]);
        }
        let mut settings = BTreeMap::new();
        flatten(&config, &mut Vec::new(), &mut settings);

        let root = resolve(&folder, config["workspace"].as_str().unwrap_or_default());
        // A `verify` command runs in the sandbox, and is often the very code that the agent works on.
        let unconfined = settings.iter().filter(|(key, _)| is_command(key) && key.get(2) != Some(&"verify"));
        let words = unconfined.map(|(_, value)| strings(value));
        let files = words.flat_map(|words| [&folder, &root].map(|base| scripts(&words, base))).flatten();
        let mut powers: Vec<_> = files.filter_map(|file| Self::of_script(&file, [&folder, &root])).collect();
        powers.extend(settings.iter().map(|(key, value)| Self::of_setting(key, value)));
        powers.sort();
        powers.dedup();
        Ok(powers)
    }

    fn of_setting(key: &[&str], value: &Value) -> Self {
        let name = key.last().copied().unwrap_or_default();
        // A variable's name is no secret, and is what the person needs to see.
        let literals = strings(value)
            .into_iter()
            .filter(|text| !text.contains("${") && !key.iter().any(|it| it.ends_with("_env")));
        let _masked: Vec<_> = literals.map(|text| Secret::setting(name, text)).collect();
        let shown = shorten(&Secret::mask(&value.to_string()), SHOWN_OF_A_VALUE).into_owned();
        let digest = short_hash(serde_json::json!([key, value]).to_string().as_bytes(), 16);
        Self { description: format!("{} = {shown}", key.join(".")), digest }
    }

    /// Only a script that came with the project counts, and none that a build or an installer makes. A
    /// command's other files are data, which changes all the time.
    fn of_script(file: &Path, folders: [&Path; 2]) -> Option<Self> {
        let real = file.canonicalize().ok().filter(|real| real.is_file())?;
        let (base, name) =
            folders.iter().find_map(|it| Some((it, real.strip_prefix(it.canonicalize().ok()?).ok()?)))?;
        let mut above = name.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
        if above.any(|it| is_machine_made(&base.join(it))) || !(is_script(&real) || is_program(&real)) {
            return None;
        }
        let description = format!("the script {}", name.display());
        let mut content = format!("{description}\0").into_bytes();
        File::open(&real).and_then(|file| file.take(HASHED_OF_A_SCRIPT).read_to_end(&mut content)).ok()?;
        Some(Self { description, digest: short_hash(&content, 16) })
    }
}

/// Opening a pipe could wait for ever.
fn read(path: &Path) -> std::io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    text::read(File::open(path)?, LARGEST_FILE_MIB)
}

#[cfg(unix)]
fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::mode(&it) & 0o111 != 0)
}

#[cfg(not(unix))]
fn is_program(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("exe"))
}

fn flatten<'a>(value: &'a Value, key: &mut Vec<&'a str>, settings: &mut BTreeMap<Vec<&'a str>, &'a Value>) {
    let Value::Object(table) = value else {
        settings.insert(key.clone(), value);
        return;
    };
    let is_this_table = |pattern: &str| {
        pattern.split_terminator('.').count() == key.len()
            && pattern.split('.').zip(key.iter()).all(|(wanted, part)| wanted == "*" || wanted == *part)
    };
    let harmless = HARMLESS.iter().find(|(pattern, _)| is_this_table(pattern)).map_or("", |(_, names)| names);
    for (name, inner) in table.iter().filter(|(name, _)| !harmless.split_whitespace().any(|it| it == *name)) {
        key.push(name);
        flatten(inner, key, settings);
        key.pop();
    }
}

fn is_command(key: &[&str]) -> bool {
    matches!(key, [.., "command" | "args"] | ["agents", _, "guardrails", _] | ["mcp_servers", _])
}

fn strings(value: &Value) -> Vec<&str> {
    value.as_array().map_or_else(|| value.as_str().into_iter().collect(), |all| all.iter().flat_map(strings).collect())
}
