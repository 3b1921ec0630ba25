//! The part of the fold that links runs to each other: their starts, their ends, and what they leave their parents.

use std::sync::Arc;

use super::TreeState;
use super::limits::levels;
use super::run_state::{Phase, RunState};
use super::work_clock::WorkClock;
use crate::journal::{
    AfterCalls, CallOutcome, CallPlan, CallResult, Effect, Entry, ParentCall, RootRelation, RunRequest,
};
use crate::text::{answer_text, shorten};
use crate::types::citation::cited_in_format_1;
use crate::{CallId, Change, MemberId, Message, Outcome, Part, RunId, Source};

const TITLE_BYTES: usize = 120;
/// How many writes of unknown outcome a tree remembers.
const MOST_UNKNOWN_WRITES: usize = 1000;

impl TreeState {
    pub(super) fn apply_run_started(
        &mut self,
        entry: &Entry,
        request: &Arc<RunRequest>,
        parent_call: Option<ParentCall>,
    ) {
        let id = entry.member;
        self.forget_children(id, false);
        let (limits, prepares) = (request.config.limits, request.config.prepares);
        let parent = parent_call.and_then(|parent_call| self.run(parent_call.member));
        let depth_above =
            parent.map(|parent| parent.depth_left.saturating_sub(levels(parent, request.config.workflow)));
        let tightest = |own: Option<u32>, above: Option<u32>| own.into_iter().chain(above).min().unwrap_or(u32::MAX);
        let mut run = RunState {
            request: request.clone(),
            parent_call,
            span: entry.span,
            started_at: entry.position,
            phase: Phase::Preparing,
            phase_since: entry.position,
            is_prepared: !prepares,
            has_input: !prepares,
            outcome: None,
            clock: WorkClock::started(entry.at),
            depth_left: tightest(limits.depth, depth_above),
            parallel_children: tightest(limits.parallel_children, parent.map(|parent| parent.parallel_children)).max(1),
            relation: RootRelation::of(request, parent.map(|parent| &parent.relation)),
            changes: parent.filter(|parent| parent.is_workflow() || parent.changes.is_some()).map(|_| Vec::new()),
            has_written: false,
            turns: 0,
            corrections: 0,
            retries: Default::default(),
            requests: 0,
            usage: Default::default(),
            calls: Vec::new(),
            open: Default::default(),
            steps: Default::default(),
            after_calls: None,
            tools: None,
            sources: Vec::new(),
            attempts: Vec::new(),
        };
        run.begin_work(entry.position);

        let member = self.members.entry(id).or_default();
        // Steering that came too late for the last run was acknowledged all the same.
        member.steers.drain(..).for_each(|input| member.history.push(Message::User(input)));
        member.history.begin_run();
        member.history.add_sources(&request.sources);
        if !prepares {
            member.history.push_input(request.input.clone());
        }
        member.speaker.clone_from(&request.speaker);
        let last = member.run.replace(run);
        self.timed.extend(limits.time.map(|_| id));
        if let Some(parent_call) = parent_call {
            return self.attach_child(parent_call, id);
        }
        self.earlier_usage += last.map(|last| last.usage).unwrap_or_default();
        self.queue.retain(|queued| queued.run != request.run);
        if self.stretch_runs.last() != Some(&request.first_run()) {
            self.stretch_runs.push(request.first_run());
        }
        (self.agent, self.user, self.crashes) = (request.agent.clone(), request.options.user.clone(), 0);
        if self.title.is_empty() {
            self.title = shorten(request.input.text.trim(), TITLE_BYTES).into_owned();
        }
    }

    fn attach_child(&mut self, parent_call: ParentCall, child: MemberId) {
        let Some(parent) = self.members.get_mut(&parent_call.member) else { return };
        let Some(call) = parent.run.as_mut().and_then(|run| run.call_mut(parent_call.call)) else { return };
        call.child = Some(child);
        if let CallPlan::Delegate(delegation) = &call.plan
            && let Some(name) = &delegation.session
        {
            parent.named.insert(name.clone(), child);
        }
    }

    pub(super) fn apply_call_finished(&mut self, id: MemberId, call: CallId, result: &CallResult) {
        let Some(member) = self.members.get_mut(&id) else { return };
        member.history.add_sources(&result.sources);
        let Some(run) = &mut member.run else { return };
        let is_workflow = run.is_workflow();
        let Some(call) = run.index_of(call).and_then(|index| run.calls.get(index)) else { return };
        let succeeded = result.outcome == CallOutcome::Succeeded;
        let is_repeat = succeeded && call.approval().is_some() && !self.unknown_writes.is_empty();
        if call.effect() == Some(Effect::Write) && call.started && (is_repeat || result.outcome == CallOutcome::Unknown)
        {
            let write = (call.tool.clone(), call.arguments());
            self.unknown_writes.retain(|other| *other != write);
            self.unknown_writes.extend((!succeeded).then_some(write));
            self.unknown_writes.drain(..self.unknown_writes.len().saturating_sub(MOST_UNKNOWN_WRITES));
        }
        if let Some(changes) = run.changes.as_mut().filter(|_| call.started && call.runs_alone()) {
            let (tool, arguments) = (call.tool.clone(), call.arguments_text().clone());
            changes.push(Change { tool, arguments, succeeded, details: result.details.clone() });
        }
        // A workflow may come back to a named session, or reopen a run that did not complete.
        let is_named = matches!(&call.plan, CallPlan::Delegate(delegation) if delegation.session.is_some());
        if let Some(child) = call.child.filter(|_| !is_named && (!is_workflow || succeeded)) {
            self.forget(child);
        }
    }

    pub(super) fn apply_run_finished(
        &mut self,
        entry: &Entry,
        outcome: &Outcome,
        continued_as: Option<RunId>,
        cited: Option<&[Source]>,
    ) {
        self.timed.remove(&entry.member);
        let Some(member) = self.members.get_mut(&entry.member) else { return };
        let (history, Some(run)) = (&mut member.history, &mut member.run) else { return };
        run.outcome = Some(outcome.clone());
        run.clock.stop(entry.at);
        if let (Outcome::Completed(answer), None) = (outcome, continued_as) {
            if run.is_workflow() || matches!(run.after_calls.as_deref(), Some(AfterCalls::Finish(_))) {
                let text = Some(answer_text(answer)).filter(|text| !text.trim().is_empty());
                text.into_iter().for_each(|text| history.push(Message::Assistant([Part::text(text)].into())));
            } else if cited.is_none() && !history.sources.is_empty() {
                let numbers = history
                    .for_model
                    .messages
                    .last()
                    .map(|answer| cited_in_format_1(&answer.text()))
                    .unwrap_or_default();
                run.sources = history.sources.iter().filter(|source| numbers.contains(&source.n)).cloned().collect();
            }
        }
        cited.into_iter().for_each(|cited| run.sources = cited.to_vec());

        let Some(parent_call) = run.parent_call else { return };
        let (sources, changes) = (run.sources.clone(), run.changes.clone().unwrap_or_default());
        let Some(parent) = self.run_mut(parent_call.member) else { return };
        parent.changes.iter_mut().for_each(|all| all.extend(changes.iter().cloned()));
        if parent.is_workflow() {
            if cited.is_none() && !sources.is_empty() {
                parent.sources = sources;
            }
            if let Some(call) = parent.call_mut(parent_call.call) {
                call.child_end = Some(Box::new((outcome.clone(), changes)));
            }
        }
    }

    fn forget(&mut self, id: MemberId) {
        self.forget_children(id, true);
        self.members.remove(&id);
    }

    fn forget_children(&mut self, id: MemberId, named_too: bool) {
        let Some(member) = self.members.get(&id) else { return };
        let named: Vec<_> = member.named.values().copied().collect();
        let children = member.run.iter().flat_map(|run| &run.calls).filter_map(|call| call.child);
        let mut gone: Vec<_> = children.filter(|child| !named.contains(child)).collect();
        if named_too {
            gone.extend(named);
        }
        gone.into_iter().for_each(|child| self.forget(child));
    }
}
