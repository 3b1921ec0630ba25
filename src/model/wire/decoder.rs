//! Reads one response, whether the server streams it or not.

use std::ops::ControlFlow;

use super::draft::{Draft, Ending};
use super::sse::{MAX_EVENT_BYTES, Splitter};
use super::{Wire, think_tags};
use crate::model::fault::Fault;
use crate::model::{Listener, Stop};

/// The most text in one reply.
const MAX_REPLY_BYTES: usize = MAX_EVENT_BYTES;
/// The most bytes in one stream, where each token comes in an envelope of a few hundred.
const MAX_STREAM_BYTES: usize = 256 << 20;
const MAX_BLOCKS: usize = 4096;
/// The reply's size is added up again after this many more bytes.
const MEASURE_EVERY: usize = 1 << 20;

pub(in crate::model) struct Decoder<'a> {
    splitter: Splitter,
    events: Events<'a>,
    received: usize,
}

struct Events<'a> {
    wire: &'static dyn Wire,
    draft: &'a mut Draft,
    listener: &'a dyn Listener,
    seen_any: bool,
}

impl Events<'_> {
    fn take(&mut self, data: &[u8]) -> Result<(), Fault> {
        self.seen_any = true;
        if !self.draft.closed {
            self.wire.event(text(data)?, self.draft, self.listener)?;
        }
        self.count_blocks()
    }

    fn count_blocks(&self) -> Result<(), Fault> {
        if self.draft.blocks.len() > MAX_BLOCKS {
            return Err(Fault::permanent(format_args!("the reply has more than the limit of {MAX_BLOCKS} parts")));
        }
        Ok(())
    }
}

impl<'a> Decoder<'a> {
    pub(in crate::model) fn new(wire: &'static dyn Wire, draft: &'a mut Draft, listener: &'a dyn Listener) -> Self {
        Self { splitter: Splitter::default(), events: Events { wire, draft, listener, seen_any: false }, received: 0 }
    }

    /// Takes more of the body, and breaks once the stream's last event has come.
    pub(in crate::model) fn feed(&mut self, chunk: &[u8]) -> Result<ControlFlow<()>, Fault> {
        self.splitter.feed(chunk, &mut |data| self.events.take(data))?;
        let before = self.received;
        self.received += chunk.len();
        if self.received > MAX_STREAM_BYTES {
            return Err(Fault::too_large("stream", MAX_STREAM_BYTES));
        }
        if self.received / MEASURE_EVERY != before / MEASURE_EVERY && self.events.draft.size() > MAX_REPLY_BYTES {
            return Err(Fault::too_large("reply", MAX_REPLY_BYTES));
        }
        Ok(if self.events.draft.closed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// Says how the response ended, now that its body has.
    pub(in crate::model) fn finish(self) -> Result<Ending, Fault> {
        let Self { splitter, mut events, .. } = self;
        // Reading stops at the last event, so a line that is still open then was not cut by the server.
        let bare =
            if events.draft.closed { splitter.into_bare() } else { splitter.finish(&mut |data| events.take(data))? };
        match bare.trim_ascii() {
            [] => {}
            body if !events.seen_any => events.wire.whole(text(body)?, events.draft, events.listener)?,
            error @ [b'{' | b'[', ..] => return Err(Fault::of_body(text(error)?)),
            stray => return Err(Fault::garbled("a line belongs to no event", text(stray)?)),
        }
        events.count_blocks()?;
        let Events { draft, listener, .. } = events;
        think_tags::finish(draft, listener);
        match draft.ending.take() {
            None => Err(Fault::transient("the reply ended before it was complete")),
            Some(Ending::Stop(_)) if !draft.refusal.is_empty() => {
                Ok(Ending::Stop(Stop::Refused(std::mem::take(&mut draft.refusal))))
            }
            Some(ending) => Ok(ending),
        }
    }
}

fn text(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|error| Fault::garbled(error, &String::from_utf8_lossy(bytes)))
}
