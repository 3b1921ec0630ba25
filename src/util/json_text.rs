//! JSON as text, which keeps the digits that a parsed value would round.

use std::fmt::{self, Write};

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

const PUNCTUATION: &[u8] = b"{}[]:,";

/// The strings, punctuation and bare words of `text`, with the offset of each. It need not be valid.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (bytes, mut end) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = end + bytes[end..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        let ends_word = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'"' || PUNCTUATION.contains(byte);
        end = match bytes[start] {
            quote @ (b'"' | b'\'') => string_end(bytes, start + 1, quote).unwrap_or(bytes.len()),
            byte if PUNCTUATION.contains(&byte) => start + 1,
            _ => bytes[start..].iter().position(ends_word).map_or(bytes.len(), |length| start + length),
        };
        Some((start, &text[start..end]))
    })
}

fn string_end(bytes: &[u8], mut at: usize, quote: u8) -> Option<usize> {
    loop {
        at += memchr::memchr2(quote, b'\\', bytes.get(at..)?)?;
        if bytes[at] == quote {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// `text` on one line, without the slips that have only one meaning: a trailing comma, a name without quotes, Python's
/// quotes and constants, and a raw control character or half a surrogate pair in a string.
///
/// What was cut short is never completed, and whatever else is wrong is left for the parser to report.
pub(crate) fn repair(text: &str) -> String {
    let mut json = String::with_capacity(text.len());
    let (mut tokens, mut previous) = (tokens(text).map(|(_, token)| token).peekable(), "[");
    while let Some(token) = tokens.next() {
        let follows_value = !matches!(previous, "{" | "[" | ":" | ",");
        match token {
            "," if follows_value && matches!(tokens.peek(), Some(&("}" | "]"))) => {}
            "{" | "}" | "[" | "]" | ":" | "," => json.push_str(token),
            // Two values in a row must not become one.
            _ if follows_value => json.extend([" ", token]),
            _ if token.starts_with(['"', '\'']) => push_string(&mut json, token),
            _ if tokens.peek() == Some(&":") && token.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                json.extend(["\"", token, "\""]);
            }
            "True" => json.push_str("true"),
            "False" => json.push_str("false"),
            "None" => json.push_str("null"),
            "NaN" | "Infinity" | "-Infinity" => json.extend(["\"", token, "\""]),
            _ => json.push_str(token),
        }
        previous = token;
    }
    json
}

fn push_string(json: &mut String, token: &str) {
    let (quote, mut rest) = (token.as_bytes()[0], &token[1..]);
    json.push('"');
    while let Some(at) = rest.bytes().position(|byte| byte < b' ' || [b'\\', b'"', quote].contains(&byte)) {
        json.push_str(&rest[..at]);
        rest = &rest[at..];
        let unit = |at: usize| u16::from_str_radix(rest.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        let (written, length) = match (rest.as_bytes(), unit(0)) {
            ([byte, ..], _) if *byte == quote => ("\"", 1),
            ([b'"', ..], _) => ("\\\"", 1),
            ([b'\\', b'\'', ..], _) => ("'", 2),
            (_, Some(0xd800..0xdc00)) if matches!(unit(6), Some(0xdc00..0xe000)) => (&rest[..12], 12),
            (_, Some(0xd800..0xe000)) => ("\u{fffd}", 6),
            ([b'\\', b'\\' | b'"', ..], _) => (&rest[..2], 2),
            ([b'\\', ..], _) => ("\\", 1),
            (bytes, _) => {
                let _ = write!(json, "\\u{:04x}", bytes[0]);
                ("", 1)
            }
        };
        json.push_str(written);
        rest = &rest[length..];
    }
    json.push_str(rest);
}

/// The fields of `json`, if it is an object, as they are written and with any repeats.
pub(crate) fn fields(json: &str) -> Option<Vec<(String, &str)>> {
    serde_json::Deserializer::from_str(json).deserialize_map(FieldsVisitor).ok()
}

/// The items of `json`, if it is an array, as they are written.
pub(crate) fn items(json: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect())
}

/// The object with these fields, whose values are JSON.
pub(crate) fn object<N: AsRef<str>, V: fmt::Display>(fields: impl IntoIterator<Item = (N, V)>) -> String {
    let fields = fields.into_iter().map(|(name, json)| format!("{}:{json}", serde_json::Value::from(name.as_ref())));
    format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
}

struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Vec<(String, &'de str)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let entries = std::iter::from_fn(|| object.next_entry::<String, &RawValue>().transpose());
        entries.map(|entry| entry.map(|(name, json)| (name, json.get()))).collect()
    }
}

/// Whether `json` has a number with more digits than a `Value` is sure to keep.
pub(crate) fn has_long_number(json: &str) -> bool {
    tokens(json).any(|(_, token)| {
        token.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && token.bytes().filter(u8::is_ascii_digit).count() > 15
            && serde_json::from_str::<serde_json::Number>(token).is_ok_and(|number| number.to_string() != token)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn slips_with_one_meaning_are_repaired() {
        for (written, meant) in [
            ("{ \"a\": [1.50, 2,],\n}", r#"{"a":[1.50,2]}"#),
            (r#"{'a': 'it\'s "so"', b: True, 'c': None}"#, r#"{"a":"it's \"so\"","b":true,"c":null}"#),
            ("[\"a\n\tb, ]\"]", r#"["a\u000a\u0009b, ]"]"#),
            (r#"["\ud83d!", "\ud83d\ude00", "\\ud83d", "\ude00"]"#, r#"["�!","\ud83d\ude00","\\ud83d","�"]"#),
            ("[NaN]", r#"["NaN"]"#),
        ] {
            assert_eq!(repair(written), meant);
        }
    }

    #[test]
    fn what_is_cut_short_or_unclear_stays_wrong() {
        for written in [r#"{"a": "b"#, r#"{"a": [1,"#, "[1 2]", "[,]", r#"{"a": b}"#, r#"["C:\new\dir"]"#, "['a\\'"] {
            assert!(serde_json::from_str::<Value>(&repair(written)).is_err(), "{written}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn valid_json_keeps_its_meaning(text in r#"([\\"',:\]}u \x00-\x1fé😀]|d83d|True){0,12}"#, number: f32) {
            repair(&text);
            let value = json!({ &text: [&text, number] });
            prop_assert_eq!(repair(&format!("{value:#}")), value.to_string());
        }
    }
}
