//! Reading each file format into chunks.

use std::path::Path;

use super::records::{json, json_lines, table};
use super::{Chunk, split};
use crate::BoxError;
use crate::text::unify_line_ends;
use crate::util::html;

/// The chunks of a file, in the format that its extension names. Any other is read as text.
pub(super) fn read(path: &Path, bytes: &[u8]) -> Result<Vec<Chunk>, BoxError> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut chunks = match &*extension {
        "pdf" => pdf(bytes)?,
        "docx" => docx(bytes)?,
        "md" | "markdown" | "mdx" => split::markdown(&decode(bytes)?, true),
        "html" | "htm" | "xhtml" => split::markdown(&html::to_markdown(&decode(bytes)?)?, false),
        "csv" | "tsv" => table(&decode(bytes)?)?,
        "json" => json(&decode(bytes)?)?,
        "jsonl" | "ndjson" => json_lines(&decode(bytes)?)?,
        _ => split::plain(&decode(bytes)?),
    };
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    for chunk in &mut chunks {
        chunk.topic = if chunk.topic.is_empty() { name.to_string() } else { format!("{name} > {}", chunk.topic) };
    }
    Ok(chunks)
}

fn decode(bytes: &[u8]) -> Result<String, BoxError> {
    let (text, ..) = html::guess_encoding(bytes).decode(bytes);
    if text.contains('\0') {
        return Err("it is binary, or UTF-16 without a byte order mark; if it is text, save it as UTF-8".into());
    }
    Ok(unify_line_ends(&text))
}

fn pdf(bytes: &[u8]) -> Result<Vec<Chunk>, BoxError> {
    let document = unpdf::parse_bytes_with_options(bytes, unpdf::ParseOptions::new().sequential())?;
    let quality = &document.extraction_quality;
    if quality.pages_incomplete || quality.undecodable_content_streams > 0 {
        return Err("some of its pages are damaged; export it again".into());
    }
    let pages = document.pages.iter();
    let chunks: Vec<_> =
        pages.flat_map(|page| split::at(Some(&format!("page {}", page.number)), &page.plain_text())).collect();
    if chunks.is_empty() {
        return Err("it holds no text; if it is a scan, run OCR on it first".into());
    }
    Ok(chunks)
}

fn docx(bytes: &[u8]) -> Result<Vec<Chunk>, BoxError> {
    let options =
        undoc::render::RenderOptions { include_images: false, escape_special_chars: false, ..Default::default() };
    Ok(split::markdown(&undoc::render::to_markdown(&undoc::parse_bytes(bytes)?, &options)?, false))
}
