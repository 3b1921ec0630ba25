//! Running a workflow's body over its recorded steps.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc;

use super::difference::Mismatch;
use crate::agent::{AgentKind, AgentScope};
use crate::journal::{CallPlan, RunRequest, WorkflowStep};
use crate::machine::{Input, StepEnd, TreeState};
use crate::text::answer_text;
use crate::tool::{CallRunner, mask_json};
use crate::turn::judge_workflow_answer;
use crate::util::panic::{contain, contain_now};
use crate::workflow::Execution;
use crate::{CallId, Failure, FailureKind, MemberId, Outcome, SessionId};

/// How long a body may wait for something other than its steps.
const PATIENCE: Duration = Duration::from_secs(30);

/// Today's workflow in one recorded run. It is told how steps ended, and never to run one.
pub(super) struct BodyReplay {
    scope: AgentScope,
    request: Arc<RunRequest>,
    session: SessionId,
    member: MemberId,
    /// The recorded steps so far.
    calls: Vec<CallId>,
    keys: HashSet<Arc<str>>,
    pass: Option<BodyPass>,
}

/// One pass through the body, from its start.
struct BodyPass {
    execution: Execution,
    said: mpsc::UnboundedReceiver<Input>,
    told: u64,
    is_blocked: bool,
    /// Steps that it has reached and the recording has not, with whether each needs approval.
    ahead: BTreeMap<Arc<str>, (Box<WorkflowStep>, bool)>,
    end: Option<Result<Value, Failure>>,
}

impl BodyReplay {
    pub(super) fn new(scope: AgentScope, request: Arc<RunRequest>, session: SessionId, member: MemberId) -> Self {
        Self { scope, request, session, member, calls: Vec::new(), keys: HashSet::new(), pass: None }
    }

    /// Has the body start over, as it does when its run is reopened.
    pub(super) fn restart(&mut self) {
        self.pass = None;
    }

    /// Compares the recorded `step` with the one that the body takes. `asked` is whether it waited for approval, if
    /// the recording tells.
    pub(super) async fn check_step(
        &mut self,
        state: &TreeState,
        call: CallId,
        step: &WorkflowStep,
        asked: Option<bool>,
    ) -> Result<(), Mismatch> {
        let approves_all = self.request.options.approve_all;
        let pass = self.settle(state).await?;
        let Some((taken, asks)) = pass.ahead.remove(&step.key) else {
            return Err(Mismatch::new("the next step", describe(step, asked == Some(true)), pass.describe()));
        };
        self.calls.push(call);
        self.keys.insert(step.key.clone());
        let asks = asks && !approves_all;
        Mismatch::unless_equal("a step", describe(step, asked.unwrap_or(asks)), describe(&taken, asks))
    }

    /// Tells the body of a step that `state` has just seen end.
    pub(super) async fn step_ended(&mut self, state: &TreeState, call: CallId) -> Result<(), Mismatch> {
        if let Some((pass, ended)) = self.pass.as_mut().zip(state.step_end(self.member, call)) {
            pass.deliver(ended);
            self.settle(state).await?;
        }
        Ok(())
    }

    pub(super) async fn check_end(&mut self, state: &TreeState, outcome: &Outcome) -> Result<(), Mismatch> {
        let recorded = match outcome {
            Outcome::Completed(answer) => ending(Ok(answer)),
            Outcome::Failed(failure) if !may_come_from_outside(failure.kind) => ending(Err(failure)),
            Outcome::Failed(_) | Outcome::Cancelled => return Ok(()),
        };
        Mismatch::unless_equal("the end of the run", recorded, self.settle(state).await?.describe())
    }

    /// Runs the body until it has returned, or can only wait for its steps.
    async fn settle(&mut self, state: &TreeState) -> Result<&mut BodyPass, Mismatch> {
        let broke = |why: String| Mismatch::new("the workflow's body", "it carries on", why);
        let pass = match self.pass.take() {
            Some(pass) => pass,
            None => self.start(state).map_err(broke)?,
        };
        let pass = self.pass.insert(pass);
        let settled = contain(pass.settle(&self.scope, &self.request, &self.keys));
        match tokio::time::timeout(PATIENCE, settled).await {
            Ok(Ok(())) => Ok(pass),
            Ok(Err(panic)) => Err(broke(format!("it panics: {panic}"))),
            Err(_) => Err(broke("it waits for something that is not a step".to_owned())),
        }
    }

    fn start(&self, state: &TreeState) -> Result<BodyPass, String> {
        let AgentKind::Workflow(body) = &self.scope.definition().kind else { return Err("it has none".to_owned()) };
        let (tell, said) = mpsc::unbounded_channel();
        let (scope, request, history) = (self.scope.clone(), self.request.clone(), state.earlier_messages(self.member));
        let runner = CallRunner {
            session: self.session.clone(),
            request: request.clone(),
            progress: Arc::new(|_, _| {}),
            live_span: |_, _| tracing::Span::none(),
        };
        let execution = contain_now(|| {
            Execution::start(&**body, scope.surroundings(), request, history, runner, move |input| _ = tell.send(input))
        });
        let execution = execution.map_err(|panic| format!("it panics: {panic}"))?;
        let mut pass = BodyPass { execution, said, told: 0, is_blocked: false, ahead: BTreeMap::new(), end: None };
        self.calls.iter().filter_map(|call| state.step_end(self.member, *call)).for_each(|ended| pass.deliver(ended));
        Ok(pass)
    }
}

impl BodyPass {
    fn deliver(&mut self, (key, end): (Arc<str>, Box<StepEnd>)) {
        (self.told, self.is_blocked) = (self.told + 1, false);
        self.execution.deliver(key, end);
    }

    async fn settle(&mut self, scope: &AgentScope, request: &RunRequest, recorded: &HashSet<Arc<str>>) {
        loop {
            let said = match self.said.try_recv() {
                Ok(said) => said,
                Err(_) if self.is_blocked || self.end.is_some() => return,
                Err(_) => tokio::select! {
                    biased;
                    answer = self.execution.answer() => {
                        self.end = Some(match answer {
                            Ok(mut answer) => {
                                mask_json(&mut answer);
                                judge_workflow_answer(scope, request, answer).await
                            }
                            Err(error) => Err(error.failure),
                        });
                        continue;
                    }
                    Some(said) = self.said.recv() => said,
                },
            };
            match said {
                Input::StepReached(step, approval) if !recorded.contains(&step.key) => {
                    self.ahead.insert(step.key.clone(), (step, approval.is_some()));
                }
                Input::BodyBlocked { heard } => self.is_blocked = heard == self.told,
                _ => {}
            }
        }
    }

    /// What the body does next.
    fn describe(&self) -> String {
        match (&self.end, self.ahead.values().next()) {
            (Some(end), _) => ending(end.as_ref()),
            (None, Some((step, asks))) => describe(step, *asks),
            (None, None) => "it waits for its earlier steps".to_owned(),
        }
    }
}

/// Whether the runtime, rather than the body, may have ended a run this way.
fn may_come_from_outside(kind: FailureKind) -> bool {
    matches!(kind, FailureKind::Limit | FailureKind::Guardrail | FailureKind::Crashed | FailureKind::Definition)
}

fn ending(end: Result<&Value, &Failure>) -> String {
    match end {
        Ok(answer) => format!("it answers:\n{}", answer_text(answer)),
        Err(failure) => format!("it fails ({}):\n{failure}", failure.kind),
    }
}

fn describe(WorkflowStep { key, input, plan }: &WorkflowStep, asks: bool) -> String {
    let mut text = format!("step {key}");
    match plan {
        CallPlan::Delegate(delegation) => {
            text +=
                &format!("\nruns {}{}", delegation.agent, if delegation.without_tools { " without tools" } else { "" });
            text.extend(delegation.session.as_ref().map(|name| format!("\nin the session {name}")));
            text.extend(delegation.output_schema.as_ref().map(|schema| format!("\nfor an answer like {schema:#}")));
        }
        CallPlan::Run { .. } | CallPlan::Settled => text += "\nruns code",
    }
    text.extend(asks.then_some("\nonce a person approves"));
    text.extend((!input.media.is_empty()).then(|| format!("\nwith {} attachments", input.media.len())));
    format!("{text}\ninput:\n{}", input.text)
}
