//! Parked calls. Each ends by a message or by its deadline, whichever came first.

use super::Machine;
use super::wait::{Wait, WaitOn};
use crate::journal::{Awaited, CallOutcome, CallResult, Event, Park, Signal};
use crate::{CallId, MemberId, Pending, PendingKind, Timestamp};

impl Machine {
    pub(super) fn park(&mut self, id: MemberId, call_id: CallId, wait: Wait) {
        let Wait { on, deadline, state, is_repeatable, tells_of_cancel } = wait;
        let Some((_, call)) = self.state.open_call(id, call_id) else { return };
        // A step that is reopened keeps the deadline that it had.
        let earlier = call.park().filter(|park| park.state.is_none()).and_then(|park| park.until);
        let until = earlier.or(deadline.map(|deadline| deadline.resolve(self.now)));
        let on = match on {
            WaitOn::Time => Awaited::Time,
            WaitOn::Signal(name) => Awaited::Signal(name),
            WaitOn::Result { request, schema, approvers } => {
                let pending = self.pending(id, call, PendingKind::Result, request);
                Awaited::Result(Box::new(Pending { expires_at: until, schema, approvers, ..pending }))
            }
        };
        self.emit_on_call(
            id,
            call_id,
            Event::CallParked(Box::new(Park { call: call_id, on, until, state, is_repeatable, tells_of_cancel })),
        );
        self.match_signals();
    }

    pub(super) fn park_on(&mut self, id: MemberId, call: CallId, on: Awaited, until: Option<Timestamp>) {
        let park = Park { call, on, until, state: None, is_repeatable: false, tells_of_cancel: false };
        self.emit_on_call(id, call, Event::CallParked(Box::new(park)));
    }

    /// Ends a parked call's wait. `result` is the call's own, unless its tool is to run again.
    pub(super) fn end_wait(&mut self, id: MemberId, call: CallId, result: CallResult) {
        self.resume_clocks(id);
        if self.state.open_call(id, call).and_then(|(_, call)| call.park()).is_some_and(|park| park.state.is_some()) {
            self.emit_on_call(id, call, Event::CallWoken { call, result: Box::new(result) });
        } else {
            self.finish_call(id, call, result);
        }
    }

    /// Ends a wait whose deadline has come.
    pub(super) fn time_out(&mut self, id: MemberId, call_id: CallId) {
        let Some((call, park)) = self.state.open_call(id, call_id).and_then(|(_, call)| Some((call, call.park()?)))
        else {
            return;
        };
        let expired = |text: String| CallResult::new(CallOutcome::Expired, text);
        let result = match &park.on {
            Awaited::Time => CallResult::new(CallOutcome::Succeeded, format!("Slept. It is now {}.", self.now)),
            _ if call.is_write() && park.state.is_none() => CallResult::unknown("it timed out before its result came"),
            Awaited::Signal(name) => expired(format!("The wait for the signal {name:?} timed out.")),
            Awaited::Answer { .. } => {
                expired("The wait for the answer timed out, and the request was cancelled.".into())
            }
            Awaited::Result(_) | Awaited::Delivery(_) => {
                expired("The request expired: it timed out with no answer.".into())
            }
        };
        self.withdraw_ask(id, Some(park.on.clone()));
        self.end_wait(id, call_id, result);
    }

    pub(super) fn receive_signal(&mut self, signal: Signal) {
        self.emit_on_run(MemberId::ROOT, Event::SignalReceived(signal));
        self.match_signals();
    }

    /// Gives each kept signal to the oldest call that waits for its name.
    pub(super) fn match_signals(&mut self) {
        while let Some((id, call, payload)) = self.next_match() {
            self.emit_on_call(id, call, Event::SignalTaken { call });
            self.end_wait(id, call, CallResult::new(CallOutcome::Succeeded, payload));
        }
    }

    fn next_match(&self) -> Option<(MemberId, CallId, std::sync::Arc<str>)> {
        self.state.signals.iter().find_map(|Signal { name, payload }| {
            let waiting =
                self.state.parks().find(|(_, park)| matches!(&park.on, Awaited::Signal(other) if other == name));
            waiting.map(|(id, park)| (id, park.call, payload.clone()))
        })
    }
}
