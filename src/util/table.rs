//! Tables from any format: merged cells are spread out, and each column gets one name.

use std::ops::Range;
use std::rc::Rc;

use itertools::Itertools;

use crate::text::shorten;

/// Names, and the text of merged cells, are repeated, so only this many of their bytes are.
pub(crate) const LONGEST_LABEL: usize = 120;
const MOST_SLOTS: usize = 20_000_000;
/// How many times larger than its cells a table may be once it is spread out.
const MOST_GROWTH: usize = 64;

/// A short row is filled with empty cells up to this many columns. Markdown reads it the same without them.
const MOST_PADDED: usize = 32;

/// A cell, with the rows and columns that it covers.
#[derive(Clone)]
pub(crate) struct TableCell {
    pub(crate) text: String,
    pub(crate) rows: Range<usize>,
    pub(crate) columns: Range<usize>,
}

#[derive(Debug, thiserror::Error)]
#[error("one of its tables is too large once its merged and empty cells are counted; split that table")]
pub(crate) struct TableTooLarge;

/// The cell in each column. The columns of a merged cell share one text.
#[derive(Clone, Default)]
pub(crate) struct TableRow(Vec<Option<Rc<str>>>);

impl<'a> FromIterator<&'a str> for TableRow {
    fn from_iter<I: IntoIterator<Item = &'a str>>(texts: I) -> Self {
        Self(texts.into_iter().map(|text| (!text.is_empty()).then(|| text.into())).collect())
    }
}

impl TableRow {
    /// Rows from cells. A merged cell stands in every row and column that it covers, so each row can be read alone.
    pub(crate) fn spread(mut cells: Vec<TableCell>) -> Result<Vec<Self>, TableTooLarge> {
        cells.retain(|cell| !cell.text.trim().is_empty());
        // Rows and columns in which no cell starts say nothing.
        let height = cells.iter().map(|cell| cell.rows.start + 1).max().unwrap_or(0);
        let starts: Vec<_> = cells.iter().map(|cell| cell.columns.start).sorted_unstable().dedup().collect();
        let column = |n: usize| starts.partition_point(|&start| start < n);
        let own_size: usize = cells.iter().map(|cell| cell.text.len() + 8).sum();
        let mut room = (MOST_GROWTH * (own_size + 64)).min(own_size + MOST_SLOTS);

        let mut rows = vec![Self::default(); height];
        // Merged cells may overlap. The later one is laid over the earlier, whose first slot it never reaches.
        cells.sort_by_key(|cell| (cell.rows.start, cell.columns.start));
        let same_start =
            |a: &TableCell, b: &TableCell| (a.rows.start, a.columns.start) == (b.rows.start, b.columns.start);
        for together in cells.chunk_by(same_start) {
            let (cell, text) = (&together[0], Rc::<str>::from(together.iter().map(|cell| cell.text.trim()).join(" ")));
            let columns = column(cell.columns.start)..column(cell.columns.end);
            let repeated = if text.len() > LONGEST_LABEL { shorten(&text, LONGEST_LABEL).into() } else { text.clone() };
            for (n, Self(row)) in rows.iter_mut().skip(cell.rows.start).take(cell.rows.len()).enumerate() {
                let growth = columns.end.saturating_sub(row.len()) + columns.len() * repeated.len();
                room = room.checked_sub(growth).ok_or(TableTooLarge)?;
                row.resize(row.len().max(columns.end), None);
                row[columns.clone()].fill(Some(if n == 0 { text.clone() } else { repeated.clone() }));
            }
        }
        Ok(rows)
    }

    pub(crate) fn get(&self, column: usize) -> &str {
        self.0.get(column).and_then(Option::as_deref).unwrap_or_default()
    }

    /// The text of each column. A title across the row stands in its first column only.
    pub(crate) fn texts(&self) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        let is_title = self.cells().count() == 1;
        (0..self.0.len()).map(move |column| match self.continues(column) {
            true if is_title => "".into(),
            true => shorten(self.get(column), LONGEST_LABEL),
            false => self.get(column).into(),
        })
    }

    /// Each cell that holds something, once.
    pub(crate) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.0.len()).filter(|&n| !self.continues(n)).map(|n| self.get(n)).filter(|text| !text.is_empty())
    }

    /// Whether this row has a word where `other` has a figure, as a heading has over its data.
    #[cfg(feature = "knowledge")]
    pub(crate) fn could_head(&self, other: &Self) -> bool {
        self.cells().count() > 1 && self.names_figures_of(other)
    }

    fn names_figures_of(&self, other: &Self) -> bool {
        !self.has_amount() && (0..self.0.len()).any(|n| could_be_name(self.get(n)) && is_amount(other.get(n)))
    }

    pub(crate) fn has_amount(&self) -> bool {
        self.cells().any(is_amount)
    }

    fn shares(&self, column: usize, other: &Self, other_column: usize) -> bool {
        let both = self.0.get(column).zip(other.0.get(other_column));
        matches!(both, Some((Some(a), Some(b))) if Rc::ptr_eq(a, b))
    }

    fn continues(&self, column: usize) -> bool {
        column > 0 && self.shares(column, self, column - 1)
    }

    /// Whether `below` names the parts of this row's groups. A file that cannot merge cells leaves them empty instead.
    fn is_divided_by(&self, below: &Self, next: Option<&Self>) -> bool {
        let divides = |n: usize| !below.get(n).is_empty() && !below.continues(n);
        let has_no_key = below.get(0).is_empty() || below.shares(0, self, 0);
        let heads_next = next.is_some_and(|next| below.names_figures_of(next));
        // A row of units has no key either.
        let is_group = |n: usize| match self.continues(n) {
            true => has_no_key || heads_next,
            false => heads_next && (has_no_key || self.get(n).is_empty()),
        };
        !below.has_amount() && (1..below.0.len()).any(|n| divides(n) && is_group(n))
    }
}

/// Whether `text` is a number, a price or a date, with no word in it.
pub(crate) fn is_figure(text: &str) -> bool {
    text.contains(char::is_numeric) && !text.contains(char::is_alphabetic)
}

/// Whether `text` is more than a way to leave a figure out.
fn could_be_name(text: &str) -> bool {
    let is_missing = ["n/a", "#n/a", "na", "nan", "nil", "none", "null", "tbd", "unknown"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    !text.trim_matches(['-', '–', '—', '.', '?']).is_empty() && !is_missing
}

/// A year is as likely to head a column as to stand in one.
fn is_amount(text: &str) -> bool {
    is_figure(text) && !text.parse().is_ok_and(|year: u16| (1900..2100).contains(&year))
}

/// The rows that name a table's columns. Those above them are titles and notes.
#[derive(Default)]
pub(crate) struct Heading {
    pub(crate) rows: Range<usize>,
    pub(crate) names: Vec<String>,
}

impl Heading {
    /// The first row that fills most of the columns, with any that group or divide it.
    ///
    /// `marked` is how many rows the file calls a heading, if it says.
    pub(crate) fn of(rows: &[TableRow], marked: Option<usize>) -> Self {
        let filled = |row: &TableRow| row.texts().filter(|text| !text.is_empty()).count();
        let width = rows.iter().map(filled).max().unwrap_or(0);
        let is_wide = |row: &TableRow| 2 * filled(row) > width || (row.get(0).is_empty() && filled(row) + 1 == width);
        let Some(first) = rows.iter().position(|row| filled(row) > 0 && is_wide(row)) else { return Self::default() };
        let marked = marked.filter(|&marked| marked < rows.len());
        let is_list_of_facts = width == 2 && is_amount(rows[first].get(1));
        if marked.map_or(is_list_of_facts, |marked| marked == 0) {
            return Self::default();
        }

        let (mut start, mut end) = (first, first + 1);
        let above = first.checked_sub(1).map(|above| &rows[above]).filter(|above| above.cells().count() > 1);
        if above
            .is_some_and(|above| !rows[first].cells().all_unique() || above.is_divided_by(&rows[first], rows.get(end)))
        {
            start -= 1;
        }
        let is_heading = |n: usize| Some(n) < marked || rows[n - 1].is_divided_by(&rows[n], rows.get(n + 1));
        while end + 1 < rows.len() && end - start < 5 && is_heading(end) {
            end += 1;
        }
        Self { rows: start..end, names: names(&rows[start..end]) }
    }
}

/// Each column's names from the top down, such as `2024 / Q1`.
fn names(tiers: &[TableRow]) -> Vec<String> {
    let mut groups = vec![""; tiers.len()];
    let name = |column: usize| {
        let lowest = tiers.iter().rposition(|tier| !tier.get(column).is_empty()).map_or(0, |lowest| lowest + 1);
        if let Some(new) = tiers.iter().position(|tier| !tier.get(column).is_empty() && !tier.continues(column)) {
            groups[new..].iter_mut().zip(&tiers[new..]).for_each(|(group, tier)| *group = tier.get(column));
        }
        let name = groups[..lowest].iter().filter(|name| !name.is_empty() && **name != "-").dedup().join(" / ");
        name.split_whitespace().join(" ")
    };
    (0..tiers.iter().map(|tier| tier.0.len()).max().unwrap_or(0)).map(name).collect()
}

/// A table whose every column has one name, which may be empty.
pub(crate) struct Table {
    pub(crate) titles: Vec<String>,
    pub(crate) names: Vec<String>,
    pub(crate) rows: Vec<TableRow>,
}

impl Table {
    /// `marked` is as for [`Heading::of`].
    pub(crate) fn new(cells: Vec<TableCell>, marked: Option<usize>) -> Result<Self, TableTooLarge> {
        let mut rows = TableRow::spread(cells)?;
        let Heading { rows: heading, names } = Heading::of(&rows, marked);
        let titles = rows[..heading.start].iter().map(|row| row.cells().join(" ")).collect();
        rows.drain(..heading.end);
        rows.retain(|row| !row.0.is_empty());
        Ok(Self { titles, names, rows })
    }

    /// The Markdown table, without the titles.
    pub(crate) fn markdown(&self) -> String {
        let width = self.rows.iter().map(|row| row.0.len()).fold(self.names.len(), usize::max);
        let line = |texts: &mut dyn Iterator<Item = &str>, width: usize| {
            let cells = texts.pad_using(width, |_| "").map(|text| text.split_whitespace().join(" "));
            format!("| {} |", cells.map(|text| text.replace("\\|", "|").replace('|', "\\|")).join(" | "))
        };
        let heading = [
            line(&mut self.names.iter().map(|name| &**name), width),
            line(&mut std::iter::repeat_n("---", width), width),
        ];
        let rows = self
            .rows
            .iter()
            .map(|row| line(&mut row.texts().collect_vec().iter().map(|text| &**text), width.min(MOST_PADDED)));
        if width == 0 { String::new() } else { heading.into_iter().chain(rows).join("\n") }
    }

    /// The titles and the table, as Markdown blocks.
    pub(crate) fn blocks(&self) -> String {
        self.titles.iter().cloned().chain([self.markdown()]).join("\n\n")
    }

    /// The table on one line, to stand in a cell of another.
    pub(crate) fn inline(&self) -> String {
        let row = |row: &TableRow| {
            let cells = row.texts().enumerate().filter(|(_, text)| !text.is_empty());
            cells.map(|(n, text)| labelled(self.names.get(n).map_or("", |name| name), &text)).join(", ")
        };
        let names = (self.rows.is_empty() || is_any_cut(&self.names)).then(|| self.names.join(", "));
        self.titles.iter().cloned().chain(names).chain(self.rows.iter().map(row)).join("; ")
    }
}

/// Whether a name is too long to be repeated whole. The heading must then be kept as text too.
pub(crate) fn is_any_cut(names: &[impl AsRef<str>]) -> bool {
    names.iter().any(|name| name.as_ref().len() > LONGEST_LABEL)
}

pub(crate) fn labelled(label: &str, value: &str) -> String {
    if label.is_empty() { value.to_owned() } else { format!("{}: {value}", shorten(label, LONGEST_LABEL)) }
}
