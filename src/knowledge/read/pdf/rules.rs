//! The straight lines of a page, and the grids that they form.

use std::ops::Range;

use hayro_interpret::kurbo::Rect;
use itertools::Itertools;

/// Lines this close, in points, meet. That makes one of a double line.
const NEAR: f64 = 3.0;
/// A page with more lines in one direction holds a drawing.
const MOST_LINES: usize = 2000;

/// A level line at the height `at`, or an upright one at that distance from the left.
#[derive(Clone)]
struct RuledLine {
    at: f64,
    along: Range<f64>,
}

impl RuledLine {
    fn reaches(&self, point: f64) -> bool {
        self.along.start - NEAR <= point && point <= self.along.end + NEAR
    }
}

/// Parallel lines, in order of where they are.
#[derive(Default)]
pub(super) struct ParallelLines(Vec<RuledLine>);

impl ParallelLines {
    /// Joins the pieces in which lines are drawn.
    fn new(pieces: impl Iterator<Item = RuledLine>) -> Self {
        let mut pieces = pieces.sorted_by(|a, b| a.at.total_cmp(&b.at)).collect_vec();
        let mut at = f64::MIN;
        for piece in &mut pieces {
            at = if piece.at - at > NEAR { piece.at } else { at };
            piece.at = at;
        }
        pieces.sort_by(|a, b| a.at.total_cmp(&b.at).then(a.along.start.total_cmp(&b.along.start)));
        let join = |a: RuledLine, b: RuledLine| match a.at == b.at && a.reaches(b.along.start) {
            true => Ok(RuledLine { along: a.along.start..a.along.end.max(b.along.end), ..a }),
            false => Err((a, b)),
        };
        let lines = pieces.into_iter().coalesce(join).collect_vec();
        Self(if lines.len() > MOST_LINES { Vec::new() } else { lines })
    }

    /// Whether a line lies in `gap`, and passes `point`.
    pub(super) fn cross(&self, gap: Range<f64>, point: f64) -> bool {
        let lines = &self.0[self.0.partition_point(|line| line.at < gap.start - 1.0)..];
        lines.iter().take_while(|line| line.at <= gap.end + 1.0).any(|line| line.along.contains(&point))
    }
}

pub(super) struct Rules {
    pub(super) level: ParallelLines,
    pub(super) upright: ParallelLines,
}

impl Rules {
    pub(super) fn new(shapes: impl Iterator<Item = Rect>) -> Self {
        let (level, upright): (Vec<_>, Vec<_>) = shapes.partition(|shape| shape.width() > shape.height());
        Self {
            level: ParallelLines::new(level.iter().map(|r| RuledLine { at: r.center().y, along: r.x0..r.x1 })),
            upright: ParallelLines::new(upright.iter().map(|r| RuledLine { at: r.center().x, along: r.y0..r.y1 })),
        }
    }

    /// Each set of lines that meet, the smallest first.
    pub(super) fn grids(&self) -> Vec<Grid> {
        let (mut level, mut upright, mut grids) = (self.level.0.clone(), self.upright.0.clone(), Vec::new());
        while let Some(first) = upright.pop() {
            let (mut rows, mut columns, mut new) = (Vec::new(), Vec::new(), vec![first]);
            let met = |others: &mut Vec<RuledLine>, lines: &[RuledLine]| {
                let meets =
                    |other: &mut RuledLine| lines.iter().any(|line| line.reaches(other.at) && other.reaches(line.at));
                others.extract_if(.., meets).collect_vec()
            };
            while !new.is_empty() {
                let across = met(&mut level, &new);
                columns.append(&mut new);
                new = met(&mut upright, &across);
                rows.extend(across);
            }
            if !rows.is_empty() {
                grids.push(Grid { xs: edges(&columns, &rows), ys: edges(&rows, &columns) });
            }
        }
        grids.sort_by(|a, b| a.area().area().total_cmp(&b.area().area()));
        grids
    }
}

/// Where `lines` are, and where those `across` them end, since a table need not have a frame.
fn edges(lines: &[RuledLine], across: &[RuledLine]) -> Vec<f64> {
    let mut edges = lines.iter().map(|line| line.at).sorted_by(f64::total_cmp).dedup().collect_vec();
    let start = across.iter().map(|line| line.along.start).fold(f64::MAX, f64::min);
    let end = across.iter().map(|line| line.along.end).fold(f64::MIN, f64::max);
    if edges.first().is_some_and(|first| first - start > 2.0 * NEAR) {
        edges.insert(0, start);
    }
    edges.extend(edges.last().is_some_and(|last| end - last > 2.0 * NEAR).then_some(end));
    edges
}

/// The edges of a table's columns and rows. Neither is empty.
pub(super) struct Grid {
    pub(super) xs: Vec<f64>,
    pub(super) ys: Vec<f64>,
}

impl Grid {
    pub(super) fn area(&self) -> Rect {
        Rect::new(self.xs[0], self.ys[0], self.xs[self.xs.len() - 1], self.ys[self.ys.len() - 1])
    }

    /// The rows and columns of the cell around a point in the grid. A merged cell reaches as far as no line stops it.
    pub(super) fn cell_at(&self, x: f64, y: f64, rules: &Rules) -> (Range<usize>, Range<usize>) {
        let reach = |edges: &[f64], at: f64, lines: &ParallelLines, across: f64| {
            let (next, last) = (edges.partition_point(|&edge| edge <= at), edges.len() - 1);
            let stops = |&n: &usize| lines.cross(edges[n]..edges[n], across);
            (1..next).rev().find(stops).unwrap_or(0)..(next..last).find(stops).unwrap_or(last)
        };
        let middle = |edges: &[f64], at: f64| {
            let next = edges.partition_point(|&edge| edge <= at).min(edges.len() - 1);
            edges[next.saturating_sub(1)].midpoint(edges[next])
        };
        (reach(&self.ys, y, &rules.level, middle(&self.xs, x)), reach(&self.xs, x, &rules.upright, middle(&self.ys, y)))
    }
}
