//! The `read_file` tool.

use std::fmt::Write;
use std::io::{BufRead, Read};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Workspace;
use super::access::CheckedPath;
use super::browse::language;
use super::error::NOT_UTF8;
use super::note_files::with_notes;
use crate::Media;
use crate::tool::{Context, Output, ToolError};
use crate::types::media::MAX_PDF_BYTES;

/// The most text that one call returns.
const MOST_BYTES: usize = 1 << 20;
const ATTACHED: [&str; 6] = ["png", "jpg", "jpeg", "gif", "webp", "pdf"];

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadArguments {
    /// The path of an existing file.
    path: String,
    start_line: Option<u64>,
    end_line: Option<u64>,
}

pub(super) fn read(workspace: &Workspace, arguments: ReadArguments, context: Context) -> Result<Output, ToolError> {
    let place = workspace.rule().readable(&arguments.path)?;
    let extension = place.relative.extension().unwrap_or_default();
    let output = if ATTACHED.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        let media = Media::from_bytes(workspace.read_bytes(&place, MAX_PDF_BYTES as u64)?);
        let media = media.map_err(|error| format!("{} cannot be attached: {error}", place.name))?;
        Output::text(format!("{} is attached.", place.name)).attach(media)
    } else {
        Output::text(with_notes(workspace, &place, &context, lines(workspace, &place, &arguments, &context)?))
    };
    Ok(output.details(json!({ "path": place.name, "language": language(&place.relative) })))
}

fn lines(
    workspace: &Workspace,
    place: &CheckedPath,
    arguments: &ReadArguments,
    context: &Context,
) -> Result<String, ToolError> {
    let (first, last) = (arguments.start_line.unwrap_or(1).max(1), arguments.end_line.unwrap_or(u64::MAX));
    if last < first {
        return Err(format!("end_line {last} is before line {first}. Leave it out to read to the end.").into());
    }
    let numbered = first > 1 || arguments.end_line.is_some();
    let mut reader = workspace.open_text(place)?;
    let mut passed = 0;
    while passed + 1 < first && !context.is_cancelled() && reader.skip_until(b'\n')? > 0 {
        passed += 1;
    }
    let (mut text, mut line, mut notes, mut damaged) = (String::new(), Vec::new(), Vec::new(), false);
    for number in first..=last {
        line.clear();
        if reader.by_ref().take(MOST_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !text.is_empty() && text.len() + line.len() > MOST_BYTES {
            notes.push(format!("[Stopped at 1 MiB. Read on with start_line {number}.]"));
            break;
        }
        if numbered {
            let _ = write!(text, "{number:>4} | ");
        }
        let decoded = String::from_utf8_lossy(&line);
        if line.len() > MOST_BYTES {
            text.push_str(decoded.trim_end_matches('\u{fffd}'));
            notes.push(format!(
                "[Line {number} was cut at 1 MiB. Use grep_search to look inside it, if you have that tool.]"
            ));
            break;
        }
        damaged |= matches!(decoded, std::borrow::Cow::Owned(_));
        text.push_str(&decoded);
    }
    notes.extend(damaged.then(|| NOT_UTF8.to_owned()));
    match (text.is_empty(), passed) {
        (true, 0) => Ok("[The file is empty.]".to_owned()),
        (true, _) => Err(format!("{} ends at line {passed}, so it has no line {first}.", place.name).into()),
        _ if notes.is_empty() => Ok(text),
        _ => Ok(format!("{}\n{}", text.trim_end_matches('\n'), notes.join("\n"))),
    }
}
