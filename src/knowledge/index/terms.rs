//! Splitting text into the terms that are indexed and searched for.
//!
//! Every database gets the same terms, so all rank alike, and none is ever given a user's text as query syntax.

use std::borrow::Cow;

use itertools::Itertools;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const LONGEST_TERM: usize = 64;
const MOST_QUERY_TERMS: usize = 64;

/// Words that say nothing of a query's subject, in sorted order.
#[rustfmt::skip]
const STOP_WORDS: &[&str] = &[
    "a", "about", "also", "am", "an", "and", "any", "are", "as", "at", "be", "been", "being", "but", "by", "can",
    "could", "did", "do", "does", "for", "from", "had", "has", "have", "he", "her", "him", "his", "how", "i", "if",
    "in", "into", "is", "it", "its", "me", "my", "of", "on", "or", "our", "please", "s", "she", "should", "so", "some",
    "such", "t", "than", "that", "the", "their", "them", "then", "there", "these", "they", "this", "those", "to", "us",
    "was", "we", "were", "what", "when", "where", "which", "who", "whom", "why", "will", "with", "would", "you", "your",
];

/// The terms of a text that is to be found, with repeats.
pub(super) fn of_document(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    for run in runs(&fold(text)) {
        if run.starts_with(is_unspaced) {
            terms.extend(run.chars().map(String::from));
            terms.extend(pairs(run));
        } else {
            terms.extend(words(run).map(|word| stem(&unpointed(word))).filter(|term| !term.is_empty()));
        }
    }
    terms
}

/// The distinct terms of a query. Filler counts only in capitals, as in "US", or when there is nothing else.
pub(super) fn of_query(text: &str) -> Vec<String> {
    let (mut terms, mut filler) = (Vec::new(), Vec::new());
    let shouted = !text.contains(char::is_lowercase);
    for run in runs(&fold(text)) {
        if run.starts_with(is_unspaced) && run.chars().nth(1).is_some() {
            terms.extend(pairs(run));
            continue;
        }
        for word in words(run) {
            let acronym = !shouted && word.len() > 1 && !word.contains(char::is_lowercase);
            let is_stop_word = !acronym && STOP_WORDS.binary_search(&&*word.to_ascii_lowercase()).is_ok();
            // An index of format 1 holds the word as it was written.
            let forms = [stem(&unpointed(word)), stem(word)].into_iter().filter(|term| !term.is_empty());
            if is_stop_word { &mut filler } else { &mut terms }.extend(forms);
        }
    }
    if terms.is_empty() { filler } else { terms }.into_iter().unique().take(MOST_QUERY_TERMS).collect()
}

/// A name such as `files__readText` as separate words.
pub(in crate::knowledge) fn spaced(name: &str) -> String {
    runs(name).flat_map(camel_case_parts).join(" ")
}

/// Evens out widths, ligatures and accents, and drops soft hyphens.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    text.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}' | '\u{ad}')).nfc().collect()
}

/// A word of the Hebrew or Arabic script without what writers add or leave out as they please: vowel signs, the hamza on
/// a letter, and strokes that stretch it. Persian's forms of yeh and kaf become Arabic's.
fn unpointed(word: &str) -> Cow<'_, str> {
    let is_of_script = |c: char| matches!(c, '\u{590}'..='\u{6ff}');
    if !word.contains(is_of_script) {
        return word.into();
    }
    let letters = word.nfd().filter(|&c| c != '\u{640}' && !(is_of_script(c) && is_combining_mark(c)));
    let plain = |c| match c {
        '\u{671}' => '\u{627}',
        '\u{649}' | '\u{6cc}' => '\u{64a}',
        '\u{6a9}' => '\u{643}',
        c => c,
    };
    letters.map(plain).collect::<String>().into()
}

/// Whether `c` is of a script in which spaces do not mark words: Thai, Lao, Burmese, Khmer, Chinese, Japanese, Korean.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}'..='\u{30ff}'
        | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

/// Stretches of letters and digits, each wholly in spaced or in unspaced scripts.
fn runs(mut text: &str) -> impl Iterator<Item = &str> {
    let is_letter = |c: char| c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c));
    std::iter::from_fn(move || {
        text = &text[text.find(is_letter)?..];
        let unspaced = text.starts_with(is_unspaced);
        let end = text.find(|c| !is_letter(c) || is_unspaced(c) != unspaced).unwrap_or(text.len());
        let run;
        (run, text) = text.split_at(end);
        Some(run)
    })
}

/// The parts of a `camelCase` word.
fn camel_case_parts(mut word: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let hump =
            word.as_bytes().windows(2).position(|two| two[0].is_ascii_lowercase() && two[1].is_ascii_uppercase());
        let part;
        (part, word) = word.split_at(hump.map_or(word.len(), |before| before + 1));
        (!part.is_empty()).then_some(part)
    })
}

/// A word, and its parts if it has several.
fn words(run: &str) -> impl Iterator<Item = &str> {
    std::iter::once(run).chain(camel_case_parts(run).filter(move |part| part.len() < run.len()))
}

fn pairs(run: &str) -> impl Iterator<Item = String> {
    run.chars().zip(run.chars().skip(1)).map(|(first, second)| String::from_iter([first, second]))
}

fn stem(word: &str) -> String {
    let word = word[..word.floor_char_boundary(LONGEST_TERM)].to_lowercase();
    Stemmer::create(Algorithm::English).stem(&word).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endings_case_accents_and_widths_are_evened_out() {
        assert_eq!(of_document("Refunded ＣＡＦÉS o\u{fb03}ce"), ["refund", "cafe", "offic"]);
        assert_eq!(of_document("getWeather_now"), ["getweath", "get", "weather", "now"]);
    }

    #[test]
    fn vowel_signs_and_stretching_do_not_change_a_right_to_left_word() {
        assert_eq!(of_document("الإِجَازَة كتـــاب שָׁלוֹם کلاسی"), of_document("الاجازة كتاب שלום كلاسي"));
        assert_eq!(of_query("إجازة"), ["اجازة", "إجازة"]);
    }

    #[test]
    fn unspaced_scripts_are_found_by_pairs_and_by_single_characters() {
        assert_eq!(of_document("天气很ok"), ["天", "气", "很", "天气", "气很", "ok"]);
        assert_eq!(of_query("天气很。猫"), ["天气", "气很", "猫"]);
    }

    #[test]
    fn filler_is_dropped_from_a_query_unless_it_is_the_point() {
        assert!(STOP_WORDS.is_sorted());
        assert_eq!(of_query("What is the tax, the tax in the US?"), ["tax", "us"]);
        assert_eq!(of_query("The Who"), ["the", "who"]);
    }
}
