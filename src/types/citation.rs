//! Passages, and the citations of them in an answer, such as `[2]` and `[1, 3]`.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Secret;

/// Reference material for the model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    /// Where it is from, such as a path.
    pub source: String,
    /// Where in that source: headings, a line or a page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// The words.
    pub text: String,
    /// Whether it gets a number, by which an answer cites it.
    pub citable: bool,
}

impl Passage {
    /// A passage that answers can cite.
    pub fn new(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { source: source.into(), place: None, text: text.into(), citable: true }
    }

    pub(crate) fn mask(&mut self) {
        [&mut self.source, &mut self.text].into_iter().chain(&mut self.place).for_each(Secret::mask_in_place);
    }

    /// Background that is not cited, such as a memory.
    pub fn background(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { citable: false, ..Self::new(source, text) }
    }
}

/// A passage under its number. Numbers rise through a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Source {
    /// The number in `[n]`.
    pub n: usize,
    /// Where the passage is from.
    pub source: String,
    /// Where in that source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

/// The numbers that the first release took `answer` to cite. Its journals do not record them, so this must not change.
pub(crate) fn cited_in_format_1(answer: &str) -> BTreeSet<usize> {
    let is_year = |n: &usize| (1900..2200).contains(n);
    // Backticks come in pairs and fences in pairs of three, so prose is every other piece.
    let prose = answer.split("```").step_by(2).flat_map(|text| text.split('`').step_by(2));
    let bracketed = prose.flat_map(|text| text.split('[').skip(1)).filter_map(|rest| rest.split_once(']'));
    let lists = bracketed.filter_map(|(inside, _)| {
        inside.split(',').map(|number| number.trim().parse().ok()).collect::<Option<Vec<usize>>>()
    });
    lists.flatten().filter(|n| !is_year(n)).collect()
}

/// One pair of brackets that cites passages.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Citation {
    /// Where it stands in the text.
    pub(crate) span: Range<usize>,
    pub(crate) numbers: Vec<usize>,
}

/// The citations in `text`, whose writer was given the passages with the `known` numbers, which rise.
///
/// Code and mathematics cite nothing, whether or not they are marked as such. An unknown number is reported only where
/// it can be nothing but a citation.
pub(crate) fn citations(text: &str, known: &[usize]) -> Vec<Citation> {
    let is_known = |n: &usize| known.binary_search(n).is_ok();
    let is_near = |n: &usize| *n <= known.last().unwrap_or(&0) + 10;
    let (mut free, mut attached) = (Vec::<Citation>::new(), Vec::new());
    let mut last = (0, Position::Free);
    for prose in prose(text) {
        for (start, opening) in text[prose.clone()].match_indices(['[', '【']) {
            let start = prose.start + start;
            let Some((length, numbers)) = numbers_in(&text[start + opening.len()..prose.end]) else { continue };
            let span = start..start + opening.len() + length;
            // In `[1][2]`, the second is whatever the first is.
            let position =
                if last.0 == start { last.1 } else { position(&text[prose.start..start], &text[span.end..]) };
            last = (span.end, position);
            let is_data = match numbers[..] {
                [n] => n >= 1000 && !is_known(&n),
                _ => {
                    numbers.contains(&0)
                        || !numbers.iter().all(is_near)
                        || numbers.windows(2).any(|pair| pair[0] == pair[1])
                }
            };
            match position {
                Position::Free if !is_data => free.push(Citation { span, numbers }),
                Position::AfterWord if numbers.iter().all(is_known) => attached.push(Citation { span, numbers }),
                _ => {}
            }
        }
    }
    // A writer keeps to one style, so beside `days [1]`, `items[2]` is an index.
    if free.is_empty() { attached } else { free }
}

#[derive(Clone, Copy)]
enum Position {
    Free,
    /// As in `days[1]` or `items[1]`.
    AfterWord,
    InFormula,
}

fn position(before: &str, after: &str) -> Position {
    const OPERATORS: [char; 11] = ['=', '∈', '∉', '⊂', '⊆', '∪', '∩', '×', '→', '+', '\\'];
    const NOUNS: [&str; 8] = ["interval", "range", "array", "list", "vector", "matrix", "shape", "returns"];
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(64))..];
    let last_word = |text: &str| {
        text[text.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.').len()..].to_owned()
    };
    let (name, word) = (last_word(before), last_word(before.trim_end_matches(' ')).to_lowercase());
    let is_identifier = (name.len() == 1 && name.starts_with(char::is_alphabetic))
        || name.contains('_')
        || (name.contains('.') && name.ends_with(char::is_alphabetic));
    let is_nested = before.trim_end().ends_with('[') || before.ends_with("], ") && after.starts_with(']');
    let goes_on = after.trim_start_matches(' ').starts_with(OPERATORS) || after.starts_with('^');
    if is_identifier || is_nested || goes_on || before.trim_end_matches(' ').ends_with(OPERATORS) {
        Position::InFormula
    } else if before.ends_with(|c: char| c.is_ascii_alphabetic() || c == ')' || c == ']')
        || NOUNS.contains(&&*word) && !after.starts_with(['.', '['])
    {
        Position::AfterWord
    } else {
        Position::Free
    }
}

/// The numbers of `1, 3]` or `1-3]` at the start of `text`, and the length of that.
fn numbers_in(text: &str) -> Option<(usize, Vec<usize>)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || " ,;，-–".contains(c));
    let closing = rest.chars().next().filter(|c| matches!(c, ']' | '】'))?;
    let inside = &text[..text.len() - rest.len()];
    let mut numbers = Vec::new();
    for part in inside.split([',', ';', '，']) {
        let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
        let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        numbers.extend((last.checked_sub(first)? < 20).then_some(first..=last)?);
    }
    Some((inside.len() + closing.len_utf8(), numbers))
}

/// The parts of Markdown that are neither code nor mathematics.
fn prose(text: &str) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
    // A mark that was never closed is not looked for again.
    let mut unclosed = Vec::new();
    while let Some(found) = text[at..].find(['`', '~', '$', '\\']).map(|offset| at + offset) {
        let rest = &text[found..];
        let run = &rest[..rest.bytes().take_while(|byte| *byte == rest.as_bytes()[0]).count()];
        let (opening, closing) = match run.as_bytes() {
            [b'\\'] if rest[1..].starts_with('(') => ("\\(", "\\)"),
            [b'\\'] if rest[1..].starts_with('[') => ("\\[", "\\]"),
            [b'`', ..] | [b'~', _, _, ..] | [b'$'] | [b'$', b'$'] => (run, run),
            _ => (run, ""),
        };
        at = found + opening.len();
        if closing.is_empty() || unclosed.contains(&closing) {
            continue;
        }
        let inside = match text[at..].find(closing) {
            Some(length) => &text[at..at + length],
            None if opening.len() >= 3 => &text[at..],
            None => {
                unclosed.push(closing);
                continue;
            }
        };
        let end = text.len().min(at + inside.len() + closing.len());
        // "$5 [1] or $6" is prose.
        let is_price = || {
            inside.starts_with(' ')
                || inside.ends_with([' ', '('])
                || text[end..].starts_with(|c: char| c.is_ascii_digit())
        };
        if opening.len() > 1 || !(inside.contains('\n') || opening == "$" && is_price()) {
            parts.push(start..found);
            (start, at) = (end, end);
        }
    }
    parts.push(start..text.len());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cited(text: &str) -> Vec<usize> {
        citations(text, &[1, 2, 3, 4, 5]).into_iter().flat_map(|citation| citation.numbers).collect()
    }

    #[test]
    fn only_numbers_in_brackets_in_prose_are_citations() {
        let answer = "Yes [1][4], see [2, 3] and [the guide](x) of [2024]. Use `a[7]`:\n```\nb[8]\n```\n[5]";
        assert_eq!(Vec::from_iter(cited_in_format_1(answer)), [1, 2, 3, 4, 5]);
        assert_eq!(cited(answer), [1, 4, 2, 3, 5]);
    }

    #[test]
    fn each_style_of_citation_is_found() {
        for text in [
            "In 14 days[1][2].",
            "In 14 days.[1] Or so [2]",
            "See [1-2].",
            "14天[1]，或【2】。",
            "It costs $5 [1] or $6 [2].",
            "A lone ` [1]\nand `code` [2].",
            "It is in the list [1]. It is in the range [2].",
            "- **Refunds** [1]\n    - nested [2](http://a.invalid)",
        ] {
            assert_eq!(cited(text), [1, 2], "{text}");
        }
        assert_eq!(cited("Invented [9], and half so [1, 8]."), [9, 1, 8]);
    }

    #[test]
    fn code_and_mathematics_cite_nothing() {
        for text in [
            "`` a`b [2] ``",
            "\n~~~\nv = f( [2] )\n~~~\n",
            "\n````\n```\n [2]\n```\n````\n",
            "$f( [2, 3] )$ and $$\n [9] \n$$ and \\( [2] \\) and \\[ [9] \\]",
            "items[2], sys.argv[3], f(x)[4], m[2][9] and row[\"a\"][2]",
            "x = [2, 3], y ∈ [2, 9] and [2, 3] + [4]",
            "the interval [2, 3] or [0, 1], with [10, 20, 30], [2, 2] and [[2, 3], [4, 5]]",
            "from [2020-2024]",
        ] {
            assert_eq!(cited(&format!("So [1]. {text}")), [1], "{text}");
        }
        assert_eq!(cited("Take a[1], my_list[2], arr[0] or arr[9].\n```\n[3]"), [0; 0]);
    }
}
