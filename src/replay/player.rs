//! Folding a recording, and asking today's agents at each decision.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::body::BodyReplay;
use super::difference::Mismatch;
use super::stand_in::without_callbacks;
use super::turn::AgentReplay;
use super::{Difference, Recording};
use crate::agent::{AgentScope, Team};
use crate::journal::{Entry, Event, Intervention, Manifest, ParentCall, Retrieval, RunConfig, RunRequest, any_event};
use crate::machine::TreeState;
use crate::middleware::MiddlewareChain;
use crate::view::Trace;
use crate::{Agent, CallId, Failure, FailureKind, MemberId, Outcome, RunContext, Runtime};

impl Recording {
    /// Checks that `agent` and its workers would do today what was recorded. See the [module](super) for what runs.
    pub async fn replay(&self, agent: impl Into<Agent>) -> Result<(), Difference> {
        Player::new(self, vec![agent.into()], None).play().await
    }

    /// Like [`replay`](Self::replay), with the agents that `runtime` has spawned, its state, and the settings in its store,
    /// such as which skills are active. Nothing is written to the store.
    pub async fn replay_on(&self, runtime: &Runtime) -> Result<(), Difference> {
        let agents = runtime.agents().iter().map(|agent| agent.definition().clone()).collect();
        Player::new(self, agents, Some(runtime.context())).play().await
    }
}

struct Player<'a> {
    recording: &'a Recording,
    agents: Vec<Agent>,
    /// Today's state and settings, without middleware: what that did stands as it was recorded.
    context: RunContext,
    /// The names of the runtime's middleware, if there is a runtime.
    middleware: Option<Vec<Arc<str>>>,
    /// The sessions whose last request was blocked.
    blocked: HashSet<MemberId>,
    /// The recorded past, under today's limits.
    state: TreeState,
    teams: HashMap<Arc<str>, Arc<Team>>,
    manifests: HashMap<Arc<str>, Arc<Manifest>>,
    scopes: HashMap<MemberId, AgentScope>,
    replays: HashMap<MemberId, AgentReplay>,
    bodies: HashMap<MemberId, BodyReplay>,
}

impl<'a> Player<'a> {
    fn new(recording: &'a Recording, agents: Vec<Agent>, runtime: Option<RunContext>) -> Self {
        let names = |runtime| {
            MiddlewareChain::of(runtime)
                .into_iter()
                .flat_map(MiddlewareChain::members)
                .map(|own| own.name.clone())
                .collect()
        };
        Self {
            middleware: runtime.as_ref().map(names),
            context: runtime.unwrap_or_default().changed(|_, state| state.remove::<MiddlewareChain>()),
            blocked: HashSet::new(),
            state: TreeState::new(recording.session().clone(), 0),
            recording,
            agents,
            teams: HashMap::new(),
            manifests: HashMap::new(),
            scopes: HashMap::new(),
            replays: HashMap::new(),
            bodies: HashMap::new(),
        }
    }

    async fn play(mut self) -> Result<(), Difference> {
        let entries = self.recording.entries();
        for (index, entry) in entries.iter().enumerate() {
            let (past, later) = entries.split_at(index + 1);
            if let Err(Mismatch { subject, recorded, today }) = self.take(entry, later).await {
                let trace = Trace::of(past);
                let step = trace.steps().iter().rfind(|step| step.span == entry.span).or(trace.steps().last());
                let (step, agent) = step.map(|step| (step.number, step.agent.to_string())).unwrap_or_default();
                return Err(Difference { step, agent, subject, recorded, today });
            }
        }
        Ok(())
    }

    async fn take(&mut self, entry: &Entry, later: &[Arc<Entry>]) -> Result<(), Mismatch> {
        let id = entry.member;
        match &entry.event {
            Event::RunStarted { request, parent_call } => return self.start_run(entry, request, *parent_call),
            Event::InputAccepted(accepted) => self.check_sources(id, &accepted.retrievals)?,
            Event::ManifestRecorded { manifest } => {
                drop(self.manifests.insert(manifest.hash.clone(), manifest.clone()))
            }
            Event::TurnStarted => {
                if let Some(limit) = self.state.limit_on_turn(id) {
                    return Err(Mismatch::new("a limit", "the model is asked", format!("the run fails: {limit}")));
                }
            }
            Event::Replied { record, .. } | Event::ReplyDiscarded { record, .. } => {
                self.check_turn(entry, &record.manifest, later).await?;
            }
            // The scale of its token estimates is not in the journal. A fresh one never shortens sooner.
            Event::Compacted(_) => drop(self.replays.remove(&id)),
            Event::Intervened(intervention) => self.check_middleware(id, intervention)?,
            Event::HandedOff { to } => self.hand_off(id, to)?,
            Event::CallStarted { call, .. } => {
                if let Some(obstacle) = self.state.obstacle_to(id, *call) {
                    return Err(Mismatch::new("a limit", "the call starts", obstacle));
                }
            }
            Event::StepOpened(step) => {
                let call = CallId { position: entry.position, index: 0 };
                let asked = later.first().and_then(|next| {
                    let pending = next.event.pending().filter(|pending| pending.call == call);
                    pending.map_or(Some(false), |pending| (!pending.may_repeat).then_some(true))
                });
                if let Some(body) = self.bodies.get_mut(&id) {
                    body.check_step(&self.state, step, asked).await?;
                }
            }
            Event::RunReopened { .. } | Event::RetryStarted => {
                self.bodies.get_mut(&id).into_iter().for_each(BodyReplay::restart)
            }
            Event::RunFinished { continued_as: Some(_), .. } => {
                let input = later.iter().find_map(|entry| {
                    if let Event::RunStarted { request, .. } = &entry.event { Some(&request.input) } else { None }
                });
                if let Some((mut body, input)) = self.bodies.remove(&id).zip(input) {
                    body.check_continuation(&self.state, input).await?;
                }
            }
            Event::RunFinished { outcome, .. } => self.end_run(id, outcome).await?,
            any_event! {
                RunQueued | RunWithdrawn | TurnRetried | Corrected | Steered | StepReopened | AttemptRecorded
                | ApprovalRequested | ApprovalDecided | CallFinished | Paused | Resumed | Restarted | HistoryReplaced
                | HistoryCut | CallParked | CallWoken | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled
                | RunBlocked | RunUnblocked | RunJoined | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked
                | ScheduleRemoved | ModelUsed | RequestEdited
            } => {}
        }
        self.state.apply(entry);
        if let (Event::CallFinished { call, .. }, Some(body)) = (&entry.event, self.bodies.get_mut(&id)) {
            body.step_ended(&self.state, *call).await?;
        }
        Ok(())
    }

    fn start_run(
        &mut self,
        entry: &Entry,
        request: &RunRequest,
        parent_call: Option<ParentCall>,
    ) -> Result<(), Mismatch> {
        let (id, name) = (entry.member, &request.agent);
        let kind = |config: RunConfig| if config.workflow { "a workflow" } else { "an agent" };
        let differs =
            |today: String| Mismatch::new("the definition", format!("{name} is {}", kind(request.config)), today);
        let scope = match parent_call {
            Some(parent_call) => self.scopes.get(&parent_call.member).and_then(|above| above.worker(name)),
            None => {
                (self.scopes, self.bodies) = Default::default();
                self.team(name).map_err(differs)?.map(AgentScope::lead)
            }
        };
        let scope = scope.ok_or_else(|| differs(format!("{name} is not defined")))?;
        let mut config = RunConfig { prepares: request.config.prepares, ..scope.config() };
        if config.workflow != request.config.workflow {
            return Err(differs(format!("{name} is {}", kind(config))));
        }
        if parent_call.is_none() {
            config = config.for_root(&request.options);
        }
        let request = Arc::new(RunRequest { config, ..request.clone() });
        if config.workflow {
            self.bodies.insert(
                id,
                BodyReplay::new(
                    scope.clone(),
                    request.clone(),
                    self.context.for_run(self.recording.session(), &request, name.clone()),
                    id,
                ),
            );
        }
        self.scopes.insert(id, scope.speaker(request.first_speaker()));
        self.state.apply(&Entry { event: Event::RunStarted { request, parent_call }, ..*entry });
        if config.prepares { Ok(()) } else { self.check_sources(id, &[]) }
    }

    /// Middleware does not run again, but it must still be there.
    fn check_middleware(&mut self, id: MemberId, done: &Intervention) -> Result<(), Mismatch> {
        self.blocked.extend((done.is_block() && done.call.is_none()).then_some(id));
        let mut of_agents = self.scopes.get(&id).into_iter().flat_map(AgentScope::middleware).map(|own| &own.name);
        let is_there = of_agents.any(|name| *name == done.middleware)
            || self.middleware.as_ref().map_or(done.agent.is_none(), |names| names.contains(&done.middleware));
        if is_there {
            Ok(())
        } else {
            Err(Mismatch::new("the middleware", done.to_string(), "there is no such middleware"))
        }
    }

    fn hand_off(&mut self, id: MemberId, to: &str) -> Result<(), Mismatch> {
        self.replays.remove(&id);
        let scope = self.scopes.get_mut(&id).filter(|scope| scope.handoffs().any(|target| target.agent.name() == to));
        let scope =
            scope.ok_or_else(|| Mismatch::new("a handoff", format!("{to} takes over"), "there is no such handoff"))?;
        *scope = scope.speaker(to);
        Ok(())
    }

    fn team(&mut self, name: &Arc<str>) -> Result<Option<Arc<Team>>, String> {
        let Some(agent) = self.agents.iter().find(|agent| agent.name() == &**name) else { return Ok(None) };
        if let Vacant(slot) = self.teams.entry(name.clone()) {
            slot.insert(
                Team::assemble(&without_callbacks(agent, &mut HashMap::new())).map_err(|error| error.to_string())?,
            );
        }
        Ok(self.teams.get(name).cloned())
    }

    fn check_sources(&self, id: MemberId, recorded: &[Retrieval]) -> Result<(), Mismatch> {
        let list = |names: Vec<&str>| if names.is_empty() { "none".to_owned() } else { names.join("\n") };
        let today = self.scopes.get(&id).into_iter().flat_map(|scope| &scope.definition().context);
        let recorded = list(recorded.iter().map(|retrieval| &*retrieval.source).collect());
        Mismatch::unless_equal(
            "the list of context sources",
            recorded,
            list(today.map(|source| source.name()).collect()),
        )
    }

    async fn check_turn(&mut self, reply: &Entry, manifest: &str, later: &[Arc<Entry>]) -> Result<(), Mismatch> {
        let id = reply.member;
        let (Some(scope), Some(request), Some(order)) =
            (self.scopes.get(&id), self.state.request(id), self.state.turn_order(id, reply.span))
        else {
            return Err(Mismatch::new("the run", "a reply comes", "no run is in progress; the recording is damaged"));
        };
        let replay = match self.replays.entry(id) {
            Occupied(known) => known.into_mut(),
            Vacant(slot) => slot.insert(AgentReplay::new(
                scope,
                request,
                self.context.for_run(self.recording.session(), request, scope.definition().name.clone()),
            )?),
        };
        replay.check(&order, self.manifests.get(manifest).map(Arc::as_ref), reply, later).await
    }

    async fn end_run(&mut self, id: MemberId, outcome: &Outcome) -> Result<(), Mismatch> {
        self.replays.remove(&id);
        let is_tick = self
            .state
            .request(id)
            .and_then(|request| request.cause.as_ref())
            .is_some_and(|cause| cause.schedule.is_some());
        let is_limit = matches!(outcome, Outcome::Failed(failure) if failure.kind == FailureKind::Limit);
        // A budget is not replayed, so what it stopped stays stopped.
        if is_limit
            && (self.blocked.remove(&id) || (is_tick && self.bodies.get(&id).is_some_and(BodyReplay::has_no_steps)))
        {
            return Ok(());
        }
        if let Some(body) = self.bodies.get_mut(&id) {
            body.check_end(&self.state, outcome).await?;
        } else if let Outcome::Failed(failure) = outcome
            && self.is_lifted(id, failure)
        {
            return Err(Mismatch::new("a limit", format!("the run fails: {failure}"), "the run goes on"));
        }
        if matches!(outcome, Outcome::Completed(_)) {
            self.bodies.remove(&id);
        }
        Ok(())
    }

    /// Whether the limit that ended a run would not end it today. A limit on time is taken as it was recorded.
    fn is_lifted(&self, id: MemberId, failure: &Failure) -> bool {
        let is_timed = self.state.request(id).is_some_and(|request| request.config.limits.time.is_some());
        (failure.kind == FailureKind::MaxTurns || (failure.kind == FailureKind::Limit && !is_timed))
            && self.state.limit_on_turn(id).or_else(|| self.state.limit_on_call(id)).is_none()
    }
}
