//! Counts that show what a simulation has really tried.

use std::collections::BTreeMap;
use std::fmt;

use crate::journal::{Awaited, CallOutcome, Entry, Event, InboxMessage, Origin, OutgoingBody, any_event};
use crate::store::{Receipt, Refusal, Write};
use crate::{FailureKind, Outcome, Settlement};

/// How often each kind of fault, feature and race occurred. It prints as three tables, and tallies can be added.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The faults that were injected.
    pub faults: BTreeMap<String, u64>,
    /// What the runs did.
    pub features: BTreeMap<&'static str, u64>,
    /// The races and recoveries that came of both.
    pub races: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub(super) fn count_answer(&mut self, write: &Write, answer: &Result<Receipt, Refusal>) {
        let race = match answer {
            Ok(receipt) if receipt.taken_over => Some("a tree is taken over from a dead or frozen node"),
            Ok(receipt) if receipt.duplicate.is_some() => Some("a repeated message is dropped"),
            Err(Refusal::Fenced) => Some("a commit is fenced off"),
            Err(Refusal::Missing) if matches!(write, Write::Commit(_)) => Some("a commit loses to a delete"),
            Err(Refusal::QueueFull) => Some("an inbox is full"),
            Err(Refusal::OverQuota) => Some("an exchange has used up its messages"),
            Err(Refusal::NotPending(Some(Settlement::Expired))) => Some("a decision loses to its deadline"),
            Err(Refusal::NotPending(Some(Settlement::Cancelled))) => Some("a decision loses to a cancel"),
            Err(Refusal::NotPending(Some(Settlement::Approved | Settlement::Denied | Settlement::Answered))) => {
                Some("a decision loses to another")
            }
            _ => None,
        };
        let feature = match write {
            Write::Delete { .. } | Write::Prune { .. } => Some("delete"),
            Write::Post(post) if matches!(post.message, InboxMessage::Cancel { .. }) => Some("cancel"),
            _ => None,
        };
        self.count(feature.filter(|_| answer.is_ok()), race);
    }

    pub(super) fn count_entry(&mut self, entry: &Entry) {
        let (feature, race) = (|name| (Some(name), None), |name| (None, Some(name)));
        let (feature, race) = match &entry.event {
            Event::RunStarted { request, parent_call } => feature(match request.cause.as_deref() {
                _ if request.continues.is_some() => "continue as new",
                _ if request.config.workflow => "run of a workflow",
                _ if parent_call.is_some() => "run of a worker",
                _ if request.not_before.is_some() => "input for later",
                Some(cause) if cause.schedule.is_some() => "tick of a schedule",
                Some(cause) if cause.is_reply => "reply of a background job",
                _ => "run of an agent",
            }),
            Event::CallParked(park) => feature(match park.on {
                Awaited::Time => "sleep",
                Awaited::Signal(_) => "wait for a signal",
                Awaited::Result(_) => "question",
                Awaited::Answer { .. } => "ask",
                Awaited::Delivery(_) => "send",
            }),
            Event::CallFinished { result, .. } if result.outcome == CallOutcome::Expired => {
                race("a wait loses to its deadline")
            }
            Event::CallFinished { result, .. } if result.outcome == CallOutcome::Unknown => {
                race("a write's outcome is unknown")
            }
            Event::RunFinished { outcome: Outcome::Failed(failure), .. } if failure.kind == FailureKind::Limit => {
                feature("limit or budget reached")
            }
            Event::RunFinished { outcome: Outcome::Failed(failure), .. } if failure.kind == FailureKind::Crashed => {
                race("a run is given up after crashes")
            }
            Event::MessageSent(message) if matches!(message.body, OutgoingBody::Webhook { .. }) => feature("webhook"),
            Event::MessageSent(message) if message.is_for_outside() => feature("job cancelled elsewhere"),
            Event::DeliveryFailed { .. } => race("a notice is not taken"),
            Event::MessageDelivered { error: Some(_), .. } => race("a message is refused"),
            Event::HistoryReplaced(replacement) => {
                feature(if replacement.origin == Origin::Checkpoint { "checkpoint" } else { "reset or fork" })
            }
            Event::RetryScheduled { outage, .. } => {
                feature(if *outage { "outage waited out" } else { "run tried again" })
            }
            Event::Replied { .. } => feature("model reply"),
            Event::CallStarted { .. } => feature("call or step"),
            Event::ApprovalDecided { .. } => feature("decision"),
            Event::Compacted(_) => feature("compaction"),
            Event::Steered { .. } => feature("steering"),
            Event::HandedOff { .. } => feature("handoff"),
            Event::RunReopened { .. } => feature("resume"),
            Event::SignalTaken { .. } => race("a signal beats its deadline"),
            Event::StepAbandoned { .. } => race("a step loses a race"),
            Event::RunJoined { .. } => race("a reply joins a run in progress"),
            Event::RunBlocked { .. } => race("a deploy stops a run"),
            Event::RunUnblocked => race("a deploy carries a stopped run on"),
            Event::Restarted { .. } => race("lost work is picked up"),
            any_event! {
                RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried | ReplyDiscarded
                | Corrected | StepOpened | StepReopened | AttemptRecorded | ApprovalRequested | CallFinished | Paused
                | Resumed | RunFinished | HistoryCut | CallWoken | SignalReceived | RetryStarted | MessageSent
                | MessageDelivered | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed | Intervened | RequestEdited
            } => (None, None),
        };
        self.count(feature, race);
    }

    fn count(&mut self, feature: Option<&'static str>, race: Option<&'static str>) {
        feature.into_iter().for_each(|name| *self.features.entry(name).or_default() += 1);
        race.into_iter().for_each(|name| *self.races.entry(name).or_default() += 1);
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        other.faults.into_iter().for_each(|(name, count)| *self.faults.entry(name).or_default() += count);
        other.features.into_iter().for_each(|(name, count)| *self.features.entry(name).or_default() += count);
        other.races.into_iter().for_each(|(name, count)| *self.races.entry(name).or_default() += count);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn table(f: &mut fmt::Formatter<'_>, heading: &str, counts: &BTreeMap<impl fmt::Display, u64>) -> fmt::Result {
            writeln!(f, "| {heading} | Times |\n|---|---:|")?;
            counts.iter().try_for_each(|(name, count)| writeln!(f, "| {name} | {count} |"))?;
            writeln!(f)
        }
        table(f, "Fault", &self.faults)?;
        table(f, "Feature", &self.features)?;
        table(f, "Race", &self.races)
    }
}
