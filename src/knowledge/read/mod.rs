//! Reading each file format into chunks.

mod json;
mod office;
mod pdf;
mod sheet;
mod split;

use std::path::Path;

use super::Chunk;
use crate::BoxError;
use crate::text::unify_line_ends;
use crate::util::html;

/// The most bytes that a compressed file may unpack to, for each of its own and at least.
fn most_unpacked(bytes: &[u8]) -> u64 {
    (30 * bytes.len() as u64).max(256 << 20)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The chunks of a file, in the format that its extension names. Any other is read as text.
pub(super) fn read(path: &Path, bytes: &[u8]) -> Result<Vec<Chunk>, BoxError> {
    let mut chunks = match &*extension(path) {
        "pdf" => pdf::read(bytes, most_unpacked(bytes))?,
        "docx" | "docm" => office::document(bytes, most_unpacked(bytes))?,
        "pptx" | "pptm" => office::slides(bytes, most_unpacked(bytes))?,
        "xlsx" | "xlsm" => sheet::workbook(&office::unpack(bytes, most_unpacked(bytes))?)?,
        "md" | "markdown" | "mdx" => markdown(&decode(bytes)?),
        "html" | "htm" | "xhtml" => split::markdown(&html::to_markdown(&decode(bytes)?)?, false),
        "csv" | "tsv" => sheet::csv(&decode(bytes)?)?,
        "json" => json::document(&decode(bytes)?)?,
        "jsonl" | "ndjson" => json::lines(&decode(bytes)?)?,
        _ => split::plain(&decode(bytes)?),
    };
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    for chunk in &mut chunks {
        chunk.topic = if chunk.topic.is_empty() { name.to_string() } else { format!("{name} > {}", chunk.topic) };
    }
    Ok(chunks)
}

pub(super) fn markdown(text: &str) -> Vec<Chunk> {
    split::markdown(text, true)
}

/// Goes into a document's note, so that it is read again, though unchanged, once its reader gives other chunks.
///
/// Embedding costs money, so a revision covers as few documents as it can.
pub(super) fn revision(path: &Path, bytes: &[u8]) -> &'static str {
    let has = |text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    match &*extension(path) {
        "pdf" | "docx" | "csv" | "tsv" => " 2",
        "html" | "htm" | "xhtml" | "md" | "markdown" | "mdx" if has("|") || has("<table") || has("<TABLE") => " 2",
        _ => "",
    }
}

fn decode(bytes: &[u8]) -> Result<String, BoxError> {
    let (text, ..) = html::guess_encoding(bytes).decode(bytes);
    if text.contains('\0') {
        return Err("it is binary, or UTF-16 without a byte order mark; if it is text, save it as UTF-8".into());
    }
    Ok(unify_line_ends(&text))
}
