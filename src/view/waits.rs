//! What waits and messages do to a trace.

use super::editing::excerpt;
use super::{Address, FindingKind, StepKind, StepStatus, Trace};
use crate::journal::{Awaited, CallOutcome, CallResult, Decision, Entry, Outgoing, OutgoingBody, Park};
use crate::machine::derive_id;
use crate::{CallId, Failure, Pending, RunId, SessionId, SpanId, Timestamp};

impl Trace {
    pub(super) fn hold(&mut self, entry: &Entry, pending: &Pending) {
        let Some(name) = self.open.calls.get(&pending.call).map(|call| self.steps[call.step - 1].name.clone()) else {
            return;
        };
        self.add_call_wait(entry, pending.call, (StepKind::Approval, &name), StepStatus::Waiting, &pending.reason);
    }

    pub(super) fn decide(
        &mut self,
        entry: &Entry,
        call: CallId,
        Decision { approved, reason, by, arguments }: &Decision,
    ) {
        if let Some((step, changed)) = self.open.calls.get(&call).map(|call| call.step).zip(arguments.as_ref()) {
            self.edit(step).input = excerpt(changed);
        }
        let (by, changed) = (
            by.as_ref().map(|by| format!("by {by}")),
            arguments.as_ref().map(|changed| format!("changed to {changed}")),
        );
        let words = [by, reason.clone(), changed].into_iter().flatten().collect::<Vec<_>>().join(": ");
        self.close_call_wait(entry, call, if *approved { StepStatus::Succeeded } else { StepStatus::Denied }, &words);
    }

    pub(super) fn park(&mut self, entry: &Entry, Park { call, on, until, .. }: &Park) {
        let deadline = until.map(|until| format!("until {until}")).unwrap_or_default();
        let (name, status, about) = match on {
            Awaited::Time => ("sleep".to_owned(), StepStatus::Sleeping, deadline),
            Awaited::Signal(name) => (format!("signal {name}"), StepStatus::Sleeping, deadline),
            Awaited::Answer { session, .. } => {
                (format!("answer of {}", address(session)), StepStatus::Sleeping, deadline)
            }
            Awaited::Result(pending) => ("result".to_owned(), StepStatus::Waiting, pending.reason.clone()),
            // Each message has a step of its own.
            Awaited::Delivery(_) => return,
        };
        self.add_call_wait(entry, *call, (StepKind::Wait, &name), status, &about);
    }

    /// Ends the wait of a call that has woken or ended with `result`.
    pub(super) fn end_wait(&mut self, entry: &Entry, call: CallId, result: &CallResult) {
        let status = if result.outcome == CallOutcome::Unknown {
            StepStatus::Cancelled
        } else {
            StepStatus::of_call(result.outcome)
        };
        self.close_call_wait(entry, call, status, &result.by.as_ref().map(|by| format!("by {by}")).unwrap_or_default());
    }

    fn add_call_wait(&mut self, entry: &Entry, call: CallId, what: (StepKind, &str), status: StepStatus, about: &str) {
        let Some(open) = self.open.calls.get_mut(&call) else { return };
        (open.wait, open.is_running) = (Some(self.steps.len() + 1), false);
        let number = open.step;
        self.edit(number).status = status;
        let wait = self.add_wait(entry, number, what, status, about);
        self.edit(wait).call = Some(call);
    }

    fn close_call_wait(&mut self, entry: &Entry, call: CallId, status: StepStatus, output: &str) {
        let Some((step, wait)) = self.open.calls.get(&call).map(|call| (call.step, call.wait)) else { return };
        if self.close_wait(entry, wait, status, output) {
            self.edit(step).status = StepStatus::Queued;
        }
    }

    /// Ends the open turn of a run that failed, and has the run wait for its next try.
    pub(super) fn schedule_retry(
        &mut self,
        entry: &Entry,
        run: usize,
        turn: Option<usize>,
        until: Timestamp,
        failure: &Failure,
    ) {
        if let Some(turn) = turn.filter(|turn| self.steps[turn - 1].end.is_none()) {
            self.close(entry, turn, StepStatus::Failed, &failure.message);
        }
        let wait = self.add_run_wait(entry, run, "another try", StepStatus::Sleeping, &format!("until {until}"));
        self.note(wait, FindingKind::Retried, &format!("failed ({}), and tries again", failure.kind), &failure.message);
    }

    pub(super) fn block(&mut self, entry: &Entry, run: usize, failure: &Failure) {
        let wait = self.add_run_wait(entry, run, "other code", StepStatus::Waiting, &failure.message);
        self.note(wait, FindingKind::Stopped, "was stopped by a change in its code", &failure.message);
    }

    fn add_run_wait(&mut self, entry: &Entry, run: usize, name: &str, status: StepStatus, about: &str) -> usize {
        self.end_run_wait(entry, StepStatus::Cancelled);
        let wait = self.add_wait(entry, run, (StepKind::Wait, name), status, about);
        self.open.runs.entry(entry.member).and_modify(|run| run.wait = Some(wait));
        wait
    }

    pub(super) fn end_run_wait(&mut self, entry: &Entry, status: StepStatus) {
        self.close_wait(entry, self.open.runs.get(&entry.member).and_then(|run| run.wait), status, "");
    }

    fn add_wait(
        &mut self,
        entry: &Entry,
        parent: usize,
        (kind, name): (StepKind, &str),
        status: StepStatus,
        about: &str,
    ) -> usize {
        let span = self.own_span(entry);
        let wait = self.add(entry, parent, kind, excerpt(name).into());
        (wait.span, wait.status, wait.input) = (span, status, excerpt(about));
        let number = wait.number;
        self.open.waiting.extend((status == StepStatus::Waiting).then_some(number));
        number
    }

    fn close_wait(&mut self, entry: &Entry, wait: Option<usize>, status: StepStatus, output: &str) -> bool {
        let Some(wait) = wait.filter(|wait| self.steps[wait - 1].end.is_none()) else { return false };
        self.open.waiting.remove(&wait);
        self.close(entry, wait, status, output);
        true
    }

    pub(super) fn send(&mut self, entry: &Entry, Outgoing { id, call, body, .. }: &Outgoing) {
        let Some(call) = call.and_then(|call| self.open.calls.get(&call)).map(|call| call.step) else { return };
        let (to, input) = match body {
            OutgoingBody::Input { to, request, .. } => (to, Some(request)),
            OutgoingBody::Cancel { to, .. } => (to, None),
            OutgoingBody::Answer { .. } | OutgoingBody::Webhook { .. } | OutgoingBody::CancelJob(_) => return,
        };
        let span = self.own_span(entry);
        let step = self.add(entry, call, StepKind::Message, address(to).into());
        (step.span, step.input) = (span, input.map_or("stop".to_owned(), |request| excerpt(&request.input.text)));
        step.sent_to = input.map(|request| Address { session: to.clone(), run: request.run });
        let number = step.number;
        self.open.messages.insert(*id, number);
    }

    pub(super) fn deliver(&mut self, entry: &Entry, message: RunId, error: Option<&str>) {
        let Some(step) = self.open.messages.remove(&message) else { return };
        self.close(
            entry,
            step,
            if error.is_some() { StepStatus::Failed } else { StepStatus::Succeeded },
            error.unwrap_or_default(),
        );
    }

    /// A span for a step that `entry` opens, where the entry's own is that of the step above.
    pub(super) fn own_span(&self, entry: &Entry) -> SpanId {
        self.open.runs.get(&entry.member).map_or(entry.span, |run| SpanId(derive_id(run.id, entry.position, 1)))
    }
}

fn address(session: &SessionId) -> String {
    session.address().unwrap_or_else(|| session.to_string())
}
