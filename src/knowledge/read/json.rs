//! JSON, as a chunk for each record.

use serde_json::Value;

use super::split::{self, CHUNK_TOKENS};
use crate::BoxError;
use crate::knowledge::Chunk;
use crate::text::{estimate_tokens, shorten};
use crate::util::table::{LONGEST_LABEL, labelled};

pub(super) fn document(text: &str) -> Result<Vec<Chunk>, BoxError> {
    let mut chunks = Vec::new();
    if !text.trim().is_empty() {
        let value = serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?;
        records(&value, "", &mut chunks);
    }
    Ok(chunks)
}

pub(super) fn lines(text: &str) -> Result<Vec<Chunk>, BoxError> {
    let mut chunks = Vec::new();
    for (line, n) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let value = serde_json::from_str(line).map_err(|error| format!("line {n} is not valid JSON: {error}"))?;
        chunks.extend(split::at(Some(&format!("line {n}")), &flat(&value, "")));
    }
    Ok(chunks)
}

/// A chunk for each object in an array, placed by its path. Objects too large for a chunk are taken apart, with their
/// plain fields kept together.
fn records(value: &Value, path: &str, chunks: &mut Vec<Chunk>) {
    let below = |key: &str| shorten(&format!("{path}/{key}"), 2 * LONGEST_LABEL).into_owned();
    let mut text = String::new();
    match value {
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().enumerate().for_each(|(n, item)| records(item, &below(&n.to_string()), chunks));
        }
        Value::Object(fields) if estimate_tokens(&flat(value, "")) > CHUNK_TOKENS as u64 => {
            for (key, field) in fields {
                if field.is_object() || field.is_array() {
                    records(field, &below(key), chunks);
                } else {
                    text += &flat(field, key);
                }
            }
        }
        _ => text = flat(value, ""),
    }
    let pieces = split::at((!path.is_empty()).then_some(path), &text);
    chunks.extend(pieces.into_iter().map(|chunk| Chunk { topic: path.to_owned(), ..chunk }));
}

/// A `key.key: value` line for each plain value.
fn flat(value: &Value, label: &str) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => labelled(label, text) + "\n",
        Value::Bool(_) | Value::Number(_) => labelled(label, &value.to_string()) + "\n",
        Value::Array(items) => items.iter().map(|item| flat(item, label)).collect(),
        Value::Object(fields) => {
            let prefix = if label.is_empty() { String::new() } else { format!("{}.", shorten(label, LONGEST_LABEL)) };
            fields.iter().map(|(key, field)| flat(field, &format!("{prefix}{key}"))).collect()
        }
    }
}
