//! All that is known of one step, as text.

use std::borrow::Borrow;

use super::{Step, StepKind, request};
use crate::journal::{Decision, Entry, Event, any_event};
use crate::text::answer_text;
use crate::{Media, MediaSource, Message, Outcome, Part};

/// The whole input and output of `step`, under headings. For a turn, the input is its [`request`].
///
/// The text is as models and tools wrote it, so make it [`printable`](crate::text::printable) for a terminal.
pub fn detail(entries: &[impl Borrow<Entry>], step: &Step) -> String {
    let event_at = |position| {
        let found = entries.binary_search_by_key(&position, |entry| entry.borrow().position).ok();
        found.map(|index| &entries[index].borrow().event)
    };
    let mut sections: Vec<(String, String)> = Vec::new();
    let mut add = |heading: &str, text: String| sections.push((heading.to_owned(), text));
    let Some(opening) = event_at(step.opened) else { return String::new() };
    let heading = if step.kind == StepKind::Call { "arguments" } else { "input" };
    add(heading, step.whole_input(opening).unwrap_or_default().to_string());
    if step.kind != StepKind::Turn && step.call.is_none() {
        add("attachments", attachments(opening.media()));
    }
    let later = entries.iter().map(|entry| &entry.borrow().event).filter(|_| step.call.is_some());
    for event in later.filter(|event| event.call() == step.call) {
        if let Event::ApprovalDecided { decision: Decision { arguments: Some(changed), .. }, .. } = event {
            add("arguments as a person changed them", changed.to_string());
        }
    }
    if let Some(pending) = opening.pending() {
        add("reason", pending.reason.clone());
        add("preview", pending.preview.clone().unwrap_or_default());
    }
    if let Some(sent) = (step.kind == StepKind::Turn).then(|| request(entries, step.opened)).flatten() {
        if let Some(manifest) = &sent.manifest {
            add("system", manifest.system.clone());
            add("tools", manifest.tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>().join(", "));
        }
        for message in &sent.messages {
            match message {
                Message::User(_) => add("user", message.text()),
                Message::Assistant(parts) => add("assistant", words_and_calls(parts)),
                Message::Tool(result) => add(&format!("result of {}", result.name), message.text()),
            }
            add("attachments", attachments(message.media()));
        }
    }
    step.interventions.iter().for_each(|intervention| add("middleware", intervention.to_string()));
    step.retries.iter().for_each(|mark| add("retried", mark.reason.clone()));
    step.restarts.iter().for_each(|mark| add("restarted", mark.reason.clone()));
    match step.closed.and_then(event_at).unwrap_or(&Event::TurnStarted) {
        Event::Replied { parts, .. } => add("reply", words_and_calls(parts)),
        Event::ReplyDiscarded { reason, text, .. } if !text.is_empty() => {
            add(&format!("reply, discarded ({reason})"), text.clone());
        }
        Event::RunFinished { unfinished_text, .. } if step.kind == StepKind::Turn && !unfinished_text.is_empty() => {
            add("reply, stopped", unfinished_text.to_string());
        }
        Event::CallFinished { result, .. } => {
            add("result", result.content.text.to_string());
            add("attachments", attachments(&result.content.media));
            result.passages.iter().for_each(|passage| add(&passage.source, passage.text.clone()));
        }
        Event::InputAccepted(accepted) => {
            add("outcome", step.output.clone());
            accepted.passages.iter().for_each(|passage| add(&passage.source, passage.text.clone()));
        }
        Event::Compacted(compaction) => {
            add("summary", compaction.summary.as_ref().map_or(&step.output, |summary| &summary.text).clone());
        }
        Event::RunFinished { outcome: Outcome::Completed(answer), .. } => add("answer", answer_text(answer)),
        Event::RunFinished { outcome: Outcome::Failed(failure), .. } => add("error", failure.message.clone()),
        any_event! {
            RunQueued | RunWithdrawn | RunStarted | ManifestRecorded | TurnStarted | TurnRetried | ReplyDiscarded
            | Corrected | Steered | StepOpened | StepReopened | AttemptRecorded | ApprovalRequested | ApprovalDecided
            | CallStarted | Paused | Resumed | Restarted | RunFinished | RunReopened | HistoryReplaced | HistoryCut
            | CallParked | CallWoken | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted
            | RunBlocked | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
            | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
        } => add("outcome", step.output.clone()),
    }
    let filled = sections.iter().filter(|(_, text)| !text.trim().is_empty());
    filled.map(|(heading, text)| format!("── {heading}\n{}\n", text.trim_end())).collect()
}

fn attachments<'a>(media: impl IntoIterator<Item = &'a Media>) -> String {
    let line = |media: &Media| match media.source() {
        MediaSource::Url(url) => format!("{} at {url}\n", media.media_type()),
        MediaSource::Base64(text) => {
            format!("{}, {} bytes\n", media.media_type(), text.trim_end_matches('=').len() * 3 / 4)
        }
    };
    media.into_iter().map(line).collect()
}

fn words_and_calls(parts: &[Part]) -> String {
    let calls = Part::calls_of(parts).map(|call| format!("\ncalls {} {}", call.name, call.arguments));
    (Part::text_of(parts) + &calls.collect::<String>()).trim_start().to_owned()
}
