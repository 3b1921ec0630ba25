//! Cutting, measuring and showing text.

use std::borrow::Cow;

/// At most `limit` bytes of `text`, cut between characters, with an ellipsis where something was left out.
pub(crate) fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// `text`, or its start and end if it has more than `bytes`.
pub(crate) fn excerpt(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(bytes / 2), text.ceil_char_boundary(text.len() - bytes / 2));
    format!("{}\n[{} bytes are left out.]\n{}", &text[..head], tail - head, &text[tail..])
}

/// A rough token count: one for four ASCII bytes, and one for each other character.
pub(crate) fn estimate_tokens(text: &str) -> u64 {
    if text.is_ascii() {
        return text.len().div_ceil(4) as u64;
    }
    let wide = text.chars().filter(|c| !c.is_ascii()).count();
    let ascii = text.bytes().filter(u8::is_ascii).count();
    (wide + ascii.div_ceil(4)) as u64
}

/// `text` as it is safe to print on a terminal: line breaks and tabs stay, and other control characters and
/// direction overrides are written out as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(unsafe_char) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if unsafe_char(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shorten("a内内", 5), "a内…");
        assert_eq!(shorten("abc", 3), "abc");
    }

    #[test]
    fn control_characters_cannot_drive_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\n\tb\rc\u{202e}"), "a\\u{1b}[2J\n\tb\\rc\\u{202e}");
    }

    #[test]
    fn wide_characters_count_as_a_token_each() {
        assert_eq!(estimate_tokens("abcdefgh東京"), 4);
    }
}
