//! Cases from JSON Lines or CSV.

use std::fs::File;
use std::path::{Path, PathBuf};

use csv::StringRecord;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Case;
use crate::text;

const LARGEST_FILE_MIB: u64 = 64;
/// How far down a table's heading may be.
const MOST_TITLE_ROWS: usize = 50;
/// A row that is added to a table, and that only a quote which is never closed can swallow. No text file holds it.
const END: &str = "\0";

/// A file of cases that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the cases in {}: {problem}", path.display())]
#[non_exhaustive]
pub struct CaseFileError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong, and where.
    pub problem: String,
}

/// Reads JSON Lines, a JSON array, or CSV with a column named `input`, of at most 64 MiB. This blocks.
///
/// An unknown key or column is an error, since it may be a check that would otherwise never be made.
pub fn read_cases(path: impl AsRef<Path>) -> Result<Vec<Case>, CaseFileError> {
    let text = File::open(&path).and_then(|file| text::read(file, LARGEST_FILE_MIB));
    let cases = text.map_err(|error| error.to_string()).and_then(|text| parse(&text));
    cases.map_err(|problem| CaseFileError { path: path.as_ref().to_owned(), problem })
}

fn parse(text: &str) -> Result<Vec<Case>, String> {
    let cases = match text.trim_start().chars().next() {
        None => Vec::new(),
        Some('[') => array(text)?,
        Some('{') => lines(text)?,
        Some(_) => table(&format!("{text}\n{END}"))?,
    };
    if cases.is_empty() { Err("there are none".to_owned()) } else { Ok(cases) }
}

fn array(text: &str) -> Result<Vec<Case>, String> {
    let cases: Vec<Case> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    cases.iter().zip(1..).try_for_each(|(case, n)| case.validate().map_err(|why| format!("case {n}: {why}")))?;
    Ok(cases)
}

fn lines(text: &str) -> Result<Vec<Case>, String> {
    let (mut stream, mut cases) = (serde_json::Deserializer::from_str(text).into_iter::<Case>(), Vec::new());
    while let Some(case) = stream.next() {
        let case = case.map_err(|error| error.to_string())?;
        case.validate().map_err(|why| format!("line {}: {why}", text[..stream.byte_offset()].lines().count()))?;
        cases.push(case);
    }
    Ok(cases)
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    reader.from_reader(text.as_bytes()).into_records()
}

fn table(text: &str) -> Result<Vec<Case>, String> {
    // The delimiter is the one that makes `input` a cell of its own.
    let heading = |delimiter: u8| {
        let names = |row: StringRecord| row.iter().map(|name| name.to_lowercase().replace([' ', '-'], "_")).collect();
        let mut rows = rows(text, delimiter).take(MOST_TITLE_ROWS).flatten().map(names);
        let (index, names) = rows.find_position(|names: &Vec<String>| names.iter().any(|name| name == "input"))?;
        Some((delimiter, index, names))
    };
    let (delimiter, index, names) = b",;\t|".iter().copied().find_map(heading).ok_or(
        "it is neither JSON Lines, whose lines begin with `{`, nor CSV with a heading that has the column `input`",
    )?;
    if let Some(name) = names.iter().filter(|name| !name.is_empty()).duplicates().next() {
        return Err(format!("there are two columns named `{name}`; put a JSON list in one cell instead"));
    }

    let mut cases = Vec::new();
    for row in rows(text, delimiter).skip(index + 1) {
        let row = row.map_err(|error| error.to_string())?;
        let is_heading = row.iter().map(str::to_lowercase).eq(names.iter().cloned());
        if row.iter().all(|cell| cell.is_empty() || cell == END) || is_heading {
            continue;
        }
        // A row's position is where the one before it ended, which may be some blank lines up.
        let line = || {
            let rest = text.get(row.position().map_or(0, |place| place.byte() as usize)..).unwrap_or_default();
            text[..text.len() - rest.trim_start_matches('\n').len()].matches('\n').count() + 1
        };
        cases.push(case_of(&names, &row).map_err(|why| format!("line {}: {why}", line()))?);
    }
    Ok(cases)
}

fn case_of(names: &[String], row: &StringRecord) -> Result<Case, String> {
    let mut keys = Map::new();
    for (column, cell) in row.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        if cell.ends_with(END) {
            return Err("a quote is never closed".to_owned());
        }
        let name = names.get(column).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| {
            format!("column {} has no name; name it, or put quotes around a cell that holds the delimiter", column + 1)
        })?;
        let value = match name.as_str() {
            "fields" | "history" | "attachments" => {
                serde_json::from_str(cell).map_err(|error| format!("`{name}` must be JSON: {error}"))?
            }
            "input" | "answers" | "contains" | "matches" | "never_matches" | "calls" | "never_calls" => {
                serde_json::from_str::<Vec<String>>(cell).map_or_else(|_| cell.into(), Value::from)
            }
            _ => cell.into(),
        };
        keys.insert(name.clone(), value);
    }
    let case = Case::deserialize(Value::Object(keys)).map_err(|error| error.to_string())?;
    case.validate().map(|()| case)
}
