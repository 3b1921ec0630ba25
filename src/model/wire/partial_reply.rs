//! A reply while it is being read.

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::model::{Listener, Stop};
use crate::{Echo, Part, Tokens, ToolCall};

/// How a response ended.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::model) enum Ending {
    Stop(Stop),
    /// The model or server made an error, and the whole reply is discarded. Another attempt may do better.
    Invalid(String),
    /// The reply goes on in another request.
    Paused,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum BlockKind {
    #[default]
    Text,
    Reasoning,
    Call,
}

/// Where a stream has got to, with respect to `<think>` tags.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum ThinkTags {
    #[default]
    Before,
    Inside,
    JustAfter,
    Outside,
}

/// One part of the reply.
#[derive(Debug, Clone, Default)]
pub(super) struct Block {
    pub(super) kind: BlockKind,
    /// The number by which the stream refers to it.
    pub(super) index: Option<u64>,
    /// Its words, or a call's arguments.
    pub(super) text: String,
    pub(super) id: String,
    pub(super) name: String,
    /// What must go back with it.
    pub(super) echo: Map<String, Value>,
}

impl Block {
    pub(super) fn new(kind: BlockKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub(super) fn call(id: &str, name: &str, arguments: &str) -> Self {
        Self { id: id.into(), name: name.into(), text: arguments.into(), ..Self::new(BlockKind::Call) }
    }

    /// Adds to its text, and tells the listener.
    pub(super) fn append(&mut self, delta: &str, listener: &dyn Listener) {
        self.text.push_str(delta);
        match self.kind {
            BlockKind::Text if !delta.is_empty() => listener.text(delta),
            BlockKind::Reasoning if !delta.is_empty() => listener.reasoning(delta),
            _ => {}
        }
    }

    /// Keeps `value` to send back, unless it is empty.
    pub(super) fn set_echo(&mut self, field: &str, value: &str) {
        if !value.is_empty() && self.echo.get(field).is_none_or(|kept| kept != value) {
            self.echo.insert(field.into(), value.into());
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(in crate::model) struct PartialReply {
    pub(super) blocks: Vec<Block>,
    pub(in crate::model) tokens: Tokens,
    /// Set once the response may be taken as whole.
    pub(super) ending: Option<Ending>,
    /// How it will have ended, once the stream's last event confirms that nothing was lost.
    pub(super) announced: Option<Ending>,
    /// Whether the stream's last event has come.
    pub(super) closed: bool,
    /// The words in which the model declined.
    pub(super) refusal: String,
    /// Text that is not yet known to belong to a block.
    pub(super) pending: String,
    /// What the provider needs in order to carry on after a pause.
    pub(super) continuation: Option<String>,
    pub(super) think_tags: ThinkTags,
    /// Bytes that have come, but are in no block's text.
    pub(super) other_bytes: usize,
}

impl PartialReply {
    pub(super) fn push(&mut self, block: Block) -> &mut Block {
        if self.blocks.is_empty() {
            self.blocks.reserve_exact(1);
        }
        self.blocks.push_mut(block)
    }

    /// The last block if it is of this kind, or else a new one.
    pub(super) fn last(&mut self, kind: BlockKind) -> &mut Block {
        match self.blocks.len().checked_sub(1).filter(|last| self.blocks[*last].kind == kind) {
            Some(last) => &mut self.blocks[last],
            None => self.push(Block::new(kind)),
        }
    }

    /// Ends the response with its last event.
    pub(super) fn close(&mut self, ending: Ending) {
        (self.ending, self.closed) = (Some(ending), true);
    }

    /// Gets ready for the response that follows a pause.
    pub(in crate::model) fn prepare_continuation(&mut self) {
        (self.announced, self.closed) = (None, false);
        self.blocks.iter_mut().for_each(|block| block.index = None);
    }

    /// How many bytes of text it holds.
    pub(in crate::model) fn size(&self) -> usize {
        let blocks = self.blocks.iter().map(|block| block.text.len() + block.name.len());
        blocks.sum::<usize>() + self.refusal.len() + self.pending.len() + self.other_bytes
    }

    /// The reply's parts. The calls of a reply that is not `finished` may be cut short, and are left out.
    pub(in crate::model) fn into_parts(self, model_id: &Arc<str>, finished: bool) -> Vec<Part> {
        let mut parts = Vec::with_capacity(self.blocks.len());
        for Block { kind, text, id, name, echo, .. } in self.blocks {
            let echo = (!echo.is_empty()).then(|| Box::new(Echo { provider: model_id.clone(), data: echo.into() }));
            match kind {
                BlockKind::Text | BlockKind::Reasoning if text.is_empty() && echo.is_none() => {}
                BlockKind::Text => parts.push(Part::Text { text, echo }),
                BlockKind::Reasoning => parts.push(Part::Reasoning { text, echo }),
                BlockKind::Call if finished => {
                    let arguments = if text.trim().is_empty() { "{}" } else { &text }.into();
                    parts.push(Part::Call(ToolCall { id: id.into(), name: name.into(), arguments, echo }));
                }
                BlockKind::Call => {}
            }
        }
        parts
    }
}
