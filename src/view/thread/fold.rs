//! What each event does to a thread.

use itertools::Itertools;

use super::ChatThread;
use super::item::{InputState, ReplyState, StoredMedia, ThreadInput, ThreadItem};
use crate::journal::{Awaited, DiscardReason, Entry, Event, Origin, Replacement, RunRequest, any_event};
use crate::view::StepStatus;
use crate::{Author, FailureKind, Message, Outcome, Part, RunId, Usage};

impl ChatThread {
    pub(crate) fn push(&mut self, entry: &Entry) {
        self.update_held(entry);
        if entry.member.is_root() {
            self.push_root(entry);
        }
        match &entry.event {
            event if let Some(pending) = event.pending() => self.hold(pending),
            Event::Replied { parts, .. } => {
                for (index, call) in (0..).zip(Part::calls_of(parts)) {
                    self.add_call(entry, index, &call.name, &call.arguments);
                }
            }
            Event::StepOpened(step) => self.add_call(entry, 0, &step.key, &step.input.text),
            Event::RunStarted { parent_call: Some(parent), .. } => {
                self.served.extend(self.calls.get(&parent.call).map(|place| (entry.member, *place)));
            }
            Event::ApprovalDecided { call, decision, .. } => {
                self.mark_call(*call, StepStatus::Queued);
                if let Some((call, changed)) = self.call(*call).zip(decision.arguments.clone()) {
                    call.arguments = changed;
                }
            }
            Event::CallStarted { call, .. } => self.start_call(entry, *call),
            Event::CallParked(park) if !matches!(park.on, Awaited::Delivery(_)) => {
                self.mark_call(park.call, StepStatus::Sleeping);
            }
            Event::CallWoken { call, .. } | Event::StepReopened { call } => self.mark_call(*call, StepStatus::Queued),
            Event::CallFinished { call, result, .. } => self.end_call(entry, *call, result),
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | ReplyDiscarded | Corrected | Compacted | Steered | AttemptRecorded | ApprovalRequested | Restarted
                | RunFinished | RunReopened | HistoryReplaced | HistoryCut | CallParked | StepAbandoned | SignalReceived
                | SignalTaken | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined | HandedOff
                | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed | Intervened
                | RequestEdited | Paused | Resumed
            } => {}
        }
    }

    fn push_root(&mut self, entry: &Entry) {
        match &entry.event {
            Event::RunQueued { request } => {
                let place = self.add(input_of(request, entry, InputState::Queued));
                self.queued.insert(request.run, place);
            }
            Event::RunWithdrawn { run } => self.dequeue(*run, InputState::Withdrawn),
            Event::RunJoined { run } => self.dequeue(*run, InputState::Sent),
            Event::RunStarted { request, .. } => {
                let queued = self.queued.remove(&request.run);
                self.remove(queued);
                if request.continues.is_none() {
                    self.add(input_of(request, entry, InputState::Sent));
                }
                self.speaker = request.first_speaker().clone();
                self.begin(request.first_run());
                self.forget_calls();
            }
            Event::RunReopened { run } => {
                let first = if let Some(ThreadItem::End { run, .. }) = self.edit(self.end) { *run } else { *run };
                self.begin(first);
                self.note("The run was resumed.");
            }
            Event::Steered { input } => {
                _ = self.add(ThreadItem::Input(ThreadInput::new(input, entry.position, InputState::Steering)))
            }
            Event::TurnStarted => self.open_reply(),
            Event::Replied { parts, .. } => {
                self.has_replied = Part::calls_of(parts).next().is_none();
                self.close_reply(&Part::text_of(parts), ReplyState::Whole);
            }
            Event::ReplyDiscarded { reason, text, .. } => self.close_reply(text, state_of(*reason)),
            Event::TurnRetried { reason } => self.restart_reply(format!("Retrying: {reason}")),
            Event::Restarted { reason, .. } => self.restart_reply(format!("Picked up again: {reason}")),
            Event::Corrected { .. } => self.note("That answer was not accepted, and was sent back."),
            Event::Compacted(compaction) => {
                self.close_reply("", ReplyState::Whole);
                self.note(match compaction.is_of_attachments() {
                    true => "The provider refused the request, so it was sent again with attachments left out.",
                    false => "The history was shortened to fit the model's window.",
                });
            }
            Event::RetryScheduled { until, failure, .. } => {
                self.close_reply("", ReplyState::Whole);
                self.note(format!("The run tries again at {until}, after this failure: {failure}"));
            }
            Event::RunBlocked { failure } => self.note(format!("Stopped by a change in the code: {failure}")),
            Event::RunUnblocked => self.note("The code agrees with the run again, and it carries on."),
            Event::HandedOff { to } => {
                self.note(format!("{} handed the conversation to {to}.", self.speaker));
                self.speaker = to.clone();
            }
            Event::SignalReceived(signal) => self.note(format!("The signal “{}” arrived.", signal.name)),
            Event::RunFinished { run, outcome, usage, continued_as: None, unfinished_text, .. } => {
                self.close_reply(unfinished_text, ReplyState::Stopped);
                self.end_run(*run, outcome, **usage);
            }
            Event::HistoryReplaced(replacement)
                if replacement.origin != Origin::Checkpoint || self.items.is_empty() =>
            {
                self.replace(entry, replacement);
            }
            any_event! {
                InputAccepted | ManifestRecorded | StepOpened | StepReopened | AttemptRecorded | ApprovalRequested
                | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed | RunFinished | HistoryReplaced
                | HistoryCut | CallParked | CallWoken | StepAbandoned | SignalTaken | RetryStarted | MessageSent
                | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
            } => {}
        }
    }

    fn begin(&mut self, run: RunId) {
        let end = self.end.take();
        if let Some(ThreadItem::End { can_resume, .. }) = self.edit(end) {
            *can_resume = false;
        }
        (self.run, self.has_replied) = (Some(run), false);
    }

    fn forget_calls(&mut self) {
        (self.calls, self.held, self.served) = Default::default();
    }

    fn end_run(&mut self, last: RunId, outcome: &Outcome, usage: Usage) {
        // The answer is a workflow's, or that of a tool which ended the run.
        if let (Outcome::Completed(answer), false) = (outcome, self.has_replied) {
            self.open_reply();
            match answer.as_str() {
                Some(text) => self.close_reply(text, ReplyState::Whole),
                None => self.close_reply(&answer.to_string(), ReplyState::Data),
            }
        }
        let failure = if let Outcome::Failed(failure) = outcome { Some(failure.clone()) } else { None };
        let can_resume = failure.as_ref().is_some_and(|failure| failure.kind.is_resumable());
        let run = self.run.take().unwrap_or(last);
        self.end = Some(self.add(ThreadItem::End { run, status: outcome.status(), failure, can_resume, usage }));
    }

    fn replace(&mut self, entry: &Entry, Replacement { origin, agent, messages, carried, .. }: &Replacement) {
        (0..self.items.len()).for_each(|place| _ = self.remove(Some(place)));
        self.forget_calls();
        self.speaker = carried.as_ref().and_then(|carried| carried.speaker.as_ref()).unwrap_or(agent).clone();
        let mut attachments = 0;
        for message in messages {
            match message {
                Message::User(content) if content.author != Author::Runtime => {
                    let attachments = StoredMedia::list(&content.media, entry.position, attachments);
                    self.add(ThreadItem::Input(ThreadInput {
                        attachments,
                        ..ThreadInput::new(content, 0, InputState::Sent)
                    }));
                }
                Message::Assistant(parts) => {
                    self.open_reply();
                    self.close_reply(&Part::text_of(parts), ReplyState::Whole);
                    let tools = Part::calls_of(parts).map(|call| &call.name).join(", ");
                    if !tools.is_empty() {
                        self.note(format!("Called {tools}"));
                    }
                }
                Message::User(_) | Message::Tool(_) => {}
            }
            attachments += message.media().len();
        }
        match origin {
            Origin::Fork { session, .. } => _ = self.add(ThreadItem::Fork { session: session.clone() }),
            Origin::Reset => self.note("The history was cleared."),
            Origin::Import => self.note("This conversation was imported."),
            Origin::Checkpoint => self.note("The journal before this point has been removed."),
        }
    }
}

fn input_of(request: &RunRequest, entry: &Entry, state: InputState) -> ThreadItem {
    let input = ThreadInput::new(&request.input, entry.position, state);
    let schedule = request.cause.as_ref().and_then(|cause| cause.schedule.as_ref());
    let sender = schedule.map(|name| format!("the schedule {name}").into()).or(input.sender.clone());
    ThreadItem::Input(ThreadInput { sender, run: Some(request.run), not_before: request.not_before, ..input })
}

fn state_of(reason: DiscardReason) -> ReplyState {
    match reason {
        DiscardReason::Failed(FailureKind::Truncated) => ReplyState::Truncated,
        DiscardReason::Failed(FailureKind::Refused) => ReplyState::Refused,
        DiscardReason::Failed(_) | DiscardReason::Empty => ReplyState::Discarded,
    }
}
