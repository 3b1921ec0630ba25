//! What a tree's journal says, and the questions that it answers.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use super::run_state::{CallRecord, CallState, Member, RunState};
use super::{BodyStart, History, RecordedStep, StepEnd, TurnOrder};
use crate::journal::{Outgoing, Park, RequestTally, RunAgents, RunRequest, ScheduleState, Signal, WorkflowStep};
use crate::{CallId, Failure, MemberId, Outcome, Pending, RunId, SessionId, SpanId, Timestamp, Usage};

/// The fold of one tree's journal. Only [`apply`](Self::apply) changes it.
#[derive(Debug, PartialEq)]
pub(crate) struct TreeState {
    pub(super) session: SessionId,
    pub(super) position: u64,
    pub(super) last_at: Timestamp,
    pub(super) members: BTreeMap<MemberId, Box<Member>>,
    /// Input that waits its turn, or its time.
    pub(super) queue: VecDeque<Arc<RunRequest>>,
    pub(super) pending: BTreeMap<CallId, (MemberId, Pending)>,
    pub(super) parked: BTreeMap<CallId, MemberId>,
    /// Runs that will try again, with when and after what.
    pub(super) retrying: BTreeMap<MemberId, (Timestamp, Failure)>,
    pub(super) blocked: BTreeMap<MemberId, Failure>,
    pub(super) signals: VecDeque<Signal>,
    pub(super) schedules: BTreeMap<Arc<str>, ScheduleState>,
    pub(super) outbox: VecDeque<Arc<Outgoing>>,
    /// Writes of unknown outcome, as tool and arguments.
    pub(super) unknown_writes: Vec<(Arc<str>, Value)>,
    pub(super) manifests: HashSet<Arc<str>>,
    /// Active runs that have a time limit.
    pub(super) timed: BTreeSet<MemberId>,
    /// How often the tree's process has died since the tree last made progress.
    pub(super) crashes: u32,
    pub(super) agent: Arc<str>,
    pub(super) user: Option<Arc<str>>,
    pub(super) title: String,
    pub(super) earlier_usage: Usage,
    /// These two are only kept up for the next whole history, so that readers need not go back beyond it.
    pub(super) requests: Option<RequestTally>,
    pub(super) began_after: u64,
    /// The stretch of the journal since its last whole history: where it begins, its size, and its root runs.
    pub(super) fold_after: u64,
    pub(super) stretch_bytes: usize,
    pub(super) stretch_runs: Vec<RunId>,
    /// Whether the last entry changed the tree's summary.
    pub(super) summary_changed: bool,
}

impl TreeState {
    /// A state that expects the entries after `position`, which is 0 or a `fold_after`.
    pub(crate) fn new(session: SessionId, position: u64) -> Self {
        Self {
            session,
            position,
            last_at: Timestamp::default(),
            members: BTreeMap::from([(MemberId::ROOT, Box::default())]),
            queue: VecDeque::new(),
            pending: BTreeMap::new(),
            parked: BTreeMap::new(),
            retrying: BTreeMap::new(),
            blocked: BTreeMap::new(),
            signals: VecDeque::new(),
            schedules: BTreeMap::new(),
            outbox: VecDeque::new(),
            unknown_writes: Vec::new(),
            manifests: HashSet::new(),
            timed: BTreeSet::new(),
            crashes: 0,
            agent: Arc::default(),
            user: None,
            title: String::new(),
            earlier_usage: Usage::default(),
            requests: Some(RequestTally::default()),
            began_after: 0,
            fold_after: position,
            stretch_bytes: 0,
            stretch_runs: Vec::new(),
            summary_changed: false,
        }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn crashes(&self) -> u32 {
        self.crashes
    }

    /// The current or last root run, by the id under which it was asked for.
    pub(crate) fn latest_run(&self) -> Option<RunId> {
        self.run(MemberId::ROOT).map(|run| run.request.first_run())
    }

    pub(crate) fn session(&self) -> &SessionId {
        &self.session
    }

    /// The request of session `id`'s active run.
    pub(crate) fn request(&self, id: MemberId) -> Option<&Arc<RunRequest>> {
        self.active(id).map(|run| &run.request)
    }

    /// The sessions that have an active run, each after the one above it.
    pub(crate) fn active_members(&self) -> Vec<MemberId> {
        self.members.keys().copied().filter(|id| self.active(*id).is_some()).collect()
    }

    /// The session of a call that waits for a person.
    pub(crate) fn session_awaiting(&self, call: CallId) -> Option<MemberId> {
        self.pending.get(&call).map(|(member, _)| *member)
    }

    /// The input that waits, in order.
    pub(crate) fn queue(&self) -> impl Iterator<Item = &Arc<RunRequest>> {
        self.queue.iter()
    }

    /// The first input whose time has come by `now`.
    pub(super) fn next_queued(&self, now: Timestamp) -> Option<&Arc<RunRequest>> {
        self.queue.iter().find(|request| request.not_before.is_none_or(|time| time <= now))
    }

    pub(crate) fn history(&self, id: MemberId) -> Option<&History> {
        self.members.get(&id).map(|member| &member.history)
    }

    /// Writes of unknown outcome, as tool and arguments.
    pub(crate) fn unknown_writes(&self) -> &[(Arc<str>, Value)] {
        &self.unknown_writes
    }

    /// The agent that speaks in session `id`.
    pub(crate) fn speaker(&self, id: MemberId) -> Option<&Arc<str>> {
        let member = self.members.get(&id)?;
        member.speaker.as_ref().or(member.run.as_ref().map(|run| &run.request.agent))
    }

    /// The agents of each run from the root down to session `id`.
    pub(crate) fn path(&self, id: MemberId) -> Vec<RunAgents> {
        let names = |(id, run): (_, &RunState)| {
            Some(RunAgents { agent: run.request.agent.clone(), speaker: self.speaker(id)?.clone() })
        };
        let mut path: Vec<_> = self.lineage(id).filter_map(names).collect();
        path.reverse();
        path
    }

    /// The tools that session `id`'s open calls are for, whether they have started or not.
    pub(crate) fn open_tools(&self, id: MemberId) -> Vec<Arc<str>> {
        let calls = self.active(id).filter(|run| !run.is_workflow()).into_iter().flat_map(RunState::open_calls);
        let needs_tool = |call: &&CallRecord| {
            call.state != CallState::Parked || call.park().is_some_and(|park| park.state.is_some())
        };
        calls.filter(needs_tool).map(|call| call.tool.clone()).collect()
    }

    /// What session `id`'s turn under `span` needs to know.
    pub(crate) fn turn_order(&self, id: MemberId, span: SpanId) -> Option<TurnOrder> {
        let (run, history) = self.active(id).zip(self.history(id))?;
        Some(TurnOrder {
            span,
            history: history.for_model.clone(),
            tools: run.tools.clone(),
            overflows: history.overflows.clone(),
            sources: history.sources.iter().map(|source| source.n).collect(),
            corrections: run.corrections,
            turns: run.turns,
        })
    }

    /// What the body of session `id`'s workflow needs to catch up with its journal.
    pub(crate) fn body_start(&self, id: MemberId) -> BodyStart {
        let recorded = |call: &CallRecord| RecordedStep {
            step: WorkflowStep::new(call.tool.clone(), call.input.clone(), call.plan.clone()),
            end: step_end(call).map(|end| (call.finished_at, end)),
            is_optional: call.waits.as_ref().is_some_and(|waits| waits.is_optional),
            abandoned_after: call.waits.as_ref().and_then(|waits| waits.abandoned_after),
        };
        let steps = self.run(id).iter().flat_map(|run| &run.calls).map(recorded).collect();
        BodyStart { history: self.history(id).map(History::earlier).unwrap_or_default(), steps }
    }

    /// The name of a workflow's step and how it ended, if it has.
    pub(crate) fn step_end(&self, id: MemberId, call: CallId) -> Option<(Arc<str>, Box<StepEnd>)> {
        let step = self.run(id)?.call(call)?;
        Some((step.tool.clone(), step_end(step)?))
    }

    /// The parked calls, oldest first.
    pub(super) fn parks(&self) -> impl Iterator<Item = (MemberId, &Park)> {
        self.parked.iter().filter_map(|(call, id)| Some((*id, self.run(*id)?.call(*call)?.park()?)))
    }

    pub(super) fn run(&self, id: MemberId) -> Option<&RunState> {
        self.members.get(&id)?.run.as_ref()
    }

    pub(super) fn active(&self, id: MemberId) -> Option<&RunState> {
        self.run(id).filter(|run| run.outcome.is_none())
    }

    /// The open call `call` of session `id`, with its run.
    pub(super) fn open_call(&self, id: MemberId, call: CallId) -> Option<(&RunState, &CallRecord)> {
        let run = self.active(id)?;
        run.call(call).filter(|call| !matches!(call.state, CallState::Done(_))).map(|call| (run, call))
    }

    /// The run of session `id`, then those above it.
    pub(super) fn lineage(&self, id: MemberId) -> impl Iterator<Item = (MemberId, &RunState)> {
        let with_run = |id| Some((id, self.run(id)?));
        std::iter::successors(with_run(id), move |(_, run)| with_run(run.parent_call?.member))
    }
}

fn step_end(step: &CallRecord) -> Option<Box<StepEnd>> {
    let CallState::Done(result) = &step.state else { return None };
    let (mut outcome, changes) = step.child_end.as_deref().cloned().unzip();
    // The result has the answer with its citations under the workflow's numbers.
    if let Some(Outcome::Completed(answer)) = outcome.as_mut().filter(|_| !result.sources.is_empty()) {
        let text = &*result.content.text;
        *answer = text.parse().ok().filter(|_| !answer.is_string()).unwrap_or_else(|| text.into());
    }
    Some(Box::new(StepEnd { result: (**result).clone(), outcome, changes: changes.unwrap_or_default() }))
}
