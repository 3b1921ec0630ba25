//! A server's request for a person's input, as the question of a parked call.

use itertools::Itertools;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::content::plain_text;
use crate::journal::{CallOutcome, CallResult};
use crate::text::answer_text;
use crate::tool::{Schema, ToolError, Wait, mask_json};

const LONGEST_MESSAGE: usize = 4096;
const LARGEST_FORM: usize = 64 << 10;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Elicitation {
    /// The server's name for it.
    pub(super) key: String,
    message: String,
    /// The schema of each field. With none, the person only agrees or declines.
    fields: Map<String, Value>,
    required: Vec<String>,
    /// A page that the person is to visit.
    url: Option<String>,
}

impl Elicitation {
    /// The questions in a result's `inputRequests`.
    pub(super) fn all_of(result: &Value) -> Result<Vec<Self>, ToolError> {
        result["inputRequests"].as_object().into_iter().flatten().map(|(key, request)| Self::of(key, request)).collect()
    }

    fn of(key: &str, request: &Value) -> Result<Self, ToolError> {
        let refuse = |what: &str| Err(ToolError::new(format!("The server asks for {what}, which is not supported.")));
        if request["method"] != "elicitation/create" {
            return refuse(&plain_text(&answer_text(&request["method"]), 100));
        }
        let (params, mut form) = (&request["params"], request["params"]["requestedSchema"].clone());
        if form.to_string().len() > LARGEST_FORM {
            return refuse("a form of over 64 KiB");
        }
        mask_json(&mut form);
        let url = params["url"].as_str().and_then(|url| Url::parse(url).ok());
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && url.as_str().len() <= LONGEST_MESSAGE);
        if params["mode"] == "url" && url.is_none() {
            return refuse("a visit to something other than a web page");
        }
        let fields = form["properties"].as_object().cloned().unwrap_or_default();
        let required = form["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let required = required.filter(|name| fields.get(*name).is_some_and(|field| field.get("default").is_none()));
        Ok(Self {
            key: key.to_owned(),
            message: plain_text(params["message"].as_str().unwrap_or_default(), LONGEST_MESSAGE),
            required: required.map(str::to_owned).collect(),
            fields,
            url: url.map(|url| plain_text(url.as_str(), LONGEST_MESSAGE)),
        })
    }

    pub(super) fn wait(&self, server: &str) -> Wait {
        let mut fields = self.fields.iter().map(|(name, field)| describe(name, field, self.required.contains(name)));
        let how = match (&self.url, self.fields.len()) {
            (Some(url), _) => format!("If you trust it, visit {url} and then answer yes. Otherwise answer no."),
            (None, 0) => "Answer yes or no.".to_owned(),
            (None, 1) => format!("Answer with {}.", fields.join("")),
            (None, _) => format!("Answer with a JSON object of: {}.", fields.join("; ")),
        };
        let how = plain_text(&how, 2 * LONGEST_MESSAGE);
        Wait::result(format!("The MCP server `{server}` asks: {}\n{how}", self.message)).schema(self.schema())
    }

    /// A form of one field also takes that field's value alone. What cannot be checked here is left to the server.
    fn schema(&self) -> Value {
        let form = json!({ "type": "object", "properties": self.fields, "required": self.required });
        match self.fields.values().collect::<Vec<_>>()[..] {
            [] => json!({ "type": "string", "enum": ["yes", "no"] }),
            [_] if Schema::compile(&form).is_err() => json!({}),
            _ if Schema::compile(&form).is_err() => json!({ "type": "object" }),
            [only] => json!({ "anyOf": [form, only] }),
            _ => form,
        }
    }

    /// What the server is told of how the wait ended.
    pub(super) fn response(&self, ended: &CallResult) -> Value {
        let answer = Schema::compile(&self.schema()).and_then(|schema| schema.read(&ended.content.text));
        let mut content = match (ended.outcome, answer) {
            (CallOutcome::Failed, _) => return json!({ "action": "decline" }),
            (CallOutcome::Succeeded, Ok(word)) if self.fields.is_empty() => {
                return match (word == "yes", &self.url) {
                    (true, None) => json!({ "action": "accept", "content": {} }),
                    (true, Some(_)) => json!({ "action": "accept" }),
                    (false, _) => json!({ "action": "decline" }),
                };
            }
            (CallOutcome::Succeeded, Ok(Value::Object(content))) => content,
            (CallOutcome::Succeeded, Ok(only)) => self.fields.keys().cloned().zip([only]).collect(),
            _ => return json!({ "action": "cancel" }),
        };
        for (name, default) in self.fields.iter().filter_map(|(name, field)| Some((name, field.get("default")?))) {
            content.entry(name).or_insert_with(|| default.clone());
        }
        json!({ "action": "accept", "content": content })
    }
}

/// For those who see only the question's text, as in `size (one of "S", "M", optional): How large`.
fn describe(name: &str, field: &Value, is_required: bool) -> String {
    let titled = field["oneOf"].as_array().into_iter().flatten().map(|choice| &choice["const"]);
    let choices = field["enum"].as_array().into_iter().flatten().chain(titled).join(", ");
    let kind = match field["type"].as_str() {
        _ if !choices.is_empty() => format!("one of {choices}"),
        Some("boolean") => "true or false".to_owned(),
        kind => kind.unwrap_or("any value").to_owned(),
    };
    let optional = if is_required { "" } else { ", optional" };
    let note = field.get("default").map_or(optional.to_owned(), |default| format!(", by default {default}"));
    let about = field["description"].as_str().map(|about| format!(": {}", about.trim_end_matches('.')));
    format!("{name} ({kind}{note}){}", about.unwrap_or_default())
}
