//! What a server has besides tools: resources, which are data to read, and prompts, which are messages to start from.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::CallError;
use super::content::output_of;
use super::rounds::Rounds;
use crate::tool::{Output, ToolError};

const MOST_PAGES: usize = 100;
const MOST_ITEMS: usize = 10_000;

/// Data that a server offers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpResource {
    /// What to read it by. That of a template has parts to fill in, as in `notes://{id}`.
    #[serde(alias = "uriTemplate")]
    pub uri: String,
    /// Its name.
    pub name: Option<String>,
    /// What it holds.
    pub description: Option<String>,
    /// Its media type.
    #[serde(alias = "mimeType")]
    pub mime_type: Option<String>,
}

/// A template of messages that a server offers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpPrompt {
    /// What to get it by.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// What is filled in.
    #[serde(default)]
    pub arguments: Vec<McpPromptArgument>,
}

/// A text that is filled into a [prompt](McpPrompt).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct McpPromptArgument {
    /// Its name.
    pub name: String,
    /// What it means.
    pub description: Option<String>,
    /// Whether it must be given.
    #[serde(default)]
    pub required: bool,
}

impl Rounds<'_> {
    pub(super) async fn resources(&self) -> Result<Vec<McpResource>, ToolError> {
        let mut all = self.list("resources/list", "resources").await?;
        all.extend(self.list("resources/templates/list", "resourceTemplates").await?);
        Ok(all)
    }

    pub(super) async fn prompts(&self) -> Result<Vec<McpPrompt>, ToolError> {
        self.list("prompts/list", "prompts").await
    }

    pub(super) async fn read_resource(&self, uri: &str) -> Result<Output, ToolError> {
        let finish = |json: &str| {
            let blocks = items(json, "contents")?.into_iter().map(|it| json!({ "type": "resource", "resource": it }));
            output_of(&json!({ "content": blocks.collect::<Vec<_>>() }).to_string())
        };
        self.follow("resources/read", json!({ "uri": uri }), true, finish).await
    }

    /// All its messages as one. They are marked with their roles unless they are all the user's.
    pub(super) async fn prompt(&self, name: &str, arguments: Value) -> Result<Output, ToolError> {
        let finish = |json: &str| {
            let messages = items(json, "messages")?;
            let is_dialogue = messages.iter().any(|message| message["role"] != "user");
            let blocks = messages.iter().flat_map(|message| {
                let role = message["role"].as_str().filter(|_| is_dialogue).map(|role| json!(format!("[{role}]")));
                role.into_iter().chain([message["content"].clone()])
            });
            output_of(&json!({ "content": blocks.collect::<Vec<_>>() }).to_string())
        };
        self.follow("prompts/get", json!({ "name": name, "arguments": arguments }), true, finish).await
    }

    async fn list<T: DeserializeOwned>(&self, method: &'static str, field: &str) -> Result<Vec<T>, ToolError> {
        let (mut all, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        loop {
            let page: Value = self.send(method, params).await.map_err(CallError::into_tool_error)?.parse()?;
            let listed = page[field].as_array().into_iter().flatten().cloned().map(without_nulls);
            all.extend(listed.filter_map(|item| serde_json::from_value(item).ok()));
            let Some(cursor) = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) else { return Ok(all) };
            if !cursors.insert(cursor.to_owned()) || cursors.len() >= MOST_PAGES || all.len() >= MOST_ITEMS {
                tracing::warn!("the MCP server `{}` has more {field} than are listed", self.connectors.settings.name);
                return Ok(all);
            }
            params = json!({ "cursor": cursor });
        }
    }
}

fn items(json: &str, field: &str) -> Result<Vec<Value>, ToolError> {
    match json.parse::<Value>()?.get_mut(field).map(Value::take) {
        Some(Value::Array(items)) => Ok(items),
        _ => Err(ToolError::new(format!("The server's answer has no `{field}`."))),
    }
}

/// Some servers write a null for what they leave out.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name, without_nulls(it))).collect()
        }
        other => other,
    }
}
