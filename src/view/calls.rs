//! What the events about calls and steps do to a trace.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::editing::{excerpt, mark};
use super::open::{OpenCall, OpenRun};
use super::{FindingKind, Step, StepKind, StepStatus, Trace};
use crate::journal::{CallOutcome, CallResult, Entry};
use crate::{CallId, MemberId, Usage};

/// A loop is this many replies that make the same call with the same result, among a run's last `LOOP_WINDOW` calls.
const LOOP_REPEATS: usize = 3;
const LOOP_WINDOW: usize = 12;

impl Trace {
    pub(super) fn add_call(
        &mut self,
        entry: &Entry,
        run: usize,
        kind: StepKind,
        call: CallId,
        name: &str,
        input: &str,
    ) -> &mut Step {
        // Models space and order the same arguments differently from turn to turn.
        let arguments = serde_json::from_str::<Value>(input).map_or_else(|_| hash(input), hash);
        let open = OpenCall {
            step: self.steps.len() + 1,
            wait: None,
            arguments,
            started: false,
            is_running: false,
            delegates: false,
        };
        self.open.calls.insert(call, open);
        let step = self.add(entry, run, kind, excerpt(name).into());
        (step.call, step.status, step.input) = (Some(call), StepStatus::Queued, excerpt(input));
        step
    }

    pub(super) fn start_call(&mut self, entry: &Entry, call: CallId) {
        let Some(open) = self.open.calls.get_mut(&call) else { return };
        let (number, was_held) = (open.step, open.wait.is_some());
        let (has_started, is_repeat) =
            (std::mem::replace(&mut open.started, true), std::mem::replace(&mut open.is_running, true));
        let step = self.edit(number);
        step.status = StepStatus::Running;
        if is_repeat {
            return step.restarts.push(mark(entry, "it was interrupted, and is safe to run again"));
        }
        if !was_held {
            step.start = entry.at;
        }
        if step.kind == StepKind::Call && !has_started {
            self.charge(number, Usage { tool_calls: 1, ..Usage::default() });
        }
    }

    pub(super) fn end_call(&mut self, entry: &Entry, call: CallId, result: &CallResult) {
        self.end_wait(entry, call, result);
        let Some(OpenCall { step, arguments, delegates, wait, .. }) = self.open.calls.get(&call).cloned() else {
            return;
        };
        let text = &*result.content.text;
        let found = result.passages.first().filter(|_| text.is_empty()).map(|passage| passage.text.as_str());
        self.close(entry, step, StepStatus::of_call(result.outcome), found.unwrap_or(text));
        let Step { kind, name, .. } = &self.steps[step - 1];
        let (is_call, name) = (*kind == StepKind::Call, name.clone());
        // A workflow's step may yet be reopened.
        if is_call || result.outcome == CallOutcome::Succeeded {
            self.open.calls.remove(&call);
        }
        let trouble = match result.outcome {
            // The worker's own failure has been noted.
            CallOutcome::Failed if delegates => None,
            CallOutcome::Failed => Some((FindingKind::CallFailed, "got an error from")),
            CallOutcome::Invalid => Some((FindingKind::CallInvalid, "made an invalid call to")),
            CallOutcome::Blocked => Some((FindingKind::CallBlocked, "was blocked from calling")),
            CallOutcome::Denied => Some((FindingKind::CallDenied, "was denied its call to")),
            CallOutcome::Unknown => Some((FindingKind::OutcomeUnknown, "does not know what became of")),
            CallOutcome::Expired => Some((FindingKind::Expired, "waited in vain at")),
            CallOutcome::Succeeded | CallOutcome::NotStarted | CallOutcome::Interrupted => None,
        };
        if let Some((kind, what)) = trouble {
            self.note(step, kind, &format!("{what} {name}"), text);
        }
        if result.details.as_ref().is_some_and(|details| details["hits"] == 0) {
            self.note(step, FindingKind::EmptyRetrieval, &format!("found nothing with {name}"), "");
        }
        // Waiting again and again is how an agent watches something.
        if is_call
            && wait.is_none_or(|wait| self.steps[wait - 1].kind != StepKind::Wait)
            && self.completes_loop(entry.member, call, hash((&name, arguments, text)))
        {
            let what = format!("called {name} {LOOP_REPEATS} times with the same arguments and result");
            let arguments = self.steps[step - 1].input.clone();
            self.note(step, FindingKind::Loop, &what, &arguments);
        }
    }

    /// Whether this call is the one that makes a loop. Those that carry the loop on are not.
    fn completes_loop(&mut self, member: MemberId, call: CallId, likeness: u64) -> bool {
        let Some(OpenRun { recent, .. }) = self.open.runs.get_mut(&member) else { return false };
        if recent.contains(&(call.position, likeness)) {
            return false;
        }
        let before = recent.iter().filter(|(_, other)| *other == likeness).count();
        recent.truncate(LOOP_WINDOW - 1);
        recent.push_front((call.position, likeness));
        before + 1 == LOOP_REPEATS
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
