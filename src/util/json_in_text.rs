//! Finding JSON in prose and code fences.

use super::json_text::{repair, tokens};

/// `text` without a code fence around it.
pub(crate) fn unfenced(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|text| text.strip_suffix("```"));
    inside.map_or(text, |inside| inside.strip_prefix("json").or(inside.strip_prefix("JSON")).unwrap_or(inside)).trim()
}

/// Something that opens like a JSON object or array. It may be broken.
pub(crate) struct FoundJson {
    /// It is [repaired](repair), as far as that goes.
    pub(crate) json: String,
    /// Whether it is a few numbers within a sentence, which may as well be a citation or an interval.
    pub(crate) is_doubtful: bool,
}

/// The outermost candidates in `text`, in order. What lies inside one of them is not looked at.
pub(crate) fn candidates(text: &str) -> Vec<FoundJson> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(start) = text[at..].find(['{', '[']).map(|offset| at + offset) {
        at = start + length(&text[start..]).unwrap_or(1);
        let written = &text[start..at];
        if written.len() > 1 {
            let begins_line = text[..start].trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n');
            let ends_line = text[at..].trim_start_matches([' ', '\t']).chars().next().is_none_or(char::is_control);
            let stands_alone = begins_line && ends_line;
            let is_doubtful = !stands_alone && !written.contains(['{', '"', '\'']);
            found.push(FoundJson { json: repair(written), is_doubtful });
        }
    }
    found
}

/// How far the candidate at the start of `text` goes, if there is one. One that is not closed ends at a fence.
fn length(text: &str) -> Option<usize> {
    let opening = &text[..text.floor_char_boundary(200)];
    let [bracket, first, second] = {
        let mut opening = tokens(opening).map(|(_, token)| token);
        std::array::from_fn(|_| opening.next().unwrap_or_default())
    };
    let is_scalar = || serde_json::from_str::<serde::de::IgnoredAny>(first).is_ok() && matches!(second, "," | "]");
    let opens = match bracket {
        "{" => first.starts_with(['"', '}']) || second == ":",
        _ => first.starts_with(['"', '\'', '{', '[', ']']) || is_scalar(),
    };
    let mut depth = 0_usize;
    let end = tokens(opens.then_some(text)?).find_map(|(at, token)| {
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            // A half-open interval, such as [0, 1), is no array.
            _ if token.starts_with("```") || (!token.starts_with(['"', '\'']) && token.contains(')')) => {
                return Some(at);
            }
            _ => {}
        }
        (depth == 0).then_some(at + 1)
    });
    Some(end.unwrap_or(text.len()))
}

/// The last value in `text` that has the shape of `T`, even if a model has wrapped it in an object.
#[cfg(feature = "knowledge")]
pub(crate) fn last_value<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    let mut candidates = candidates(text);
    candidates.sort_by_key(|candidate| !candidate.is_doubtful);
    candidates.iter().rev().find_map(|FoundJson { json, .. }| {
        let inner = super::json_text::fields(json).into_iter().flatten().map(|(_, json)| json);
        std::iter::once(json.as_str()).chain(inner).find_map(|json| serde_json::from_str(json).ok())
    })
}

#[cfg(feature = "knowledge")]
#[test]
fn a_value_is_found_inside_one_of_another_shape() {
    assert_eq!(last_value::<Vec<String>>(r#"["draft"] See [1]: {"facts": ["a"]}"#).unwrap(), ["a"]);
}
