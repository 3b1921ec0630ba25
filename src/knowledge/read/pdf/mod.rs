//! PDF files. They hold only letters and lines at positions, so words, columns and tables are found from those.

mod glyphs;
mod layout;
mod rules;
mod tables;
mod text;

use std::collections::HashSet;
use std::io::{self, Read};
use std::ops::Range;

use flate2::read::ZlibDecoder;
use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::object::{Array, Name, Object, Stream};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{DecryptionError, Filter, LoadPdfError, Pdf};
use itertools::Itertools;

use self::glyphs::{Drawing, MOST_PER_PAGE, levelling};
use self::layout::PageBlock;
use self::rules::Rules;
use self::tables::DrawnTable;
use self::text::{LINE_END_HYPHEN, Phrase};
use super::split;
use crate::BoxError;
use crate::knowledge::Chunk;
use crate::util::table::{LONGEST_LABEL, Table, TableRow, TableTooLarge};

/// A running header or footer is no longer than this, in bytes.
const LONGEST_MARGIN_TEXT: usize = 200;

pub(super) fn read(bytes: &[u8], most_unpacked: u64) -> Result<Vec<Chunk>, BoxError> {
    let pdf = Pdf::new(bytes.to_vec()).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => "it needs a password; save a copy without one",
        LoadPdfError::Decryption(_) => "its encryption is of an unknown kind; save a copy without any",
        LoadPdfError::Invalid => "it is damaged, or not a PDF; export it again",
    })?;
    check_size(&pdf, most_unpacked)?;
    let (cache, mut pages, mut last_table) = (InterpreterCache::new(), Vec::new(), None);
    for (page, number) in pdf.pages().iter().zip(1..) {
        if is_damaged(page) {
            return Err(format!("page {number} is damaged; export it again").into());
        }
        let drawing = Drawing::of(page, &cache);
        if drawing.letters.len() >= MOST_PER_PAGE {
            return Err(
                format!("page {number} has more than {MOST_PER_PAGE} letters; export it with smaller pages").into()
            );
        }
        pages.push(page_text(blocks(drawing), &mut last_table)?);
    }

    let characters = || pages.iter().flatten().flat_map(|(text, _)| text.chars());
    let (known, unknown) = (
        characters().filter(|c| c.is_alphanumeric()).count(),
        characters().filter(|&c| c == char::REPLACEMENT_CHARACTER).count(),
    );
    if unknown > known {
        return Err("its fonts do not say which letters they show; export it again, or run OCR on it".into());
    }
    if known == 0 {
        return Err("it holds no text; if it is a scan, run OCR on it first".into());
    }
    let is_word = |c: char| c.is_alphabetic() || c == LINE_END_HYPHEN;
    let words =
        pages.iter().flatten().flat_map(|(text, _)| text.split(|c| !is_word(c))).map(str::to_lowercase).collect();
    let mut chunks = Vec::new();
    for (page, number) in pages.iter().zip(1..) {
        let (mut text, mut tables) = (String::new(), Vec::new());
        for (block, is_table) in page {
            let start = text.len();
            text.push_str(&mend_hyphens(block, &words));
            tables.extend(is_table.then_some(start..text.len()));
            text.push_str("\n\n");
        }
        let pieces = split::around_tables(&text, &tables).into_iter();
        chunks.extend(pieces.map(|(_, text)| Chunk { place: Some(format!("page {number}")), ..Chunk::new(text) }));
    }
    Ok(chunks)
}

/// The parser unpacks each stream whole, so they are measured first. Images are never unpacked.
fn check_size(pdf: &Pdf, limit: u64) -> Result<(), String> {
    let mut left = limit;
    for stream in pdf.objects().into_iter().filter_map(Object::into_stream) {
        if stream.dict().get::<Name<'_>>(b"Subtype").is_none_or(|kind| kind.as_str() != "Image") {
            let (packed, filters) = (stream.raw_data(), stream.filters());
            let layers = filters.iter().take_while(|filter| **filter == Filter::FlateDecode).take(8);
            let unpacked =
                layers.fold(Box::new(&*packed) as Box<dyn Read>, |inner, _| Box::new(ZlibDecoder::new(inner)));
            let mut measured = unpacked.take(left);
            // Damage is looked for page by page.
            let _ = io::copy(&mut measured, &mut io::sink());
            left = measured.limit();
        }
    }
    if left == 0 { Err(format!("it unpacks to more than {} MiB; split it", limit >> 20)) } else { Ok(()) }
}

/// The parser passes over content that it cannot decode, which would lose text without a word.
fn is_damaged(page: &Page<'_>) -> bool {
    let decodes = |stream: &Stream<'_>| stream.raw_data().trim_ascii().is_empty() || stream.decoded_data().is_ok();
    match page.raw().get::<Array<'_>>(b"Contents") {
        Some(parts) => parts.raw_iter().count() != parts.filter_iter().filter(decodes).count(),
        None => {
            page.raw().get_ref(b"Contents").is_some() && !page.raw().get(b"Contents").is_some_and(|part| decodes(&part))
        }
    }
}

/// Text at each angle is laid out on its own, the most first.
fn blocks(drawing: Drawing) -> Vec<PageBlock> {
    let by_angle = drawing.letters.into_iter().into_group_map_by(|letter| letter.angle).into_iter();
    let mut blocks = Vec::new();
    for (angle, letters) in by_angle.sorted_by_key(|(angle, letters)| (std::cmp::Reverse(letters.len()), *angle)) {
        let shapes = drawing.rules.iter().filter(|_| angle % 90 == 0);
        let rules = Rules::new(shapes.map(|shape| levelling(angle).transform_rect_bbox(*shape)));
        blocks.extend(layout::blocks(&Phrase::all(letters, &rules), &rules));
    }
    blocks
}

/// A table that another part may follow, in the next column or on the next page.
struct OpenTable {
    names: Vec<String>,
    columns: Vec<Range<f64>>,
    last_row: TableRow,
    /// How much text has come since.
    text_since: usize,
}

/// The text of each block, and whether it is a table.
fn page_text(blocks: Vec<PageBlock>, open: &mut Option<OpenTable>) -> Result<Vec<(String, bool)>, TableTooLarge> {
    let mut texts = Vec::new();
    for (n, block) in blocks.into_iter().enumerate() {
        match block {
            PageBlock::Text(text) => {
                open.iter_mut().for_each(|table| table.text_since += text.len());
                open.take_if(|table| table.text_since > 2 * LONGEST_MARGIN_TEXT);
                texts.push((text, false));
            }
            PageBlock::Table(drawn) => {
                let is_first = n == texts.iter().filter(|(_, is_table)| !is_table).count();
                let (is_one_row, table) = (drawn.rows() == 1, table(drawn, open, is_first)?);
                texts.extend(table.titles.iter().map(|title| (title.clone(), false)));
                match is_one_row && table.rows.is_empty() {
                    true => texts.push((table.names.join(" "), false)),
                    false => texts.push((table.markdown(), true)),
                }
            }
        }
    }
    texts.retain(|(text, _)| !text.is_empty());
    Ok(texts)
}

/// A part with the columns of the open table, and no heading of its own, gets that table's.
fn table(drawn: DrawnTable, open: &mut Option<OpenTable>, is_first_on_page: bool) -> Result<Table, TableTooLarge> {
    let DrawnTable { mut cells, mut columns, is_right_to_left } = drawn;
    if is_right_to_left {
        cells
            .iter_mut()
            .for_each(|cell| cell.columns = columns.len() - cell.columns.end..columns.len() - cell.columns.start);
        columns.reverse();
    }
    columns = cells.iter().map(|cell| cell.columns.start).sorted().dedup().map(|n| columns[n].clone()).collect();
    let (own, rows) = (Table::new(cells.clone(), None)?, TableRow::spread(cells)?);

    let continued = open.as_ref().and_then(|open| {
        let overlap = |a: &Range<f64>, b: &Range<f64>| a.end.min(b.end) - a.start.max(b.start);
        let place = |column: &Range<f64>| {
            let best = open.columns.iter().position_max_by(|a, b| overlap(a, column).total_cmp(&overlap(b, column)));
            best.filter(|&n| overlap(&open.columns[n], column) > 0.0)
        };
        let places = columns.iter().map(place).collect::<Option<Vec<_>>>().filter(|places| places.iter().all_unique());
        // In the next column of a page, or on a facing page, the whole table has moved.
        let is_moved = columns.len() == open.columns.len()
            && open.text_since < LONGEST_MARGIN_TEXT
            && is_like(&columns, &open.columns);
        let places = places.or_else(|| is_moved.then(|| (0..columns.len()).collect()))?;
        let aligned = |row: &TableRow| -> TableRow {
            let texts = row.texts().collect_vec();
            let text = |n| {
                places.iter().position(|&place| place == n).and_then(|own| texts.get(own)).map_or("", |text| &**text)
            };
            (0..open.columns.len()).map(text).collect()
        };
        let rows = rows.iter().filter(|row| row.cells().next().is_some()).map(aligned).collect_vec();
        let first = rows.first()?;
        let has_heading = own.names == open.names
            || first.could_head(&open.last_row)
            || rows.get(1).is_some_and(|next| first.could_head(next));
        let follows = open.text_since == 0 && first.has_amount() || is_first_on_page;
        (follows && !has_heading).then(|| Table { titles: Vec::new(), names: open.names.clone(), rows })
    });
    let columns = open.take_if(|_| continued.is_some()).map_or(columns, |open| open.columns);
    let table = continued.unwrap_or(own);
    // A lone row is more likely a running footer than a table, and figures or sentences are no heading to hand on.
    if let Some(last_row) = table.rows.iter().rfind(|row| row.cells().count() > 1) {
        let heading: TableRow = table.names.iter().map(String::as_str).collect();
        let is_heading = !heading.has_amount() && heading.cells().all(|name| name.len() <= LONGEST_LABEL);
        *open = is_heading.then(|| OpenTable {
            names: table.names.clone(),
            columns,
            last_row: last_row.clone(),
            text_since: 0,
        });
    }
    Ok(table)
}

/// Whether two sets of columns overlap once they start at the same place.
fn is_like(a: &[Range<f64>], b: &[Range<f64>]) -> bool {
    let shift = b[0].start - a[0].start;
    a.iter().zip(b).all(|(a, b)| a.start + shift < b.end && b.start < a.end + shift)
}

/// Joins each word that a line's end broke, unless the document has its halves as words, and never the whole.
fn mend_hyphens(text: &str, words: &HashSet<String>) -> String {
    let mut mended = String::new();
    for part in text.split(LINE_END_HYPHEN) {
        let before = mended.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
        let after = part.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        let is_compound = !before.is_empty()
            && words.contains(&before)
            && words.contains(after)
            && !words.contains(&(before + after));
        mended.extend(is_compound.then_some('-'));
        mended.push_str(part);
    }
    mended
}
