//! Reads one response, whether the server streams it or not.

use std::ops::ControlFlow;

use serde::de::IgnoredAny;

use super::mend::Mender;
use super::partial_reply::{Ending, PartialReply};
use super::sse::{MAX_EVENT_BYTES, SseParser};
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
    parser: SseParser,
    events: EventReader<'a>,
    received: usize,
}

struct EventReader<'a> {
    wire: &'static dyn Wire,
    reply: &'a mut PartialReply,
    listener: &'a dyn Listener,
    mender: Mender,
    seen_any: bool,
}

impl EventReader<'_> {
    fn take(&mut self, data: &[u8]) -> Result<(), Fault> {
        let is_first = !std::mem::replace(&mut self.seen_any, true);
        if !self.reply.closed {
            let data = self.mender.mend(data);
            self.wire.event(&data, self.reply, self.listener).map_err(|fault| {
                // A server that has begun in the right format does not mean to go on in another.
                match serde_json::from_str::<IgnoredAny>(&data) {
                    Err(error) if !is_first => Fault::damaged(error, &data),
                    _ => fault,
                }
            })?;
        }
        self.count_blocks()
    }

    fn count_blocks(&self) -> Result<(), Fault> {
        if self.reply.blocks.len() > MAX_BLOCKS {
            return Err(Fault::permanent(format_args!("the reply has more than the limit of {MAX_BLOCKS} parts")));
        }
        Ok(())
    }
}

impl<'a> Decoder<'a> {
    pub(in crate::model) fn new(
        wire: &'static dyn Wire,
        reply: &'a mut PartialReply,
        listener: &'a dyn Listener,
    ) -> Self {
        let events = EventReader { wire, reply, listener, mender: Mender::default(), seen_any: false };
        Self { parser: SseParser::default(), events, received: 0 }
    }

    /// Takes more of the body, and breaks once the stream's last event has come.
    pub(in crate::model) fn feed(&mut self, chunk: &[u8]) -> Result<ControlFlow<()>, Fault> {
        self.parser.feed(chunk, &mut |data| self.events.take(data))?;
        let before = self.received;
        self.received += chunk.len();
        if self.received > MAX_STREAM_BYTES {
            return Err(Fault::too_large("stream", MAX_STREAM_BYTES));
        }
        if self.received / MEASURE_EVERY != before / MEASURE_EVERY && self.events.reply.size() > MAX_REPLY_BYTES {
            return Err(Fault::too_large("reply", MAX_REPLY_BYTES));
        }
        Ok(if self.events.reply.closed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// How many bytes of the reply have come.
    pub(in crate::model) fn size(&self) -> usize {
        self.events.reply.size() + self.parser.stray_lines.trim_ascii().len()
    }

    /// Says how the response ended, now that its body has.
    pub(in crate::model) fn finish(self) -> Result<Ending, Fault> {
        let Self { parser, mut events, .. } = self;
        // Reading stops at the last event, so a line that is still open then was not cut by the server.
        let stray_lines =
            if events.reply.closed { parser.stray_lines } else { parser.finish(&mut |data| events.take(data))? };
        match &*events.mender.mend(stray_lines.trim_ascii()) {
            "" => {}
            body if !events.seen_any => events.wire.whole(body, events.reply, events.listener)?,
            error if error.starts_with(['{', '[']) => return Err(Fault::of_body(error)),
            stray => return Err(Fault::damaged("a line belongs to no event", stray)),
        }
        events.count_blocks()?;
        let EventReader { reply, listener, .. } = events;
        think_tags::finish(reply, listener);
        let refusal = std::mem::take(&mut reply.refusal);
        match reply.ending.take() {
            None => Err(Fault::transient("the reply ended before it was complete")),
            Some(Ending::Stop(_)) if !refusal.is_empty() => Ok(Ending::Stop(Stop::Refused(refusal))),
            Some(ending) => Ok(ending),
        }
    }
}
