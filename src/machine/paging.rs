//! Cutting huge results, and reading on in them.

use std::sync::Arc;

use crate::CallId;
use crate::journal::{CallOutcome, CallResult, Overflow};

/// The built-in tool that pages through a cut result.
pub(crate) const READ_MORE: &str = "read_more";
/// How many bytes of a result are shown at once, unless the window calls for fewer.
pub(crate) const DEFAULT_PAGE: usize = 30_000;
/// What is stored of one result beyond its first page.
const LONGEST_REST: usize = 8 << 20;
/// How many cut results a session can still read on in.
const MOST_OVERFLOWS: usize = 16;

/// What was cut from a session's latest huge results. Cheap to clone.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Overflows(Option<Arc<[Overflow]>>);

impl Overflows {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn all(&self) -> &[Overflow] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(super) fn keep(&mut self, call: CallId, rest: Arc<str>) {
        let recent = self.all().iter().skip((self.all().len() + 1).saturating_sub(MOST_OVERFLOWS));
        let mut kept: Vec<_> = recent.cloned().chain([Overflow { call, rest }]).collect();
        while kept.iter().map(|overflow| overflow.rest.len()).sum::<usize>() > 2 * LONGEST_REST {
            kept.remove(0);
        }
        self.0 = Some(kept.into());
    }
}

/// Moves what lies beyond `page` bytes of `result` into its rest.
pub(super) fn cut(result: &mut CallResult, call: CallId, page: usize) {
    let text = result.content.text.clone();
    if text.len() <= page {
        return;
    }
    let (shown, rest) = text.split_at(text.floor_char_boundary(page));
    let kept = &rest[..rest.floor_char_boundary(LONGEST_REST)];
    let rest = match rest.len() - kept.len() {
        0 => kept.to_owned(),
        lost => format!("{kept}\n[The last {lost} bytes were not kept.]"),
    };
    result.content.text = with_pointer(shown, call, 0, rest.len()).into();
    result.rest = Some(rest.into());
}

/// The page of `call`'s rest that starts at `offset`.
pub(crate) fn read_page(overflows: &Overflows, call: &str, offset: usize, page: usize) -> CallResult {
    let Some(Overflow { call, rest }) = overflows.all().iter().find(|overflow| call.parse() == Ok(overflow.call))
    else {
        let text = format!("There is no cut result with the id {call:?}. If it is an old one, make that call again.");
        return CallResult::new(CallOutcome::Failed, text);
    };
    let start = rest.floor_char_boundary(offset);
    let end = rest.floor_char_boundary(start.saturating_add(page));
    let text = match rest.len() - end {
        0 => format!("{}\n[End of the result.]", &rest[start..]),
        left => with_pointer(&rest[start..end], *call, end, left),
    };
    CallResult::new(CallOutcome::Succeeded, text)
}

fn with_pointer(shown: &str, call: CallId, offset: usize, left: usize) -> String {
    format!(
        "{shown}\n[Cut: {left} more bytes. To read on, call {READ_MORE} with {{\"id\": \"{call}\", \"offset\": {offset}}}.]"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_join_up_to_the_whole_result_wherever_characters_fall() {
        let call = CallId { position: 4, index: 0 };
        for lead in ["", "a", "ab"] {
            let whole = format!("{lead}{}", "内".repeat(100));
            let mut result = CallResult::new(CallOutcome::Succeeded, &whole);
            cut(&mut result, call, 64);
            let mut overflows = Overflows::default();
            overflows.keep(call, result.rest.clone().unwrap());

            let mut seen = String::new();
            loop {
                let (text, footer) = result.content.text.rsplit_once('\n').unwrap();
                seen.push_str(text);
                let Some((_, offset)) = footer.trim_end_matches("}.]").rsplit_once("\"offset\": ") else { break };
                result = read_page(&overflows, "4.0", offset.parse().unwrap(), 64);
            }
            assert_eq!(seen, whole);
        }
    }
}
