//! Mends text that is not quite valid, so that it costs a character and not the reply.

use std::borrow::Cow;

const HIGH_HALVES: std::ops::Range<u16> = 0xD800..0xDC00;
const LOW_HALVES: std::ops::Range<u16> = 0xDC00..0xE000;

/// Reads the events of one response as JSON text.
#[derive(Default)]
pub(super) struct Mender {
    /// Half a surrogate pair that ended a string. Servers that cut tokens in UTF-16 send the rest in the next event.
    first_half: Option<u16>,
}

impl Mender {
    /// `bytes` with invalid UTF-8 and lone surrogates replaced, and control characters in strings escaped.
    pub(super) fn mend<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, str> {
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        // Without an early exit, so that many bytes are looked at in one step.
        let has_control = bytes.iter().fold(false, |found, byte| found | (*byte < b' '));
        let is_half = |at: usize| matches!(bytes[at..], [_, b'u', b'd' | b'D', ..]);
        if has_control || memchr::memchr_iter(b'\\', bytes).any(is_half) { self.rewrite(&text).into() } else { text }
    }

    fn rewrite(&mut self, json: &str) -> String {
        let (mut out, mut rest, mut in_string) = (String::with_capacity(json.len()), json, false);
        while let Some(next) = rest.chars().next() {
            let mut taken = next.len_utf8();
            match (next, unit_at(rest)) {
                (_, Some(first)) if HIGH_HALVES.contains(&first) => {
                    taken = 6;
                    let after = &rest[taken..];
                    if after.starts_with('"') || unit_at(after).is_some_and(|second| LOW_HALVES.contains(&second)) {
                        self.first_half = Some(first);
                    } else {
                        out.push(char::REPLACEMENT_CHARACTER);
                    }
                }
                (_, Some(second)) if LOW_HALVES.contains(&second) => {
                    taken = 6;
                    let units = self.first_half.take().into_iter().chain([second]);
                    out.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
                }
                ('\\', _) if rest[1..].starts_with(['\\', '"']) => {
                    taken = 2;
                    out.push_str(&rest[..2]);
                }
                ('\0'..' ', _) if in_string => out.push_str(&format!("\\u{:04x}", u32::from(next))),
                _ => {
                    in_string ^= next == '"';
                    out.push(next);
                }
            }
            rest = &rest[taken..];
        }
        out
    }
}

/// The number in the `\uXXXX` that `text` starts with.
fn unit_at(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()
}
