//! Sorts out reasoning that a server leaves in the text, as `<think>…</think>` at its start.

use super::draft::{Draft, Kind, ThinkTags};
use crate::model::Listener;

pub(super) const OPEN: &str = "<think>";
pub(super) const CLOSE: &str = "</think>";
/// The name under which such reasoning is kept, where other reasoning has the name of its field.
pub(super) const INLINE: &str = "content";
/// After this much white space, no tag is expected any more.
const LONGEST_LEAD: usize = 64;

/// Takes more text. Whatever may be the start of a tag is held back until the next piece settles it.
pub(super) fn feed(draft: &mut Draft, delta: &str, listener: &dyn Listener) {
    if draft.think_tags == ThinkTags::Outside {
        return draft.last(Kind::Text).say(delta, listener);
    }
    let held = std::mem::take(&mut draft.pending) + delta;
    let mut rest = held.as_str();
    while !rest.is_empty() {
        let trimmed = rest.trim_start();
        (draft.think_tags, rest) = match draft.think_tags {
            ThinkTags::Before => match trimmed.strip_prefix(OPEN) {
                Some(inside) => (ThinkTags::Inside, inside),
                None if OPEN.starts_with(trimmed) && rest.len() <= LONGEST_LEAD => break,
                None => (ThinkTags::Outside, rest),
            },
            ThinkTags::Inside => match rest.split_once(CLOSE) {
                Some((thought, after)) => {
                    think(draft, thought, listener);
                    (ThinkTags::JustAfter, after)
                }
                None => {
                    let partial = rest.rfind('<').filter(|start| CLOSE.starts_with(&rest[*start..]));
                    let (thought, tail) = rest.split_at(partial.unwrap_or(rest.len()));
                    think(draft, thought, listener);
                    rest = tail;
                    break;
                }
            },
            ThinkTags::JustAfter if trimmed.is_empty() => (ThinkTags::JustAfter, trimmed),
            ThinkTags::JustAfter => (ThinkTags::Outside, trimmed),
            ThinkTags::Outside => return draft.last(Kind::Text).say(rest, listener),
        };
    }
    draft.pending.push_str(rest);
}

/// Lets go of what was held back. White space alone is dropped: some servers send it beside calls.
pub(super) fn finish(draft: &mut Draft, listener: &dyn Listener) {
    let held = std::mem::take(&mut draft.pending);
    if draft.think_tags == ThinkTags::Inside {
        think(draft, &held, listener);
    } else if !held.trim().is_empty() {
        draft.last(Kind::Text).say(&held, listener);
    }
}

fn think(draft: &mut Draft, thought: &str, listener: &dyn Listener) {
    if !thought.is_empty() {
        let block = draft.last(Kind::Reasoning);
        block.keep("field", INLINE);
        block.say(thought, listener);
    }
}
