//! Splits a body into server-sent events.
//!
//! Unlike a standard parser it bounds an event's size, and keeps lines that belong to no event: Gemini reports a
//! failure in mid-stream as bare JSON, and a reply that is not streamed consists of nothing else.

use crate::model::fault::Fault;

pub(super) const MAX_EVENT_BYTES: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(Default)]
pub(super) struct SseParser {
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    /// The data of an event whose end has not come.
    data: Vec<u8>,
    /// The whole lines that belong to no event.
    pub(super) stray_lines: Vec<u8>,
    after_return: bool,
}

impl SseParser {
    /// Calls `on_event` with the data of each event that `chunk` completes.
    pub(super) fn feed(
        &mut self,
        mut chunk: &[u8],
        on_event: &mut impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        while let Some(first) = chunk.first() {
            if std::mem::take(&mut self.after_return) && *first == b'\n' {
                chunk = &chunk[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            let (line, rest) = chunk.split_at(end.unwrap_or(chunk.len()));
            if self.line.len() + self.data.len() + self.stray_lines.len() + line.len() > MAX_EVENT_BYTES {
                return Err(Fault::too_large("event or reply", MAX_EVENT_BYTES));
            }
            let Some((ending, rest)) = rest.split_first() else {
                self.line.extend_from_slice(line);
                break;
            };
            chunk = rest;
            self.after_return = *ending == b'\r';
            if !self.line.is_empty() {
                let mut whole = std::mem::take(&mut self.line);
                whole.extend_from_slice(line);
                self.take_line(&whole, on_event)?;
            } else if let (Some(data), b'\n', [b'\n', rest @ ..], true) =
                (line.strip_prefix(b"data:"), ending, rest, self.data.is_empty())
            {
                // The usual case, a whole event of one line, needs no copy.
                chunk = rest;
                dispatch(data, on_event)?;
            } else {
                self.take_line(line, on_event)?;
            }
        }
        Ok(())
    }

    /// Ends the last event, which some servers leave open, and returns the lines that belonged to none.
    pub(super) fn finish(mut self, on_event: &mut impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<Vec<u8>, Fault> {
        let line = std::mem::take(&mut self.line);
        if line.starts_with(b"{") && self.data.is_empty() && self.stray_lines.is_empty() {
            return Ok(line);
        }
        // A stream may be cut within the name of a field.
        if ![&b"data:"[..], b"event:"].iter().any(|field| field.starts_with(&line)) {
            self.take_line(&line, on_event)?;
        }
        dispatch(&self.data, on_event)?;
        Ok(self.stray_lines)
    }

    fn take_line(&mut self, line: &[u8], on_event: &mut impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        if line.is_empty() {
            dispatch(&self.data, on_event)?;
            self.data.clear();
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(error) = line.strip_prefix(b"error:") {
            // Older builds of llama.cpp.
            return Err(Fault::of_body(&String::from_utf8_lossy(error)));
        } else if ![&b":"[..], b"event:", b"id:", b"retry:"].iter().any(|field| line.starts_with(field)) {
            self.stray_lines.extend_from_slice(line);
            self.stray_lines.push(b'\n');
        }
        Ok(())
    }
}

fn dispatch(data: &[u8], on_event: &mut impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
    match data.trim_ascii() {
        [] => Ok(()),
        data => on_event(data),
    }
}
