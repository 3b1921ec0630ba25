//! What each event does to a trace.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;

use super::open::{OpenCall, OpenRun};
use super::{Finding, FindingKind, Mark, Step, StepKind, StepStatus, Trace};
use crate::journal::{
    CallOutcome, CallResult, Compaction, DiscardReason, Entry, Event, ParentCall, Retrieval, RootRelation, RunRequest,
    TurnRecord, any_event,
};
use crate::machine::derive_id;
use crate::text::{answer_text, shorten};
use crate::{CallId, FailureKind, MemberId, Outcome, Part, RunId, SpanId, Timestamp, Usage};

const EXCERPT_BYTES: usize = 240;
/// A loop is this many replies that make the same call with the same result, among a run's last `LOOP_WINDOW` calls.
const LOOP_REPEATS: usize = 3;
const LOOP_WINDOW: usize = 12;

impl Trace {
    pub(super) fn fold(&mut self, entry: &Entry) {
        if let Event::RunStarted { request, parent_call } = &entry.event {
            return self.start_run(entry, request, *parent_call);
        }
        let Some(&OpenRun { id, step: run, turn, .. }) = self.open.runs.get(&entry.member) else {
            return;
        };
        match &entry.event {
            Event::InputAccepted(accepted) => {
                for (slot, retrieval) in (1..).zip(&accepted.retrievals) {
                    self.add_retrieval(entry, run, SpanId(derive_id(id, entry.position, slot)), retrieval);
                }
            }
            Event::TurnStarted => {
                let model = self.open.models.get(&self.steps[run - 1].agent).cloned().unwrap_or_default();
                let turn = self.add(entry, run, StepKind::Turn, model).number;
                self.open.runs.entry(entry.member).and_modify(|run| run.turn = Some(turn));
            }
            Event::ManifestRecorded { manifest } => {
                turn.into_iter().for_each(|turn| self.edit(turn).name = manifest.model.clone());
            }
            Event::TurnRetried { reason } => {
                let Some(turn) = turn else { return };
                let retries = &mut self.edit(turn).retries;
                retries.push(mark(entry, reason));
                if retries.len() == 1 {
                    self.note(turn, FindingKind::Retried, "had to send a request again", reason);
                }
            }
            Event::Replied { parts, record, .. } => {
                let Some(turn) = turn else { return };
                self.end_turn(entry, turn, record, StepStatus::Succeeded, &Part::text_of(parts));
                if self.open.runs.get(&entry.member).is_some_and(|run| run.relation.speaks_for_root()) {
                    self.open.turns += 1;
                    self.edit(turn).turn = Some(self.open.turns);
                }
                for (index, call) in (0..).zip(Part::calls_of(parts)) {
                    let call_id = CallId { position: entry.position, index };
                    self.add_call(entry, run, StepKind::Call, call_id, &call.name, &call.arguments).span =
                        SpanId(derive_id(id, entry.position, u64::from(index) + 1));
                }
            }
            Event::ReplyDiscarded { reason, record } => {
                let Some(turn) = turn else { return };
                self.end_turn(entry, turn, record, StepStatus::Failed, &format!("reply discarded: {reason}"));
                if *reason == DiscardReason::Failed(FailureKind::Truncated) {
                    self.note(turn, FindingKind::Truncated, "had its reply cut off", "raise max_output_tokens");
                }
            }
            Event::Corrected { feedback } => {
                self.note(turn.unwrap_or(run), FindingKind::AnswerRejected, "had its answer sent back", feedback);
            }
            Event::Compacted(compaction) => turn.into_iter().for_each(|turn| self.compact(entry, turn, compaction)),
            Event::StepOpened(step) => {
                let call = CallId { position: entry.position, index: 0 };
                self.add_call(entry, run, StepKind::WorkflowStep, call, &step.key, &step.input.text);
            }
            Event::StepReopened { call } => {
                let Some(before) = self.open.calls.get(call).map(|call| self.steps[call.step - 1].clone()) else {
                    return;
                };
                let step = self.add_call(entry, run, before.kind, *call, &before.name, &before.input);
                // The first try has been exported under the step's own span.
                (step.span, step.opened) = (SpanId(derive_id(id, entry.position, 1)), before.opened);
            }
            Event::AttemptRecorded(attempt) if !attempt.passed => {
                let what = format!("did not pass attempt {}", attempt.attempt);
                self.note(run, FindingKind::AttemptFailed, &what, &attempt.reason);
            }
            Event::ApprovalRequested(pending) => self.hold(entry, id, pending.call, &pending.reason),
            Event::ApprovalDecided { call, approved, reason } => {
                let status = if *approved { StepStatus::Succeeded } else { StepStatus::Denied };
                self.end_approval(entry, *call, status, reason.as_deref().unwrap_or_default());
            }
            Event::CallStarted { call, .. } => self.start_call(entry, *call),
            Event::CallFinished { call, result, .. } => self.end_call(entry, *call, result),
            Event::Paused => self.edit(run).status = StepStatus::Waiting,
            Event::Resumed => self.edit(run).status = StepStatus::Running,
            Event::Restarted { reason, tree } => self.restart(entry, run, reason, *tree),
            Event::RunFinished { outcome, .. } => self.end_run(entry, run, turn, outcome),
            Event::RunReopened { .. } => self.reopen(entry, run),
            any_event!(RunQueued | RunWithdrawn | RunStarted | Steered | AttemptRecorded | HistoryReplaced) => {}
        }
    }

    fn start_run(&mut self, entry: &Entry, request: &RunRequest, parent_call: Option<ParentCall>) {
        if parent_call.is_none() {
            self.open.runs.clear();
            self.open.calls.clear();
        }
        let above = self.call_served(parent_call).and_then(|call| self.step(call));
        let step = Step {
            number: self.steps.len() + 1,
            parent: above.map(|above| above.number),
            depth: above.map_or(0, |above| above.depth + 1),
            run: above.map_or(request.run, |above| above.run),
            trace: request.trace,
            span: entry.span,
            kind: if request.config.workflow { StepKind::Workflow } else { StepKind::Run },
            agent: request.agent.clone(),
            name: request.agent.clone(),
            call: None,
            turn: None,
            start: entry.at,
            end: None,
            status: StepStatus::Running,
            usage: Usage::default(),
            retries: Vec::new(),
            restarts: Vec::new(),
            input: excerpt(&request.input.text),
            output: String::new(),
            opened: entry.position,
            closed: None,
        };
        let caller = parent_call.and_then(|parent_call| self.open.runs.get(&parent_call.member));
        let run = OpenRun {
            id: request.run,
            step: step.number,
            parent_call,
            relation: RootRelation::of(request, caller.map(|run| &run.relation)),
            turn: None,
            recent: VecDeque::new(),
        };
        self.open.runs.insert(entry.member, run);
        self.changed.push(step.number);
        self.steps.push(step);
    }

    /// The step of the call that a child's run serves.
    fn call_served(&mut self, parent_call: Option<ParentCall>) -> Option<usize> {
        let call = self.open.calls.get_mut(&parent_call?.call)?;
        call.delegates = true;
        Some(call.step)
    }

    fn reopen(&mut self, entry: &Entry, before: usize) {
        let parent_call = self.open.runs.get(&entry.member).and_then(|run| run.parent_call);
        let parent = self.call_served(parent_call);
        let Step { kind, name, depth, input, opened, .. } = self.steps[before - 1].clone();
        let step = self.add(entry, before, kind, name);
        (step.parent, step.depth, step.input, step.opened) = (parent, depth, input, opened);
        let number = step.number;
        self.open.runs.entry(entry.member).and_modify(|run| (run.step, run.turn) = (number, None));
    }

    fn restart(&mut self, entry: &Entry, run: usize, reason: &str, tree: bool) {
        let turns: Vec<_> = if tree {
            self.open.runs.values().filter_map(|run| run.turn).collect()
        } else {
            self.open.runs.get(&entry.member).and_then(|run| run.turn).into_iter().collect()
        };
        for step in turns.into_iter().chain([run]) {
            if self.steps[step - 1].end.is_none() {
                self.edit(step).restarts.push(mark(entry, reason));
            }
        }
        self.note(run, FindingKind::Restarted, "was restarted", reason);
    }

    fn end_run(&mut self, entry: &Entry, run: usize, turn: Option<usize>, outcome: &Outcome) {
        let (status, output) = match outcome {
            Outcome::Completed(answer) => (StepStatus::Succeeded, answer_text(answer)),
            Outcome::Failed(failure) => (StepStatus::Failed, failure.message.clone()),
            Outcome::Cancelled => (StepStatus::Cancelled, String::new()),
        };
        let open_turn = turn.filter(|turn| self.steps[turn - 1].end.is_none());
        for step in open_turn.into_iter().chain([run]) {
            self.close(entry, step, status, &output);
        }
        match outcome {
            Outcome::Failed(failure) => {
                let what = format!("failed ({})", failure.kind);
                self.note(open_turn.unwrap_or(run), FindingKind::RunFailed, &what, &failure.message);
            }
            // Only a run that did not complete can be reopened.
            Outcome::Completed(_) => drop(self.open.runs.remove(&entry.member)),
            Outcome::Cancelled => {}
        }
    }

    fn add_retrieval(&mut self, entry: &Entry, run: usize, span: SpanId, retrieval: &Retrieval) {
        let Retrieval { source, hits, micros, error } = retrieval;
        let start = Timestamp(entry.at.0.saturating_sub(*micros)).max(self.steps[run - 1].start);
        let step = self.add(entry, run, StepKind::Retrieval, source.as_str().into());
        (step.span, step.start) = (span, start);
        let number = step.number;
        if let Some(error) = error {
            self.close(entry, number, StepStatus::Failed, error);
            return self.note(number, FindingKind::RetrievalFailed, &format!("could not search {source}"), error);
        }
        self.close(entry, number, StepStatus::Succeeded, &format!("{hits} found"));
        if *hits == 0 {
            self.note(number, FindingKind::EmptyRetrieval, &format!("found nothing in {source}"), "");
        }
    }

    fn end_turn(&mut self, entry: &Entry, turn: usize, record: &TurnRecord, status: StepStatus, output: &str) {
        let step = self.edit(turn);
        step.name = record.model.clone();
        let agent = step.agent.clone();
        self.open.models.insert(agent, record.model.clone());
        self.charge(turn, record.usage());
        self.close(entry, turn, status, output);
    }

    fn compact(&mut self, entry: &Entry, turn: usize, compaction: &Compaction) {
        self.edit(turn).kind = StepKind::Compaction;
        let output = match &compaction.summary {
            Some(summary) => format!("summarised {} messages: {}", summary.before, summary.text),
            None => format!("shortened {} messages", compaction.shortened),
        };
        let Some(record) = &compaction.record else { return self.close(entry, turn, StepStatus::Succeeded, &output) };
        self.end_turn(entry, turn, record, StepStatus::Succeeded, &output);
        if compaction.summary.is_none() {
            self.note(turn, FindingKind::CompactionFailed, "filled its window, and a request gave no summary", "");
        }
    }

    fn add_call(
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
        let open = OpenCall { step: self.steps.len() + 1, approval: None, arguments, started: false, delegates: false };
        self.open.calls.insert(call, open);
        let step = self.add(entry, run, kind, excerpt(name).into());
        (step.call, step.status, step.input) = (Some(call), StepStatus::Queued, excerpt(input));
        step
    }

    fn hold(&mut self, entry: &Entry, run: RunId, call: CallId, reason: &str) {
        let Some(open) = self.open.calls.get_mut(&call) else { return };
        open.approval = Some(self.steps.len() + 1);
        let number = open.step;
        let step = self.edit(number);
        step.status = StepStatus::Waiting;
        let name = step.name.clone();
        let wait = self.add(entry, number, StepKind::Approval, name);
        wait.span = SpanId(derive_id(run, entry.position, 1));
        (wait.call, wait.status, wait.input) = (Some(call), StepStatus::Waiting, excerpt(reason));
    }

    fn end_approval(&mut self, entry: &Entry, call: CallId, status: StepStatus, reason: &str) {
        let Some(&OpenCall { step, approval: Some(wait), .. }) = self.open.calls.get(&call) else { return };
        if self.steps[wait - 1].end.is_none() {
            self.close(entry, wait, status, reason);
            self.edit(step).status = StepStatus::Queued;
        }
    }

    fn start_call(&mut self, entry: &Entry, call: CallId) {
        let Some(open) = self.open.calls.get_mut(&call) else { return };
        let (number, was_held) = (open.step, open.approval.is_some());
        let is_repeat = std::mem::replace(&mut open.started, true);
        let step = self.edit(number);
        step.status = StepStatus::Running;
        if is_repeat {
            return step.restarts.push(mark(entry, "it was interrupted, and is safe to run again"));
        }
        if !was_held {
            step.start = entry.at;
        }
        if step.kind == StepKind::Call {
            self.charge(number, Usage { tool_calls: 1, ..Usage::default() });
        }
    }

    fn end_call(&mut self, entry: &Entry, call: CallId, result: &CallResult) {
        self.end_approval(entry, call, StepStatus::Cancelled, "");
        let Some(OpenCall { step, arguments, delegates, .. }) = self.open.calls.get(&call).cloned() else { return };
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
            CallOutcome::Succeeded | CallOutcome::NotStarted | CallOutcome::Interrupted => None,
        };
        if let Some((kind, what)) = trouble {
            self.note(step, kind, &format!("{what} {name}"), text);
        }
        if result.details.as_ref().is_some_and(|details| details["hits"] == 0) {
            self.note(step, FindingKind::EmptyRetrieval, &format!("found nothing with {name}"), "");
        }
        if is_call && self.completes_loop(entry.member, call, hash((&name, arguments, text))) {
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

    /// Adds a running step below `parent`, under the entry's span.
    fn add(&mut self, entry: &Entry, parent: usize, kind: StepKind, name: Arc<str>) -> &mut Step {
        let (number, above) = (self.steps.len() + 1, &self.steps[parent - 1]);
        self.steps.push(Step {
            number,
            parent: Some(parent),
            depth: above.depth + 1,
            run: above.run,
            trace: above.trace,
            span: entry.span,
            kind,
            agent: above.agent.clone(),
            name,
            call: None,
            turn: None,
            start: entry.at,
            end: None,
            status: StepStatus::Running,
            usage: Usage::default(),
            retries: Vec::new(),
            restarts: Vec::new(),
            input: String::new(),
            output: String::new(),
            opened: entry.position,
            closed: None,
        });
        self.edit(number)
    }

    fn edit(&mut self, number: usize) -> &mut Step {
        self.changed.push(number);
        &mut self.steps[number - 1]
    }

    fn close(&mut self, entry: &Entry, number: usize, status: StepStatus, output: &str) {
        let step = self.edit(number);
        (step.end, step.closed, step.status) = (Some(entry.at), Some(entry.position), status);
        step.output = excerpt(output);
    }

    fn charge(&mut self, number: usize, usage: Usage) {
        let mut next = Some(number);
        while let Some(number) = next {
            let step = self.edit(number);
            step.usage += usage;
            next = step.parent;
        }
    }

    fn note(&mut self, number: usize, kind: FindingKind, what: &str, detail: &str) {
        let Step { agent, run, .. } = &self.steps[number - 1];
        let message = format!("{agent} {what}{}{}", if detail.is_empty() { "" } else { ": " }, excerpt(detail));
        self.findings.push(Finding { step: number, run: *run, kind, severity: kind.severity(), message });
    }
}

/// The start of `text`, on one line.
fn excerpt(text: &str) -> String {
    shorten(text.trim(), EXCERPT_BYTES).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn mark(entry: &Entry, reason: &str) -> Mark {
    Mark { at: entry.at, reason: excerpt(reason) }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
