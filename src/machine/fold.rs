//! The fold: what each event does to the state. Nothing is decided here.

use std::collections::HashMap;
use std::sync::Arc;

use super::TreeState;
use super::limits::levels;
use super::run_state::{CallRecord, CallState, Phase, RunState};
use super::work_clock::WorkClock;
use crate::journal::{
    CallOutcome, CallPlan, CallResult, Effect, Entry, Event, ParentCall, Replacement, RootRelation, RunRequest,
    any_event,
};
use crate::text::{answer_text, shorten};
use crate::types::citation::cited_in_format_1;
use crate::{CallId, Change, Content, MemberId, Message, Outcome, Part, Usage};

const TITLE_BYTES: usize = 120;

impl TreeState {
    /// Folds in the next entry.
    pub(crate) fn apply(&mut self, entry: &Entry) {
        let id = entry.member;
        self.summary_changed = false;
        match &entry.event {
            Event::RunQueued { request } => {
                self.queue.push_back(request.clone());
                self.summary_changed = true;
            }
            Event::RunWithdrawn { run } => {
                self.queue.retain(|request| request.run != *run);
                self.summary_changed = true;
            }
            Event::RunStarted { request, parent_call } => self.apply_run_started(entry, request, *parent_call),
            Event::ManifestRecorded { manifest } => drop(self.manifests.insert(manifest.hash.clone())),
            Event::TurnStarted => self.apply_turn_started(entry),
            Event::Replied { record, .. } | Event::ReplyDiscarded { record, .. } => {
                self.update_lineage(id, |run| run.usage += record.usage());
            }
            Event::Compacted(compaction) => match &compaction.record {
                Some(record) => self.update_lineage(id, |run| run.usage += record.usage()),
                None => self.update_lineage(id, |run| run.requests = run.requests.saturating_sub(1)),
            },
            Event::ApprovalRequested(pending) => {
                self.pending.insert(pending.call, (id, (**pending).clone()));
                self.summary_changed = true;
            }
            Event::ApprovalDecided { call, .. } => self.summary_changed |= self.pending.remove(call).is_some(),
            Event::CallStarted { call, .. } => {
                if self
                    .run(id)
                    .is_some_and(|run| !run.is_workflow() && run.call(*call).is_some_and(|call| !call.started))
                {
                    self.update_lineage(id, |run| run.usage.tool_calls += 1);
                }
            }
            Event::CallFinished { call, result, .. } => self.apply_call_finished(id, *call, result),
            Event::Restarted { tree: true, .. } => {
                let gap = entry.at.since(self.last_at);
                self.members.values_mut().filter_map(|member| member.run.as_mut()).for_each(|run| run.clock.skip(gap));
            }
            Event::RunFinished { outcome, .. } => self.apply_run_finished(entry, outcome),
            Event::RunReopened { .. } => {
                if self.run(id).is_some_and(|run| run.request.config.limits.time.is_some()) {
                    self.timed.insert(id);
                }
                self.summary_changed |= id.is_root();
            }
            Event::HistoryReplaced(replacement) => self.apply_replacement(entry, replacement),
            Event::Steered { .. } | Event::Paused | Event::Resumed => self.summary_changed |= id.is_root(),
            Event::InputAccepted(_)
            | Event::TurnRetried { .. }
            | Event::Corrected { .. }
            | Event::StepOpened(_)
            | Event::StepReopened { .. }
            | Event::AttemptRecorded(_)
            | Event::Restarted { tree: false, .. } => {}
        }
        self.apply_to_member(entry);
        self.position = entry.position;
        self.last_at = entry.at;
    }

    /// The part of an event that stays inside its own session.
    fn apply_to_member(&mut self, entry: &Entry) {
        let Some(member) = self.members.get_mut(&entry.member) else { return };
        let (history, Some(run)) = (&mut member.history, &mut member.run) else { return };
        match &entry.event {
            Event::InputAccepted(accepted) => {
                history.push_passages(&accepted.passages);
                history.push_input(run.request.input.clone());
                run.tools = accepted.tools.as_deref().map(Arc::from);
                run.enter(run.working_phase(), entry.position);
            }
            Event::Replied { parts, plans, record } => {
                history.push_reply(parts, record);
                let calls = (0..).zip(Part::calls_of(parts).zip(plans)).map(|(index, (call, plan))| {
                    let input = Content::new(call.arguments.clone(), Vec::new());
                    CallRecord::new(
                        CallId { position: entry.position, index },
                        call.id.clone(),
                        call.name.clone(),
                        input,
                        plan.clone(),
                    )
                });
                run.calls.extend(calls);
                run.turns += 1;
                run.enter(if run.calls.is_empty() { Phase::Ready } else { Phase::Calling }, entry.position);
            }
            Event::ReplyDiscarded { .. } => {
                run.turns += 1;
                run.enter(Phase::Ready, entry.position);
            }
            Event::Corrected { feedback } => {
                history.push(Message::User(Content::new(feedback.clone(), Vec::new())));
                run.corrections += 1;
            }
            Event::Compacted(compaction) => {
                history.compact(compaction);
                run.enter(Phase::Ready, entry.position);
            }
            Event::Steered { input } => run.steers.push(input.clone()),
            Event::StepOpened(step) => {
                let id = CallId { position: entry.position, index: 0 };
                run.relation.note_step(step);
                run.steps.insert(step.key.clone(), id);
                run.calls.push(CallRecord::new(
                    id,
                    step.key.clone(),
                    step.key.clone(),
                    step.input.clone(),
                    step.plan.clone(),
                ));
            }
            Event::StepReopened { call } => {
                run.first_open = 0;
                if let Some(call) = run.call_mut(*call) {
                    (call.state, call.child_end) = (CallState::Ready, None);
                }
            }
            Event::AttemptRecorded(attempt) => run.attempts.push((**attempt).clone()),
            Event::ApprovalRequested(pending) => {
                if let Some(call) = run.call_mut(pending.call) {
                    (call.state, call.gate, call.approved) = (CallState::Held, Some(pending.clone()), false);
                }
            }
            Event::ApprovalDecided { call, approved, .. } => {
                if let Some(call) = run.call_mut(*call) {
                    (call.state, call.approved) = (CallState::Ready, *approved);
                }
            }
            Event::CallStarted { call, .. } => {
                if let Some(call) = run.call_mut(*call) {
                    (call.state, call.started) = (CallState::Running, true);
                }
            }
            Event::CallFinished { call, result, .. } => {
                if let Some(call) = run.call_mut(*call) {
                    (call.state, call.finished_at) = (CallState::Done(result.clone()), entry.position);
                }
                if let Some(tools) = run.tools.as_mut().filter(|_| !result.reveals.is_empty()) {
                    let new = result.reveals.iter().filter(|name| !tools.contains(name));
                    *tools = tools.iter().chain(new).cloned().collect();
                }
                run.first_open += run.calls.iter().skip(run.first_open).take_while(|call| call.is_done()).count();
                if run.phase == Phase::Calling && run.first_open == run.calls.len() {
                    for call in run.calls.drain(..) {
                        if let CallState::Done(result) = call.state {
                            history.push_result(call.id, call.wire_id, call.tool, *result);
                        }
                    }
                    run.first_open = 0;
                    run.enter(Phase::Ready, entry.position);
                }
            }
            Event::Paused => run.clock.stop(entry.at),
            Event::Resumed => run.clock.go_on(entry.at),
            Event::RunReopened { .. } => {
                (run.outcome, run.span) = (None, entry.span);
                run.clock.go_on(entry.at);
                run.enter(
                    if run.phase == Phase::Preparing { Phase::Preparing } else { run.working_phase() },
                    entry.position,
                );
            }
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | ManifestRecorded | TurnStarted | TurnRetried | Restarted
                | RunFinished | HistoryReplaced
            } => {}
        }
    }

    fn apply_run_started(&mut self, entry: &Entry, request: &Arc<RunRequest>, parent_call: Option<ParentCall>) {
        let id = entry.member;
        self.forget_children(id, false);
        let limits = request.config.limits;
        let parent = parent_call.and_then(|parent_call| self.run(parent_call.member));
        let depth_above =
            parent.map(|parent| parent.depth_left.saturating_sub(levels(parent, request.config.workflow)));
        let tightest = |own: Option<u32>, above: Option<u32>| own.into_iter().chain(above).min().unwrap_or(u32::MAX);
        let mut run = RunState {
            request: request.clone(),
            parent_call,
            span: entry.span,
            phase: Phase::Preparing,
            phase_since: entry.position,
            outcome: None,
            clock: WorkClock::started(entry.at),
            depth_left: tightest(limits.depth, depth_above),
            parallel_children: tightest(limits.parallel_children, parent.map(|parent| parent.parallel_children)).max(1),
            relation: RootRelation::of(request, parent.map(|parent| &parent.relation)),
            changes: parent.filter(|parent| parent.is_workflow() || parent.changes.is_some()).map(|_| Vec::new()),
            turns: 0,
            corrections: 0,
            requests: 0,
            usage: Usage::default(),
            calls: Vec::new(),
            first_open: 0,
            steps: HashMap::new(),
            steers: Vec::new(),
            tools: None,
            sources: Vec::new(),
            attempts: Vec::new(),
        };
        let member = self.members.entry(id).or_default();
        // Steering that came too late for the last run was acknowledged all the same.
        let unheard = member.run.take().map(|last| last.steers).unwrap_or_default();
        unheard.into_iter().for_each(|input| member.history.push(Message::User(input)));
        member.history.begin_run();
        if !request.config.prepares {
            member.history.push_input(request.input.clone());
            run.phase = run.working_phase();
        }
        member.run = Some(run);
        if limits.time.is_some() {
            self.timed.insert(id);
        }
        match parent_call {
            Some(parent_call) => self.attach_child(parent_call, id),
            None => {
                self.queue.pop_front_if(|queued| queued.run == request.run);
                self.agent = request.agent.clone();
                self.user.clone_from(&request.options.user);
                if self.title.is_empty() {
                    self.title = shorten(request.input.text.trim(), TITLE_BYTES).into_owned();
                }
                self.summary_changed = true;
            }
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

    fn apply_turn_started(&mut self, entry: &Entry) {
        let id = entry.member;
        self.update_lineage(id, |run| run.requests += 1);
        let addressee = self.run(id).filter(|run| run.relation.is_steered()).map(|_| MemberId::ROOT);
        let steers = addressee.and_then(|root| self.run_mut(root)).map(|root| std::mem::take(&mut root.steers));
        let Some(member) = self.members.get_mut(&id) else { return };
        for input in steers.into_iter().flatten() {
            member.history.push_input(input);
            self.summary_changed = true;
        }
        if let Some(run) = &mut member.run {
            run.enter(Phase::Asking(entry.span), entry.position);
        }
    }

    fn apply_call_finished(&mut self, id: MemberId, call: CallId, result: &CallResult) {
        self.summary_changed |= self.pending.remove(&call).is_some();
        let Some(run) = self.members.get_mut(&id).and_then(|member| member.run.as_mut()) else { return };
        let is_workflow = run.is_workflow();
        let Some(call) = run.calls.binary_search_by_key(&call, |call| call.id).ok().and_then(|at| run.calls.get(at))
        else {
            return;
        };
        if call.effect() == Some(Effect::Write) && call.started {
            if result.outcome == CallOutcome::Unknown {
                let write = (call.tool.clone(), call.arguments());
                if !self.unknown_writes.contains(&write) {
                    self.unknown_writes.push(write);
                }
            } else if result.outcome == CallOutcome::Succeeded && call.approved && !self.unknown_writes.is_empty() {
                let write = (call.tool.clone(), call.arguments());
                self.unknown_writes.retain(|other| *other != write);
            }
        }
        if let Some(changes) = run.changes.as_mut().filter(|_| call.started && call.runs_alone()) {
            changes.push(Change {
                tool: call.tool.clone(),
                arguments: call.input.text.clone(),
                succeeded: result.outcome == CallOutcome::Succeeded,
                details: result.details.clone(),
            });
        }
        // A workflow may come back to a named session, or reopen a run that did not complete.
        let is_named = matches!(&call.plan, CallPlan::Delegate(delegation) if delegation.session.is_some());
        if let Some(child) =
            call.child.filter(|_| !is_named && (!is_workflow || result.outcome == CallOutcome::Succeeded))
        {
            self.forget(child);
        }
    }

    fn apply_run_finished(&mut self, entry: &Entry, outcome: &Outcome) {
        self.timed.remove(&entry.member);
        self.summary_changed |= entry.member.is_root();
        let Some(member) = self.members.get_mut(&entry.member) else { return };
        let (history, Some(run)) = (&mut member.history, &mut member.run) else { return };
        run.outcome = Some(outcome.clone());
        run.clock.stop(entry.at);
        if let Outcome::Completed(answer) = outcome {
            if run.is_workflow() {
                let text = Some(answer_text(answer)).filter(|text| !text.trim().is_empty());
                text.into_iter().for_each(|text| history.push(Message::Assistant([Part::text(text)].into())));
            } else if !history.sources.is_empty() {
                let numbers = history
                    .transcript
                    .messages
                    .last()
                    .map(|answer| cited_in_format_1(&answer.text()))
                    .unwrap_or_default();
                run.sources = history.sources.iter().filter(|source| numbers.contains(&source.n)).cloned().collect();
            }
        }
        let (sources, changes) = (run.sources.clone(), run.changes.clone().unwrap_or_default());
        let Some((parent_call, parent)) =
            run.parent_call.and_then(|parent_call| Some((parent_call, self.run_mut(parent_call.member)?)))
        else {
            return;
        };
        parent.changes.iter_mut().for_each(|all| all.extend(changes.iter().cloned()));
        if parent.is_workflow() {
            if !sources.is_empty() {
                parent.sources = sources;
            }
            if let Some(call) = parent.call_mut(parent_call.call) {
                call.child_end = Some(Box::new((outcome.clone(), changes)));
            }
        }
    }

    fn apply_replacement(&mut self, entry: &Entry, replacement: &Replacement) {
        self.members.retain(|id, _| id.is_root());
        for root in self.members.values_mut() {
            root.history = root.history.replaced_by(&replacement.messages, &replacement.sources);
            root.run = None;
            root.named.clear();
        }
        for (index, named) in (0..).zip(&replacement.named) {
            self.restore_named(MemberId(CallId { position: entry.position, index }), named);
        }
        self.manifests.clear();
        self.unknown_writes.clone_from(&replacement.unknown_writes);
        self.agent = replacement.agent.clone();
        self.user.clone_from(&replacement.user);
        self.title.clear();
        self.fold_after = entry.position.saturating_sub(1);
        self.summary_changed = true;
    }

    fn run_mut(&mut self, id: MemberId) -> Option<&mut RunState> {
        self.members.get_mut(&id)?.run.as_mut()
    }

    fn update_lineage(&mut self, id: MemberId, mut change: impl FnMut(&mut RunState)) {
        let mut next = Some(id);
        while let Some(run) = next.and_then(|id| self.run_mut(id)) {
            change(run);
            next = run.parent_call.map(|parent_call| parent_call.member);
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
