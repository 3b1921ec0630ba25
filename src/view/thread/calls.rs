//! What the events about calls do to a thread.

use std::sync::Arc;

use super::ChatThread;
use super::item::{Call, StoredMedia, ThreadItem};
use crate::journal::{CallResult, Entry};
use crate::view::StepStatus;
use crate::view::step::result_text;
use crate::{CallId, Pending};

impl ChatThread {
    pub(crate) fn push_progress(&mut self, call: CallId, text: String) {
        if let Some(call) = self.call(call).filter(|call| call.status == StepStatus::Running) {
            call.progress = Some(text);
        }
    }

    pub(super) fn add_call(&mut self, entry: &Entry, index: u32, tool: &Arc<str>, arguments: &Arc<str>) {
        let (start, end, progress, result, diff, attachments) = Default::default();
        let (parent, status) = (self.served.get(&entry.member).copied(), StepStatus::Queued);
        let (tool, arguments) = (tool.clone(), arguments.clone());
        let call = Call { parent, tool, arguments, status, start, end, progress, result, diff, attachments };
        let place = self.add(ThreadItem::Call(Box::new(call)));
        self.calls.insert(CallId { position: entry.position, index }, place);
    }

    pub(super) fn call(&mut self, call: CallId) -> Option<&mut Call> {
        let place = self.calls.get(&call).copied();
        if let ThreadItem::Call(call) = self.edit(place)? { Some(call) } else { None }
    }

    pub(super) fn mark_call(&mut self, call: CallId, status: StepStatus) {
        self.call(call).into_iter().for_each(|call| (call.status, call.progress) = (status, None));
    }

    pub(super) fn start_call(&mut self, entry: &Entry, call: CallId) {
        if let Some(call) = self.call(call) {
            (call.status, call.start, call.end) = (StepStatus::Running, call.start.or(Some(entry.at)), None);
        }
    }

    pub(super) fn end_call(&mut self, entry: &Entry, call: CallId, result: &CallResult) {
        let Some(call) = self.call(call) else { return };
        (call.status, call.end, call.progress) = (StepStatus::of_call(result.outcome), Some(entry.at), None);
        call.result = Some(result_text(result));
        call.diff = result.details.as_ref().and_then(|details| details["diff"].as_str()).map(str::to_owned);
        call.attachments = StoredMedia::list(&result.content.media, entry.position, 0);
    }

    pub(super) fn hold(&mut self, pending: &Pending) {
        self.mark_call(pending.call, StepStatus::Waiting);
        let place = self.add(ThreadItem::Held { run: self.run, held: Box::new(pending.clone().into()) });
        self.held.entry(pending.call).or_default().push(place);
    }

    /// Passes an entry to the requests that its call has made of people.
    pub(super) fn update_held(&mut self, entry: &Entry) {
        let Some(places) = entry.event.call().and_then(|call| self.held.get(&call)) else { return };
        for place in places {
            if let Some(ThreadItem::Held { held, .. }) = &mut self.items[*place]
                && held.push(entry)
            {
                self.changed.insert(*place);
            }
        }
    }
}
