//! Sorts out reasoning that a server leaves in the text, as `<think>…</think>` at its start.

use super::partial_reply::{BlockKind, PartialReply, ThinkTags};
use crate::model::Listener;

pub(super) const OPEN: &str = "<think>";
pub(super) const CLOSE: &str = "</think>";
/// The name under which such reasoning is kept, where other reasoning has the name of its field.
pub(super) const INLINE: &str = "content";
/// After this much white space, no tag is expected any more.
const LONGEST_LEAD: usize = 64;

/// Takes more text. Whatever may be the start of a tag is held back until the next piece settles it.
pub(super) fn feed(reply: &mut PartialReply, delta: &str, listener: &dyn Listener) {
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
}

fn append_reasoning(reply: &mut PartialReply, thought: &str, listener: &dyn Listener) {
    if !thought.is_empty() {
        let block = reply.last(BlockKind::Reasoning);
        block.set_echo("field", INLINE);
        block.append(thought, listener);
    }
}
