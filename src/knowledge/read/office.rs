//! Word and PowerPoint files, by way of Markdown.

use std::io::{Cursor, Read, Write};

use itertools::Itertools;
use undoc::model::RevisionType;
use undoc::render::{RenderOptions, to_markdown};
use undoc::{Block, Cell, Document, Paragraph, Section};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::split;
use crate::BoxError;
use crate::knowledge::Chunk;
use crate::util::table::{Table, TableCell, TableTooLarge};

/// How the files of Office 2003 begin, and those of any version that have a password.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";
/// The widest table that Word makes.
const MOST_COLUMNS: usize = 63;

pub(super) fn document(bytes: &[u8], most_unpacked: u64) -> Result<Vec<Chunk>, BoxError> {
    Ok(split::markdown(&markdown(undoc::parse_bytes(&unpack(bytes, most_unpacked)?)?)?, false))
}

pub(super) fn slides(bytes: &[u8], most_unpacked: u64) -> Result<Vec<Chunk>, BoxError> {
    let (deck, mut chunks) = (undoc::parse_bytes(&unpack(bytes, most_unpacked)?)?, Vec::new());
    for (slide, number) in deck.sections.into_iter().zip(1..) {
        let title = slide.content.iter().find_map(|block| match block {
            Block::Paragraph(paragraph) if paragraph.is_heading() => Some(split::label(&paragraph.plain_text())),
            _ => None,
        });
        let sections = vec![Section { name: None, ..slide }];
        let text = markdown(Document { format: deck.format, sections, ..Document::new() })?;
        let pieces = split::around_tables(&text, &split::tables_in(&text)).into_iter();
        let (topic, place) = (title.unwrap_or_default(), Some(format!("slide {number}")));
        chunks.extend(pieces.map(|(_, text)| Chunk { topic: topic.clone(), place: place.clone(), ..Chunk::new(text) }));
    }
    Ok(chunks)
}

/// The same archive without compression, unless it would be larger than `limit`.
pub(super) fn unpack(bytes: &[u8], limit: u64) -> Result<Vec<u8>, BoxError> {
    if bytes.starts_with(COMPOUND_FILE) {
        return Err("it needs a password, or is in the format of Office 2003; save a copy without either".into());
    }
    let damaged = |error| format!("it is damaged, or not an Office file ({error}); save it again");
    let (mut packed, mut left) = (ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?, limit);
    let mut unpacked = ZipWriter::new(Cursor::new(Vec::new()));
    for n in 0..packed.len() {
        let (mut part, mut content) = (packed.by_index(n).map_err(damaged)?, Vec::new());
        let size = part.by_ref().take(left + 1).read_to_end(&mut content)? as u64;
        left =
            left.checked_sub(size).ok_or_else(|| format!("it unpacks to more than {} MiB; split it", limit >> 20))?;
        let name = part.name()?;
        unpacked.start_file(&name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        let mended = str::from_utf8(&content).ok().and_then(|xml| mend(&name, xml));
        unpacked.write_all(mended.as_ref().map_or(&content, |xml| xml.as_bytes()))?;
    }
    Ok(unpacked.finish()?.into_inner())
}

/// Respells what the parser would misread.
fn mend(part: &str, xml: &str) -> Option<String> {
    if part.starts_with("ppt/slideLayouts/") || part.starts_with("ppt/slideMasters/") {
        // It fills an empty placeholder with the template's "Click to edit".
        return Some(xml.replace("<a:t>", "<a:x>").replace("</a:t>", "</a:x>"));
    }
    part.starts_with("word/").then(|| {
        let xml = xml.replace(r#"<w:vMerge w:val="continue""#, "<w:vMerge");
        let is_off = ["0", "false", "off"].map(|off| format!(r#"<w:tblHeader w:val="{off}""#));
        fill_skipped_columns(&is_off.iter().fold(xml, |xml, off| xml.replace(off, "<w:x")))
    })
}

/// A row in Word can start some columns in. This gives it an empty cell to start with.
fn fill_skipped_columns(xml: &str) -> String {
    let fill = |until_cells: &str| {
        let setting = until_cells.rsplit_once("<w:gridBefore").filter(|_| until_cells.ends_with("</w:trPr>"));
        let skipped = setting.and_then(|(_, rest)| rest.split(['"', '\'']).nth(1)?.parse().ok());
        match skipped.unwrap_or(0) {
            n @ 1..=MOST_COLUMNS => {
                format!(r#"{until_cells}<w:tc><w:tcPr><w:gridSpan w:val="{n}"/></w:tcPr><w:p/></w:tc>"#)
            }
            _ => until_cells.to_owned(),
        }
    };
    xml.split_inclusive("</w:trPr>").map(fill).collect()
}

fn markdown(mut document: Document) -> Result<String, BoxError> {
    for section in &mut document.sections {
        section.content = with_plain_tables(std::mem::take(&mut section.content))?;
    }
    let options = RenderOptions { include_images: false, escape_special_chars: false, ..RenderOptions::default() };
    Ok(to_markdown(&document, &options)?)
}

/// Writes each table out as Markdown. One with a single column or row only frames its content, and gives way to that.
fn with_plain_tables(blocks: Vec<Block>) -> Result<Vec<Block>, TableTooLarge> {
    let mut plain = Vec::new();
    for block in blocks {
        match block {
            Block::Table(frame) if frame.rows.len() == 1 || frame.rows.iter().all(|row| row.cells.len() <= 1) => {
                for cell in frame.rows.into_iter().flat_map(|row| row.cells) {
                    plain.extend(cell.content.into_iter().map(Block::Paragraph));
                    plain.extend(with_plain_tables(cell.nested_tables.into_iter().map(Block::Table).collect())?);
                }
            }
            Block::Table(source) => plain.push(Block::Paragraph(Paragraph::with_text(table(&source)?.blocks()))),
            other => plain.push(other),
        }
    }
    Ok(plain)
}

fn table(source: &undoc::Table) -> Result<Table, TableTooLarge> {
    let mut cells = Vec::new();
    for (top, (row, columns)) in source.rows.iter().zip(source.cell_columns()).enumerate() {
        for (cell, left) in row.cells.iter().zip(columns) {
            let (rows, columns) =
                (top..top + cell.row_span.max(1) as usize, left..left + cell.col_span.max(1) as usize);
            cells.push(TableCell { text: text_of(cell)?, rows, columns });
        }
    }
    let marked = source.rows.iter().take_while(|row| row.is_header).count();
    Table::new(cells, (marked > 0).then_some(marked))
}

fn text_of(cell: &Cell) -> Result<String, TableTooLarge> {
    let as_it_stands = |paragraph: &Paragraph| {
        let runs = paragraph.runs.iter().filter(|run| run.revision != RevisionType::Deleted).cloned().collect();
        Ok(Paragraph { runs, ..Paragraph::new() }.plain_text())
    };
    let nested = cell.nested_tables.iter().map(|nested| Ok(table(nested)?.inline()));
    cell.content.iter().map(as_it_stands).chain(nested).process_results(|mut texts| texts.join(" "))
}
