//! Cutting prose and code into chunks that know where they are.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use text_splitter::{ChunkConfig, ChunkSizer, TextSplitter};

use super::Chunk;
use crate::text::{estimate_tokens, shorten};

pub(super) const CHUNK_TOKENS: usize = 512;
const OVERLAP_TOKENS: usize = 64;
/// Labels are repeated in every chunk below them.
pub(super) const LONGEST_LABEL: usize = 120;

struct TokenSizer;

impl ChunkSizer for TokenSizer {
    fn size(&self, text: &str) -> usize {
        estimate_tokens(text) as usize
    }
}

/// Pieces of `text` with their offsets, cut at paragraphs, else at lines, sentences or words.
fn pieces(text: &str) -> Vec<(usize, &str)> {
    if TokenSizer.size(text) <= CHUNK_TOKENS {
        let piece = (text.len() - text.trim_start().len(), text.trim());
        return if piece.1.is_empty() { Vec::new() } else { vec![piece] };
    }
    let config = || ChunkConfig::new(CHUNK_TOKENS).with_sizer(TokenSizer);
    TextSplitter::new(config().with_overlap(OVERLAP_TOKENS).unwrap_or_else(|_| config())).chunk_indices(text).collect()
}

/// Chunks of a text that has one place, such as a page or a row.
pub(super) fn at(place: Option<&str>, text: &str) -> Vec<Chunk> {
    pieces(text).into_iter().map(|(_, piece)| Chunk { place: place.map(str::to_owned), ..Chunk::new(piece) }).collect()
}

/// Chunks placed by line.
pub(super) fn plain(text: &str) -> Vec<Chunk> {
    let lines = LineNumbers::of(text);
    let chunk = |(offset, piece)| Chunk { place: Some(lines.at(offset)), ..Chunk::new(piece) };
    pieces(text).into_iter().map(chunk).collect()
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
        for (offset, piece) in pieces(&text[section.start..end]) {
            let line = lines.as_ref().map(|lines| lines.at(section.start + offset));
            let place: Vec<_> = (!topic.is_empty()).then(|| topic.clone()).into_iter().chain(line).collect();
            let place = (!place.is_empty()).then(|| place.join(", "));
            chunks.push(Chunk { topic: topic.clone(), place, ..Chunk::new(piece) });
        }
    }
    chunks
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
