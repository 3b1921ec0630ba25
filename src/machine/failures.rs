//! What becomes of a run that cannot go on: it tries again, waits for other code, or fails and may be resumed.

use std::time::Duration;

use super::ids::derive_id;
use super::run_state::{CallRecord, CallState, Phase, RunState};
use super::{ActorKind, Machine};
use crate::journal::{CallOutcome, Event};
use crate::{CallId, Failure, FailureKind, MemberId, OnFailure, Outcome, Retry, RunId, Timestamp};

/// How long a run waits out an outage when nobody is there to resume it.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(3600);
const OUTAGE_BACKOFF: Retry = Retry::attempts(u32::MAX).backoff(Duration::from_secs(3), Duration::from_secs(120));

impl Machine {
    pub(super) fn fail_run(&mut self, id: MemberId, failure: Failure) {
        let Some(run) = self.state.active(id) else { return };
        if let Some(until) = self.after_outage(id, run).filter(|_| failure.transient && !run.is_workflow()) {
            return self.schedule_retry(id, until, failure, true);
        }
        let policy = run.request.config.on_failure.unwrap_or_default();
        let is_final = matches!(failure.kind, FailureKind::Limit | FailureKind::Guardrail | FailureKind::Context);
        let afresh = matches!(policy, OnFailure::Restart(_)) && !run.has_written && !run.is_workflow() && !is_final;
        if let OnFailure::Retry(retry) | OnFailure::Restart(retry) = policy
            && run.retries.failures + 1 < retry.attempts
            && (afresh || failure.kind.is_resumable())
        {
            self.schedule_retry(id, self.now + retry.pause(run.retries.failures + 1), failure, false);
            return self.forget_run(id, afresh, true);
        }
        let parent = run.parent_call.filter(|_| policy == OnFailure::Escalate);
        let escalated = Failure { transient: false, step: None, ..failure.clone() };
        let escalated = Failure { message: format!("{} failed: {failure}", run.request.agent), ..escalated };
        // Input that fits no request would fail every later run as well.
        self.forget_run(id, failure.kind == FailureKind::Context && run.turns == 0, false);
        self.finish_run(id, Outcome::Failed(failure));
        parent.into_iter().for_each(|parent| self.fail_run(parent.member, escalated.clone()));
    }

    /// When to try again during an outage, unless the run has waited as long as it may.
    fn after_outage(&self, id: MemberId, run: &RunState) -> Option<Timestamp> {
        let root = self.state.request(MemberId::ROOT)?;
        let is_relied_on =
            root.cause.is_some() || root.not_before.is_some() || self.state.next_queued(self.now).is_some();
        let stated = self.state.lineage(id).find_map(|(_, run)| run.request.config.retry_for);
        let patience = stated.or(is_relied_on.then_some(DEFAULT_PATIENCE))?;
        let (since, failures) = run.retries.outage.unwrap_or((self.now, 0));
        let pause = jittered(OUTAGE_BACKOFF.pause(failures + 1), run.request.run, self.state.position);
        let until = (self.now + pause).min(since + patience);
        Some(until).filter(|until| *until > self.now)
    }

    fn schedule_retry(&mut self, id: MemberId, until: Timestamp, failure: Failure, outage: bool) {
        self.close_calls(id);
        self.emit_on_run(id, Event::RetryScheduled { until, failure, outage });
        self.stop_actors(id);
    }

    /// Takes what the run has added out of the history, if `wanted`. Its input and steering stay if `keeps_input`.
    fn forget_run(&mut self, id: MemberId, wanted: bool, keeps_input: bool) {
        let Some(transcript) = self.state.history(id).map(|history| &history.for_model).filter(|_| wanted) else {
            return;
        };
        let inputs =
            if keeps_input { transcript.pinned.to_vec() } else { Vec::from_iter(transcript.pinned.first().copied()) };
        let mut to = transcript.messages.len();
        for input in inputs.into_iter().rev() {
            self.emit_on_run(id, Event::HistoryCut { from: input + usize::from(keeps_input), to });
            to = input;
        }
    }

    pub(super) fn retry(&mut self, id: MemberId) {
        let Some((run, (_, failure))) = self.state.active(id).zip(self.state.retrying.get(&id)) else { return };
        let steps = steps_cut_short(run, Some(failure));
        self.resume_clocks(id);
        self.emit_on_run(id, Event::RetryStarted);
        steps.into_iter().for_each(|call| self.emit_on_call(id, call, Event::StepReopened { call }));
    }

    /// Carries on with an ended run. A workflow gets back the steps that its end cut short, and the one that caused it.
    pub(super) fn reopen(&mut self, id: MemberId) {
        let Some((run, steps)) = self.state.run(id).map(|run| (run.request.run, steps_cut_short(run, run.failure())))
        else {
            return;
        };
        self.emit(id, self.next_span(run), Event::RunReopened { run });
        steps.into_iter().for_each(|call| self.emit_on_call(id, call, Event::StepReopened { call }));
    }

    /// Stops a run that today's code cannot carry on. Its calls, timers and workers stay as they are.
    pub(super) fn block(&mut self, id: MemberId, failure: Failure) {
        if self.state.blocked.get(&id) != Some(&failure) {
            self.emit_on_run(id, Event::RunBlocked { failure });
        }
        self.stop_actors(id);
        self.live_mut(id).has_diverged = true;
    }

    /// Notes that today's code has session `id`'s agent. A workflow's body must also catch up with its steps.
    pub(crate) fn handle_defined(&mut self, id: MemberId) {
        if self.state.active(id).is_some_and(|run| run.phase != Phase::Driving) {
            self.unblock(id);
        }
    }

    pub(super) fn unblock(&mut self, id: MemberId) {
        if self.state.blocked.contains_key(&id) {
            self.resume_clocks(id);
            self.emit_on_run(id, Event::RunUnblocked);
        }
    }

    pub(super) fn handle_restart(&mut self, id: MemberId, lost: ActorKind, reason: String) {
        self.emit_on_run(id, Event::Restarted { reason, tree: false, crashed: false });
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

/// Between half of `pause` and all of it, so that those who failed together come back at different times.
pub(super) fn jittered(pause: Duration, seed: RunId, position: u64) -> Duration {
    pause.mul_f64(0.5 + (derive_id(seed, position, 0) % 512) as f64 / 1024.0)
}

/// A failed step counts if it is the cause, or if the body opened no step after it. Otherwise the body has dealt
/// with that failure, perhaps by trying the same work again.
fn steps_cut_short(run: &RunState, cause: Option<&Failure>) -> Vec<CallId> {
    let last_opened = run.calls.last().map_or(0, |step| step.id.position);
    let was_cut_short = |step: &&CallRecord| {
        let CallState::Done(result) = &step.state else { return false };
        let is_open_ended =
            || cause.is_some_and(|cause| cause.step.as_ref() == Some(&step.tool)) || step.finished_at > last_opened;
        match step.child_end.as_deref() {
            _ if step.waits.as_ref().is_some_and(|waits| waits.abandoned_after.is_some()) => false,
            Some((Outcome::Failed(failure), _)) => failure.kind.is_resumable() && is_open_ended(),
            _ => matches!(result.outcome, CallOutcome::NotStarted | CallOutcome::Interrupted) && is_open_ended(),
        }
    };
    run.calls.iter().filter(was_cut_short).map(|step| step.id).collect()
}
