//! What each event does to a trace.

use std::collections::VecDeque;
use std::sync::Arc;

use super::editing::{excerpt, mark};
use super::open::OpenRun;
use super::{FindingKind, Step, StepKind, StepStatus, Trace};
use crate::journal::{
    Compaction, DiscardReason, Entry, Event, Origin, ParentCall, Retrieval, RootRelation, RunRequest, TurnRecord,
    any_event,
};
use crate::machine::{call_span, derive_id};
use crate::text::answer_text;
use crate::{CallId, FailureKind, Outcome, Part, SpanId, Timestamp, Usage};

impl Trace {
    pub(super) fn fold(&mut self, entry: &Entry) {
        if let Event::RunStarted { request, parent_call } = &entry.event {
            return self.start_run(entry, request, *parent_call);
        }
        if let Event::MessageDelivered { id, error } = &entry.event {
            return self.deliver(entry, *id, error.as_deref());
        }
        if let Event::HistoryReplaced(replacement) = &entry.event
            && let Origin::Fork { session, .. } = &replacement.origin
        {
            self.forked_from = Some(session.clone());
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
                let speaker = self.open.runs.get(&entry.member).map(|run| &run.speaker);
                let model = speaker.and_then(|speaker| self.open.models.get(speaker)).cloned().unwrap_or_default();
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
                        call_span(id, call_id);
                }
            }
            Event::ReplyDiscarded { reason, record, text } => {
                let Some(turn) = turn else { return };
                let words = if text.is_empty() { String::new() } else { format!(": {text}") };
                self.end_turn(entry, turn, record, StepStatus::Failed, &format!("reply discarded: {reason}{words}"));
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
                // A code step that states no input is stored with its run's id.
                let is_blank = *step.input.text == format!(r#"{{"run":"{id}"}}"#);
                let input = if is_blank { "" } else { &step.input.text };
                self.add_call(entry, run, StepKind::WorkflowStep, call, &step.key, input);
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
            Event::ApprovalRequested(pending) => self.hold(entry, pending),
            Event::ApprovalDecided { call, decision, .. } => self.decide(entry, *call, decision),
            Event::CallParked(park) => self.park(entry, park),
            Event::CallWoken { call, result } => self.end_wait(entry, *call, result),
            Event::RetryScheduled { until, failure, .. } => self.schedule_retry(entry, run, turn, *until, failure),
            Event::RunBlocked { failure } => self.block(entry, run, failure),
            Event::RetryStarted | Event::RunUnblocked => self.end_run_wait(entry, StepStatus::Succeeded),
            Event::MessageSent(message) => self.send(entry, message),
            Event::HandedOff { to } => {
                self.add_instant(entry, run, StepKind::Handoff, to, "");
                self.open.runs.entry(entry.member).and_modify(|run| run.speaker = to.clone());
            }
            Event::ModelUsed { purpose, record, micros } => {
                let step = self.add_instant(entry, run, StepKind::Request, &record.model, purpose);
                self.edit(step).start = Timestamp(entry.at.0.saturating_sub(*micros)).max(self.steps[run - 1].start);
                self.charge(step, record.usage());
            }
            Event::Intervened(intervention) => {
                let call = intervention.call.and_then(|call| Some(self.open.calls.get(&call)?.step));
                let step = call.or(turn.filter(|turn| self.steps[turn - 1].end.is_none())).unwrap_or(run);
                self.edit(step).interventions.push((**intervention).clone());
            }
            Event::CallStarted { call, .. } => self.start_call(entry, *call),
            Event::CallFinished { call, result, .. } => self.end_call(entry, *call, result),
            Event::Paused => {
                self.edit(run).status =
                    if self.open.waiting.is_empty() { StepStatus::Sleeping } else { StepStatus::Waiting }
            }
            Event::Resumed => self.edit(run).status = StepStatus::Running,
            Event::Restarted { reason, tree, .. } => self.restart(entry, run, reason, *tree),
            Event::RunFinished { outcome, .. } => self.end_run(entry, run, turn, outcome),
            Event::RunReopened { .. } => self.reopen(entry, run),
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | Steered | AttemptRecorded | HistoryReplaced | HistoryCut
                | StepAbandoned | SignalReceived | SignalTaken | RunJoined | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
                | ScheduleRemoved | RequestEdited
            } => {}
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
            run: above.map_or(request.first_run(), |above| above.run),
            session: None,
            trace: request.trace,
            span: entry.span,
            kind: if request.config.workflow { StepKind::Workflow } else { StepKind::Run },
            agent: request.first_speaker().clone(),
            name: request.first_speaker().clone(),
            call: None,
            turn: None,
            sent_to: None,
            sent_from: request.sender().cloned(),
            start: entry.at,
            end: None,
            status: StepStatus::Running,
            usage: Usage::default(),
            retries: Vec::new(),
            restarts: Vec::new(),
            interventions: Vec::new(),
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
            speaker: request.first_speaker().clone(),
            wait: None,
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
        self.end_run_wait(entry, StepStatus::Cancelled);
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

    /// Adds a step that took no time of its own.
    fn add_instant(&mut self, entry: &Entry, run: usize, kind: StepKind, name: &Arc<str>, input: &str) -> usize {
        let span = self.own_span(entry);
        let step = self.add(entry, run, kind, name.clone());
        (step.span, step.input) = (span, excerpt(input));
        let number = step.number;
        self.close(entry, number, StepStatus::Succeeded, "");
        number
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
            None if compaction.is_of_attachments() => {
                "the request was refused, so attachments were left out".to_owned()
            }
            None => format!("shortened {} messages", compaction.shortened),
        };
        let Some(record) = &compaction.record else { return self.close(entry, turn, StepStatus::Succeeded, &output) };
        self.end_turn(entry, turn, record, StepStatus::Succeeded, &output);
        if compaction.summary.is_none() {
            self.note(turn, FindingKind::CompactionFailed, "filled its window, and a request gave no summary", "");
        }
    }
}
