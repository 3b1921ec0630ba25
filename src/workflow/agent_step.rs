//! Steps that run an agent.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::slots::InputRule;
use super::step::{StepDraft, StepFuture, TakenStep, approval_methods, sorted_json};
use super::{Context, Error, StepKey};
use crate::journal::{CallPlan, Delegation};
use crate::text::answer_text;
use crate::tool::schema_for;
use crate::types::outcome::read_answer;
use crate::{Change, Media, Outcome, Retry};

impl Context {
    /// A step that runs the agent of this name on `input`, which is sent as JSON unless it is a string.
    pub fn run(&self, key: impl Into<StepKey>, agent: &str, input: impl Serialize) -> AgentStep {
        let (key, config) = (key.into().0, (self.0.settings.worker)(agent));
        let input = sorted_json(input).map(|input| answer_text(&input));
        let plan = CallPlan::Delegate(Box::new(Delegation::new(agent.into(), config.unwrap_or_default())));
        let mut draft = StepDraft::new(self, key.clone(), input.as_deref().unwrap_or_default().into(), plan);
        draft.rule = InputRule::SameOnceEnded;
        draft.mistake = match input {
            _ if config.is_none() => {
                Some(Error::new(format!("step {key} runs {agent:?}; add that agent with `Workflow::agent`")))
            }
            Ok(input) => input.trim().is_empty().then(|| Error::new(format!("step {key} gives {agent} no input"))),
            Err(error) => Some(error.into()),
        };
        AgentStep { future: StepFuture::new(draft), schema: None, output: PhantomData }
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

/// A step that runs an agent. Await it for the answer. Dropping it before then cancels the agent.
#[must_use = "a step is not taken until it is awaited"]
pub struct AgentStep<T = String> {
    future: StepFuture<'static>,
    schema: Option<Arc<Value>>,
    output: PhantomData<fn() -> T>,
}

impl<T> AgentStep<T> {
    fn with(mut self, change: impl FnOnce(&mut Delegation)) -> Self {
        self.future.edit(|draft| {
            if let CallPlan::Delegate(delegation) = &mut draft.step.plan {
                change(delegation);
            }
        });
        self
    }

    /// Asks for an answer that reads as a `U`.
    pub fn output<U: JsonSchema>(self) -> AgentStep<U> {
        let AgentStep { future, schema, .. } = self.output_schema(schema_for::<U>());
        AgentStep { future, schema, output: PhantomData }
    }

    /// Asks for an answer that matches `schema`.
    pub fn output_schema(self, schema: Value) -> AgentStep<Value> {
        let schema = Some(Arc::new(schema));
        let future = self.with(|delegation| delegation.output_schema.clone_from(&schema)).future;
        AgentStep { future, schema, output: PhantomData }
    }

    /// Runs in the workflow's session of this name, which keeps its history between steps and between runs. Steps
    /// in one session take turns.
    pub fn in_session(self, name: &str) -> Self {
        self.with(|delegation| delegation.session = Some(name.into()))
    }

    /// Has the agent only think: it is told of its tools and workers, but cannot call them.
    pub fn without_tools(self) -> Self {
        self.with(|delegation| delegation.without_tools = true)
    }

    /// Adds images or PDFs to the input.
    pub fn attach(mut self, media: impl IntoIterator<Item = Media>) -> Self {
        self.future.edit(|draft| draft.step.input.media.extend(media));
        self
    }

    /// Runs the agent afresh if it fails, unless it had changed something or a guardrail blocked it.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.future.edit(|draft| draft.retry = Some(retry));
        self
    }

    /// Fails an attempt that has worked for this long. Time that it spends parked does not count.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|task| {
            task.config.limits.time = Some(task.config.limits.time.map_or(timeout, |own| own.min(timeout)))
        })
    }

    /// Says that the input is a prompt which a later version of the code may word differently. The recorded answer then
    /// stands, where otherwise the run would stop.
    pub fn rewordable(mut self) -> Self {
        self.future.edit(|draft| draft.rule = InputRule::Any);
        self
    }

    approval_methods!();

    /// Awaits the answer together with what the agent changed.
    pub async fn with_changes(mut self) -> Result<Work<T>, Error>
    where
        T: DeserializeOwned,
    {
        let taken = std::future::poll_fn(|context| self.future.poll(context)).await?;
        work_of(taken, self.schema.as_ref())
    }
}

fn work_of<T: DeserializeOwned>(mut taken: TakenStep, schema: Option<&Arc<Value>>) -> Result<Work<T>, Error> {
    let answer = if let Some(Outcome::Completed(answer)) = taken.end.outcome.take() { answer } else { Value::Null };
    let output = read_answer(&answer).map_err(|error| match taken.recorded_plan() {
        Some(CallPlan::Delegate(recorded)) if recorded.output_schema.as_ref() != schema => taken.unreadable(error),
        _ => error.into(),
    })?;
    Ok(Work { output, changes: taken.end.changes })
}

impl<T: DeserializeOwned> Future for AgentStep<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        self.future.poll(context).map(|taken| Ok(work_of(taken?, self.schema.as_ref())?.output))
    }
}
