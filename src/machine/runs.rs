//! Starting, ending and reopening runs.

use std::sync::Arc;

use super::run_state::{CallRecord, CallState, derive_id};
use super::{ActorCommand, ActorKind, Machine};
use crate::journal::{CallOutcome, CallPlan, CallResult, Effect, Event, Origin, ParentCall, RunOptions, RunRequest};
use crate::machine::run_state::RunState;
use crate::text::answer_text;
use crate::{CallId, Content, Failure, MemberId, Outcome, RunId};

impl Machine {
    pub(super) fn start_root_run(&mut self, mut request: Arc<RunRequest>) {
        // What is remembered from one person's conversation must not become everyone's.
        if request.options.user.is_none() && self.state.user.is_some() {
            Arc::make_mut(&mut request).options.user.clone_from(&self.state.user);
        }
        // Waking folds from the last replacement, so that must hold all that the past left behind.
        let root =
            self.state.members.get(&MemberId::ROOT).filter(|root| root.history.summarised && root.named.is_empty());
        let nothing_waits =
            self.state.queue.is_empty() && self.state.run(MemberId::ROOT).is_none_or(|last| last.steers.is_empty());
        if root.is_some() && nothing_waits {
            self.replace_history(self.state.snapshot(Origin::Checkpoint));
        }
        self.emit(MemberId::ROOT, self.next_span(request.run), Event::RunStarted { request, parent_call: None });
    }

    /// The session that a delegation runs in.
    pub(super) fn session_for(&self, id: MemberId, call: &CallRecord) -> MemberId {
        let name = if let CallPlan::Delegate(delegation) = &call.plan { delegation.session.as_ref() } else { None };
        let named = name.and_then(|name| self.state.members.get(&id)?.named.get(name));
        named.copied().unwrap_or(MemberId(call.id))
    }

    /// Starts the run that serves a delegation, or reopens the one that served it before.
    pub(super) fn start_child(&mut self, id: MemberId, call_id: CallId) {
        let Some((run, call)) = self.state.active(id).and_then(|run| Some((run, run.call(call_id)?))) else { return };
        let CallPlan::Delegate(delegation) = &call.plan else { return };
        let (child, parent_call) = (self.session_for(id, call), ParentCall { member: id, call: call_id });
        if self.state.run(child).is_some_and(|earlier| earlier.parent_call == Some(parent_call)) {
            return self.reopen(child);
        }
        let input = if run.is_workflow() {
            call.input.clone()
        } else {
            Content::from(call.arguments().get("task").and_then(|task| task.as_str()).unwrap_or_default())
        };
        let inherited = &run.request.options;
        let request = RunRequest {
            run: RunId(derive_id(run.request.run, call_id.position, !u64::from(call_id.index))),
            agent: delegation.agent.clone(),
            input,
            options: RunOptions {
                user: inherited.user.clone(),
                approve_all: inherited.approve_all,
                // A workflow has no model of its own: a choice of model is for the agents that go by its name.
                model: inherited.model.clone().filter(|_| run.is_workflow() && delegation.agent == run.request.agent),
                output_schema: delegation.output_schema.clone(),
                without_tools: delegation.without_tools || inherited.without_tools,
            },
            config: delegation.config,
            trace: run.request.trace,
            parent_span: Some(run.call_span(call_id)),
        };
        let span = self.next_span(request.run);
        self.emit(child, span, Event::RunStarted { request: Arc::new(request), parent_call: Some(parent_call) });
    }

    /// Ends a run, after giving each of its open calls a result and ending the runs below it.
    pub(super) fn finish_run(&mut self, id: MemberId, outcome: Outcome) {
        let Some(run) = self.state.active(id) else { return };
        let open: Vec<_> =
            run.open_calls().map(|call| (call.id, call.is_running(), call.effect(), call.child)).collect();
        for (call, is_running, effect, child) in open {
            let result = match (is_running, effect, child) {
                (true, None, Some(child)) => {
                    self.finish_run(child, Outcome::Cancelled);
                    continue;
                }
                (true, Some(Effect::Write), _) => CallResult::unknown("its run was stopped"),
                (true, ..) => CallResult::new(CallOutcome::Interrupted, "Interrupted: the run was stopped part-way."),
                (false, ..) => CallResult::new(CallOutcome::NotStarted, "Not started: the run was stopped first."),
            };
            self.finish_call(id, call, result);
        }
        let Some(run) = self.state.active(id) else { return };
        let (parent_call, result) = (run.parent_call, run.parent_call.map(|_| result_of(&run.request.agent, &outcome)));
        self.emit_on_run(id, Event::RunFinished { run: run.request.run, outcome, usage: Box::new(run.usage) });
        self.commands.retain(|(member, command)| {
            *member != id || matches!(command, ActorCommand::Stop | ActorCommand::Report(_))
        });
        self.commands.push((id, ActorCommand::Stop));
        if let Some((parent_call, result)) = parent_call.zip(result) {
            return self.finish_call(parent_call.member, parent_call.call, result);
        }
        if let Some(report) = self.state.latest_run().and_then(|run| self.state.report(run)) {
            self.commands.push((id, ActorCommand::Report(Box::new(report))));
        }
        if let Some(next) = self.state.queue.front().cloned() {
            self.start_root_run(next);
        }
    }

    /// Carries on with an ended run. A workflow gets back the steps that its end cut short, and the one that caused it.
    pub(super) fn reopen(&mut self, id: MemberId) {
        let Some(run) = self.state.run(id) else { return };
        let cause = if let Some(Outcome::Failed(failure)) = &run.outcome { Some(failure) } else { None };
        let last_opened = run.calls.last().map_or(0, |step| step.id.position);
        let steps: Vec<_> =
            run.calls.iter().filter(|step| was_cut_short(step, cause, last_opened)).map(|step| step.id).collect();
        let run = run.request.run;
        self.emit(id, self.next_span(run), Event::RunReopened { run });
        steps.into_iter().for_each(|call| self.emit_on_call(id, call, Event::StepReopened { call }));
    }

    pub(super) fn handle_restart(&mut self, id: MemberId, lost: ActorKind, reason: String) {
        self.emit_on_run(id, Event::Restarted { reason, tree: false });
        let is_workflow = self.state.run(id).is_some_and(RunState::is_workflow);
        let live = self.live_mut(id);
        if lost == ActorKind::Agent {
            live.ordered = None;
        }
        // A workflow's code steps run inside its body.
        if lost == ActorKind::Executor || is_workflow {
            live.calls.clear();
        }
    }
}

fn result_of(agent: &str, outcome: &Outcome) -> CallResult {
    match outcome {
        Outcome::Completed(answer) => CallResult::new(CallOutcome::Succeeded, answer_text(answer)),
        Outcome::Failed(Failure { kind, message, .. }) => {
            CallResult::new(CallOutcome::Failed, format!("{agent} failed ({kind}): {message}"))
        }
        Outcome::Cancelled => {
            let text = format!("Interrupted: {agent} was stopped part-way. What it had done by then stays done.");
            CallResult::new(CallOutcome::Interrupted, text)
        }
    }
}

/// A failed step counts if it is the cause, or if the body opened no step after it. Otherwise the body has dealt
/// with that failure, perhaps by trying the same work again.
fn was_cut_short(step: &CallRecord, cause: Option<&Failure>, last_opened: u64) -> bool {
    let CallState::Done(result) = &step.state else { return false };
    match step.child_end.as_deref() {
        Some((Outcome::Failed(failure), _)) => {
            let is_cause = cause.is_some_and(|cause| cause.step.as_ref() == Some(&step.tool));
            failure.kind.is_resumable() && (is_cause || step.finished_at > last_opened)
        }
        _ => matches!(result.outcome, CallOutcome::NotStarted | CallOutcome::Interrupted),
    }
}
