//! Sorts out reasoning that a server leaves in the text, between tags such as `<think>…</think>` at its start.

use super::partial_reply::{Block, BlockKind, PartialReply, ThinkTags};
use crate::model::Listener;

pub(super) const OPEN: &str = "<think>";
pub(super) const CLOSE: &str = "</think>";
/// The name under which such reasoning is kept, where other reasoning has the name of its field.
pub(super) const INLINE: &str = "content";
/// The marks that models put around reasoning. Only the first pair is common enough to be followed while it streams.
const TAGS: [(&str, &str); 4] =
    [(OPEN, CLOSE), ("[THINK]", "[/THINK]"), ("<seed:think>", "</seed:think>"), ("◁think▷", "◁/think▷")];
/// After this much white space, no tag is expected any more.
const LONGEST_LEAD: usize = 64;

/// Takes more text. Whatever may be the start of a tag is held back until the next piece settles it.
pub(super) fn feed(reply: &mut PartialReply, delta: &str, listener: &dyn Listener) {
    if delta.is_empty() {
        return;
    }
    if reply.think_tags == ThinkTags::Outside {
        return reply.last(BlockKind::Text).append(delta, listener);
    }
    let held = std::mem::take(&mut reply.pending) + delta;
    let mut rest = held.as_str();
    while !rest.is_empty() {
        let trimmed = rest.trim_start();
        (reply.think_tags, rest) = match reply.think_tags {
            ThinkTags::Before => match trimmed.strip_prefix(OPEN) {
                Some(inside) => (ThinkTags::Inside, inside),
                None if OPEN.starts_with(trimmed) && rest.len() <= LONGEST_LEAD => break,
                None => (ThinkTags::Outside, rest),
            },
            ThinkTags::Inside => match rest.split_once(CLOSE) {
                Some((thought, after)) => {
                    append_reasoning(reply, thought, listener);
                    (ThinkTags::JustAfter, after)
                }
                None => {
                    let partial = rest.rfind('<').filter(|start| CLOSE.starts_with(&rest[*start..]));
                    let (thought, tail) = rest.split_at(partial.unwrap_or(rest.len()));
                    append_reasoning(reply, thought, listener);
                    rest = tail;
                    break;
                }
            },
            ThinkTags::JustAfter if trimmed.is_empty() => (ThinkTags::JustAfter, trimmed),
            ThinkTags::JustAfter => (ThinkTags::Outside, trimmed),
            ThinkTags::Outside => return reply.last(BlockKind::Text).append(rest, listener),
        };
    }
    reply.pending.push_str(rest);
}

/// Lets go of what was held back. White space alone is dropped: some servers send it beside calls.
pub(super) fn finish(reply: &mut PartialReply, listener: &dyn Listener) {
    let held = std::mem::take(&mut reply.pending);
    if reply.think_tags == ThinkTags::Inside {
        append_reasoning(reply, &held, listener);
    } else if !held.trim().is_empty() {
        reply.last(BlockKind::Text).append(&held, listener);
    }
    split_off_reasoning(reply, listener);
}

/// Finds the reasoning that could not be told from words while it came. Many chat templates end the prompt with the
/// opening tag, so that the reply holds only the closing one.
fn split_off_reasoning(reply: &mut PartialReply, listener: &dyn Listener) {
    let Some(place) = reply.blocks.iter().position(|block| block.kind == BlockKind::Text) else { return };
    let has_reasoned = place > 0 && reply.blocks[0].kind == BlockKind::Reasoning;
    let Some((thought, words)) = split(&reply.blocks[place].text, has_reasoned) else { return };
    let thought = Block { text: thought.trim().into(), ..Block::new(BlockKind::Reasoning) };
    reply.blocks[place].text = words.trim_start().into();
    reply.blocks.insert(place, thought);
    listener.discard();
    for block in &reply.blocks {
        match block.kind {
            BlockKind::Text => listener.text(&block.text),
            BlockKind::Reasoning => listener.reasoning(&block.text),
            BlockKind::Call => {}
        }
    }
}

/// The reasoning in `text` and the words after it, unless the text only speaks of a tag.
fn split(text: &str, has_reasoned: bool) -> Option<(&str, &str)> {
    TAGS.into_iter().find_map(|(open, close)| {
        if let Some(inside) = text.trim_start().strip_prefix(open).filter(|_| !has_reasoned) {
            return Some(inside.split_once(close).unwrap_or((inside, "")));
        }
        let (before, after) = text.split_once(close)?;
        let is_in_code = before.matches("```").count() % 2 == 1 || before.ends_with('`') && after.starts_with('`');
        let is_in_sentence = before.ends_with([' ', '"', '\'', '(']) && !after.starts_with(['\n', '\r']);
        let is_in_json = || serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        let is_mention = has_reasoned || before.contains(open) || is_in_code || is_in_sentence || is_in_json();
        (before.trim().is_empty() || !is_mention).then_some((before, after))
    })
}

fn append_reasoning(reply: &mut PartialReply, thought: &str, listener: &dyn Listener) {
    if !thought.is_empty() {
        let block = reply.last(BlockKind::Reasoning);
        block.set_echo("field", INLINE);
        block.append(thought, listener);
    }
}
