//! From letters to phrases, and from phrases to lines and paragraphs in the order that they are read.

use hayro_interpret::kurbo::Rect;
use itertools::Itertools;
use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::glyphs::Letter;
use super::rules::Rules;
use crate::util::table::is_figure;

// Distances are in multiples of the font's size.
/// A wider gap is a space.
const WIDEST_KERNING: f64 = 0.15;
/// A wider gap ends a phrase.
const WIDEST_SPACE: f64 = 0.8;
/// So does this one, if no space stands in it on a page that draws its spaces.
const WIDEST_UNMARKED_SPACE: f64 = 0.45;
/// Stands for a hyphen that ended a line, until the whole document tells whether it belongs to the word.
pub(super) const LINE_END_HYPHEN: char = '\u{ad}';

/// Letters on one line with no wide gap: a line of a column or of a cell, or a part of one.
pub(super) struct Phrase {
    letters: Vec<Letter>,
    /// Around the letters, but for spaces, and so low that it does not touch the next line's.
    pub(super) area: Rect,
    pub(super) baseline: f64,
    pub(super) size: f64,
    /// When it was drawn. Most programs draw a column or a cell whole before the next.
    pub(super) order: usize,
}

impl Phrase {
    pub(super) fn all(letters: Vec<Letter>, rules: &Rules) -> Vec<Self> {
        let draws_spaces = 20 * letters.iter().filter(|letter| is_space(letter)).count() > letters.len();
        let mut phrases: Vec<Self> = Vec::new();
        for (order, letter) in letters.into_iter().enumerate() {
            let Letter { left, right, baseline, size, .. } = letter;
            if is_space(&letter) {
                let follows = |phrase: &&mut Self| {
                    (phrase.baseline - baseline).abs() < size && (left - phrase.area.x1).abs() < size
                };
                if let Some(phrase) = phrases.last_mut().filter(follows) {
                    phrase.letters.push(letter);
                }
                continue;
            }
            let area = Rect::new(left, baseline - 0.7 * size, right, baseline + 0.1 * size);
            let next = Self { letters: vec![letter], area, baseline, size, order };
            match phrases.pop_if(|last| last.goes_on_in(&next, draws_spaces, rules)) {
                Some(last) => phrases.push(last.and(next)),
                None => phrases.push(next),
            }
        }
        // The parts of a phrase may be drawn in any order.
        #[allow(clippy::result_large_err, reason = "it is how `coalesce` keeps two apart")]
        let join = |a: Self, b: Self| if a.goes_on_in(&b, true, rules) { Ok(a.and(b)) } else { Err((a, b)) };
        let lines = lines(phrases, |phrase| phrase).into_iter();
        lines.flat_map(|line| line.into_iter().coalesce(join)).collect()
    }

    fn goes_on_in(&self, next: &Self, draws_spaces: bool, rules: &Rules) -> bool {
        let size = self.size.max(next.size);
        let (from, to) = (self.area.x1.min(next.area.x1), self.area.x0.max(next.area.x0));
        let in_gap = |letter: &Letter| is_space(letter) && letter.right > from && letter.left < to;
        let has_space = || [self, next].iter().any(|phrase| phrase.letters.iter().rev().take(2).any(in_gap));
        let widest = if draws_spaces && !has_space() { WIDEST_UNMARKED_SPACE } else { WIDEST_SPACE };
        let is_mark = next.area.width() == 0.0 || self.area.width() == 0.0;
        (self.baseline - next.baseline).abs() < if is_mark { 0.9 } else { 0.5 } * size
            && to - from < widest * self.size.min(next.size)
            && !(to - from > WIDEST_KERNING * size && rules.upright.cross(from..to, self.area.center().y))
    }

    fn and(mut self, next: Self) -> Self {
        if next.area.width() > 0.0 {
            // Text of a scan leans, so the newest letters of the usual size say where the line is.
            if next.size >= self.size || self.area.width() == 0.0 {
                (self.baseline, self.size) = (next.baseline, next.size);
            }
            self.area = if self.area.width() == 0.0 { next.area } else { self.area.union(next.area) };
        }
        self.order = self.order.min(next.order);
        self.letters.extend(next.letters);
        self
    }

    /// Its characters as they were drawn, to tell what kind of text it is.
    pub(super) fn drawn(&self) -> String {
        self.letters.iter().map(|letter| &*letter.text).collect()
    }
}

fn is_space(letter: &Letter) -> bool {
    !letter.text.is_empty() && letter.text.trim().is_empty()
}

/// Groups items into lines, from the top down and from left to right.
pub(super) fn lines<T>(mut items: Vec<T>, phrase: impl Fn(&T) -> &Phrase) -> Vec<Vec<T>> {
    items.sort_by(|a, b| phrase(a).baseline.total_cmp(&phrase(b).baseline));
    let mut lines: Vec<Vec<T>> = Vec::new();
    for item in items {
        let is_level =
            |first: &Phrase| phrase(&item).baseline - first.baseline < 0.5 * first.size.min(phrase(&item).size * 1.5);
        match lines.last_mut() {
            Some(line) if is_level(phrase(&line[0])) => line.push(item),
            _ => lines.push(vec![item]),
        }
    }
    lines.iter_mut().for_each(|line| line.sort_by(|a, b| phrase(a).area.x0.total_cmp(&phrase(b).area.x0)));
    lines
}

/// Whether most of the letters are of a script that is written from right to left.
pub(super) fn is_right_to_left<'a>(phrases: impl IntoIterator<Item = &'a Phrase>) -> bool {
    let characters = phrases.into_iter().flat_map(|phrase| &phrase.letters).flat_map(|letter| letter.text.chars());
    characters.map(|c| i64::from(runs_leftward(c)) - i64::from(bidi_class(c) == BidiClass::L)).sum::<i64>() > 0
}

fn runs_leftward(character: char) -> bool {
    matches!(bidi_class(character), BidiClass::R | BidiClass::AL)
}

/// The text of a block, with the lines of each paragraph joined.
pub(super) fn paragraphs(phrases: Vec<&Phrase>) -> String {
    let leftward = is_right_to_left(phrases.iter().copied());
    let lines = lines(phrases, |phrase| phrase);
    let width = |line: &[&Phrase]| line.iter().map(|phrase| phrase.area.x1).fold(f64::MIN, f64::max) - line[0].area.x0;
    let widest = lines.iter().map(|line| width(line)).fold(0.0, f64::max);
    let pitches = lines.iter().tuple_windows().map(|(above, below)| below[0].baseline - above[0].baseline);
    let usual_pitch = pitches.sorted_by(f64::total_cmp).nth(lines.len().saturating_sub(2) / 2).unwrap_or(0.0);

    let mut text = String::new();
    for (n, line) in lines.iter().enumerate() {
        let words = words(line, leftward);
        if let Some(above) = n.checked_sub(1).map(|above| &lines[above]) {
            let (pitch, size) = (line[0].baseline - above[0].baseline, line[0].size);
            let is_unspaced =
                |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3000}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}');
            let broken_word =
                text.strip_suffix(['-', '\u{2010}', '\u{ad}']).filter(|rest| rest.ends_with(char::is_alphabetic));
            if pitch > (1.3 * usual_pitch).min(2.5 * size) || (above[0].size / size - 1.0).abs() > 0.15 {
                text.push_str("\n\n");
            } else if let Some(rest) = broken_word.filter(|_| words.starts_with(char::is_lowercase)) {
                text.truncate(rest.len());
                text.push(LINE_END_HYPHEN);
            } else if width(above) < 0.6 * widest
                || is_list_marker(words.split(' ').next().unwrap_or_default())
                || is_set_apart(line)
            {
                text.push('\n');
            } else if !(text.ends_with(is_unspaced) && words.starts_with(is_unspaced)) {
                text.push(' ');
            }
        }
        text.push_str(&words);
    }
    text
}

/// Whether a word is a bullet, or numbers an item as `3.` and `(b)` do.
pub(super) fn is_list_marker(word: &str) -> bool {
    let word = word.trim();
    let number = word.strip_suffix(['.', ')', ']']).map(|number| number.trim_start_matches(['(', '[']));
    let is_bullet = |c: char| matches!(c, '-' | '*' | '·' | '•' | '–' | '‣' | '■'..='◿' | '\u{f000}'..='\u{f0ff}');
    number.map_or(word.chars().exactly_one().is_ok_and(is_bullet), |number| {
        number.len() == 1 || number.parse::<u8>().is_ok()
    })
}

/// Whether a line starts with a number that stands apart, as in a list of contents.
fn is_set_apart(line: &[&Phrase]) -> bool {
    line.len() > 1 && is_figure(&line[0].drawn())
}

/// The text of one line.
fn words(line: &[&Phrase], leftward: bool) -> String {
    let letters = line.iter().flat_map(|phrase| &phrase.letters).cloned();
    let (marks, mut letters): (Vec<_>, Vec<_>) = letters.partition(|letter| as_mark(&letter.text).is_some());
    letters.sort_by(|a, b| (a.left + a.right).total_cmp(&(b.left + b.right)));
    // Bold is sometimes made by drawing twice.
    letters.dedup_by(|b, a| a.text == b.text && (b.left - a.left).abs() < 0.3 * (a.right - a.left));
    for mark in marks {
        // A mark without width is drawn from the end of its letter.
        let back = if mark.right > mark.left {
            0.0
        } else if leftward {
            -0.1
        } else {
            0.1
        };
        let at = mark.left.midpoint(mark.right) - back * mark.size;
        let n = letters.partition_point(|letter| letter.right < at);
        let is_over = letters.get(n).is_some_and(|letter| letter.left <= at && !is_space(letter));
        let is_part_of_word = mark.text.starts_with(is_combining_mark) && !letters.is_empty();
        if is_over || is_part_of_word {
            let n = if is_over || (leftward && n < letters.len()) { n } else { n.saturating_sub(1) };
            letters[n].text.extend(as_mark(&mark.text));
            letters[n].right = if is_over { letters[n].right } else { letters[n].right.max(mark.right) };
        } else {
            letters.insert(n, mark);
        }
    }

    let (mut shown, mut end) = (Vec::new(), f64::MAX);
    for letter in &letters {
        if letter.left - end > WIDEST_KERNING * letter.size {
            shown.push(" ");
        }
        shown.push(&*letter.text);
        end = if end == f64::MAX { letter.right } else { end.max(letter.right) };
    }
    let has_leftward = shown.iter().any(|text| text.contains(runs_leftward));
    let text = if has_leftward { in_reading_order(&shown, leftward) } else { shown.concat() };
    // Ligatures, and the shapes that a letter takes within a word, stand for plain letters.
    let is_shape = |c: char| matches!(c, '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefe}' | '\u{2f00}'..='\u{2fdf}');
    let plain = text.chars().flat_map(|c| if is_shape(c) { c.to_string().nfkc().collect() } else { vec![c] });
    plain.filter(|c| !c.is_control() || c.is_whitespace()).nfc().collect::<String>().split_whitespace().join(" ")
}

/// The combining form of an accent or vowel sign that is drawn on its own.
fn as_mark(text: &str) -> Option<String> {
    match text {
        "`" => Some("\u{300}".into()),
        "ˆ" => Some("\u{302}".into()),
        "ˇ" => Some("\u{30c}".into()),
        _ if text.is_ascii() => None,
        _ => Some(text.nfkd().filter(|&c| c != ' ').collect::<String>())
            .filter(|marks| !marks.is_empty() && marks.chars().all(is_combining_mark)),
    }
}

/// Undoes the bidirectional algorithm. Glyphs move whole, so that the letters of a ligature keep their order.
fn in_reading_order(shown: &[&str], leftward: bool) -> String {
    let kind = |text: &&str| text.chars().next().filter(|c| !c.is_whitespace()).unwrap_or(' ');
    let kinds: String = shown.iter().map(kind).collect();
    let info = ParagraphBidiInfo::new(&kinds, Some(if leftward { Level::rtl() } else { Level::ltr() }));
    let levels = info.reordered_levels_per_char(0..kinds.len());
    let order = ParagraphBidiInfo::reorder_visual(&levels);
    let text: String = order.iter().map(|&n| shown[n]).collect();

    // Some programs give a bracket as it looks, and others as it is meant.
    let count = |forms: [&str; 2]| forms.iter().map(|form| text.matches(form).count()).sum::<usize>();
    if count(["( ", " )"]) + count(["[ ", " ]"]) <= count([" (", ") "]) + count([" [", "] "]) {
        return text;
    }
    let mirrored = |n: &usize| match shown[*n] {
        text if levels[*n].is_ltr() => text,
        "(" => ")",
        ")" => "(",
        "[" => "]",
        "]" => "[",
        text => text,
    };
    order.iter().map(mirrored).collect()
}
