//! A session as the people in it saw it.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use crate::journal::{Entry, Event, Origin, Replacement, any_event};
use crate::text::answer_text;
use crate::{FailureKind, MemberId, Message, Outcome, Part};

/// Something that a person said, or an answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// Who said it.
    pub role: Speaker,
    /// The words. A structured answer is written out as JSON.
    pub text: String,
    /// The position of the entry that holds it.
    pub position: u64,
}

/// The two sides of a conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Speaker {
    /// A person, with a run's input or by steering it.
    User,
    /// The root agent or workflow, with a run's answer.
    Assistant,
}

/// The conversation since the session was last reset, as text alone.
///
/// Calls, reference material, and input that a guardrail blocked or has yet to pass are left out. Compaction takes
/// nothing away.
pub fn transcript(entries: &[impl Borrow<Entry>]) -> Vec<Line> {
    let mut conversation = Conversation::default();
    entries.iter().for_each(|entry| conversation.push(entry.borrow()));
    conversation.into_lines()
}

/// A [`transcript`] that is made an entry at a time.
#[derive(Default)]
pub(crate) struct Conversation {
    lines: Vec<Line>,
    has_begun: bool,
    /// The root's input until it is accepted, and where its run's lines begin.
    held: Option<Line>,
    run_from: usize,
    /// Under a workflow, the guardrails that judge the input may be those of the agent that it is passed to.
    input: Arc<str>,
    judges: HashSet<MemberId>,
    is_blocked: bool,
}

impl Conversation {
    pub(crate) fn into_lines(mut self) -> Vec<Line> {
        self.lines.retain(|line| !line.text.trim().is_empty());
        self.lines
    }

    pub(crate) fn push(&mut self, entry: &Entry) {
        let Self { lines, has_begun, held, run_from, input, judges, is_blocked } = self;
        let line = |role, text: &str| Line { role, text: text.to_owned(), position: entry.position };
        let (is_root, is_first) = (entry.member.is_root(), !std::mem::replace(has_begun, true));
        match &entry.event {
            Event::RunStarted { request, parent_call: None } => {
                (*input, *run_from, *is_blocked) = (request.input.text.clone(), lines.len(), false);
                *held = Some(line(Speaker::User, input))
                    .filter(|_| request.input.author.is_person() && request.continues.is_none());
                lines.extend(held.take_if(|_| !request.config.prepares));
            }
            Event::RunStarted { request, parent_call: Some(parent_call) } => {
                if parent_call.member.is_root() && request.config.prepares && request.input.text.contains(&**input) {
                    judges.insert(entry.member);
                }
            }
            Event::InputAccepted(_) if is_root => lines.extend(held.take()),
            Event::InputAccepted(_) => drop(judges.remove(&entry.member)),
            Event::Steered { input } if is_root => lines.push(line(Speaker::User, &input.text)),
            Event::RunFinished { outcome, continued_as: None, .. } => match outcome {
                Outcome::Completed(answer) if is_root => lines.push(line(Speaker::Assistant, &answer_text(answer))),
                _ if is_root && *is_blocked => lines.truncate(*run_from),
                Outcome::Failed(failure) => {
                    *is_blocked |= judges.remove(&entry.member) && failure.kind == FailureKind::Guardrail
                }
                _ => {}
            },
            Event::HistoryReplaced(replacement) if replacement.origin != Origin::Checkpoint || is_first => {
                *lines = spoken(replacement).map(|(role, text)| line(role, &text)).collect();
            }
            any_event! {
                RunQueued | RunWithdrawn | ManifestRecorded | TurnStarted | TurnRetried | Replied
                | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened | StepReopened | AttemptRecorded
                | ApprovalRequested | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed | Restarted
                | RunFinished | RunReopened | HistoryReplaced | HistoryCut | CallParked | CallWoken | StepAbandoned
                | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined
                | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed
                | Intervened | RequestEdited
            } => {}
        }
    }
}

fn spoken(replacement: &Replacement) -> impl Iterator<Item = (Speaker, String)> {
    replacement.messages.iter().filter_map(|message| match message {
        Message::User(content) if content.author.is_person() => Some((Speaker::User, message.text())),
        Message::Assistant(parts) if Part::calls_of(parts).next().is_none() => {
            Some((Speaker::Assistant, message.text()))
        }
        _ => None,
    })
}
