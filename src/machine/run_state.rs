//! What the fold knows of sessions, runs and calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::History;
use super::ids::call_span;
use super::work_clock::WorkClock;
use crate::journal::{
    AfterCalls, CallPlan, CallResult, Decision, Effect, ParentCall, Park, RootRelation, RunRequest, Signal,
};
use crate::util::json_depth::check_nesting;
use crate::{Attempt, CallId, Change, Content, Failure, MemberId, Outcome, Pending, Source, SpanId, Timestamp, Usage};

/// One session of the tree.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Member {
    pub(super) history: History,
    /// The current run, or the last one.
    pub(super) run: Option<RunState>,
    /// A workflow's sessions that outlive their steps.
    pub(super) named: BTreeMap<Arc<str>, MemberId>,
    /// Steering that has not been heard yet.
    pub(super) steers: Vec<Content>,
    /// The agent that has taken over from the one that its runs name.
    pub(super) speaker: Option<Arc<str>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The input has yet to be checked and enriched.
    Preparing,
    /// The model is to be asked.
    Ready,
    /// A turn is open.
    Asking(SpanId),
    /// Calls of the last reply lack results.
    Calling,
    /// A workflow's body decides.
    Driving,
    /// The run has failed, and waits to try again.
    Retrying,
}

#[derive(Debug, PartialEq)]
pub(super) struct RunState {
    pub(super) request: Arc<RunRequest>,
    pub(super) parent_call: Option<ParentCall>,
    pub(super) span: SpanId,
    /// The position of its first entry.
    pub(super) started_at: u64,
    pub(super) phase: Phase,
    /// The position of the entry that began the phase.
    pub(super) phase_since: u64,
    /// Whether its present speaker has checked the input, and whether that is in the history.
    pub(super) is_prepared: bool,
    pub(super) has_input: bool,
    pub(super) outcome: Option<Outcome>,
    pub(super) clock: WorkClock,
    /// Levels of delegation that may still lie below.
    pub(super) depth_left: u32,
    pub(super) parallel_children: u32,
    pub(super) relation: RootRelation,
    /// What this run and those below changed. Only kept under a workflow.
    pub(super) changes: Option<Vec<Change>>,
    /// Whether a write has started, here or below.
    pub(super) has_written: bool,
    pub(super) turns: u32,
    pub(super) corrections: u32,
    pub(super) retries: RunRetries,
    /// Model requests allowed for, here and below, whether answered yet or not.
    pub(super) requests: u64,
    pub(super) usage: Usage,
    /// The last reply's calls, or all of a workflow's steps, in order.
    pub(super) calls: Vec<CallRecord>,
    /// The indexes of those that have no result.
    pub(super) open: BTreeSet<usize>,
    pub(super) steps: HashMap<Arc<str>, CallId>,
    pub(super) after_calls: Option<Box<AfterCalls>>,
    pub(super) tools: Option<Arc<[Arc<str>]>>,
    pub(super) sources: Vec<Source>,
    pub(super) attempts: Vec<Attempt>,
}

/// How often a run has tried again.
#[derive(Debug, Default, PartialEq)]
pub(super) struct RunRetries {
    /// Under its failure policy.
    pub(super) failures: u32,
    /// When the present outage began, and how many requests it has cost.
    pub(super) outage: Option<(Timestamp, u32)>,
}

impl RunState {
    pub(super) fn is_workflow(&self) -> bool {
        self.request.config.workflow
    }

    pub(super) fn failure(&self) -> Option<&Failure> {
        if let Some(Outcome::Failed(failure)) = &self.outcome { Some(failure) } else { None }
    }

    pub(super) fn enter(&mut self, phase: Phase, position: u64) {
        (self.phase, self.phase_since) = (phase, position);
    }

    /// Enters the phase in which work begins.
    pub(super) fn begin_work(&mut self, position: u64) {
        let working = if self.is_workflow() { Phase::Driving } else { Phase::Ready };
        self.enter(if self.is_prepared { working } else { Phase::Preparing }, position);
    }

    pub(super) fn index_of(&self, id: CallId) -> Option<usize> {
        self.calls.binary_search_by_key(&id, |call| call.id).ok()
    }

    pub(super) fn call(&self, id: CallId) -> Option<&CallRecord> {
        self.calls.get(self.index_of(id)?)
    }

    pub(super) fn call_mut(&mut self, id: CallId) -> Option<&mut CallRecord> {
        self.index_of(id).and_then(|index| self.calls.get_mut(index))
    }

    pub(super) fn add_call(&mut self, call: CallRecord) {
        self.open.insert(self.calls.len());
        self.calls.push(call);
    }

    pub(super) fn open_calls(&self) -> impl Iterator<Item = &CallRecord> {
        self.open.iter().filter_map(|index| self.calls.get(*index))
    }

    pub(super) fn call_span(&self, call: CallId) -> SpanId {
        call_span(self.request.run, call)
    }
}

/// A call of a reply, or a step of a workflow.
#[derive(Debug, PartialEq)]
pub(super) struct CallRecord {
    pub(super) id: CallId,
    pub(super) wire_id: Arc<str>,
    /// The tool's name, or the step's.
    pub(super) tool: Arc<str>,
    pub(super) input: Content,
    pub(super) plan: CallPlan,
    pub(super) state: CallState,
    pub(super) opened_at: Timestamp,
    /// Whether its body may have run.
    pub(super) started: bool,
    /// Whether it has been counted as a tool call.
    pub(super) counted: bool,
    /// The position of its result.
    pub(super) finished_at: u64,
    pub(super) child: Option<MemberId>,
    /// What few calls have, kept apart so that the others stay small.
    pub(super) waits: Option<Box<CallWaits>>,
    /// What a workflow is told of the child's run.
    pub(super) child_end: Option<Box<(Outcome, Vec<Change>)>>,
}

/// What a call has waited for, and how those waits ended.
#[derive(Debug, Default, PartialEq)]
pub(super) struct CallWaits {
    /// The last request for approval, and the decision on it.
    pub(super) approval_request: Option<Pending>,
    pub(super) decision: Option<Decision>,
    pub(super) park: Option<Park>,
    /// How that park ended, if the tool then runs again.
    pub(super) woken: Option<CallResult>,
    pub(super) signal: Option<Signal>,
    pub(super) abandoned_after: Option<Duration>,
    /// Whether the body may pass it by: other code inserted it, or it followed a failure that has been tried again.
    pub(super) is_optional: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum CallState {
    Ready,
    Held,
    Running,
    Parked,
    Done(Box<CallResult>),
}

impl CallRecord {
    pub(super) fn new(
        id: CallId,
        at: Timestamp,
        wire_id: Arc<str>,
        tool: Arc<str>,
        input: Content,
        plan: CallPlan,
    ) -> Self {
        let (started, counted, finished_at, child, waits, child_end) = Default::default();
        let state = CallState::Ready;
        Self {
            id,
            wire_id,
            tool,
            input,
            plan,
            state,
            opened_at: at,
            started,
            counted,
            finished_at,
            child,
            waits,
            child_end,
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.state == CallState::Running
    }

    pub(super) fn waits_mut(&mut self) -> &mut CallWaits {
        self.waits.get_or_insert_default()
    }

    pub(super) fn approval_request(&self) -> Option<&Pending> {
        self.waits.as_ref()?.approval_request.as_ref()
    }

    pub(super) fn approval(&self) -> Option<&Decision> {
        self.waits.as_ref()?.decision.as_ref().filter(|decision| decision.approved)
    }

    pub(super) fn park(&self) -> Option<&Park> {
        self.waits.as_ref()?.park.as_ref()
    }

    /// The effect of a tool or code step.
    pub(super) fn effect(&self) -> Option<Effect> {
        if let CallPlan::Run { effect, .. } = self.plan { Some(effect) } else { None }
    }

    /// Whether running its body again could do harm.
    pub(super) fn is_write(&self) -> bool {
        self.effect() == Some(Effect::Write) && !self.park().is_some_and(|park| park.is_repeatable)
    }

    pub(super) fn is_delegation(&self) -> bool {
        matches!(self.plan, CallPlan::Delegate(_))
    }

    pub(super) fn runs_alone(&self) -> bool {
        self.effect().is_some_and(|effect| effect != Effect::ReadOnly)
    }

    /// The arguments that it runs with, which an approver may have changed.
    pub(super) fn arguments_text(&self) -> &Arc<str> {
        self.waits.as_ref().and_then(|waits| waits.decision.as_ref()?.arguments.as_ref()).unwrap_or(&self.input.text)
    }

    /// Those in a form that compares equal however they were spaced and ordered.
    pub(super) fn arguments(&self) -> Value {
        let text = self.arguments_text();
        if text.trim().is_empty() {
            return serde_json::json!({});
        }
        let parsed = serde_json::from_str(text).ok().filter(|value| check_nesting(value).is_ok());
        parsed.unwrap_or_else(|| Value::from(&**text))
    }
}
