//! Cutting a page into blocks of text and tables, in the order that they are read.
//!
//! A strip of white space from top to bottom parts either two columns of text or two columns of a table. They are told
//! apart by how they were drawn: a column of text comes whole, and a table comes row by row.

use std::cmp::Reverse;
use std::ops::Range;

use hayro_interpret::kurbo::Rect;
use itertools::Itertools;

use super::rules::Rules;
use super::tables::{DrawnTable, area};
use super::text::{Phrase, is_right_to_left, lines, paragraphs};
use crate::util::table::is_figure;

/// With these two, the time for a page grows only with its text. What lies deeper is read line by line.
const DEEPEST: usize = 32;
const MOST_GUTTERS: usize = 48;
/// A phrase this many times as wide as its font's size is a line of prose.
const PROSE: f64 = 9.0;

pub(super) enum PageBlock {
    Text(String),
    Table(DrawnTable),
}

/// A phrase, or a ruled table that moves as one.
struct PageItem<'a> {
    area: Rect,
    /// For a table, the one that was drawn first.
    phrase: &'a Phrase,
    table: Option<DrawnTable>,
}

/// Items whose heights overlap.
type Band<'a> = Vec<PageItem<'a>>;

/// White space at `x`, through these bands.
struct Gutter {
    x: f64,
    bands: Range<usize>,
}

pub(super) fn blocks(phrases: &[Phrase], rules: &Rules) -> Vec<PageBlock> {
    let (mut free, mut items) = (phrases.iter().collect_vec(), Vec::new());
    for grid in rules.grids() {
        let is_inside = |phrase: &Phrase| grid.area().contains(phrase.area.center());
        let inside = free.iter().copied().filter(|phrase| is_inside(phrase)).collect_vec();
        let first = inside.iter().min_by_key(|phrase| phrase.order);
        if let Some((phrase, table)) = first.zip(DrawnTable::ruled(&grid, &inside, rules)) {
            items.push(PageItem { area: area(&inside), phrase, table: Some(table) });
            free.retain(|phrase| !is_inside(phrase));
        }
    }
    items.extend(free.into_iter().map(|phrase| PageItem { area: phrase.area, phrase, table: None }));
    let mut blocks = Vec::new();
    arrange(items, rules, 0, &mut blocks);
    blocks
}

fn arrange(items: Vec<PageItem<'_>>, rules: &Rules, depth: usize, blocks: &mut Vec<PageBlock>) {
    let mut bands = bands(items);
    let gutters = if depth < DEEPEST { gutters(&bands) } else { Vec::new() };
    let arrange = |items, blocks: &mut _| arrange(items, rules, depth + 1, blocks);

    let columns = gutters
        .iter()
        .filter_map(|gutter| between_columns(gutter, &bands))
        .map(|gutter| without_footer(gutter, &bands));
    if let Some(Gutter { x, bands: range }) =
        columns.min_by_key(|gutter| Reverse(bands[gutter.bands.clone()].iter().map(Vec::len).sum::<usize>()))
    {
        let (below, beside) = (bands.split_off(range.end), bands.split_off(range.start));
        let is_reversed = is_right_to_left(beside.iter().flatten().map(|item| item.phrase));
        let (first, second) = beside.into_iter().flatten().partition(|item| (item.area.x0 < x) != is_reversed);
        for part in [bands.into_iter().flatten().collect(), first, second, below.into_iter().flatten().collect()] {
            arrange(part, blocks);
        }
    } else if let Some(range) =
        gutters.iter().filter_map(|gutter| through_table(gutter, &bands)).min_by_key(|range| Reverse(range.len()))
    {
        let (below, rows) = (bands.split_off(range.end), bands.split_off(range.start));
        let rows = rows.iter().map(|band| band.iter().map(|item| item.phrase).collect_vec()).collect_vec();
        arrange(bands.into_iter().flatten().collect(), blocks);
        blocks.push(
            DrawnTable::aligned(&rows, rules)
                .map_or_else(|| PageBlock::Text(paragraphs(rows.concat())), PageBlock::Table),
        );
        arrange(below.into_iter().flatten().collect(), blocks);
    } else {
        for (is_table, items) in &bands.into_iter().flatten().chunk_by(|item| item.table.is_some()) {
            match is_table {
                true => blocks.extend(items.filter_map(|item| item.table).map(PageBlock::Table)),
                false => blocks.push(PageBlock::Text(paragraphs(items.map(|item| item.phrase).collect()))),
            }
        }
    }
}

/// From the top down, each from left to right.
fn bands(mut items: Vec<PageItem<'_>>) -> Vec<Band<'_>> {
    items.sort_by(|a, b| a.area.y0.total_cmp(&b.area.y0));
    let (mut bands, mut bottom) = (Vec::<Band<'_>>::new(), f64::MIN);
    for item in items {
        let overlaps = item.area.y0 < bottom;
        bottom = bottom.max(item.area.y1);
        match bands.last_mut() {
            Some(band) if overlaps => band.push(item),
            _ => bands.push(vec![item]),
        }
    }
    bands.iter_mut().for_each(|band| band.sort_by(|a, b| a.area.x0.total_cmp(&b.area.x0)));
    bands
}

/// The gaps between the items of each band, followed up and down as far as they go. The longest come first.
fn gutters(bands: &[Band<'_>]) -> Vec<Gutter> {
    let join =
        |a: Range<f64>, b: Range<f64>| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) };
    let inked =
        bands.iter().map(|band| band.iter().map(|item| item.area.x0..item.area.x1).coalesce(join).collect_vec());
    let inked = inked.collect_vec();
    let is_clear = |band: usize, x: f64| {
        inked[band].get(inked[band].partition_point(|ink| ink.end < x - 1.0)).is_none_or(|ink| ink.start > x + 1.0)
    };
    let (mut gutters, mut followed) = (Vec::new(), std::collections::HashMap::new());
    for (n, band) in inked.iter().enumerate() {
        // One side or the other is straight.
        for x in band.iter().tuple_windows().flat_map(|(left, right)| [right.start - 2.0, left.end + 2.0]) {
            let followed_to = followed.entry(x as i64).or_insert(0);
            if *followed_to <= n && is_clear(n, x) {
                let start = (0..n).rfind(|&above| !is_clear(above, x)).map_or(0, |above| above + 1);
                *followed_to = (n..bands.len()).find(|&below| !is_clear(below, x)).unwrap_or(bands.len());
                gutters.push(Gutter { x, bands: start..*followed_to });
            }
        }
    }
    let is_between =
        |band: usize, x: f64| inked[band][0].start < x && inked[band].last().is_some_and(|ink| ink.end > x);
    let height = |band: usize| bands[band].len().min(2 + bands[band].len() / inked[band].len());
    gutters.sort_by_cached_key(|Gutter { x, bands }| {
        Reverse(bands.clone().filter(|&n| is_between(n, *x)).map(height).sum::<usize>())
    });
    gutters.truncate(MOST_GUTTERS);
    gutters
}

/// The part of a gutter that has a column of text on each side, if any has.
fn between_columns(gutter: &Gutter, bands: &[Band<'_>]) -> Option<Gutter> {
    let items = bands[gutter.bands.clone()].iter().flatten().sorted_by_key(|item| item.phrase.order).collect_vec();
    let is_left = |item: &PageItem<'_>| item.area.x0 < gutter.x;
    let passes = items.chunk_by(|a, b| is_left(a) == is_left(b));
    let longest = |left: bool| passes.clone().filter(|pass| is_left(pass[0]) == left).max_by_key(|pass| pass.len());
    let (left, right) = (longest(true)?, longest(false)?);
    let extent = |items: &[&PageItem<'_>]| items.iter().fold(items[0].area, |all, item| all.union(item.area));
    let (left_area, right_area) = (extent(left), extent(right));

    let is_tall = |items: &[&PageItem<'_>]| extent(items).height() > 2.5 * items[0].phrase.size;
    let is_prose = |items: &[&PageItem<'_>]| {
        let signed = |item: &&PageItem<'_>| item.area.width().copysign(item.area.width() - PROSE * item.phrase.size);
        items.iter().map(signed).sum::<f64>() > 0.0
    };
    let (first, second) = if left[0].phrase.order < right[0].phrase.order { (left, right) } else { (right, left) };
    let share = (left.len() + right.len()) as f64 / items.len() as f64;
    // The last column may end after a line or two.
    let is_level = (left_area.y0 - right_area.y0).abs() < 2.0 * first[0].phrase.size;
    let are_columns = is_tall(first) && (is_tall(second) || (is_level && is_prose(first) && share > 0.75));
    let is_drawn_whole = share >= 0.5
        && left_area.y0.max(right_area.y0) < left_area.y1.min(right_area.y1)
        && (are_columns || left.iter().chain(right).any(|item| item.table.is_some()));
    // A table may be drawn column by column too.
    let is_figures = || {
        let figures = items.iter().filter(|item| item.table.is_none() && is_figure(&item.phrase.drawn())).count();
        let is_row =
            |band: &Band<'_>| band.iter().all(|item| (item.phrase.baseline - band[0].phrase.baseline).abs() < 1.0);
        4 * figures > items.len()
            && !(is_prose(left) && is_prose(right))
            && bands[gutter.bands.clone()].iter().all(is_row)
    };
    if is_drawn_whole && !is_figures() {
        let both = left_area.union(right_area);
        let reaches = |&n: &usize| bands[n].iter().any(|item| item.area.y0 < both.y1 && item.area.y1 > both.y0);
        let (first, last) = gutter.bands.clone().filter(reaches).minmax().into_option()?;
        return Some(Gutter { x: gutter.x, bands: first..last + 1 });
    }

    // Some programs draw each line across the page. Their columns are told by how their lines run on.
    let beside = |left: bool| {
        let side = items.iter().filter(|item| is_left(item) == left).map(|item| item.phrase).collect();
        lines(side, |phrase| phrase)
            .into_iter()
            .filter_map(|line| if left { line.last().copied() } else { line.first().copied() })
            .collect_vec()
    };
    let is_by_line = 3 * passes.clone().count() > 2 * beside(true).len().min(beside(false).len()) * 2;
    (is_by_line && runs_on(&beside(true)) && runs_on(&beside(false)))
        .then(|| Gutter { x: gutter.x, bands: gutter.bands.clone() })
}

/// A page's number may lie to one side of a gutter, but belongs to neither column.
fn without_footer(mut gutter: Gutter, bands: &[Band<'_>]) -> Gutter {
    if let [.., above, last] = &bands[gutter.bands.clone()]
        && let [PageItem { area, phrase, table: None }] = &last[..]
        && area.width() < PROSE * phrase.size
        && above.iter().all(|item| area.y0 - item.area.y1 > 1.5 * phrase.size)
    {
        gutter.bands.end -= 1;
    }
    gutter
}

/// Whether most lines are long, about as long as each other, and start in the middle of a sentence.
fn runs_on(lines: &[&Phrase]) -> bool {
    let usual =
        lines.iter().map(|line| line.area.width()).sorted_by(f64::total_cmp).nth(lines.len() * 3 / 4).unwrap_or(0.0);
    let is_full = |line: &&&Phrase| line.area.width() > (0.75 * usual).max(PROSE * line.size);
    let goes_on = |line: &&&Phrase| line.drawn().starts_with(|c: char| c.is_alphabetic() && !c.is_uppercase());
    lines.len() >= 5
        && 3 * lines.iter().filter(is_full).count() >= 2 * lines.len()
        && 2 * lines.iter().filter(goes_on).count() >= lines.len()
}

/// The bands of the longest table that a gutter runs through, if it does.
fn through_table(gutter: &Gutter, bands: &[Band<'_>]) -> Option<Range<usize>> {
    let extent = |n: usize| bands[n].iter().fold(bands[n][0].area, |all, item| all.union(item.area));
    let (size, gap) = (|n: usize| bands[n][0].phrase.size, |n: usize| extent(n).y0 - extent(n - 1).y1);
    let is_ruled = |n: usize| bands[n].iter().any(|item| item.table.is_some());
    let gaps = gutter.bands.clone().skip(1).map(gap).sorted_by(f64::total_cmp).collect_vec();
    let usual_gap = gaps.get(gaps.len().saturating_sub(1) / 2).copied().unwrap_or(0.0);
    let is_near = |n: usize| gap(n) < (usual_gap + size(n)).min(4.0 * size(n));

    let all = gutter.bands.clone().collect_vec();
    let parts =
        all.chunk_by(|&above, &n| is_near(n) && !is_ruled(above) && !is_ruled(n)).filter(|part| !is_ruled(part[0]));
    let table = |part: &[usize]| {
        let mut rows = part.iter().copied().filter(|&n| bands[n].len() > 1);
        let (first, count) = (rows.clone().next()?, rows.clone().count());
        let mut last = rows.next_back()?;
        // The last row's cells may wrap.
        let is_drawn_before = |n: usize| bands[last].iter().any(|item| item.phrase.order > bands[n][0].phrase.order);
        let is_cell =
            |n: usize| gap(n) < 0.7 * size(n) && (is_drawn_before(n) || extent(n).x0 > bands[first][0].area.x1);
        last += part.iter().filter(|&&n| n > last).take_while(|&&n| is_cell(n)).count();

        // Wide spaces in justified lines may leave a gutter too, but what follows them does not line up.
        let beside = |n: usize| {
            let pairs = bands[n].iter().map(|item| item.phrase).tuple_windows();
            pairs
                .into_iter()
                .find(|(left, right): &(&Phrase, &Phrase)| left.area.x1 < gutter.x && right.area.x0 > gutter.x)
        };
        let pairs = (first..=last).filter_map(beside).collect_vec();
        let is_lined_up =
            |&n: &usize| pairs[n.saturating_sub(3)..n].iter().any(|(_, above)| line_up(above, pairs[n].1));
        let lined_up = (0..pairs.len()).filter(is_lined_up).count();
        let is_wide = |(left, right): &(&Phrase, &Phrase)| right.area.x0 - left.area.x1 > 1.5 * left.size;
        let is_small_table = !pairs.is_empty()
            && pairs.iter().all(is_wide)
            && (count > 1 || bands[first].len() > 2)
            && !(first..=last).any(|n| is_justified(&bands[n]));
        (is_small_table || (lined_up > 1 && 3 * lined_up >= pairs.len())).then_some(first..last + 1)
    };
    parts.filter_map(table).max_by_key(Range::len)
}

fn line_up(a: &Phrase, b: &Phrase) -> bool {
    let is_same = |a: f64, b: f64| (a - b).abs() < 0.5;
    let are_figures = || is_figure(&a.drawn()) && is_figure(&b.drawn());
    is_same(a.area.x0, b.area.x0)
        || is_same(a.area.center().x, b.area.center().x)
        || are_figures()
        || (is_right_to_left([a]) && is_same(a.area.x1, b.area.x1))
}

/// Whether a band is words with equal spaces between them.
fn is_justified(band: &Band<'_>) -> bool {
    let gaps = band.iter().tuple_windows().map(|(left, right)| right.area.x0 - left.area.x1);
    let is_word = |item: &PageItem<'_>| !item.phrase.drawn().trim().contains(' ') && !is_figure(&item.phrase.drawn());
    let is_even =
        gaps.minmax().into_option().is_some_and(|(least, most)| most - least < 1.0 && most < 4.0 * band[0].phrase.size);
    is_even && band.iter().all(is_word)
}
