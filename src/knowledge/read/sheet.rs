//! CSV files and spreadsheets, as a chunk for each row with its cells under their column names.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Cursor;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, Xlsx};
use itertools::Itertools;

use super::split::{self, LineNumbers};
use crate::BoxError;
use crate::knowledge::Chunk;
use crate::text::shorten;
use crate::util::table::{Heading, LONGEST_LABEL, TableCell, TableRow, is_any_cut};

const LAST_ROW: u32 = 1 << 20;

pub(super) fn csv(text: &str) -> Result<Vec<Chunk>, BoxError> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let sample = &text[..text.floor_char_boundary(64 << 10)];
    let delimiter = csv_nose::Sniffer::new().sniff_bytes(sample.as_bytes())?.dialect.delimiter;
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);

    let (lines, mut rows, mut places) = (LineNumbers::of(text), Vec::new(), Vec::new());
    for record in reader.from_reader(text.as_bytes()).into_records() {
        let record = record?;
        // A row's position is where the one before it ended, which may be some blank lines up.
        let rest = text.get(record.position().map_or(0, |position| position.byte() as usize)..).unwrap_or_default();
        let place = lines.at(text.len() - rest.trim_start_matches('\n').len());
        if rest.starts_with('\n') {
            rows.push(TableRow::default());
            places.push(String::new());
        }
        rows.push(record.iter().collect());
        places.push(place);
    }
    Ok(chunks("", &rows, |n| places[n].clone()))
}

pub(super) fn workbook(bytes: &[u8]) -> Result<Vec<Chunk>, BoxError> {
    let (mut book, mut all) = (Xlsx::new(Cursor::new(bytes))?, Vec::new());
    for sheet in book.sheets_metadata().to_vec().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        let merged = book.merge_cells_by_sheet_name(&sheet.name)?;
        let ends: HashMap<_, _> = merged.iter().map(|merged| (merged.start, merged.end)).collect();
        let range = |start: u32, end: u32| start as usize..start.max(end) as usize + 1;
        let cell = |(start, text): ((u32, u32), String)| {
            let end = ends.get(&start).unwrap_or(&start);
            TableCell { text, rows: range(start.0, end.0), columns: range(start.1, end.1) }
        };
        let texts = texts(&mut book, &sheet.name)?;
        if texts.last_key_value().is_some_and(|((row, _), _)| *row >= LAST_ROW) {
            return Err(format!("the sheet {} has a cell past the last row; save it again", sheet.name).into());
        }
        let cells = texts.into_iter().map(cell).collect();
        all.extend(chunks(&sheet.name, &TableRow::spread(cells)?, |n| format!("row {}", n + 1)));
    }
    Ok(all)
}

/// The text in each row and column that has any.
fn texts(book: &mut Xlsx<Cursor<&[u8]>>, sheet: &str) -> Result<BTreeMap<(u32, u32), String>, BoxError> {
    let (mut reader, mut texts) = (book.worksheet_cells_reader(sheet)?, BTreeMap::new());
    let mut uncomputed = HashSet::new();
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
        match cell.get_value() {
            DataRef::Empty => uncomputed.insert(cell.get_position()),
            value => texts
                .insert(cell.get_position(), shown(value, format.map_or("", |format| &format.format_code)))
                .is_none(),
        };
    }
    drop(reader);
    // Programs that write workbooks leave the results of formulas for the spreadsheet to work out.
    let mut reader = book.worksheet_cells_reader(sheet)?;
    while let Some(cell) = if uncomputed.is_empty() { None } else { reader.next_formula()? } {
        if uncomputed.remove(&cell.get_position()) && !cell.get_value().is_empty() {
            texts.insert(cell.get_position(), format!("={}", cell.get_value()));
        }
    }
    Ok(texts)
}

/// A value as its reader understands it. Dates are in ISO order, and numbers are neither rounded nor grouped.
fn shown(value: &DataRef<'_>, format: &str) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(whole) => number(*whole as f64, format),
        DataRef::Float(value) => number(*value, format),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::DateTime(time) => date_and_time(time),
        DataRef::Error(error) => error.to_string(),
    }
}

fn number(value: f64, format: &str) -> String {
    // A spreadsheet keeps 15 digits, and more would show 0.1 + 0.2 as it is in binary.
    let digits = |value: f64| format!("{value:.14e}").parse().unwrap_or(value);
    let (code, quoted): (String, String) =
        (format.split('"').step_by(2).collect(), format.split('"').skip(1).step_by(2).collect());
    let currency = code.split_once("[$").and_then(|(_, rest)| rest.split(['-', ']']).next());
    let symbol = || format.matches(['$', '€', '£', '¥', '₹', '₩', '₪']).next();
    if code.replace("\\%", "").replace("_%", "").contains('%') {
        format!("{}%", digits(value * 100.0))
    } else if code.len() > 1 && code.bytes().all(|digit| digit == b'0') {
        format!("{:01$}", digits(value), code.len())
    } else {
        let is_unit = |unit: &&str| unit.contains(char::is_alphabetic) && !code.contains([';', ',']);
        let unit = currency.or_else(symbol).or(Some(quoted.trim()).filter(is_unit)).unwrap_or_default();
        format!("{} {unit}", digits(value)).trim_end().to_owned()
    }
}

fn date_and_time(time: &ExcelDateTime) -> String {
    let seconds = (time.as_f64() * 86_400.0).round() as i64;
    let clock =
        |seconds: i64| format!("{:02}:{:02}:{:02}", seconds / 3600, seconds.abs() / 60 % 60, seconds.abs() % 60);
    if time.is_duration() || time.as_f64() < 1.0 {
        return clock(seconds);
    }
    let (year, month, day, ..) = time.to_ymd_hms_milli();
    let time_of_day = Some(seconds % 86_400).filter(|&seconds| seconds > 0).map(clock);
    [format!("{year}-{month:02}-{day:02}")].into_iter().chain(time_of_day).join(" ")
}

/// Where each of a sheet's tables starts. Another one follows an empty row, and has a heading where figures stood
/// before it or stand after it.
fn table_starts(rows: &[TableRow]) -> Vec<usize> {
    let (mut starts, mut gap, mut above) = (vec![0], None, None::<&TableRow>);
    for (n, row) in rows.iter().enumerate() {
        match row.cells().count() {
            0 => gap = gap.or(Some(n)),
            1 => {}
            _ => {
                let below = rows[n + 1..].iter().take(2).take_while(|row| row.cells().count() > 1);
                if let Some((gap, above)) = gap.take().zip(above)
                    && below.clone().next().is_some()
                    && (row.could_head(above) || below.into_iter().any(|below| row.could_head(below)))
                {
                    starts.push(gap);
                }
                above = Some(row);
            }
        }
    }
    starts
}

fn chunks(sheet: &str, rows: &[TableRow], place_of: impl Fn(usize) -> String) -> Vec<Chunk> {
    let (starts, mut chunks) = (table_starts(rows), Vec::new());
    for (start, end) in starts.iter().copied().chain([rows.len()]).tuple_windows() {
        let rows = &rows[start..end];
        let heading = Heading::of(rows, None);
        let title = rows[..heading.rows.start].iter().rev().find_map(|row| row.cells().exactly_one().ok());
        let title = shorten(title.unwrap_or_default(), LONGEST_LABEL);
        let join = |parts: [&str; 2], between| parts.iter().filter(|part| !part.is_empty()).join(between);
        let topic = join([sheet, &title], " > ");
        // A title is shown only where it tells tables apart.
        let shown_topic = if starts.len() > 1 { &topic } else { sheet };
        let is_used = |(column, name): (usize, &String)| {
            name.is_empty() || rows[heading.rows.end..].iter().any(|row| !row.get(column).is_empty())
        };
        let is_repeated = !is_any_cut(&heading.names) && heading.names.iter().enumerate().all(is_used);
        for (n, row) in rows.iter().enumerate().filter(|(n, _)| !(is_repeated && heading.rows.contains(n))) {
            let name = |column| heading.names.get(column).filter(|_| n >= heading.rows.end).map_or("", String::as_str);
            let texts: BTreeMap<_, _> = row.texts().enumerate().filter(|(_, text)| !text.is_empty()).collect();
            for text in split::record(texts.iter().map(|(&column, text)| (name(column), &**text))) {
                let place = Some(join([shown_topic, &place_of(start + n)], ", "));
                chunks.push(Chunk { topic: topic.clone(), place, ..Chunk::new(text) });
            }
        }
    }
    chunks
}
