//! Checking a journal against the runtime's promises, independently of the machine that wrote it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::journal::{CallPlan, Effect, Entry, Event, any_event};
use crate::{CallId, MemberId, Usage};

/// A broken promise, or something that kept a test from finding out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub(super) String);

/// Checks the whole journal of a tree whose runs have all ended: no write started twice, no held call started without
/// its approval, every call has one result, and each root run's usage is the sum of its parts.
pub fn audit(entries: &[Arc<Entry>]) -> Result<(), Violation> {
    let mut state = AuditState::default();
    for entry in entries {
        state.enter(entry).map_err(|problem| Violation(format!("entry {}: {problem}", entry.position)))?;
    }
    match (state.open_calls.keys().next(), state.open_runs.first()) {
        (Some(call), _) => Err(Violation(format!("call {call} has no result"))),
        (None, Some(member)) => Err(Violation(format!("the run in session {member} never ended"))),
        (None, None) => Ok(()),
    }
}

#[derive(Default)]
struct AuditState {
    open_runs: BTreeSet<MemberId>,
    open_calls: BTreeMap<CallId, MemberId>,
    unstarted_writes: BTreeSet<CallId>,
    started_writes: BTreeSet<CallId>,
    uncounted_calls: BTreeSet<CallId>,
    held: BTreeSet<CallId>,
    usage: Usage,
}

impl AuditState {
    fn enter(&mut self, entry: &Entry) -> Result<(), String> {
        let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
        match &entry.event {
            Event::RunStarted { .. } | Event::RunReopened { .. } => {
                if entry.member.is_root() && matches!(entry.event, Event::RunStarted { .. }) {
                    self.usage = Usage::default();
                }
                require(self.open_runs.insert(entry.member), "a run began inside another")?;
            }
            Event::Replied { plans, record, .. } => {
                self.usage += record.usage();
                for (index, plan) in (0..).zip(plans) {
                    self.open_call(entry, index, plan);
                    self.uncounted_calls.insert(CallId { position: entry.position, index });
                }
            }
            Event::ReplyDiscarded { record, .. } => self.usage += record.usage(),
            Event::Compacted(compaction) => compaction.record.iter().for_each(|record| self.usage += record.usage()),
            Event::StepOpened(step) => self.open_call(entry, 0, &step.plan),
            Event::StepReopened { call } => {
                require(self.open_calls.insert(*call, entry.member).is_none(), "an open step was reopened")?
            }
            Event::ApprovalRequested(pending) => drop(self.held.insert(pending.call)),
            Event::ApprovalDecided { call, approved: true, .. } => drop(self.held.remove(call)),
            Event::CallStarted { call, .. } => {
                require(self.open_calls.contains_key(call), "a call started after its result")?;
                require(!self.held.contains(call), "a call started without its approval")?;
                require(!self.started_writes.contains(call), "a write started twice")?;
                self.started_writes.extend(self.unstarted_writes.take(call));
                self.usage.tool_calls += u64::from(self.uncounted_calls.remove(call));
            }
            Event::CallFinished { call, .. } => {
                require(self.open_calls.remove(call).is_some(), "a call got a second result")?
            }
            Event::RunFinished { usage, .. } => {
                require(self.open_runs.remove(&entry.member), "a run ended twice")?;
                require(
                    self.open_calls.values().all(|member| *member != entry.member),
                    "a run ended with a call open",
                )?;
                require(
                    !entry.member.is_root() || **usage == self.usage,
                    "the run's usage is not the sum of its parts",
                )?;
            }
            any_event! {
                RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried | Corrected
                | Steered | AttemptRecorded | ApprovalDecided | Paused | Resumed | Restarted | HistoryReplaced
            } => {}
        }
        Ok(())
    }

    fn open_call(&mut self, entry: &Entry, index: u32, plan: &CallPlan) {
        let call = CallId { position: entry.position, index };
        self.open_calls.insert(call, entry.member);
        if *plan == (CallPlan::Run { effect: Effect::Write }) {
            self.unstarted_writes.insert(call);
        }
    }
}
