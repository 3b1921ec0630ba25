//! Reading, cutting and showing text.

use std::borrow::Cow;
use std::io::{self, ErrorKind, Read};

use serde_json::Value;

use super::fs::bounded::read_at_most;

/// All of `source` as text with `\n` line ends. It is UTF-8, or UTF-16 with a byte order mark, of at most `limit_mib` MiB.
pub fn read(source: impl Read, limit_mib: u64) -> io::Result<String> {
    let too_large = || io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {limit_mib} MiB"));
    let bytes = read_at_most(source, limit_mib.saturating_mul(1 << 20))?.ok_or_else(too_large)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(io::Error::new(ErrorKind::InvalidData, "it is not UTF-8 text; save it as UTF-8"));
    }
    Ok(unify_line_ends(&text))
}

/// `text` with `\n` for each CRLF or lone CR.
pub(crate) fn unify_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// An answer as text: a string as it is, and anything else as JSON.
pub fn answer_text(answer: &Value) -> String {
    answer.as_str().map_or_else(|| answer.to_string(), str::to_owned)
}

/// At most `limit` bytes of `text`, cut between characters, with an ellipsis where something was left out.
pub(crate) fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// `text`, or its start and end if it has more than `bytes`.
pub fn excerpt(text: &str, bytes: usize) -> String {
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
    if !text.contains(drives_terminal) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if drives_terminal(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// The same JSON, with the characters that [`printable`] would change written as JSON's own escapes.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    if !json.contains(drives_terminal) {
        return json.into();
    }
    json.chars().map(|c| if drives_terminal(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

fn drives_terminal(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `word` as it is typed in a shell, for a command that is suggested to the person.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "-_.:/@".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), "é\rb".as_bytes(), &utf16] {
            assert_eq!(read(bytes, 1).unwrap(), "é\nb");
        }
        assert_eq!(read(&utf16[2..], 1).unwrap_err().kind(), ErrorKind::InvalidData);
        assert_eq!(read(io::repeat(b'a'), 1).unwrap_err().kind(), ErrorKind::FileTooLarge);
    }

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

    #[test]
    fn a_suggested_command_is_safe_to_paste() {
        assert_eq!(shell_word("s-1"), "s-1");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
    }
}
