//! Changing part of a file's text, and no other byte.

use std::borrow::Cow;
use std::ops::Range;
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use memchr::memmem;
use similar::{Algorithm, DiffTag};

const MOST_PLACES_NAMED: usize = 10;
/// After this long a diff settles for a coarser answer.
pub(super) const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// Why an edit was not made. Each message follows the file's name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ReplaceError {
    #[error("does not contain old_content. Read the file again and copy the text exactly, without line numbers.")]
    Absent,
    #[error("has old_content near line {0}, but with other white space. Read the file again and copy it exactly.")]
    Spacing(usize),
    #[error("has old_content more than once, at lines {0:?}. Add the lines around it, or set replace_all.")]
    Ambiguous(Vec<usize>),
    #[error("is not UTF-8, so only ASCII can be found or written in it. Convert it first, with iconv for example.")]
    NotUtf8,
    #[error("is not text: it is binary, damaged UTF-16, or UTF-16 without a byte order mark.")]
    Binary,
}

/// A file's bytes, opened for editing. An 8-bit encoding is never decoded, so its bytes survive.
pub(super) struct Document<'a> {
    mark: &'a [u8],
    encoding: &'static Encoding,
    body: Cow<'a, [u8]>,
}

impl<'a> Document<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, ReplaceError> {
        let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (mark, rest) = bytes.split_at(mark_length);
        let body: Cow<[u8]> = if encoding == UTF_8 {
            rest.into()
        } else {
            let text =
                encoding.decode_without_bom_handling_and_without_replacement(rest).ok_or(ReplaceError::Binary)?;
            text.into_owned().into_bytes().into()
        };
        if body.contains(&0) { Err(ReplaceError::Binary) } else { Ok(Self { mark, encoding, body }) }
    }

    /// The file with `old` replaced by `new`, and the number of places. `\n` in either stands for any line end.
    /// It gives up and returns what it has once that is longer than `limit`.
    pub(super) fn replace(
        &self,
        old: &str,
        new: &str,
        all: bool,
        limit: usize,
    ) -> Result<(Vec<u8>, usize), ReplaceError> {
        let unix = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (old, new, plain) = (unix(old), unix(new), Plain::of(&self.body));
        self.check_writable(&old).and(self.check_writable(&new))?;
        let places = plain.find(&old, all)?;
        let (mut body, mut copied) = (Vec::with_capacity(self.body.len()), 0);
        let edit = LineEdit::between(&old, &new);
        for &start in places.iter() {
            let span = plain.original(start..start + old.len());
            body.extend_from_slice(&self.body[copied..span.start]);
            edit.apply(&self.body[span.clone()], plain.line_end_near(start), &mut body);
            copied = span.end;
            if body.len() > limit {
                break;
            }
        }
        body.extend_from_slice(&self.body[copied..]);
        Ok((self.encode(body), places.len()))
    }

    /// The file with one more line at its end.
    pub(super) fn append_line(&self, line: &str) -> Result<Vec<u8>, ReplaceError> {
        self.check_writable(line)?;
        let plain = Plain::of(&self.body);
        let end = plain.line_end_near(plain.text.len());
        let gap = if self.body.is_empty() || self.body.ends_with(b"\n") { &[] } else { end };
        Ok(self.encode([&self.body, gap, line.as_bytes(), end].concat()))
    }

    pub(super) fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    fn check_writable(&self, text: &str) -> Result<(), ReplaceError> {
        if text.is_ascii() || str::from_utf8(&self.body).is_ok() { Ok(()) } else { Err(ReplaceError::NotUtf8) }
    }

    fn encode(&self, body: Vec<u8>) -> Vec<u8> {
        if self.encoding == UTF_8 {
            return [self.mark, &body].concat();
        }
        let unit = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        self.mark.iter().copied().chain(String::from_utf8_lossy(&body).encode_utf16().flat_map(unit)).collect()
    }
}

/// A text with each CRLF made LF, and the way back.
struct Plain {
    text: Vec<u8>,
    /// The offsets in `text` of all line feeds, and of those that lost a carriage return.
    feeds: Vec<usize>,
    shortened: Vec<usize>,
}

impl Plain {
    fn of(body: &[u8]) -> Self {
        let mut plain = Self { text: Vec::with_capacity(body.len()), feeds: Vec::new(), shortened: Vec::new() };
        for line in lines(body) {
            let content = line.strip_suffix(b"\r\n");
            plain.text.extend_from_slice(content.unwrap_or(line));
            if content.is_some() {
                plain.shortened.push(plain.text.len());
                plain.text.push(b'\n');
            }
            plain.feeds.extend(line.ends_with(b"\n").then(|| plain.text.len() - 1));
        }
        plain
    }

    fn find(&self, old: &str, all: bool) -> Result<Vec<usize>, ReplaceError> {
        let finder = memmem::Finder::new(old);
        let Some(first) = finder.find(&self.text) else { return Err(self.closest_match(old)) };
        if all {
            return Ok(finder.find_iter(&self.text).collect());
        }
        // Overlapping places count too: `aa` is in `aaa` twice.
        let next = |&at: &usize| Some(at + 1 + finder.find(self.text.get(at + 1..)?)?);
        let places: Vec<_> = std::iter::successors(Some(first), next).take(MOST_PLACES_NAMED).collect();
        if places.len() == 1 {
            return Ok(places);
        }
        Err(ReplaceError::Ambiguous(places.into_iter().map(|at| self.line_number(at)).collect()))
    }

    fn closest_match(&self, old: &str) -> ReplaceError {
        let squeeze = |text: &[u8]| text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>();
        let wanted = squeeze(old.as_bytes());
        let found = memmem::find(&squeeze(&self.text), &wanted).filter(|_| !wanted.is_empty());
        let mut solid = self.text.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
        found
            .and_then(|nth| solid.nth(nth))
            .map_or(ReplaceError::Absent, |(at, _)| ReplaceError::Spacing(self.line_number(at)))
    }

    fn line_number(&self, at: usize) -> usize {
        self.feeds.partition_point(|&feed| feed < at) + 1
    }

    fn original(&self, span: Range<usize>) -> Range<usize> {
        let back = |at| at + self.shortened.partition_point(|&feed| feed < at);
        back(span.start)..back(span.end)
    }

    /// How the line around `at` ends, or the one before it if it has no end.
    fn line_end_near(&self, at: usize) -> &'static [u8] {
        let feed = self.feeds.get(self.line_number(at) - 1).or(self.feeds.last());
        if feed.is_some_and(|feed| self.shortened.binary_search(feed).is_ok()) { b"\r\n" } else { b"\n" }
    }
}

/// The new text, line by line. Lines that the old text shares are copied from the file, with their own ends.
struct LineEdit<'a>(Vec<SourceLine<'a>>);

enum SourceLine<'a> {
    Kept(usize),
    New(&'a [u8]),
}

impl<'a> LineEdit<'a> {
    fn between(old: &'a str, new: &'a str) -> Self {
        let (old, new): (Vec<_>, Vec<_>) = (lines(old.as_bytes()).collect(), lines(new.as_bytes()).collect());
        let deadline = Some(Instant::now() + DIFF_TIMEOUT);
        let mut result = Vec::with_capacity(new.len());
        for step in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
            match step.tag() {
                DiffTag::Equal => result.extend(step.old_range().map(SourceLine::Kept)),
                _ => result.extend(new[step.new_range()].iter().copied().map(SourceLine::New)),
            }
        }
        Self(result)
    }

    fn apply(&self, found: &[u8], line_end: &[u8], out: &mut Vec<u8>) {
        let found: Vec<_> = lines(found).collect();
        for line in &self.0 {
            match line {
                SourceLine::Kept(index) => out.extend_from_slice(found.get(*index).copied().unwrap_or_default()),
                SourceLine::New(line) => match line.strip_suffix(b"\n") {
                    Some(content) => out.extend(content.iter().chain(line_end)),
                    None => out.extend_from_slice(line),
                },
            }
        }
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}
