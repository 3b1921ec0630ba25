//! Running a workflow's body over its recorded steps.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc;

use super::difference::Mismatch;
use crate::agent::{AgentKind, AgentScope};
use crate::journal::{CallPlan, RunRequest, WorkflowStep};
use crate::machine::{BodyEvent, Input, ReachedStep, StepEnd, TreeState};
use crate::text::answer_text;
use crate::tool::{CallRunner, mask_json};
use crate::turn::judge_final_answer;
use crate::util::panic::{contain, contain_now};
use crate::workflow::{BodyEnd, Execution};
use crate::{CallId, Content, Failure, FailureKind, MemberId, Outcome, RunContext};

/// How long a body may wait for something other than its steps.
const PATIENCE: Duration = Duration::from_secs(30);

/// Today's workflow in one recorded run. It is told how steps ended, and never to run one.
pub(super) struct BodyReplay {
    scope: AgentScope,
    request: Arc<RunRequest>,
    context: RunContext,
    member: MemberId,
    /// The recorded steps so far.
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
    ahead: BTreeMap<Arc<str>, (WorkflowStep, bool)>,
    /// How it ended, in words.
    end: Option<String>,
}

impl BodyReplay {
    pub(super) fn new(scope: AgentScope, request: Arc<RunRequest>, context: RunContext, member: MemberId) -> Self {
        Self { scope, request, context, member, keys: HashSet::new(), pass: None }
    }

    pub(super) fn has_no_steps(&self) -> bool {
        self.keys.is_empty()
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
        step: &WorkflowStep,
        asked: Option<bool>,
    ) -> Result<(), Mismatch> {
        let approves_all = self.request.options.approve_all;
        let pass = self.settle(state).await?;
        let Some((taken, asks)) = pass.ahead.remove(&step.key) else {
            return Err(Mismatch::new("the next step", describe(step, asked == Some(true)), pass.describe()));
        };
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

    pub(super) async fn check_continuation(&mut self, state: &TreeState, input: &Content) -> Result<(), Mismatch> {
        Mismatch::unless_equal("the end of the run", continuation(input), self.settle(state).await?.describe())
    }

    /// Runs the body until it has returned, or can only wait for its steps.
    async fn settle(&mut self, state: &TreeState) -> Result<&mut BodyPass, Mismatch> {
        let broke = |why: String| Mismatch::new("the workflow's body", "it carries on", why);
        let pass = match self.pass.take() {
            Some(pass) => pass,
            None => self.start(state).map_err(broke)?,
        };
        let pass = self.pass.insert(pass);
        let settled = contain(pass.settle(&self.scope, &self.request, &self.context, &self.keys));
        match tokio::time::timeout(PATIENCE, settled).await {
            Ok(Ok(())) => Ok(pass),
            Ok(Err(panic)) => Err(broke(format!("it panics: {panic}"))),
            Err(_) => Err(broke("it waits for something that is not a step".to_owned())),
        }
    }

    fn start(&self, state: &TreeState) -> Result<BodyPass, String> {
        let AgentKind::Workflow(body) = &self.scope.definition().kind else { return Err("it has none".to_owned()) };
        let (tell, said) = mpsc::unbounded_channel();
        let runner = CallRunner::detached(
            self.context.clone(),
            self.request.clone(),
            Arc::new(move |input| _ = tell.send(input)),
        );
        let execution = contain_now(|| {
            Execution::start(&**body, self.scope.workflow_settings(), state.body_start(self.member), runner)
        });
        let execution = execution.map_err(|panic| format!("it panics: {panic}"))?;
        Ok(BodyPass { execution, said, told: 0, is_blocked: false, ahead: BTreeMap::new(), end: None })
    }
}

impl BodyPass {
    fn deliver(&mut self, (key, end): (Arc<str>, Box<StepEnd>)) {
        (self.told, self.is_blocked) = (self.told + 1, false);
        self.execution.deliver(key, end);
    }

    async fn settle(
        &mut self,
        scope: &AgentScope,
        request: &RunRequest,
        run: &RunContext,
        recorded: &HashSet<Arc<str>>,
    ) {
        loop {
            let said = match self.said.try_recv() {
                Ok(said) => said,
                Err(_) if self.is_blocked || self.end.is_some() => return,
                Err(_) => tokio::select! {
                    biased;
                    end = self.execution.end() => {
                        self.end = Some(match end {
                            BodyEnd::Answered(mut answer) => {
                                mask_json(&mut answer);
                                ending(judge_final_answer(scope, request, run, answer).await.as_ref())
                            }
                            BodyEnd::Continued(input) => continuation(&input),
                            BodyEnd::Failed(failure) | BodyEnd::Diverged(failure) => ending(Err(&failure)),
                        });
                        continue;
                    }
                    Some(said) = self.said.recv() => said,
                },
            };
            let Input::Body(events, heard) = said else { continue };
            self.is_blocked = heard == Some(self.told);
            for event in events {
                if let BodyEvent::Reached(reached) = event
                    && !recorded.contains(&reached.step.key)
                {
                    let ReachedStep { step, approval, .. } = *reached;
                    self.ahead.insert(step.key.clone(), (step, approval.is_some()));
                }
            }
        }
    }

    /// What the body does next.
    fn describe(&self) -> String {
        match (&self.end, self.ahead.values().next()) {
            (Some(end), _) => end.clone(),
            (None, Some((step, asks))) => describe(step, *asks),
            (None, None) => "it waits for its earlier steps".to_owned(),
        }
    }
}

/// Whether the runtime, rather than the body, may have ended a run this way.
fn may_come_from_outside(kind: FailureKind) -> bool {
    matches!(kind, FailureKind::Limit | FailureKind::Guardrail | FailureKind::Crashed | FailureKind::Definition)
}

fn continuation(input: &Content) -> String {
    format!("it continues as new on:\n{}", input.text)
}

fn ending(end: Result<&Value, &Failure>) -> String {
    match end {
        Ok(answer) => format!("it answers:\n{}", answer_text(answer)),
        Err(failure) => format!("it fails ({}):\n{failure}", failure.kind),
    }
}

fn describe(WorkflowStep { key, input, plan, .. }: &WorkflowStep, asks: bool) -> String {
    let mut text = format!("step {key}");
    match plan {
        CallPlan::Delegate(delegation) => {
            text +=
                &format!("\nruns {}{}", delegation.agent, if delegation.without_tools { " without tools" } else { "" });
            text.extend(delegation.session.as_ref().map(|name| format!("\nin the session {name}")));
            text.extend(delegation.output_schema.as_ref().map(|schema| format!("\nfor an answer like {schema:#}")));
        }
        CallPlan::Run { .. } => text += "\nruns code",
        CallPlan::Settled => text += "\nmarks a change in the code",
    }
    text.extend(asks.then_some("\nonce a person approves"));
    text.extend((!input.media.is_empty()).then(|| format!("\nwith {} attachments", input.media.len())));
    format!("{text}\ninput:\n{}", input.text)
}
