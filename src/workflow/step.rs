//! Steps, as futures that can be refined until they are first polled.

use std::fmt::Display;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::slots::StepCommand;
use super::{Context, Error};
use crate::journal::{Approval, CallOutcome, CallPlan, Delegation, Effect, WorkflowStep};
use crate::machine::{Input, StepEnd};
use crate::text::answer_text;
use crate::tool::{self, IntoOutput, Json, Output, ToolError, schema_for};
use crate::types::outcome::read_answer;
use crate::{Change, Content, Media, Outcome, Secret};

impl Context {
    /// A step that runs the agent of this name on `input`, which is sent as JSON unless it is a string.
    pub fn run(&self, key: impl Into<StepKey>, agent: &str, input: impl Serialize) -> AgentStep {
        AgentStep::new(self.clone(), key.into().0, agent, input)
    }

    /// A step that runs code, and records what it returns.
    ///
    /// Like a tool, it counts as a write unless it says otherwise: if a crash interrupts it, it is not run again, and
    /// gives an error whose [`step_outcome`](super::Error::step_outcome) is unknown.
    pub fn step<'a, T, F>(
        &self,
        key: impl Into<StepKey>,
        work: impl FnOnce(tool::Context) -> F + Send + 'a,
    ) -> CodeStep<'a, T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, ToolError>> + Send + 'a,
    {
        CodeStep::new(self.clone(), key.into().0, work)
    }
}

/// A step's input must be the same text each time that the body runs, even if it holds a hash map.
fn sorted_json(input: impl Serialize) -> serde_json::Result<Value> {
    let mut json = serde_json::to_value(input)?;
    json.sort_all_objects();
    Ok(json)
}

/// A step's name, which must be unique in its run: text, or a tuple such as `("part", 3)` for `part/3`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepKey(Arc<str>);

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

type Code<'a> = Box<dyn FnOnce(tool::Context) -> BoxFuture<'a, Result<Output, ToolError>> + Send + 'a>;

/// A step of either kind, before and after it starts.
struct StepFuture<'a> {
    draft: Option<StepDraft<'a>>,
    started: Option<BoxFuture<'a, Result<StepEnd, Error>>>,
}

struct StepDraft<'a> {
    context: Context,
    step: Result<WorkflowStep, Error>,
    approval: Option<Approval>,
    code: Option<Code<'a>>,
}

impl<'a> StepFuture<'a> {
    fn new(context: Context, step: Result<WorkflowStep, Error>, code: Option<Code<'a>>) -> Self {
        Self { draft: Some(StepDraft { context, step, approval: None, code }), started: None }
    }

    fn edit(mut self, change: impl FnOnce(&mut WorkflowStep) -> Result<(), Error>) -> Self {
        if let Some(draft) = &mut self.draft
            && let Ok(step) = &mut draft.step
            && let Err(error) = change(step)
        {
            draft.step = Err(error);
        }
        self
    }

    fn edit_delegation(self, change: impl FnOnce(&mut Delegation)) -> Self {
        self.edit(|step| {
            if let CallPlan::Delegate(delegation) = &mut step.plan {
                change(delegation);
            }
            Ok(())
        })
    }

    fn needs_approval(mut self, reason: String) -> Self {
        if let Some(draft) = &mut self.draft {
            draft.approval = Some(Approval { reason: Secret::mask(&reason).into_owned(), preview: None });
        }
        self
    }

    fn poll(&mut self, context: &mut std::task::Context<'_>) -> Poll<Result<StepEnd, Error>> {
        if let Some(draft) = self.draft.take() {
            self.started = Some(draft.take().boxed());
        }
        self.started.as_mut().map_or(Poll::Pending, |step| step.poll_unpin(context))
    }
}

impl StepDraft<'_> {
    /// Takes the step, or learns how it ended when it was taken before.
    async fn take(self) -> Result<StepEnd, Error> {
        let Self { context: Context(shared), step, approval, mut code } = self;
        let mut step = step?;
        let key = step.key.clone();
        if !shared.slots.reach(&key) {
            return Err(Error::new(format!(
                "two steps are named {key:?}; give each its own name, as in (\"part\", n)"
            )));
        }
        Secret::mask_in_place(&mut step.input.text);
        let input = step.input.text.clone();
        (shared.tell)(Input::StepReached(Box::new(step), approval));
        let end = loop {
            match (shared.slots.next_order(&key).await, code.take()) {
                (StepCommand::End(end), _) => break *end,
                // It was recorded, and perhaps approved, with another input. The machine is about to fail the run.
                (StepCommand::Run(order), _) if order.arguments != input => {}
                (StepCommand::Run(order), Some(code)) => {
                    let result = shared.runner.run(order.call, order.span, &key, order.effect, None, code).await;
                    (shared.tell)(Input::CallEnded(order.call, Box::new(result)));
                }
                (StepCommand::Run(_), None) => {}
            }
        };
        let mut error = match &end.outcome {
            _ if end.result.outcome == CallOutcome::Succeeded => return Ok(end),
            Some(Outcome::Failed(failure)) => Error::of_kind(failure.kind, format!("step {key}: {failure}")),
            _ => Error::new(format!("step {key}: {}", end.result.content.text)),
        };
        error.failure.step = Some(key);
        Err(Error { step: Some(end.result.outcome), changes: end.changes, ..error })
    }
}

/// An agent's answer, with what it changed on the way.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Work<T> {
    /// The answer.
    pub output: T,
    /// The calls of the agent and its workers that were not read-only, in the order that they ended.
    pub changes: Vec<Change>,
}

impl<T> Work<T> {
    /// The same work with its answer converted.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Work<U> {
        Work { output: convert(self.output), changes: self.changes }
    }
}

/// A step that runs an agent. Await it for the answer.
#[must_use = "a step is not taken until it is awaited"]
pub struct AgentStep<T = String> {
    progress: StepFuture<'static>,
    output: PhantomData<fn() -> T>,
}

impl AgentStep {
    pub(super) fn new(context: Context, key: Arc<str>, agent: &str, input: impl Serialize) -> Self {
        let step = || {
            let unknown = || Error::new(format!("step {key} runs {agent:?}; add that agent with `Workflow::agent`"));
            let config = (context.0.surroundings.worker)(agent).ok_or_else(unknown)?;
            let input = answer_text(&sorted_json(input)?);
            if input.trim().is_empty() {
                return Err(Error::new(format!("step {key} gives {agent} no input")));
            }
            let delegation = Delegation::new(agent.into(), config);
            Ok(WorkflowStep { key: key.clone(), input: input.into(), plan: CallPlan::Delegate(Box::new(delegation)) })
        };
        let step = step();
        Self { progress: StepFuture::new(context, step, None), output: PhantomData }
    }
}

impl<T> AgentStep<T> {
    fn with(self, change: impl FnOnce(StepFuture<'static>) -> StepFuture<'static>) -> Self {
        Self { progress: change(self.progress), output: PhantomData }
    }

    /// Asks for an answer that reads as a `U`.
    pub fn output<U: JsonSchema>(self) -> AgentStep<U> {
        AgentStep { progress: self.output_schema(schema_for::<U>()).progress, output: PhantomData }
    }

    /// Asks for an answer that matches `schema`.
    pub fn output_schema(self, schema: Value) -> AgentStep<Value> {
        let progress = self.progress.edit_delegation(|delegation| delegation.output_schema = Some(Arc::new(schema)));
        AgentStep { progress, output: PhantomData }
    }

    /// Runs in the workflow's session of this name, which keeps its history between steps and between runs. Steps
    /// in one session take turns.
    pub fn in_session(self, name: &str) -> Self {
        self.with(|progress| progress.edit_delegation(|delegation| delegation.session = Some(name.into())))
    }

    /// Has the agent only think: it is told of its tools and workers, but cannot call them.
    pub fn without_tools(self) -> Self {
        self.with(|progress| progress.edit_delegation(|delegation| delegation.without_tools = true))
    }

    /// Adds images or PDFs to the input.
    pub fn attach(self, media: impl IntoIterator<Item = Media>) -> Self {
        self.with(|progress| {
            progress.edit(|step| {
                step.input.media.extend(media);
                Ok(())
            })
        })
    }

    /// Has the step wait for a person, who is told `reason`.
    pub fn needs_approval(self, reason: impl Into<String>) -> Self {
        self.with(|progress| progress.needs_approval(reason.into()))
    }

    /// Awaits the answer together with what the agent changed.
    pub async fn with_changes(mut self) -> Result<Work<T>, Error>
    where
        T: DeserializeOwned,
    {
        work_of(std::future::poll_fn(|context| self.progress.poll(context)).await?)
    }
}

fn work_of<T: DeserializeOwned>(end: StepEnd) -> Result<Work<T>, Error> {
    let answer = if let Some(Outcome::Completed(answer)) = end.outcome { answer } else { Value::Null };
    Ok(Work { output: read_answer(&answer)?, changes: end.changes })
}

impl<T: DeserializeOwned> Future for AgentStep<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        self.progress.poll(context).map(|end| Ok(work_of(end?)?.output))
    }
}

/// A step that runs code. Await it for what the code returned.
#[must_use = "a step is not taken until it is awaited"]
pub struct CodeStep<'a, T> {
    progress: StepFuture<'a>,
    output: PhantomData<fn() -> T>,
}

impl<'a, T: Serialize> CodeStep<'a, T> {
    pub(super) fn new<F>(context: Context, key: Arc<str>, work: impl FnOnce(tool::Context) -> F + Send + 'a) -> Self
    where
        F: Future<Output = Result<T, ToolError>> + Send + 'a,
    {
        // Steps of one name in different runs are different writes, unless their input says that they are the same.
        let input = Content::from(serde_json::json!({ "run": context.0.request.run }).to_string());
        let step = WorkflowStep { key, input, plan: CallPlan::Run { effect: Effect::Write } };
        let code: Code<'a> = Box::new(|call| async move { work(call).await.map(Json).into_output() }.boxed());
        Self { progress: StepFuture::new(context, Ok(step), Some(code)), output: PhantomData }
    }

    fn edit(self, change: impl FnOnce(&mut WorkflowStep) -> Result<(), Error>) -> Self {
        Self { progress: self.progress.edit(change), output: PhantomData }
    }

    /// Says what the code does to the world.
    pub fn effect(self, effect: Effect) -> Self {
        self.edit(|step| {
            step.plan = CallPlan::Run { effect };
            Ok(())
        })
    }

    /// Declares it [`Effect::ReadOnly`].
    pub fn read_only(self) -> Self {
        self.effect(Effect::ReadOnly)
    }

    /// Declares it [`Effect::Idempotent`].
    pub fn idempotent(self) -> Self {
        self.effect(Effect::Idempotent)
    }

    /// Records what the code works on. It is shown in traces and to whoever approves the step.
    pub fn input(self, input: impl Serialize) -> Self {
        self.edit(|step| {
            step.input = sorted_json(input)?.to_string().into();
            Ok(())
        })
    }

    /// Has the step wait for a person, who is told `reason`.
    pub fn needs_approval(self, reason: impl Into<String>) -> Self {
        Self { progress: self.progress.needs_approval(reason.into()), output: PhantomData }
    }
}

impl<T: DeserializeOwned> Future for CodeStep<'_, T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        self.progress.poll(context).map(|end| Ok(serde_json::from_str(&end?.result.content.text)?))
    }
}
