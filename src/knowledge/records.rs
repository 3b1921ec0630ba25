//! Tables and JSON, as a chunk for each record.

use serde_json::Value;

use super::Chunk;
use super::split::{self, CHUNK_TOKENS, LONGEST_LABEL, LineNumbers};
use crate::BoxError;
use crate::text::{estimate_tokens, shorten};

/// A chunk for each row, with its cells under their column names.
pub(super) fn table(text: &str) -> Result<Vec<Chunk>, BoxError> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let sample = &text[..text.floor_char_boundary(64 << 10)];
    let delimiter = csv_nose::Sniffer::new().sniff_bytes(sample.as_bytes())?.dialect.delimiter;
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let rows = reader.from_reader(text.as_bytes()).into_records().collect::<Result<Vec<_>, _>>()?;

    // The header is the first row that fills most of the columns. Rows above it are titles and notes.
    let filled = |row: &csv::StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
    let width = rows.iter().map(filled).max().unwrap_or(0);
    let header = rows.iter().position(|row| 2 * filled(row) > width).unwrap_or(0);

    let (lines, mut chunks) = (LineNumbers::of(text), Vec::new());
    for (n, row) in rows.iter().enumerate() {
        // A row's position is where the one before it ended, which may be some blank lines up.
        let start = row.position().map_or(0, |position| position.byte() as usize);
        let place = lines.at(text.len() - text.get(start..).unwrap_or_default().trim_start_matches('\n').len());
        let names = rows.get(header).filter(|_| n > header);
        let cells = row.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
        let cells = cells.map(|(column, cell)| labelled(names.and_then(|names| names.get(column)).unwrap_or(""), cell));
        if n != header || rows.len() == header + 1 {
            chunks.extend(split::at(Some(&place), &cells.collect::<String>()));
        }
    }
    Ok(chunks)
}

fn labelled(label: &str, value: &str) -> String {
    if label.is_empty() { format!("{value}\n") } else { format!("{}: {value}\n", shorten(label, LONGEST_LABEL)) }
}

pub(super) fn json(text: &str) -> Result<Vec<Chunk>, BoxError> {
    let mut chunks = Vec::new();
    if !text.trim().is_empty() {
        let value = serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?;
        records(&value, "", &mut chunks);
    }
    Ok(chunks)
}

pub(super) fn json_lines(text: &str) -> Result<Vec<Chunk>, BoxError> {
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
        Value::String(text) => labelled(label, text),
        Value::Bool(_) | Value::Number(_) => labelled(label, &value.to_string()),
        Value::Array(items) => items.iter().map(|item| flat(item, label)).collect(),
        Value::Object(fields) => {
            let prefix = if label.is_empty() { String::new() } else { format!("{}.", shorten(label, LONGEST_LABEL)) };
            fields.iter().map(|(key, field)| flat(field, &format!("{prefix}{key}"))).collect()
        }
    }
}
