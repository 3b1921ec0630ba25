//! Fields that the bodies and queries of several routes have.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// Any JSON.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
// Kept as text, since a `Value` would round long numbers.
pub(super) struct WrittenJson(#[schemars(with = "Value")] pub(super) Box<RawValue>);

/// What the agent is asked: text, or an object or list for an agent that declares its input.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "WrittenJson")]
#[schemars(rename = "Input", extend("type" = ["string", "object", "array"]))]
pub(super) struct InputField(pub(super) String);

impl TryFrom<WrittenJson> for InputField {
    type Error = &'static str;

    fn try_from(WrittenJson(json): WrittenJson) -> Result<Self, Self::Error> {
        if json.get().starts_with(['{', '[']) {
            return Ok(Self(json.get().to_owned()));
        }
        serde_json::from_str(json.get()).map(Self).map_err(|_| "the input must be text, an object or a list")
    }
}

/// A length of time, such as `90s`, `2h 30m` or `3d`.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(super) struct Delay(pub(super) Duration);

impl TryFrom<String> for Delay {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(text.trim()).map(Self).map_err(|_| r#"write a length of time as "90s", "2h" or "3d""#)
    }
}
