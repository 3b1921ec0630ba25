//! The fold: what each event does to the state. Nothing is decided here.

use std::sync::Arc;

use super::TreeState;
use super::run_state::{CallRecord, CallState, Member, Phase, RunState};
use crate::journal::{Awaited, CallOutcome, Entry, Event, Tick, any_event};
use crate::{CallId, Content, MemberId, Message, Part};

impl TreeState {
    /// Folds in the next entry.
    pub(crate) fn apply(&mut self, entry: &Entry) {
        self.summary_changed = self.apply_to_tree(entry);
        if let Some(member) = self.members.get_mut(&entry.member) {
            apply_to_member(member, entry);
        }
        // A checkpoint saves no reading of manifests, since they are recorded again after it.
        if entry.event.manifest().is_none() {
            self.stretch_bytes += entry.event.weight();
        }
        (self.position, self.last_at) = (entry.position, entry.at);
    }

    /// The part of an event that reaches beyond its own session. Says whether that changes the summary.
    fn apply_to_tree(&mut self, entry: &Entry) -> bool {
        let id = entry.member;
        match &entry.event {
            Event::RunQueued { request } => self.queue.push_back(request.clone()),
            Event::RunWithdrawn { run } => drop(self.dequeue(*run)),
            Event::RunJoined { run } => {
                let joined = self.dequeue(*run).map(|request| request.input.clone());
                self.members.entry(id).and_modify(|member| member.steers.extend(joined));
            }
            Event::RunStarted { request, parent_call } => {
                self.apply_run_started(entry, request, *parent_call);
                return id.is_root();
            }
            Event::RunFinished { outcome, continued_as, sources, .. } => {
                self.apply_run_finished(entry, outcome, *continued_as, sources.as_deref());
                return id.is_root() | self.blocked.remove(&id).is_some() | self.retrying.remove(&id).is_some();
            }
            Event::RunReopened { .. } => {
                self.crashes = 0;
                self.timed.extend(self.run(id).filter(|run| run.request.config.limits.time.is_some()).map(|_| id));
            }
            Event::HistoryReplaced(replacement) => self.apply_replacement(entry, replacement),
            Event::ManifestRecorded { manifest } => {
                self.manifests.insert(manifest.hash.clone());
                return false;
            }
            Event::TurnStarted => return self.apply_turn_started(id),
            any_event!(Replied | ReplyDiscarded | Compacted | ModelUsed) => {
                let (usage, is_extra) =
                    (entry.event.record().map(|record| record.usage()), matches!(entry.event, Event::ModelUsed { .. }));
                self.crashes *= u32::from(is_extra);
                self.requests.iter_mut().for_each(|requests| requests.push(entry));
                self.update_lineage(id, |run| match usage {
                    Some(usage) => {
                        run.usage += usage;
                        run.requests += u64::from(is_extra);
                    }
                    None => run.requests = run.requests.saturating_sub(1),
                });
                return false;
            }
            Event::CallStarted { call, .. } => {
                let Some((run, call)) = self.open_call(id, *call) else { return false };
                let (is_new, is_write) = (!run.is_workflow() && !call.counted, call.is_write());
                self.update_lineage(id, |run| {
                    run.usage.tool_calls += u64::from(is_new);
                    run.has_written |= is_write;
                });
                return false;
            }
            Event::ApprovalRequested(pending) => drop(self.pending.insert(pending.call, (id, (**pending).clone()))),
            Event::ApprovalDecided { call, .. } => drop(self.pending.remove(call)),
            Event::CallParked(park) => {
                self.crashes = 0;
                self.parked.insert(park.call, id);
                if let Awaited::Result(pending) = &park.on {
                    self.pending.insert(park.call, (id, (**pending).clone()));
                }
            }
            Event::CallWoken { call, .. } => drop((self.pending.remove(call), self.parked.remove(call))),
            Event::CallFinished { call, result, .. } => {
                self.crashes *= u32::from(result.outcome == CallOutcome::Unknown);
                self.apply_call_finished(id, *call, result);
                return self.pending.remove(call).is_some() | self.parked.remove(call).is_some();
            }
            Event::SignalReceived(signal) => self.signals.push_back(signal.clone()),
            Event::SignalTaken { call } => self.take_signal(id, *call),
            // The body never saw the signal, so it is still there for the next wait.
            Event::StepAbandoned { call } => {
                match self.call_mut(id, *call).and_then(|call| call.waits_mut().signal.take()) {
                    Some(signal) => self.signals.push_front(signal),
                    None => return false,
                }
            }
            Event::RetryScheduled { until, failure, .. } => {
                self.retrying.insert(id, (*until, failure.clone()));
                if self.run(id).is_some_and(|run| matches!(run.phase, Phase::Asking(_))) {
                    self.update_lineage(id, |run| run.requests = run.requests.saturating_sub(1));
                }
            }
            Event::RetryStarted => drop(self.retrying.remove(&id)),
            Event::RunBlocked { failure } => drop(self.blocked.insert(id, failure.clone())),
            Event::RunUnblocked => drop(self.blocked.remove(&id)),
            Event::MessageSent(message) => self.outbox.push_back(message.clone()),
            // It goes to the back, so that one message that is never taken holds up no other.
            Event::DeliveryFailed { id, retry, .. } => {
                let place = self.outbox.iter().position(|message| message.id == *id);
                if let Some(mut message) = place.and_then(|place| self.outbox.remove(place)) {
                    Arc::make_mut(&mut message).retry = Some(*retry);
                    self.outbox.push_back(message);
                }
            }
            Event::MessageDelivered { id, .. } => self.outbox.retain(|message| message.id != *id),
            Event::ScheduleChanged(state) => drop(self.schedules.insert(state.schedule.name.clone(), state.clone())),
            Event::ScheduleTicked { name, next, run } => {
                if let Some(state) = self.schedules.get_mut(name) {
                    (state.next, state.last) = (*next, run.map(|run| Tick { at: entry.at, run }).or(state.last));
                }
            }
            Event::ScheduleRemoved { name } => drop(self.schedules.remove(name)),
            Event::Restarted { tree, crashed, .. } => {
                self.crashes += u32::from(*crashed);
                let gap = entry.at.since(self.last_at);
                let runs = self.members.values_mut().filter(|_| *tree).filter_map(|member| member.run.as_mut());
                runs.for_each(|run| run.clock.skip(gap));
                return false;
            }
            any_event!(Steered | HandedOff) => {}
            any_event!(Paused | Resumed) => return id.is_root(),
            any_event!(
                InputAccepted
                    | TurnRetried
                    | Corrected
                    | StepOpened
                    | StepReopened
                    | AttemptRecorded
                    | HistoryCut
                    | Intervened
                    | RequestEdited
            ) => {
                return false;
            }
        }
        true
    }

    fn dequeue(&mut self, run: crate::RunId) -> Option<Arc<crate::journal::RunRequest>> {
        self.stretch_runs.push(run);
        self.queue.remove(self.queue.iter().position(|request| request.run == run)?)
    }

    fn take_signal(&mut self, id: MemberId, call: CallId) {
        let Some(Awaited::Signal(name)) = self.open_call(id, call).and_then(|(_, call)| Some(&call.park()?.on)) else {
            return;
        };
        let signal = self.signals.iter().position(|signal| signal.name == *name).and_then(|at| self.signals.remove(at));
        self.call_mut(id, call).into_iter().for_each(|call| call.waits_mut().signal = signal.clone());
    }

    /// Puts steering into the history, and says whether there was any.
    fn apply_turn_started(&mut self, id: MemberId) -> bool {
        self.update_lineage(id, |run| run.requests += 1);
        let listeners: Vec<_> = self.steered_through(id).collect();
        let steers = listeners.iter().filter_map(|id| Some(std::mem::take(&mut self.members.get_mut(id)?.steers)));
        let steers: Vec<_> = steers.flatten().collect();
        let was_steered = !steers.is_empty();
        if let Some(member) = self.members.get_mut(&id) {
            steers.into_iter().for_each(|input| member.history.push_input(input));
        }
        was_steered
    }

    /// The sessions whose steering session `id` hears, if they have any: the root's where it speaks for that, and its own.
    pub(super) fn steered_through(&self, id: MemberId) -> impl Iterator<Item = MemberId> {
        let root = self.run(id).filter(|run| !id.is_root() && run.relation.is_steered()).map(|_| MemberId::ROOT);
        root.into_iter().chain([id]).filter(|id| self.members.get(id).is_some_and(|member| !member.steers.is_empty()))
    }

    pub(super) fn run_mut(&mut self, id: MemberId) -> Option<&mut RunState> {
        self.members.get_mut(&id)?.run.as_mut()
    }

    fn call_mut(&mut self, id: MemberId, call: CallId) -> Option<&mut CallRecord> {
        self.run_mut(id)?.call_mut(call)
    }

    fn update_lineage(&mut self, id: MemberId, mut change: impl FnMut(&mut RunState)) {
        let mut next = Some(id);
        while let Some(run) = next.and_then(|id| self.run_mut(id)) {
            change(run);
            next = run.parent_call.map(|parent_call| parent_call.member);
        }
    }
}

/// The part of an event that stays inside its own session.
fn apply_to_member(Member { history, run, steers, speaker, .. }: &mut Member, entry: &Entry) {
    let position = entry.position;
    if let Event::Steered { input } = &entry.event {
        steers.push(input.clone());
    } else if let Event::HistoryCut { from, to } = entry.event {
        history.cut(from..to);
    }
    let Some(run) = run else { return };
    let mut edit = |call: &CallId, change: &dyn Fn(&mut CallRecord)| run.call_mut(*call).into_iter().for_each(change);
    match &entry.event {
        Event::InputAccepted(accepted) => {
            history.push_passages(&accepted.passages);
            if !std::mem::replace(&mut run.has_input, true) {
                history.push_input(run.request.input.clone());
            }
            (run.tools, run.is_prepared) = (accepted.tools.as_deref().map(Arc::from), true);
            run.begin_work(position);
        }
        Event::TurnStarted => run.enter(Phase::Asking(entry.span), position),
        Event::RequestEdited(edits) => history.edit_requests(edits),
        Event::Replied { parts, plans, record } => {
            history.push_reply(parts, record);
            for (index, (call, plan)) in (0..).zip(Part::calls_of(parts).zip(plans)) {
                let (id, input) = (CallId { position, index }, Content::new(call.arguments.clone(), Vec::new()));
                run.add_call(CallRecord::new(id, entry.at, call.id.clone(), call.name.clone(), input, plan.clone()));
            }
            (run.turns, run.retries.outage) = (run.turns + 1, None);
            run.enter(if run.calls.is_empty() { Phase::Ready } else { Phase::Calling }, position);
        }
        Event::ReplyDiscarded { .. } => {
            run.turns += 1;
            run.enter(Phase::Ready, position);
        }
        Event::Corrected { feedback } => {
            history.push(Message::User(Content::new(feedback.clone(), Vec::new()).by(crate::Author::Runtime)));
            run.corrections += 1;
        }
        Event::Compacted(compaction) => {
            history.compact(compaction);
            run.enter(Phase::Ready, position);
        }
        Event::HandedOff { to } => {
            history.hand_off(speaker.as_ref().unwrap_or(&run.request.agent), to);
            *speaker = Some(to.clone()).filter(|to| *to != run.request.agent);
            (run.after_calls, run.tools, run.is_prepared) = (None, None, !run.request.config.prepares);
            run.begin_work(position);
        }
        Event::StepOpened(step) => {
            let (id, key) = (CallId { position, index: 0 }, &step.key);
            run.relation.note_step(step);
            run.steps.insert(key.clone(), id);
            run.add_call(CallRecord::new(
                id,
                entry.at,
                key.clone(),
                key.clone(),
                step.input.clone(),
                step.plan.clone(),
            ));
            run.calls
                .last_mut()
                .filter(|_| step.is_inserted)
                .into_iter()
                .for_each(|call| call.waits_mut().is_optional = true);
        }
        Event::StepReopened { call } => {
            edit(call, &|call| (call.state, call.child_end) = (CallState::Ready, None));
            run.open.extend(run.index_of(*call));
            let failed_at = run.call(*call).map_or(position, |call| call.finished_at);
            let later = run.calls.iter_mut().rev().take_while(|step| step.id.position > failed_at);
            later.for_each(|step| step.waits_mut().is_optional = true);
        }
        Event::StepAbandoned { call } => {
            edit(call, &|call| call.waits_mut().abandoned_after = Some(entry.at.since(call.opened_at)));
        }
        Event::AttemptRecorded(attempt) => run.attempts.push((**attempt).clone()),
        Event::ApprovalRequested(pending) => edit(&pending.call, &|call| {
            (call.state, call.started) = (CallState::Held, false);
            let waits = call.waits_mut();
            waits.approval_request = Some((**pending).clone());
            waits.decision.iter_mut().for_each(|decision| decision.approved = false);
        }),
        Event::ApprovalDecided { call, decision, .. } => edit(call, &|call| {
            call.state = CallState::Ready;
            // Arguments that were changed once stay so if the call is asked about again.
            let earlier = call.waits_mut().decision.take().and_then(|earlier| earlier.arguments);
            let decision = call.waits_mut().decision.insert(decision.clone());
            decision.arguments = decision.arguments.take().or(earlier);
        }),
        Event::CallStarted { call, .. } => {
            edit(call, &|call| (call.state, call.started, call.counted) = (CallState::Running, true, true));
        }
        Event::CallParked(park) => edit(&park.call, &|call| {
            call.state = CallState::Parked;
            (call.waits_mut().park, call.waits_mut().woken) = (Some((**park).clone()), None);
        }),
        Event::CallWoken { call, result } => {
            edit(call, &|call| (call.state, call.waits_mut().woken) = (CallState::Ready, Some((**result).clone())));
        }
        Event::CallFinished { call, result, .. } => {
            edit(call, &|call| (call.state, call.finished_at) = (CallState::Done(result.clone()), position));
            run.index_of(*call).inspect(|index| _ = run.open.remove(index));
            run.after_calls = run.after_calls.take().or_else(|| result.then.clone().map(Box::new));
            if let Some(tools) = run.tools.as_mut().filter(|_| !result.reveals.is_empty()) {
                let new = result.reveals.iter().filter(|name| !tools.contains(name));
                *tools = tools.iter().chain(new).cloned().collect();
            }
            if run.phase == Phase::Calling && run.open.is_empty() {
                for call in run.calls.drain(..) {
                    if let CallState::Done(result) = call.state {
                        history.push_result(call.id, call.wire_id, call.tool, *result);
                    }
                }
                run.enter(Phase::Ready, position);
            }
        }
        Event::RetryScheduled { outage, .. } => {
            match outage {
                true => run.retries.outage.get_or_insert((entry.at, 0)).1 += 1,
                false => (run.retries.failures, run.retries.outage) = (run.retries.failures + 1, None),
            }
            run.enter(Phase::Retrying, position);
        }
        // Only a run that starts afresh has its history cut while it waits to try again.
        Event::HistoryCut { .. } if run.phase == Phase::Retrying => {
            (run.turns, run.corrections, run.after_calls) = (0, 0, None)
        }
        Event::RetryStarted => run.begin_work(position),
        Event::Paused => run.clock.stop(entry.at),
        Event::Resumed => run.clock.go_on(entry.at),
        Event::RunReopened { .. } => {
            (run.outcome, run.span, run.retries) = (None, entry.span, Default::default());
            run.clock.go_on(entry.at);
            run.begin_work(position);
        }
        any_event! {
            RunQueued | RunWithdrawn | RunJoined | RunStarted | RunFinished | RunBlocked | RunUnblocked | ManifestRecorded
            | TurnRetried | Steered | Restarted | HistoryReplaced | HistoryCut | SignalReceived | SignalTaken | MessageSent
            | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed | Intervened
        } => {}
    }
}
