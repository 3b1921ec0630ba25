//! What all kinds of step have in common.

use std::fmt::Display;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::slots::{InputRule, StepCommand, divergence};
use super::{Context, Error};
use crate::journal::{Approval, CallOutcome, CallPlan, Effect, WorkflowStep};
use crate::machine::{CallEnd, ReachedStep, StepEnd};
use crate::tool::{self, Output, ToolError, Wait};
use crate::{Content, FailureKind, Outcome, Retry, Secret};

/// How long a step's code may take, unless the step says otherwise.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

/// A step's input must be the same text each time that the body runs, even if it holds a hash map.
pub(super) fn sorted_json(input: impl serde::Serialize) -> serde_json::Result<serde_json::Value> {
    let mut json = serde_json::to_value(input)?;
    json.sort_all_objects();
    Ok(json)
}

/// A step's name, which must be unique in its run: text, or a tuple such as `("part", 3)` for `part/3`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepKey(pub(super) Arc<str>);

impl From<&str> for StepKey {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl From<String> for StepKey {
    fn from(name: String) -> Self {
        Self(name.into())
    }
}

impl<A: Display, B: Display> From<(A, B)> for StepKey {
    fn from((a, b): (A, B)) -> Self {
        format!("{a}/{b}").into()
    }
}

impl<A: Display, B: Display, C: Display> From<(A, B, C)> for StepKey {
    fn from((a, b, c): (A, B, C)) -> Self {
        format!("{a}/{b}/{c}").into()
    }
}

pub(super) type Code<'a> = Box<dyn FnOnce(tool::Context) -> BoxFuture<'a, Result<Output, ToolError>> + Send + 'a>;

/// Gives the code for each attempt.
pub(super) type Attempts<'a> = Box<dyn FnMut() -> Option<Code<'a>> + Send + 'a>;

/// A step that has not been polled yet, and so can still be refined.
pub(super) struct StepDraft<'a> {
    pub(super) context: Context,
    number: u64,
    pub(super) step: WorkflowStep,
    pub(super) rule: InputRule,
    /// A mistake in the step, which it gives in place of a result.
    pub(super) mistake: Option<Error>,
    pub(super) approval: Approval,
    pub(super) needs_approval: bool,
    pub(super) retry: Option<Retry>,
    pub(super) timeout: Option<Duration>,
    pub(super) code: Attempts<'a>,
    pub(super) wait: Option<Wait>,
}

/// A step that has succeeded.
pub(super) struct TakenStep {
    context: Context,
    pub(super) key: Arc<str>,
    pub(super) end: StepEnd,
}

/// Abandons a step if the body drops it before it has its result.
struct OpenStep<'a>(&'a Context, &'a Arc<str>);

impl Drop for OpenStep<'_> {
    fn drop(&mut self) {
        self.0.0.slots.lock().drop_step(self.1);
    }
}

impl<'a> StepDraft<'a> {
    pub(super) fn new(context: &Context, key: Arc<str>, input: Content, plan: CallPlan) -> Self {
        Self {
            context: context.clone(),
            number: context.0.slots.lock().next_number(),
            step: WorkflowStep::new(key, input, plan),
            rule: InputRule::Same,
            mistake: None,
            approval: Approval::default(),
            needs_approval: false,
            retry: None,
            timeout: None,
            code: Box::new(|| None),
            wait: None,
        }
    }

    /// A step that only waits. `about` says for what.
    pub(super) fn waiting(context: &Context, key: Arc<str>, about: serde_json::Value, wait: Wait) -> Self {
        let plan = CallPlan::run(Effect::ReadOnly);
        Self { wait: Some(wait), rule: InputRule::Any, ..Self::new(context, key, about.to_string().into(), plan) }
    }

    pub(super) fn ask_approval(&mut self, reason: String) {
        (self.needs_approval, self.approval.reason) = (true, Secret::mask(&reason).into_owned());
    }

    /// Takes the step, or learns how it ended when it was taken before. Each attempt, and each wait between two, is a
    /// step of its own in the journal.
    pub(super) async fn take(mut self) -> Result<TakenStep, Error> {
        self.mistake.take().map_or(Ok(()), Err)?;
        Secret::mask_in_place(&mut self.step.input.text);
        if let CallPlan::Run { approvers, .. } = &mut self.step.plan {
            approvers.clone_from(&self.approval.approvers);
        }
        let (name, mut attempts) = (self.step.key.clone(), 1);
        loop {
            let error = match self.attempt().await {
                Ok(end) => return Ok(TakenStep { context: self.context, key: self.step.key, end }),
                Err(error) => error,
            };
            // An agent that has changed something would change it again.
            let is_safe = error.step == Some(CallOutcome::Failed) && error.changes.is_empty();
            let retry = self.retry.filter(|retry| attempts < retry.attempts && error.kind() != FailureKind::Guardrail);
            let Some(pause) = retry.filter(|_| is_safe).map(|retry| retry.pause(attempts)) else { return Err(error) };
            let about = serde_json::json!({ "sleep": humantime::format_duration(pause).to_string() });
            StepDraft::waiting(&self.context, format!("{name}#wait{attempts}").into(), about, Wait::sleep(pause))
                .attempt()
                .await?;
            attempts += 1;
            (self.step.key, self.needs_approval) = (format!("{name}#{attempts}").into(), false);
        }
    }

    async fn attempt(&mut self) -> Result<StepEnd, Error> {
        let (shared, key) = (&self.context.0, &self.step.key);
        let is_write = matches!(self.step.plan, CallPlan::Run { effect: Effect::Write | Effect::Idempotent, .. });
        let is_harmless = is_write && self.context.session().skips_writes();
        let approval = (self.needs_approval && !is_harmless).then(|| Approval {
            timeout: self.approval.timeout.or(shared.settings.approval_timeout),
            ..self.approval.clone()
        });
        let wait = self.wait.clone().map(|wait| wait.answered_by(&self.approval.approvers));
        let end = wait.map(|wait| CallEnd { wait: Some(wait), ..CallEnd::default() });
        if !shared.slots.lock().reach(self.number, ReachedStep { step: self.step.clone(), approval, end }, self.rule) {
            return Err(Error::new(format!(
                "two steps are named {key:?}; give each its own name, as in (\"part\", n)"
            )));
        }
        let _open = OpenStep(&self.context, key);
        let end = loop {
            match std::future::poll_fn(|task| shared.slots.lock().poll_command(key, task.waker())).await {
                StepCommand::End(end) => break *end,
                StepCommand::Run(order) => {
                    let Some(code) = (self.code)() else { continue };
                    let end = shared.runner.run(&order, self.timeout.unwrap_or(DEFAULT_TIMEOUT), code).await;
                    shared.slots.lock().end_code(key.clone(), order.call, end);
                }
            }
        };
        let mut error = match &end.outcome {
            _ if end.result.outcome == CallOutcome::Succeeded => return Ok(end),
            Some(Outcome::Failed(failure)) => Error::of_kind(failure.kind, format!("step {key}: {failure}")),
            _ => Error::new(format!("step {key}: {}", end.result.content.text)),
        };
        error.failure.step = Some(key.clone());
        Err(Error { step: Some(end.result.outcome), changes: end.changes, ..error })
    }
}

impl TakenStep {
    /// The result of a step's code. One that today's type cannot read stops the run, and is not the body's to handle.
    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(&self.end.result.content.text).map_err(|error| self.unreadable(error))
    }

    pub(super) fn unreadable(&self, error: serde_json::Error) -> Error {
        let failure = divergence(&self.key, format!("has a recorded result that today's type cannot read ({error})"));
        self.context.0.slots.lock().divergence.get_or_insert(failure);
        error.into()
    }

    pub(super) fn recorded_plan(&self) -> Option<CallPlan> {
        self.context.0.slots.lock().recorded(&self.key).map(|step| step.plan.clone())
    }
}

/// A step before and after it is first polled.
pub(super) struct StepFuture<'a> {
    pub(super) draft: Option<Box<StepDraft<'a>>>,
    started: Option<BoxFuture<'a, Result<TakenStep, Error>>>,
}

impl<'a> StepFuture<'a> {
    pub(super) fn new(draft: StepDraft<'a>) -> Self {
        Self { draft: Some(Box::new(draft)), started: None }
    }

    pub(super) fn edit(&mut self, change: impl FnOnce(&mut StepDraft<'a>)) {
        self.draft.as_deref_mut().map(change);
    }

    pub(super) fn poll(&mut self, context: &mut std::task::Context<'_>) -> Poll<Result<TakenStep, Error>> {
        if let Some(draft) = self.draft.take() {
            self.started = Some(draft.take().boxed());
        }
        self.started.as_mut().map_or(Poll::Pending, |step| step.poll_unpin(context))
    }
}

/// The refinements of a step that may need approval.
macro_rules! approval_methods {
    () => {
        /// Has the step wait for a person, who is told `reason`.
        pub fn needs_approval(mut self, reason: impl Into<String>) -> Self {
            self.future.edit(|draft| draft.ask_approval(reason.into()));
            self
        }

        /// Lets that request for approval expire after this long. The step then gives an [expired](Error::is_expired) error.
        pub fn approval_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.future.edit(|draft| draft.approval.timeout = Some(timeout));
            self
        }

        /// Names the roles that may decide, on a server that knows its callers.
        pub fn approvers(mut self, roles: impl IntoIterator<Item = impl Into<std::sync::Arc<str>>>) -> Self {
            self.future.edit(|draft| draft.approval.approvers = roles.into_iter().map(Into::into).collect());
            self
        }
    };
}
pub(super) use approval_methods;
