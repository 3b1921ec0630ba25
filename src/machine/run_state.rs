//! What the fold knows of sessions, runs and calls.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::History;
use super::work_clock::WorkClock;
use crate::journal::{CallPlan, CallResult, Effect, ParentCall, RootRelation, RunRequest};
use crate::util::json_depth::check_nesting;
use crate::{Attempt, CallId, Change, Content, MemberId, Outcome, Pending, RunId, Source, SpanId, Status, Usage};

/// One session of the tree.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Member {
    pub(super) history: History,
    /// The current run, or the last one.
    pub(super) run: Option<RunState>,
    /// A workflow's sessions that outlive their steps.
    pub(super) named: BTreeMap<Arc<str>, MemberId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The input has yet to enter the history.
    Preparing,
    /// The model is to be asked.
    Ready,
    /// A turn is open.
    Asking(SpanId),
    /// Calls of the last reply lack results.
    Calling,
    /// A workflow's body decides.
    Driving,
}

#[derive(Debug, PartialEq)]
pub(super) struct RunState {
    pub(super) request: Arc<RunRequest>,
    pub(super) parent_call: Option<ParentCall>,
    pub(super) span: SpanId,
    pub(super) phase: Phase,
    /// The position of the entry that began the phase.
    pub(super) phase_since: u64,
    pub(super) outcome: Option<Outcome>,
    pub(super) clock: WorkClock,
    /// Levels of delegation that may still lie below.
    pub(super) depth_left: u32,
    pub(super) parallel_children: u32,
    pub(super) relation: RootRelation,
    /// What this run and those below changed. Only kept under a workflow.
    pub(super) changes: Option<Vec<Change>>,
    pub(super) turns: u32,
    pub(super) corrections: u32,
    /// Model requests allowed for, here and below, whether answered yet or not.
    pub(super) requests: u64,
    pub(super) usage: Usage,
    /// The last reply's calls, or all of a workflow's steps, in order.
    pub(super) calls: Vec<CallRecord>,
    /// Every call before this index is done.
    pub(super) first_open: usize,
    pub(super) steps: HashMap<Arc<str>, CallId>,
    pub(super) steers: Vec<Content>,
    pub(super) tools: Option<Arc<[Arc<str>]>>,
    pub(super) sources: Vec<Source>,
    pub(super) attempts: Vec<Attempt>,
}

impl RunState {
    pub(super) fn status(&self) -> Status {
        match &self.outcome {
            Some(outcome) => outcome.status(),
            None if self.clock.is_paused() => Status::Waiting,
            None => Status::Running,
        }
    }

    pub(super) fn is_workflow(&self) -> bool {
        self.request.config.workflow
    }

    pub(super) fn enter(&mut self, phase: Phase, position: u64) {
        (self.phase, self.phase_since) = (phase, position);
    }

    /// The phase that follows the input.
    pub(super) fn working_phase(&self) -> Phase {
        if self.is_workflow() { Phase::Driving } else { Phase::Ready }
    }

    pub(super) fn call(&self, id: CallId) -> Option<&CallRecord> {
        self.calls.get(self.calls.binary_search_by_key(&id, |call| call.id).ok()?)
    }

    pub(super) fn call_mut(&mut self, id: CallId) -> Option<&mut CallRecord> {
        let index = self.calls.binary_search_by_key(&id, |call| call.id).ok()?;
        self.calls.get_mut(index)
    }

    pub(super) fn open_calls(&self) -> impl Iterator<Item = &CallRecord> {
        self.calls.iter().skip(self.first_open).filter(|call| !call.is_done())
    }

    pub(super) fn call_span(&self, call: CallId) -> SpanId {
        SpanId(derive_id(self.request.run, call.position, u64::from(call.index) + 1))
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
    /// The request for approval, if there was one.
    pub(super) gate: Option<Box<Pending>>,
    pub(super) approved: bool,
    pub(super) started: bool,
    /// The position of its result.
    pub(super) finished_at: u64,
    pub(super) child: Option<MemberId>,
    /// What a workflow is told of the child's run.
    pub(super) child_end: Option<Box<(Outcome, Vec<Change>)>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum CallState {
    Ready,
    Held,
    Running,
    Done(Box<CallResult>),
}

impl CallRecord {
    pub(super) fn new(id: CallId, wire_id: Arc<str>, tool: Arc<str>, input: Content, plan: CallPlan) -> Self {
        Self {
            id,
            wire_id,
            tool,
            input,
            plan,
            state: CallState::Ready,
            gate: None,
            approved: false,
            started: false,
            finished_at: 0,
            child: None,
            child_end: None,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self.state, CallState::Done(_))
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, CallState::Running)
    }

    /// The effect of a tool or code step.
    pub(super) fn effect(&self) -> Option<Effect> {
        if let CallPlan::Run { effect } = self.plan { Some(effect) } else { None }
    }

    pub(super) fn is_delegation(&self) -> bool {
        matches!(self.plan, CallPlan::Delegate(_))
    }

    pub(super) fn runs_alone(&self) -> bool {
        self.effect().is_some_and(|effect| effect != Effect::ReadOnly)
    }

    /// The arguments in a form that compares equal however they were spaced and ordered.
    pub(super) fn arguments(&self) -> Value {
        if self.input.text.trim().is_empty() {
            return serde_json::json!({});
        }
        let parsed = serde_json::from_str(&self.input.text).ok().filter(|value| check_nesting(value).is_ok());
        parsed.unwrap_or_else(|| Value::from(&*self.input.text))
    }
}

/// An id that depends only on its place in a run, so that the machine needs no randomness. Never zero.
pub(crate) fn derive_id(run: RunId, position: u64, slot: u64) -> u64 {
    let scramble = |mut x: u64| {
        x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ (x >> 31)
    };
    scramble(scramble(run.0.wrapping_add(scramble(position))).wrapping_add(slot)).max(1)
}
