//! Starting and ending runs.

use std::sync::Arc;

use super::ids::{derive_id, trace_of};
use super::run_state::{CallRecord, Phase};
use super::{ActorCommand, LabelKind, Machine};
use crate::journal::{CallOutcome, CallPlan, CallResult, Event, Origin, ParentCall, RunConfig, RunOptions, RunRequest};
use crate::text::answer_text;
use crate::{CallId, Content, Failure, MemberId, Outcome, Report, RunId, SpanId};

impl Machine {
    /// Starts a root run, or queues it until its turn, its time and its agent have come.
    pub(super) fn submit(&mut self, request: Arc<RunRequest>) {
        let is_free = self.state.active(MemberId::ROOT).is_none() && self.state.next_queued(self.now).is_none();
        match self.config_for(&request).filter(|_| is_free && request.not_before.is_none()) {
            Some(config) => self.start_root_run(request, config),
            None => self.emit_on_run(MemberId::ROOT, Event::RunQueued { request }),
        }
    }

    pub(super) fn start_next_run(&mut self) {
        if let Some((request, config)) =
            self.state.next_queued(self.now).and_then(|next| Some((next.clone(), self.config_for(next)?)))
        {
            self.start_root_run(request, config);
        }
    }

    /// The bounds that a root run starts with. They are today's, however long it has been queued.
    pub(super) fn config_for(&self, request: &RunRequest) -> Option<RunConfig> {
        let (_, config) = self.definition.as_ref().filter(|(agent, _)| *agent == request.agent)?;
        Some(config.for_root(&request.options))
    }

    fn start_root_run(&mut self, mut request: Arc<RunRequest>, config: RunConfig) {
        // What is remembered from one person's conversation must not become everyone's. An instance may be shared.
        let inherits_user =
            request.options.user.is_none() && self.state.user.is_some() && self.state.session.instance().is_none();
        if inherits_user {
            Arc::make_mut(&mut request).options.user.clone_from(&self.state.user);
        }
        if request.config != config {
            Arc::make_mut(&mut request).config = config;
        }
        if let speaker @ Some(_) = self.kept_speaker(MemberId::ROOT, &request.agent) {
            Arc::make_mut(&mut request).speaker = speaker;
        }
        self.apply_window(MemberId::ROOT, config);
        if self.state.needs_checkpoint() {
            self.replace_history(self.state.snapshot(Origin::Checkpoint));
        }
        self.decided
            .labels
            .extend(request.sender().map(|_| (LabelKind::Trace(request.trace), self.state.position + 1)));
        self.emit(MemberId::ROOT, self.next_span(request.run), Event::RunStarted { request, parent_call: None });
    }

    /// The agent that session `id` has been handed off to, unless its next run is another agent's than its last.
    fn kept_speaker(&self, id: MemberId, agent: &Arc<str>) -> Option<Arc<str>> {
        let member = self.state.members.get(&id)?;
        let last = member.run.as_ref().map(|run| &run.request.agent).or(id.is_root().then_some(&self.state.agent));
        member.speaker.clone().filter(|_| last.is_none_or(|last| last == agent))
    }

    fn apply_window(&mut self, id: MemberId, config: RunConfig) {
        let start = self
            .state
            .history(id)
            .zip(config.history_window)
            .map(|(history, most)| history.window_start(most as usize));
        if let Some(to) = start.filter(|to| *to > 0) {
            self.emit_on_run(id, Event::HistoryCut { from: 0, to });
        }
    }

    /// The session that a delegation runs in.
    pub(super) fn session_for(&self, id: MemberId, call: &CallRecord) -> MemberId {
        let name = if let CallPlan::Delegate(delegation) = &call.plan { delegation.session.as_ref() } else { None };
        let named = name.and_then(|name| self.state.members.get(&id)?.named.get(name));
        named.copied().unwrap_or(MemberId(call.id))
    }

    /// Starts the run that serves a delegation, or reopens the one that served it before.
    pub(super) fn start_child(&mut self, id: MemberId, call_id: CallId) {
        let Some((run, call)) = self.state.open_call(id, call_id) else { return };
        let CallPlan::Delegate(delegation) = &call.plan else { return };
        let (child, parent_call) = (self.session_for(id, call), Some(ParentCall { member: id, call: call_id }));
        if self.state.run(child).is_some_and(|earlier| earlier.parent_call == parent_call) {
            return self.reopen(child);
        }

        let mut input = match call.arguments().get("task") {
            _ if run.is_workflow() => call.input.clone(),
            Some(task) if !delegation.takes_arguments => Content::from(answer_text(task)),
            _ => Content::new(call.arguments_text().clone(), Vec::new()),
        };
        input.media.extend(run.request.input.media.iter().filter(|_| delegation.takes_attachments).cloned());
        let inherited = &run.request.options;
        // A workflow has no model of its own: choices for one are for the agents that go by its name.
        let is_stood_in_for = run.is_workflow() && delegation.agent == run.request.agent;
        let options = RunOptions {
            model: inherited.model.clone().filter(|_| is_stood_in_for),
            output_schema: delegation.output_schema.clone(),
            without_tools: delegation.without_tools || inherited.without_tools,
            limits: None,
            tool_choice: inherited.tool_choice.clone().filter(|_| is_stood_in_for && !delegation.without_tools),
            ..inherited.clone()
        };
        let child_run = RunId(derive_id(run.request.run, call_id.position, !u64::from(call_id.index)));
        let sources = self.state.pass_on(&mut input, id, child);
        let request = RunRequest {
            options,
            sources,
            config: delegation.config,
            speaker: self.kept_speaker(child, &delegation.agent),
            parent_span: Some(run.call_span(call_id)),
            ..RunRequest::new(child_run, delegation.agent.clone(), input, run.request.trace)
        };
        self.apply_window(child, request.config);
        self.emit(child, self.next_span(child_run), Event::RunStarted { request: Arc::new(request), parent_call });
    }

    /// Notes what readers have been shown of `turn`, so that it is kept if a cancel cuts that turn short.
    pub(crate) fn note_shown(&mut self, id: MemberId, turn: SpanId, text: Box<str>) {
        self.live.entry(id).and_modify(|live| live.shown = Some((turn, text)));
    }

    /// Ends a run, after giving each of its open calls a result and ending the runs below it.
    pub(super) fn finish_run(&mut self, id: MemberId, outcome: Outcome) {
        let Some((request, parent_call)) = self.end_run(id, &outcome, None) else { return };
        let Some(parent) = parent_call else { return self.reply(&request, &outcome) };
        let mut result = result_of(&request.agent, &outcome);
        if result.outcome == CallOutcome::Succeeded {
            result.sources = self.state.pass_on(&mut result.content, id, parent.member).into();
        }
        self.finish_call(parent.member, parent.call, result);
    }

    /// Ends a workflow's run, and starts another in its place. Whoever waits for the first gets the answer of the last.
    pub(super) fn continue_as_new(&mut self, id: MemberId, input: Content) {
        let Some(run) = self.state.request(id).map(|request| self.next_id(request.run)) else { return };
        let Some((last, parent_call)) = self.end_run(id, &Outcome::Completed(().into()), Some(run)) else { return };
        let mut request =
            RunRequest { run, input, continues: Some(last.first_run()), not_before: None, ..(*last).clone() };
        if parent_call.is_some() {
            self.apply_window(id, request.config);
            return self.emit(id, self.next_span(run), Event::RunStarted { request: Arc::new(request), parent_call });
        }
        // Months of runs are not one trace, nor one exchange.
        (request.trace, request.parent_span) = (trace_of(run), None);
        request.cause.iter_mut().for_each(|cause| cause.exchange = run);
        let config = self.config_for(&request).unwrap_or(request.config);
        self.start_root_run(Arc::new(request), config);
    }

    fn end_run(
        &mut self,
        id: MemberId,
        outcome: &Outcome,
        continued_as: Option<RunId>,
    ) -> Option<(Arc<RunRequest>, Option<ParentCall>)> {
        self.close_calls(id);
        let run = self.state.active(id)?;
        let (request, parent_call, usage) = (run.request.clone(), run.parent_call, Box::new(run.usage));
        let sources = if let Outcome::Completed(answer) = outcome { self.state.cited_by(id, answer) } else { None };
        let shown =
            self.live.get_mut(&id).and_then(|live| live.shown.take()).filter(|_| *outcome == Outcome::Cancelled);
        let is_cut_short =
            |(turn, _): &(_, _)| self.state.active(id).is_some_and(|run| run.phase == Phase::Asking(*turn));
        let unfinished_text = shown.filter(is_cut_short).map(|(_, text)| text).unwrap_or_default();
        let (run, outcome) = (request.run, outcome.clone());
        self.emit_on_run(id, Event::RunFinished { run, outcome, usage, continued_as, sources, unfinished_text });
        self.stop_actors(id);
        let report =
            self.state.report(request.first_run(), self.now).filter(|_| id.is_root() && continued_as.is_none());
        report.into_iter().for_each(|report| self.announce_end(&request, report));
        Some((request, parent_call))
    }

    /// Tells webhooks, and those who wait in this process, how a root run has ended.
    pub(super) fn announce_end(&mut self, request: &RunRequest, report: Report) {
        self.notify(request, &report);
        self.commands.push((MemberId::ROOT, ActorCommand::Report(Box::new(report))));
    }
}

/// What whoever asked `agent` for a run is told of its end.
pub(super) fn result_of(agent: &str, outcome: &Outcome) -> CallResult {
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
