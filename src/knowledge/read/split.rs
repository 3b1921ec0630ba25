//! Cutting prose, code and tables into chunks that know where they are.

use std::ops::Range;

use itertools::Itertools;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use text_splitter::{ChunkConfig, ChunkSizer, TextSplitter};

use crate::knowledge::Chunk;
use crate::text::{estimate_tokens, shorten};
use crate::util::html;
use crate::util::table::{LONGEST_LABEL, is_any_cut, labelled};

pub(super) const CHUNK_TOKENS: usize = 512;
const OVERLAP_TOKENS: usize = 64;

struct TokenSizer;

impl ChunkSizer for TokenSizer {
    fn size(&self, text: &str) -> usize {
        tokens(text)
    }
}

fn tokens(text: &str) -> usize {
    estimate_tokens(text) as usize
}

/// A title on one line, short enough to repeat in every chunk below it.
pub(super) fn label(title: &str) -> String {
    shorten(&title.split_whitespace().join(" "), LONGEST_LABEL).into_owned()
}

/// Pieces of `text` with their offsets, cut at paragraphs, else at lines, sentences or words.
fn pieces(text: &str, most_tokens: usize) -> Vec<(usize, &str)> {
    if tokens(text) <= most_tokens {
        let piece = (text.len() - text.trim_start().len(), text.trim());
        return if piece.1.is_empty() { Vec::new() } else { vec![piece] };
    }
    let config = || ChunkConfig::new(most_tokens).with_sizer(TokenSizer);
    TextSplitter::new(config().with_overlap(OVERLAP_TOKENS).unwrap_or_else(|_| config())).chunk_indices(text).collect()
}

/// Chunks of a text that has one place, such as a page or a row.
pub(super) fn at(place: Option<&str>, text: &str) -> Vec<Chunk> {
    pieces(text, CHUNK_TOKENS)
        .into_iter()
        .map(|(_, piece)| Chunk { place: place.map(str::to_owned), ..Chunk::new(piece) })
        .collect()
}

/// Chunks placed by line.
pub(super) fn plain(text: &str) -> Vec<Chunk> {
    let lines = LineNumbers::of(text);
    let chunk = |(offset, piece)| Chunk { place: Some(lines.at(offset)), ..Chunk::new(piece) };
    pieces(text, CHUNK_TOKENS).into_iter().map(chunk).collect()
}

/// Chunks placed by their headings, and by line when `text` is the file itself rather than a conversion of it.
pub(super) fn markdown(text: &str, by_line: bool) -> Vec<Chunk> {
    let lines = by_line.then(|| LineNumbers::of(text));
    let sections = sections(text);
    let (mut chunks, mut open) = (Vec::new(), Vec::<&Section>::new());
    for (n, section) in sections.iter().enumerate() {
        open.retain(|above| above.level < section.level);
        open.push(section);
        let next = sections.get(n + 1);
        let end = next.map_or(text.len(), |next| next.start);
        let is_bare = text.get(section.body..end).is_none_or(|body| body.trim().is_empty());
        if is_bare && next.is_some_and(|next| next.level > section.level) {
            continue;
        }
        let titles: Vec<_> = open.iter().map(|section| &*section.title).filter(|title| !title.is_empty()).collect();
        let topic = titles.join(" > ");
        let body = &text[section.start..end];
        for (offset, piece) in around_tables(body, &tables_in(body)) {
            let line = lines.as_ref().map(|lines| lines.at(section.start + offset));
            let place: Vec<_> = (!topic.is_empty()).then(|| topic.clone()).into_iter().chain(line).collect();
            let place = (!place.is_empty()).then(|| place.join(", "));
            chunks.push(Chunk { topic: topic.clone(), place, ..Chunk::new(piece) });
        }
    }
    chunks
}

/// Where the tables of a Markdown text are, in either of the two ways to write one.
pub(super) fn tables_in(text: &str) -> Vec<Range<usize>> {
    let (mut tables, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (event, span) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Start(Tag::Table(_)) if depth == 0 => tables.push(span),
            Event::Html(line) => {
                let line = line.to_ascii_lowercase();
                let (opened, closed) = (line.matches("<table").count(), line.matches("</table").count());
                start = if depth == 0 { span.start } else { start };
                tables.extend((closed > 0 && closed == depth + opened).then_some(start..span.end));
                depth = (depth + opened).saturating_sub(closed);
            }
            _ => {}
        }
    }
    tables
}

/// Pieces of `text` with their offsets, in which no row of `tables` is parted from its column names.
pub(super) fn around_tables(text: &str, tables: &[Range<usize>]) -> Vec<(usize, String)> {
    let prose = |range: Range<usize>| {
        let pieces = pieces(&text[range.clone()], CHUNK_TOKENS).into_iter();
        pieces.map(|(offset, piece)| (range.start + offset, piece.to_owned())).collect_vec()
    };
    if tokens(text) <= CHUNK_TOKENS {
        return prose(0..text.len());
    }
    let (mut all, mut end) = (Vec::<(usize, String)>::new(), 0);
    let mut append = |pieces: Vec<(usize, String)>| {
        let mut pieces = pieces.into_iter().peekable();
        if let Some((_, last)) = all.last_mut()
            && let Some((_, next)) = pieces.next_if(|(_, next)| tokens(last) + tokens(next) < CHUNK_TOKENS)
        {
            *last = format!("{last}\n\n{next}");
        }
        all.extend(pieces);
    };
    for table in tables {
        // A short text before a table says what it holds, so it goes with every part.
        let before = text[end..table.start].trim_end();
        let last_paragraph = before.rfind("\n\n").map_or(0, |gap| gap + 2);
        let caption = [0, last_paragraph].into_iter().find(|&start| tokens(&before[start..]) <= OVERLAP_TOKENS);
        let caption = end + caption.unwrap_or(before.len());
        append(prose(end..caption));
        append(table_pieces(text, caption..table.start, table.clone()));
        end = table.end;
    }
    append(prose(end..text.len()));
    all
}

fn table_pieces(text: &str, caption: Range<usize>, table: Range<usize>) -> Vec<(usize, String)> {
    let (start, source) = (caption.end - text[caption.clone()].trim_start().len(), text[table.clone()].trim_end());
    let caption =
        Some(text[caption].trim()).filter(|text| !text.is_empty()).map_or(String::new(), |text| format!("{text}\n\n"));
    if tokens(&caption) + tokens(source) <= CHUNK_TOKENS {
        return vec![(start, caption + source)];
    }
    if source.trim_start().starts_with('<') {
        let converted = html::to_markdown(source).unwrap_or_else(|_| source.to_owned());
        let converted = caption + &converted;
        let mut tables = tables_in(&converted);
        tables.retain(|table| !converted[table.clone()].trim_start().starts_with('<'));
        return around_tables(&converted, &tables).into_iter().map(|(_, piece)| (start, piece)).collect();
    }

    let mut lines = source.split_inclusive('\n');
    let (names, dashes) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let (heading, mut offset) = (format!("{caption}{names}{dashes}"), table.start + names.len() + dashes.len());
    let (names, heading_tokens) = (cells(names), tokens(&heading));
    let (mut pieces, mut group, mut room) = (Vec::<(usize, String)>::new(), "", 0);
    for line in lines {
        let row = cells(line);
        // A row with only its first cell names the group of rows below it.
        let is_group = row.len() > 2 && row[1..].iter().all(|cell| cell.is_empty()) && line.len() <= LONGEST_LABEL;
        let lead = if is_group { "" } else { group };
        let at = if pieces.is_empty() { start } else { offset };
        match (pieces.last_mut(), CHUNK_TOKENS.checked_sub(heading_tokens + tokens(lead) + tokens(line))) {
            (Some((_, piece)), _) if tokens(line) <= room => {
                piece.push_str(line);
                room -= tokens(line);
            }
            (_, Some(left)) if heading_tokens <= CHUNK_TOKENS / 2 => {
                pieces.push((at, format!("{heading}{lead}{line}")));
                room = left;
            }
            _ => {
                let fields = row.iter().enumerate().map(|(n, cell)| (names.get(n).copied().unwrap_or_default(), *cell));
                let caption = Some(("", caption.trim())).filter(|_| pieces.is_empty());
                pieces.extend(record(fields.chain(caption)).into_iter().map(|piece| (offset, piece)));
                room = 0;
            }
        }
        group = if is_group { line } else { group };
        offset += line.len();
    }
    let is_lost =
        pieces.is_empty() || (is_any_cut(&names) && !pieces.iter().any(|(_, piece)| piece.starts_with(&heading)));
    if is_lost {
        pieces
            .splice(..0, self::pieces(&heading, CHUNK_TOKENS).into_iter().map(|(_, piece)| (start, piece.to_owned())));
    }
    pieces.iter_mut().for_each(|(_, piece)| piece.truncate(piece.trim_end().len()));
    pieces
}

/// The cells of a row of a Markdown table.
fn cells(line: &str) -> Vec<&str> {
    let line = line.trim_start_matches([' ', '\t', '>']).trim_end();
    let line = line.strip_prefix('|').unwrap_or(line);
    let bars = line.match_indices('|').map(|(at, _)| at).filter(|&at| !line[..at].ends_with('\\'));
    let ends = bars.chain((!line.ends_with('|') || line.ends_with("\\|")).then_some(line.len()));
    ends.scan(0, |start, end| Some(line[std::mem::replace(start, end + 1)..end].trim())).collect()
}

/// A row as lines of `name: value`. If it takes several pieces, each starts with its first field, and every part of a
/// long value has its name.
pub(super) fn record<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let fields = fields.filter(|(_, value)| !value.is_empty()).collect_vec();
    let whole = fields.iter().map(|(name, value)| labelled(name, value)).join("\n");
    if tokens(&whole) <= CHUNK_TOKENS {
        return Vec::from_iter((!whole.is_empty()).then_some(whole));
    }
    let key = label(&labelled(fields[0].0, fields[0].1));
    let mut all: Vec<String> = Vec::new();
    for (name, value) in fields {
        let room = CHUNK_TOKENS - tokens(&key) - tokens(&labelled(name, "\n")) - 1;
        for line in pieces(value, room).into_iter().map(|(_, part)| labelled(name, part)) {
            match all.last_mut() {
                Some(piece) if tokens(piece) + tokens(&line) < CHUNK_TOKENS => *piece = format!("{piece}\n{line}"),
                Some(_) => all.push(format!("{key}\n{line}")),
                None => all.push(line),
            }
        }
    }
    all
}

/// A heading and where its text begins. Whatever precedes the first heading has level 0.
#[derive(Default)]
struct Section {
    level: usize,
    title: String,
    start: usize,
    body: usize,
}

fn sections(text: &str) -> Vec<Section> {
    let (mut sections, mut title) = (vec![Section::default()], String::new());
    for (event, span) in Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) => title.clear(),
            Event::Text(words) | Event::Code(words) if title.len() <= LONGEST_LABEL => title.push_str(&words),
            Event::End(TagEnd::Heading(level)) => {
                let title = shorten(title.trim(), LONGEST_LABEL).into_owned();
                sections.push(Section { level: level as usize, title, start: span.start, body: span.end });
            }
            _ => {}
        }
    }
    sections
}

/// Where a text's lines end.
pub(super) struct LineNumbers(Vec<usize>);

impl LineNumbers {
    pub(super) fn of(text: &str) -> Self {
        Self(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    pub(super) fn at(&self, offset: usize) -> String {
        format!("line {}", self.0.partition_point(|&end| end < offset) + 1)
    }
}
