//! Finding the cells of a table, from its lines or from how its text lines up.

use std::collections::BTreeMap;
use std::ops::Range;

use hayro_interpret::kurbo::Rect;
use itertools::Itertools;

use super::rules::{Grid, Rules};
use super::text::{Phrase, is_list_marker, is_right_to_left, paragraphs};
use crate::util::table::{TableCell, is_figure};

/// The cells of a table, or of its part on one page. Columns count from the left.
pub(super) struct DrawnTable {
    pub(super) cells: Vec<TableCell>,
    /// Where each column is.
    pub(super) columns: Vec<Range<f64>>,
    pub(super) is_right_to_left: bool,
}

/// Phrases by their cell's first and last row and column.
type PhrasesByCell<'a> = BTreeMap<[usize; 4], Vec<&'a Phrase>>;

impl DrawnTable {
    fn new(cells: PhrasesByCell<'_>, columns: Vec<Range<f64>>) -> Self {
        let is_right_to_left = is_right_to_left(cells.values().flatten().copied());
        let cell = |([top, left, bottom, right], phrases): ([usize; 4], _)| TableCell {
            text: paragraphs(phrases),
            rows: top..bottom,
            columns: left..right,
        };
        Self { cells: cells.into_iter().map(cell).collect(), columns, is_right_to_left }
    }

    pub(super) fn rows(&self) -> usize {
        self.cells.iter().map(|cell| cell.rows.start).unique().count()
    }

    /// The table in a grid, unless that is a frame or a drawing, or has no line between its rows or its columns.
    pub(super) fn ruled(grid: &Grid, phrases: &[&Phrase], rules: &Rules) -> Option<Self> {
        let (mut cells, mut visits) = (PhrasesByCell::new(), Vec::new());
        for phrase in phrases.iter().sorted_by_key(|phrase| phrase.order) {
            let (rows, columns) = grid.cell_at(phrase.area.center().x, phrase.area.center().y, rules);
            let cell = [rows.start, columns.start, rows.end, columns.end];
            cells.entry(cell).or_default().push(phrase);
            visits.push(cell);
        }
        let columns = cells.keys().map(|cell| cell[1]).unique().count();
        let rows = cells.keys().map(|cell| cell[0]).unique().count();
        let is_drawn_by_cell = 4 * visits.iter().dedup().count() <= 5 * cells.len();
        let holds_columns = |cell: &&Vec<&Phrase>| {
            cell.iter()
                .tuple_windows()
                .any(|(a, b)| a.baseline == b.baseline && b.area.x0 - a.area.x1 > 1.5 * a.size && is_figure(&b.drawn()))
        };
        let is_table = columns > 1
            && (rows > 1 || grid.ys.len() == 2)
            && is_drawn_by_cell
            && 4 * cells.len() > rows * columns
            && 4 * cells.values().filter(holds_columns).count() < rows.max(2);
        is_table.then(|| Self::new(cells, grid.xs.iter().tuple_windows().map(|(&left, &right)| left..right).collect()))
    }

    /// The table in `bands`, each of which is the phrases at one height, unless they are a list.
    pub(super) fn aligned(bands: &[Vec<&Phrase>], rules: &Rules) -> Option<Self> {
        let columns = columns(bands);
        let in_column =
            |n: usize| bands.iter().flatten().filter(|phrase| covered(&columns, phrase.area).start == n).collect_vec();
        let is_numbering = |text: String| is_list_marker(&text) || (text.len() < 8 && is_figure(&text));
        let has_figures = || in_column(1).iter().any(|phrase| is_figure(&phrase.drawn()));
        let is_list = || in_column(0).iter().all(|phrase| is_numbering(phrase.drawn())) && !has_figures();
        if columns.len() < 2 || (columns.len() == 2 && is_list()) {
            return None;
        }
        let orders =
            |band: &[&Phrase]| band.iter().map(|phrase| phrase.order).minmax().into_option().unwrap_or_default();
        let is_drawn_by_row = orders(bands.first()?).1 < orders(bands.last()?).0;

        let mut first_drawn_below = bands.iter().map(|band| orders(band).0).collect_vec();
        (1..bands.len())
            .rev()
            .for_each(|n| first_drawn_below[n - 1] = first_drawn_below[n - 1].min(first_drawn_below[n]));

        let (mut cells, mut row, mut row_end) = (PhrasesByCell::new(), 0, orders(&bands[0]).1);
        for (n, band) in bands.iter().enumerate() {
            if let Some(above) = n.checked_sub(1).map(|above| area(&bands[above])) {
                let (own, size) = (area(band), band[0].size);
                // A row is drawn whole before the next. The later lines of its last cell are told by being alone.
                let is_alone = band.len() == 1
                    && orders(band).0 == first_drawn_below[n]
                    && covered(&columns, own).start > 0
                    && !is_figure(&band[0].drawn());
                let wraps =
                    (is_drawn_by_row && first_drawn_below[n] < row_end) || (is_alone && own.y0 - above.y1 < 0.7 * size);
                row += usize::from(!wraps || rules.level.cross(above.y1 + 1.0..own.y0 - 1.0, band[0].area.center().x));
                row_end = row_end.max(orders(band).1);
            }
            let is_groups = n == 0
                && bands.get(1).is_some_and(|names| {
                    names.len() > band.len() && !names.iter().map(|name| name.drawn()).all_unique()
                });
            for phrase in band {
                let place = if is_groups { nearest(&columns, phrase, band) } else { covered(&columns, phrase.area) };
                let end = if n == 0 { place.end } else { place.start + 1 };
                cells.entry([row, place.start, row + 1, end]).or_default().push(phrase);
            }
        }
        // A line that reaches into the next column is still a part of its cell.
        let cells = cells.into_iter().coalesce(|(a, first), (b, second)| match a[0] == b[0] && b[1] < a[3] {
            true => Ok(([a[0], a[1], a[2], a[3].max(b[3])], [first, second].concat())),
            false => Err(((a, first), (b, second))),
        });
        Some(Self::new(cells.collect(), columns))
    }
}

pub(super) fn area(phrases: &[&Phrase]) -> Rect {
    phrases.iter().map(|phrase| phrase.area).reduce(|a, b| a.union(b)).unwrap_or_default()
}

/// The columns that `area` overlaps. If there are none, this is empty and starts where a new one would go.
fn covered(columns: &[Range<f64>], area: Rect) -> Range<usize> {
    columns.partition_point(|column| column.end < area.x0)..columns.partition_point(|column| column.start <= area.x1)
}

/// The columns that are nearer to a group's name than to the others in its band. The first column is in no group.
fn nearest(columns: &[Range<f64>], name: &Phrase, band: &[&Phrase]) -> Range<usize> {
    let own = covered(columns, name.area);
    let groups = band.iter().filter(|other| covered(columns, other.area).end > 1).collect_vec();
    let position = groups.iter().position(|other| other.order == name.order).filter(|_| own.end > 1);
    // Groups of equal size are the usual case, and hold however their names are aligned.
    let (parts, each) = (columns.len() - 1, (columns.len() - 1) / groups.len().max(1));
    let even = position.map(|n| 1 + n * each..1 + (n + 1) * each).filter(|_| each * groups.len() == parts);
    even.filter(|even| even.start <= own.start && own.end <= even.end).unwrap_or(own)
}

/// The fullest bands set the columns. A phrase across several of them is a merged cell.
fn columns(bands: &[Vec<&Phrase>]) -> Vec<Range<f64>> {
    let mut columns: Vec<Range<f64>> = Vec::new();
    let is_groups = |n: usize| n == 0 && bands.get(1).is_some_and(|names| names.len() > bands[0].len() + 1);
    for (n, band) in bands.iter().enumerate().sorted_by_key(|(_, band)| std::cmp::Reverse(band.len())) {
        for Phrase { area, .. } in band {
            match covered(&columns, *area) {
                at if at.is_empty() => columns.insert(at.start, area.x0..area.x1),
                at if at.len() == 1 && !is_groups(n) => {
                    columns[at.start] = columns[at.start].start.min(area.x0)..columns[at.start].end.max(area.x1);
                }
                _ => {}
            }
        }
    }
    // A name that is aligned otherwise than its figures does not touch them, so a column with only a name joins a
    // neighbour that has none.
    let users = |column: &Range<f64>| {
        let is_in = |phrase: &&Phrase| phrase.area.x0 >= column.start && phrase.area.x1 <= column.end;
        bands.iter().positions(|band| band.iter().any(is_in)).collect_vec()
    };
    let join = |(a, in_a): (Range<f64>, Vec<usize>), (b, in_b): (Range<f64>, Vec<usize>)| {
        let names = |name: &[usize], figures: &[usize]| name.last() < Some(&2) && name.last() < figures.first();
        match names(&in_a, &in_b) || names(&in_b, &in_a) {
            true => Ok((a.start..b.end, in_a.into_iter().merge(in_b).collect())),
            false => Err(((a, in_a), (b, in_b))),
        }
    };
    columns
        .into_iter()
        .map(|column| (column.clone(), users(&column)))
        .coalesce(join)
        .map(|(column, _)| column)
        .collect()
}
