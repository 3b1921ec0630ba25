//! Pages and files from elsewhere, as Markdown.

use std::sync::atomic::{AtomicBool, Ordering};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Context, Element, Handlers};
use htmd::node::Node;
use htmd::options::{NestingDepthLimit, Options};
use itertools::Itertools;

use super::table::{Table, TableCell};

/// The converter recurses, so this bounds its stack.
const DEEPEST_CONVERTED: usize = 128;
/// The parser's time grows with the square of the depth, so this is checked before it starts.
const DEEPEST_PARSED: usize = 2000;
/// The most that a browser lets a cell span. Merged cells further right than that push no others aside.
const MOST_COLUMNS: usize = 1000;
const NEVER_NEST: &str = "area base br col embed hr img input link meta source track wbr p li dt dd tr td th option";
const SKIPPED: [&str; 7] = ["script", "style", "noscript", "template", "svg", "iframe", "img"];

/// The encoding of text that states none. In decoding, a byte order mark overrides it.
pub(crate) fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow)
}

pub(crate) fn to_markdown(html: &str) -> Result<String, String> {
    let too_deep = || format!("its HTML is nested more than {DEEPEST_CONVERTED} levels deep");
    if nests_too_deeply(html) {
        return Err(too_deep());
    }
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Error(DEEPEST_CONVERTED),
        bare_pre_as_code_block: true,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let in_cell = AtomicBool::new(false);
    let table =
        move |handlers: &dyn Handlers, element: &Element<'_>| Some(table(handlers, element.node, &in_cell).into());
    let converter =
        HtmlToMarkdown::builder().options(options).skip_tags(SKIPPED.into()).add_handler(vec!["table"], table);
    converter.build().convert(html).map_err(|_| too_deep())
}

/// A table of data as a Markdown table, and one that only lays out a page as the content of its cells.
///
/// `in_cell` is set while the cells of a table of data are converted.
fn table(handlers: &dyn Handlers, table: &Node<'_>, in_cell: &AtomicBool) -> String {
    let content = |node: &Node<'_>| handlers.walk_children_content(node, Context::BLOCK).trim().to_owned();
    let rows = rows(table);
    let mut blocks = children(table, &["caption"]).iter().map(content).collect_vec();
    if lays_out(table, &rows) {
        blocks.extend(rows.iter().flatten().map(content));
        return format!("\n\n{}\n\n", blocks.join("\n\n"));
    }

    let is_nested = in_cell.swap(true, Ordering::Relaxed);
    // For each column, the first row that no cell from above covers.
    let (mut cells, mut free_from) = (Vec::new(), Vec::new());
    for (top, row) in rows.iter().enumerate() {
        let mut left = 0;
        for cell in row {
            let span = |name| cell.attr(name).and_then(|span| span.trim().parse::<usize>().ok()).unwrap_or(1);
            left += free_from.iter().skip(left).take_while(|&&free| free > top).count();
            let bottom = if span("rowspan") == 0 { rows.len() } else { top + span("rowspan").min(rows.len()) };
            let right = left + span("colspan").clamp(1, MOST_COLUMNS);
            free_from.resize(free_from.len().max(right.min(MOST_COLUMNS)), 0);
            free_from.iter_mut().take(right).skip(left).for_each(|free| *free = bottom);
            cells.push(TableCell { text: content(cell), rows: top..bottom, columns: left..right });
            left = right;
        }
    }
    let texts = cells.iter().map(|cell| &cell.text).join("\n\n");
    in_cell.store(is_nested, Ordering::Relaxed);
    match Table::new(cells, heading_rows(&rows)) {
        Ok(table) if is_nested => blocks.push(table.inline()),
        Ok(table) => blocks.push(table.blocks()),
        Err(_) => blocks.push(texts),
    }
    format!("\n\n{}\n\n", blocks.join("\n\n"))
}

fn is(node: &Node<'_>, tags: &[&str]) -> bool {
    node.tag_name().is_some_and(|tag| tags.contains(&tag))
}

fn children<'a>(node: &Node<'a>, tags: &[&str]) -> Vec<Node<'a>> {
    std::iter::successors(node.first_child(), Node::next_sibling).filter(|child| is(child, tags)).collect()
}

/// The cells of each row, in the order that a browser shows them.
fn rows<'a>(table: &Node<'a>) -> Vec<Vec<Node<'a>>> {
    let sections = ["thead", "tbody", "tfoot"].into_iter().flat_map(|tag| children(table, &[tag]));
    sections.flat_map(|section| children(&section, &["tr"])).map(|row| children(&row, &["th", "td"])).collect()
}

fn lays_out(table: &Node<'_>, rows: &[Vec<Node<'_>>]) -> bool {
    let holds_page = |cell: &Node<'_>| cell.find(|node| is(node, &["table", "h1", "h2", "h3", "pre"])).is_some();
    table.attr("role").is_some_and(|role| &*role == "presentation")
        || rows.iter().all(|row| row.len() < 2)
        || (!rows.iter().flatten().any(|cell| is(cell, &["th"])) && rows.iter().flatten().any(holds_page))
}

/// How many rows are marked as the heading. Names down the side alone mean that there is none.
fn heading_rows(rows: &[Vec<Node<'_>>]) -> Option<usize> {
    let in_head =
        |cell: &Node<'_>| cell.parent().and_then(|row| row.parent()).is_some_and(|part| is(&part, &["thead"]));
    let names = |cell: &Node<'_>| is(cell, &["th"]) || in_head(cell) || cell.first_child().is_none();
    let marked = rows.iter().take_while(|row| row.iter().all(names)).count();
    match rows.iter().position(|row| row.len() > 1)? {
        first if first < marked => Some(marked),
        first => (rows[first].len() == 2 && is(&rows[first][0], &["th"])).then_some(0),
    }
}

/// An estimate from the tags alone.
fn nests_too_deeply(html: &str) -> bool {
    let mut open: Vec<&str> = Vec::new();
    for tag in html.split('<').skip(1) {
        let (closes, tag) = tag.strip_prefix('/').map_or((false, tag), |tag| (true, tag));
        let name = tag.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().unwrap_or_default();
        let same = |other: &str| other.eq_ignore_ascii_case(name);
        if closes {
            open.truncate(open.iter().rposition(|other| same(other)).unwrap_or(open.len()));
        } else if name.starts_with(|c: char| c.is_ascii_alphabetic()) && !NEVER_NEST.split(' ').any(same) {
            // In a script, `a<b` is no tag.
            let in_script = open.last().is_some_and(|last| last.eq_ignore_ascii_case("script"));
            open.extend((!in_script).then_some(name));
        }
        if open.len() > DEEPEST_PARSED {
            return true;
        }
    }
    false
}
