//! A call's arguments, with their digits and their order.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::util::json_depth::check_nesting;
use crate::util::json_in_text::unfenced;
use crate::util::json_text::{fields, items, object, repair, tokens};

/// The arguments of a call. They print as one line of JSON in which every number is as the model wrote it, and they
/// dereference to a [`Value`], in which a number has 64 bits.
#[derive(Debug, Clone, derive_more::Deref, derive_more::Display)]
#[display("{json}")]
pub struct Arguments {
    json: Arc<str>,
    #[deref]
    value: Value,
}

impl Arguments {
    /// Reads what a model wrote, which may differ from a JSON object in any way that leaves only one meaning.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::read(text, true).map_err(|why| format!("Invalid arguments: {why}."))
    }

    fn read(text: &str, may_be_quoted: bool) -> Result<Self, String> {
        match serde_json::from_str(text) {
            Ok(value @ Value::Object(_)) => Self::of_valid(text, value),
            _ => Self::read_repaired(text, may_be_quoted),
        }
    }

    fn read_repaired(text: &str, may_be_quoted: bool) -> Result<Self, String> {
        let json = repair(unfenced(text));
        let mut values = serde_json::Deserializer::from_str(&json).into_iter::<Value>();
        let (mut meant, mut start) = (None::<(&str, Value)>, 0);
        // A stream may open with an empty object, or give the same one twice.
        while let Some(value) = values.next() {
            let written = &json[std::mem::replace(&mut start, values.byte_offset())..start];
            match value.map_err(|error| format!("they are not valid JSON ({})", first_fault(text, error)))? {
                Value::Null => {}
                Value::Object(fields) if fields.is_empty() => {}
                Value::Array(items) if items.is_empty() => {}
                Value::String(inner) if may_be_quoted && written == json => return Self::read(&inner, false),
                value @ Value::Object(_) if meant.as_ref().is_none_or(|(first, _)| *first == written) => {
                    meant = Some((written, value));
                }
                Value::Object(_) => return Err("they are several objects; make one call for each".to_owned()),
                _ => return Err("they must be a JSON object".to_owned()),
            }
        }
        let (json, value) = meant.unwrap_or(("{}", Value::Object(Default::default())));
        Self::of_valid(json, value)
    }

    fn of_valid(written: &str, value: Value) -> Result<Self, String> {
        check_nesting(&value)?;
        let (mut json, mut fields) = (String::with_capacity(written.len()), 0);
        let has_escapes = written.contains('\\');
        for (_, token) in tokens(written) {
            fields += usize::from(token == ":");
            // A guardrail or a person who reads the text must not be misled by an escape, such as `\u0072m` for `rm`.
            let is_escaped = has_escapes && (token.contains("\\u") || token.contains("\\/"));
            let plain = is_escaped.then(|| serde_json::from_str::<Value>(token).ok()).flatten();
            json.push_str(plain.map(|text| text.to_string()).as_deref().unwrap_or(token));
        }
        let json = if fields > count_fields(&value) { without_repeats(&json)? } else { json };
        Ok(Self { json: json.into(), value })
    }

    /// The JSON, on one line.
    pub fn as_str(&self) -> &str {
        &self.json
    }

    /// Each argument's name and JSON, in order. There are none unless the arguments are an object.
    pub fn fields(&self) -> Vec<(String, &str)> {
        fields(&self.json).unwrap_or_default()
    }

    /// Any JSON, with nothing repaired. `value` is what `json` parses to.
    pub(crate) fn of_json(json: &str, value: Value) -> Self {
        if json.trim().is_empty() || value.is_string() {
            value.into()
        } else {
            Self::of_valid(json, value.clone()).unwrap_or_else(|_| value.into())
        }
    }

    /// The arguments as a `T`, whose numbers may have more than 64 bits. `5.0` serves as an integer.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, String> {
        let read = serde_json::from_str(&self.json).or_else(|_| {
            let whole: String = tokens(&self.json).map(|(_, token)| without_zero_fraction(token)).collect();
            serde_json::from_str(&whole)
        });
        read.map_err(|error| format!("Invalid arguments: {error}"))
    }

    /// The value, unless it would hold another whole number than the model wrote.
    pub fn into_value(self) -> Result<Value, String> {
        let is_too_long = |token: &&str| {
            token.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
                && token.parse::<i64>().is_err()
                && token.parse::<u64>().is_err()
        };
        match tokens(&self.json).map(|(_, token)| token).find(is_too_long) {
            Some(number) => Err(format!("Invalid arguments: this tool cannot take a number as long as {number}.")),
            None => Ok(self.value),
        }
    }

    /// Whether `text` is these arguments, however it is spaced.
    pub(crate) fn are_written_as(&self, text: &str) -> bool {
        *self.json == *text || tokens(text).map(|(_, token)| token).eq(tokens(&self.json).map(|(_, token)| token))
    }
}

impl From<Value> for Arguments {
    fn from(value: Value) -> Self {
        Self { json: value.to_string().into(), value }
    }
}

/// Equal arguments may differ in their order, but not in a digit that a [`Value`] drops.
impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        fn long_numbers(json: &str) -> BTreeSet<&str> {
            tokens(json).map(|(_, token)| token).filter(|token| token.len() > 15 && !token.starts_with('"')).collect()
        }
        self.value == other.value && long_numbers(&self.json) == long_numbers(&other.json)
    }
}

impl PartialEq<Value> for Arguments {
    fn eq(&self, other: &Value) -> bool {
        self.value == *other
    }
}

impl Serialize for Arguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.json).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// Arguments as fields of a stored struct. Reading the journal rounds long numbers, so their text is kept beside them.
#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub(super) struct ArgumentFields<A> {
    /// The arguments that an approval covers.
    arguments: A,
    /// The same as JSON text, where they hold a number that 64 bits would change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arguments_text: Option<String>,
}

impl ArgumentFields<Value> {
    pub(super) fn write<S: Serializer>(arguments: &Arguments, serializer: S) -> Result<S::Ok, S::Error> {
        let rounded = arguments.value.to_string();
        let arguments_text = (rounded != arguments.as_str()).then(|| arguments.to_string());
        ArgumentFields { arguments, arguments_text }.serialize(serializer)
    }

    pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arguments, D::Error> {
        Ok(match Self::deserialize(deserializer)? {
            Self { arguments, arguments_text: Some(json) } => Arguments::of_json(&json, arguments),
            Self { arguments, .. } => arguments.into(),
        })
    }
}

/// The fault at its place in the text that the model knows, and not in the repaired one.
fn first_fault(text: &str, in_repaired: serde_json::Error) -> serde_json::Error {
    serde_json::from_str::<Value>(text).err().unwrap_or(in_repaired)
}

fn without_zero_fraction(token: &str) -> &str {
    let parts = token.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    parts.map_or(token, |(whole, _)| whole)
}

fn count_fields(value: &Value) -> usize {
    match value {
        Value::Object(fields) => fields.len() + fields.values().map(count_fields).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_fields).sum(),
        _ => 0,
    }
}

/// Readers differ on which of two values counts, so an approver could be shown one and a tool take the other.
fn without_repeats(json: &str) -> Result<String, String> {
    if let Some(items) = items(json) {
        return Ok(format!("[{}]", items.into_iter().map(without_repeats).collect::<Result<Vec<_>, _>>()?.join(",")));
    }
    let Some(fields) = fields(json) else { return Ok(json.to_owned()) };
    let (mut seen, mut kept) = (HashMap::new(), Vec::new());
    for (name, value) in &fields {
        match seen.insert(name, value) {
            None => kept.push((name, without_repeats(value)?)),
            Some(earlier) if earlier == value => {}
            Some(_) => return Err(format!("{name:?} is given twice, with different values")),
        }
    }
    Ok(object(kept))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_one_object_gives_that_object() {
        let meant = r#"{"z":25000000000000000001,"a":[0.123456789012345678]}"#;
        for written in [
            meant.replace(',', ",\n  "),
            format!("```json\n{meant}\n```"),
            Value::from(meant).to_string(),
            format!("{{}}{meant}"),
            format!("{meant}\n{meant}"),
            meant.replace('"', "'"),
            meant.replace('z', "\\u007a"),
            meant.replace("]}", r#"],"z":25000000000000000001,}"#),
        ] {
            assert_eq!(Arguments::parse(&written).unwrap().as_str(), meant, "{written}");
        }
        for none in ["", " \n", "null", "None", "[]", "\"\"", "\"{}\""] {
            assert_eq!(Arguments::parse(none).unwrap().as_str(), "{}", "{none}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused_with_the_cause() {
        for (written, cause) in [
            (r#"{"a":1}{"a":2}"#, "several objects"),
            (r#"{"a":[{"to":"ann","to":"bob"}]}"#, "\"to\" is given twice"),
            ("{\n\"a\": \"cut", "line 2"),
            (r#"{"a":1} or so"#, "not valid JSON"),
            ("[1]", "must be a JSON object"),
            (&"[".repeat(100_000), "not valid JSON"),
        ] {
            let error = Arguments::parse(written).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn no_whole_number_is_changed_on_its_way_to_a_type() {
        let long = Arguments::parse(r#"{"n": 25000000000000000001, "m": 5.0}"#).unwrap();
        let read: HashMap<String, u128> = long.to().unwrap();
        assert_eq!((read["n"], read["m"]), (25_000_000_000_000_000_001, 5));
        assert!(long.into_value().unwrap_err().contains("25000000000000000001"));
        assert_eq!(Arguments::parse(r#"{"n": 18446744073709551615}"#).unwrap().into_value().unwrap()["n"], u64::MAX);
    }
}
