//! Finding secrets in text, in the forms that they take on the way.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::classify::{self, SHORTEST_DISTINCT};

pub(crate) const MASK: &str = "[secret]";
/// Anything shorter would be masked in the likes of `password: str`.
const SHORTEST_MASKED: usize = 4;
/// How much of a token's start or end shows that it was cut there. Prefixes such as `sk-ant-api03-` are shorter.
const TOKEN_END: usize = 16;
/// How far before a plain word its label is looked for.
const LONGEST_LABEL: usize = 64;
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    Anyone,
    /// It was shown no secret, so it can match one only by guessing.
    Model,
}

/// What to look for to find some secrets. Unlike a [`Secret`](super::Secret), it masks only the text that it is given.
#[derive(Default)]
pub(crate) struct Masker {
    /// Masked wherever they stand.
    distinct: Vec<Finder<'static>>,
    /// Masked where they stand as a credential.
    ordinary: Vec<Finder<'static>>,
    tokens: Vec<TokenEnds>,
}

/// A long random run, which is found from either end.
struct TokenEnds {
    whole: String,
    start: Finder<'static>,
    end: Finder<'static>,
}

fn finder(text: &str) -> Finder<'static> {
    Finder::new(text).into_owned()
}

impl Masker {
    pub(super) fn of(values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let (mut distinct, mut ordinary, mut tokens) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for value in values {
            match value.as_ref().trim() {
                value if value.len() < SHORTEST_MASKED || classify::is_published(value) => {}
                value if classify::is_ordinary(value) => drop(ordinary.insert(value.to_owned())),
                value => {
                    distinct.extend(spellings(value).chain(in_base64(value)));
                    tokens.extend(classify::tokens(value).map(str::to_owned));
                }
            }
        }
        let token = |whole: String| TokenEnds {
            start: finder(&whole[..TOKEN_END]),
            end: finder(&whole[whole.len() - TOKEN_END..]),
            whole,
        };
        let [distinct, ordinary] = [distinct, ordinary].map(|texts| texts.iter().map(|text| finder(text)).collect());
        Self { distinct, ordinary, tokens: tokens.into_iter().map(token).collect() }
    }

    /// For the credentials in these variables or headers.
    pub(crate) fn of_settings<'a>(settings: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> Self {
        let (mut credentials, mut logins) = (Vec::new(), Vec::new());
        for (name, value) in settings {
            credentials.extend(classify::credentials(name, value.as_ref()));
            logins.extend(classify::logins(value.as_ref()));
        }
        let mut masker = Self::of(credentials);
        masker.distinct.extend(logins.iter().flat_map(|login| in_base64(login)).map(|text| finder(&text)));
        masker
    }

    pub(super) fn is_empty(&self) -> bool {
        self.distinct.is_empty() && self.ordinary.is_empty()
    }

    #[cfg(feature = "toolbox")]
    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut spans = Vec::new();
        self.find(text, Writer::Anyone, &mut spans);
        replace(text, spans, MASK)
    }

    pub(super) fn find(&self, text: &str, writer: Writer, spans: &mut Vec<Range<usize>>) {
        let bytes = text.as_bytes();
        spans.extend(self.distinct.iter().flat_map(|finder| places(finder, text)));
        if writer == Writer::Anyone {
            let words = self.ordinary.iter().flat_map(|finder| places(finder, text));
            spans.extend(words.filter(|span| stands_as_credential(text, span)));
        }
        for TokenEnds { whole, start, end } in &self.tokens {
            for Range { start, .. } in places(start, text) {
                let length = bytes[start..].iter().zip(whole.as_bytes()).take_while(|(a, b)| a == b).count();
                spans.push(start..start + length);
            }
            for Range { end, .. } in places(end, text) {
                let length = bytes[..end].iter().rev().zip(whole.as_bytes().iter().rev());
                spans.push(end - length.take_while(|(a, b)| a == b).count()..end);
            }
        }
    }
}

fn places<'a>(finder: &'a Finder<'_>, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    finder.find_iter(text.as_bytes()).map(|start| start..start + finder.needle().len())
}

/// `value` as it is, inside a JSON string and inside a URL.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let quoted = serde_json::Value::from(value).to_string();
    let in_json = quoted[1..quoted.len() - 1].to_owned();
    [value.to_owned(), in_json, utf8_percent_encode(value, ESCAPED_IN_URLS).to_string()].into_iter()
}

/// Base64 encodes three bytes at a time, so a value has three spellings, by where it starts.
fn in_base64(value: &str) -> impl Iterator<Item = String> {
    let from = |skipped| value.as_bytes().get(skipped..).map(|rest: &[u8]| &rest[..rest.len() / 3 * 3]);
    (0..3).filter_map(from).map(|bytes| STANDARD_NO_PAD.encode(bytes)).filter(|text| text.len() >= SHORTEST_DISTINCT)
}

/// Whether the word at `span` is all of the text, the password of an address, or follows a label such as `password:`.
fn stands_as_credential(text: &str, span: &Range<usize>) -> bool {
    let (before, after) = (&text[..span.start], &text[span.end..]);
    let continues = |c: char| c.is_alphanumeric() || "-_".contains(c);
    if before.ends_with(continues) || after.starts_with(continues) {
        return false;
    }
    let near = &before[before.ceil_char_boundary(before.len().saturating_sub(LONGEST_LABEL))..];
    let label = near.trim_end_matches([' ', '\t', '=', ':', '>', '"', '\'', '`', '\\']);
    let label = label.strip_suffix(" is").unwrap_or(label).rsplit(|c| !continues(c)).next().unwrap_or_default();
    (before.trim_end().is_empty() && after.trim_start().is_empty())
        || (before.ends_with(':') && after.starts_with('@'))
        || classify::names_credential(label)
}

/// `text` with one `mask` for each stretch that `spans` cover.
pub(super) fn replace<'a>(text: &'a str, mut spans: Vec<Range<usize>>, mask: &str) -> Cow<'a, str> {
    if spans.is_empty() {
        return text.into();
    }
    spans.sort_unstable_by_key(|span| span.start);
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
    for span in spans {
        if span.start >= copied {
            masked.extend([&text[copied..span.start], mask]);
        }
        copied = copied.max(span.end);
    }
    (masked + &text[copied..]).into()
}
