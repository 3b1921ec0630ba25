//! Servers as configuration files describe them.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{McpError, McpServer};
use crate::process::Command;
use crate::types::secret::expand::{ExpandError, Expanded, credential, expand};

const LARGEST_FILE_MIB: u64 = 16;

/// The servers of an `mcpServers` JSON file, as other MCP hosts keep them. None of them is trusted.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct McpFile {
    /// The servers that can be used, in the order of their names. Nothing has been started.
    pub servers: Vec<McpServer>,
    /// Why each of the others cannot, such as a variable that is not set.
    pub skipped: Vec<McpError>,
}

impl McpFile {
    /// Reads the file at `path`, whose programs will run in its folder. This blocks.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, McpError> {
        let path = path.as_ref();
        let unreadable = |reason| McpError::File { path: path.to_owned(), reason };
        let absolute = std::path::absolute(path).map_err(|error| unreadable(error.to_string()))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let mut file = Self::default();
        for (name, entry) in entries(path).map_err(unreadable)? {
            if says(&entry["disabled"], "true") || says(&entry["enabled"], "false") {
                continue;
            }
            let entry =
                McpEntry::from_json(&entry).map_err(|reason| McpError::Invalid { server: name.clone(), reason });
            match entry.and_then(|entry| entry.server(&name, folder)) {
                Ok(server) => file.servers.push(server),
                Err(error) => file.skipped.push(error),
            }
        }
        file.servers.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(file)
    }
}

fn entries(path: &Path) -> Result<Map<String, Value>, String> {
    let text = File::open(path)
        .and_then(|file| crate::text::read(file, LARGEST_FILE_MIB))
        .map_err(|error| error.to_string())?;
    let json: Value = serde_json::from_str(&text)
        .map_err(|error| format!("it is not JSON, which allows no comments or trailing commas: {error}"))?;
    let servers = ["mcpServers", "servers"].iter().find_map(|key| json[key].as_object());
    // A plugin's file has its servers at the top.
    let is_server =
        |entry: &Value| ["command", "url", "serverUrl", "httpUrl"].iter().any(|key| entry.get(key).is_some());
    let bare = || json.as_object().filter(|top| top.values().any(is_server));
    let bare = || {
        Some(
            bare()?
                .iter()
                .filter(|(_, entry)| entry.is_object())
                .map(|(name, entry)| (name.clone(), entry.clone()))
                .collect(),
        )
    };
    servers.cloned().or_else(bare).ok_or_else(|| "it has no \"mcpServers\" object".to_owned())
}

/// One server in a configuration file: either a command or a url. Its texts may hold `${VAR}` and `${VAR:-default}`.
#[derive(Clone, Default, derive_more::Debug)]
// The values may be keys.
#[debug("McpEntry {{ program: {:?}, .. }}", command.first())]
#[non_exhaustive]
pub struct McpEntry {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Variables for the program.
    pub env: BTreeMap<String, String>,
    /// Where the program runs.
    pub cwd: Option<String>,
    /// The address of a server on HTTP.
    pub url: Option<String>,
    /// Headers for every request to it.
    pub headers: BTreeMap<String, String>,
    /// Whether `http://` is allowed to a host other than this one.
    pub allow_http: bool,
}

impl McpEntry {
    /// The server, with its variables filled in from the environment and masked as secrets. Relative paths start at
    /// `folder`. Nothing is started.
    pub fn server(&self, name: &str, folder: &Path) -> Result<McpServer, McpError> {
        let invalid = |reason: String| McpError::Invalid { server: name.to_owned(), reason };
        match (self.command.is_empty(), &self.url) {
            (true, None) => return Err(invalid("it needs a `command` or a `url`".to_owned())),
            (false, Some(_)) => return Err(invalid("it has both a `command` and a `url`; remove one".to_owned())),
            _ => {}
        }
        let server = self.filled_in(name, folder).map_err(|error| invalid(error.to_string()))?;
        server.check().map(|()| server)
    }

    fn filled_in(&self, name: &str, folder: &Path) -> Result<McpServer, ExpandError> {
        let mut masked = Vec::new();
        let mut fill = |key: &str, text: &str| {
            let Expanded { text, secrets } = expand(text)?;
            masked.extend(secrets.into_iter().chain(credential(key, &text)));
            Ok::<_, ExpandError>(text)
        };
        let mut server = if let Some(url) = &self.url {
            McpServer::http(name, fill("", url)?)
        } else {
            let words = self.command.iter().map(|word| fill("", word)).collect::<Result<Vec<_>, _>>()?;
            let mut command = Command::new(words).dir(folder.join(fill("", self.cwd.as_deref().unwrap_or("."))?));
            for (key, value) in &self.env {
                command = command.env(key, fill(key, value)?);
            }
            McpServer::stdio(name, command)
        };
        for (key, value) in &self.headers {
            server = server.header(key, fill(key, value)?);
        }
        Ok(if self.allow_http { server.allow_http() } else { server }.masking(masked))
    }

    fn from_json(entry: &Value) -> Result<Self, String> {
        if says(&entry["type"], "sse") || says(&entry["transport"], "sse") {
            return Err("the old SSE transport is not supported; use its streamable HTTP url, often /mcp".to_owned());
        }
        let words = |key: &str| match &entry[key] {
            Value::Null => Ok(Vec::new()),
            Value::Array(words) => words.iter().map(|word| text(key, word)).collect(),
            word => Ok(vec![text(key, word)?]),
        };
        let table = |key: &str| -> Result<_, String> {
            let table =
                Option::<Map<_, _>>::deserialize(&entry[key]).map_err(|_| format!("`{key}` must be an object"))?;
            table.into_iter().flatten().map(|(name, value)| text(&name, &value).map(|value| (name, value))).collect()
        };
        let first = |keys: &[&str]| keys.iter().find(|key| !entry[key].is_null()).map(|key| text(key, &entry[key]));
        let mut command = words("command")?;
        if !command.is_empty() {
            command.extend(words("args")?);
        }
        Ok(Self {
            command,
            env: table("env")?,
            cwd: first(&["cwd"]).transpose()?,
            url: first(&["url", "serverUrl", "httpUrl"]).transpose()?,
            headers: table("headers")?,
            allow_http: says(&entry["allow_http"], "true"),
        })
    }
}

/// Whether `value` is that word, in any letter case and with or without quotes.
fn says(value: &Value, word: &str) -> bool {
    text("", value).is_ok_and(|text| text.trim().eq_ignore_ascii_case(word))
}

/// People write `"PORT": 8080` and `"DEBUG": true`.
fn text(key: &str, value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("`{key}` must hold text")),
    }
}
