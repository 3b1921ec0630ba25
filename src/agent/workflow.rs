//! The definition of a workflow.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Agent, AgentKind};
use crate::guardrail::Guardrail;
use crate::types::outcome::read_answer;
use crate::workflow::{Context, Error};
use crate::{Hook, Limits, Middleware, OnFailure, Permissions};

const DEFAULT_WINDOW: u32 = 100;

/// An agent whose next action is chosen by your async code instead of by a model.
///
/// The code takes named *steps* through its [`Context`]. Each step's result is saved, so a step that has finished does not
/// run again after a crash. The [`workflow`](crate::workflow) module has the rules.
///
/// ```
/// use greenroom::{Agent, Workflow, model::ScriptedModel, workflow::Context};
///
/// # #[tokio::main] async fn main() -> Result<(), greenroom::BoxError> {
/// let headline = Workflow::new("headline", |cx: Context, topic: String| async move {
///     let draft = cx.run("draft", "writer", &topic).await?;
///     Ok(draft.to_uppercase())
/// })
/// .agent(Agent::new("writer", ScriptedModel::new().say("Tides turn")));
///
/// assert_eq!(headline.run("tides").await?.output, "TIDES TURN");
/// # Ok(()) }
/// ```
///
/// A workflow is spawned, run and delegated to like an [`Agent`], and has each of an agent's settings that applies to a
/// whole run. Instructions, tools and model settings belong to the agents that its steps run. It needs no
/// [contacts](Agent::contact), since [`Context::send`] and [`Context::ask`] reach any spawned agent.
#[derive(Debug, Clone)]
#[must_use]
pub struct Workflow(pub(crate) Agent);

macro_rules! as_on_agent {
    ($($method:ident($($argument:ident: $kind:ty)?);)*) => {$(
        #[doc = concat!("Works as [`Agent::", stringify!($method), "`] does.")]
        pub fn $method(self $(, $argument: $kind)?) -> Self {
            Self(self.0.$method($($argument)?))
        }
    )*};
}

impl Workflow {
    /// A workflow that runs `body`. Its input is the run's text, read as JSON unless `I` is a string.
    pub fn new<I, O, F>(name: impl Into<Arc<str>>, body: impl Fn(Context, I) -> F + Send + Sync + 'static) -> Self
    where
        I: DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, Error>> + Send + 'static,
    {
        let erased = move |context: Context| {
            let input = read_answer(&Value::from(&*context.input().text));
            let started = input.map(|input| body(context, input));
            async move {
                let started =
                    started.map_err(|error| Error::new(format!("the workflow cannot read its input: {error}")))?;
                Ok(serde_json::to_value(started.await?)?)
            }
            .boxed()
        };
        Self(Agent::of_kind(name.into(), AgentKind::Workflow(Arc::new(erased))).history_window(DEFAULT_WINDOW))
    }

    /// A workflow that wraps `agent` and takes its name. Its steps run the wrapped agent by that same name.
    ///
    /// It takes over the agent's settings that apply to a whole run: the description, limits, permissions, schemas, policies,
    /// hooks, middleware, and the guardrails on input and calls.
    pub fn around<I, O, F>(agent: impl Into<Agent>, body: impl Fn(Context, I) -> F + Send + Sync + 'static) -> Self
    where
        I: DeserializeOwned,
        O: Serialize,
        F: Future<Output = Result<O, Error>> + Send + 'static,
    {
        let mut inner: Agent = agent.into();
        let outer = Self::new(inner.0.name.clone(), body).0.with(|outer| {
            let inner = Arc::make_mut(&mut inner.0);
            outer.description.clone_from(&inner.description);
            outer.permissions.clone_from(&inner.permissions);
            outer.limits = std::mem::take(&mut inner.limits);
            outer.output_schema = inner.output_schema.take();
            outer.input_schema = inner.input_schema.take();
            outer.on_failure = inner.on_failure.take();
            (outer.is_shared, outer.takes_attachments) = (inner.is_shared, inner.takes_attachments);
            (outer.retry_for, outer.approval_timeout) = (inner.retry_for, inner.approval_timeout);
            outer.hooks = std::mem::take(&mut inner.hooks);
            outer.middleware = std::mem::take(&mut inner.middleware);
            outer.input_guardrails = std::mem::take(&mut inner.input_guardrails);
            outer.call_guardrails = std::mem::take(&mut inner.call_guardrails);
        });
        Self(outer.delegate(inner))
    }

    /// The workflow's name.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Adds an agent that steps can run, by its name.
    pub fn agent(self, agent: impl Into<Agent>) -> Self {
        Self(self.0.delegate(agent))
    }

    /// Lets steps run an agent that is defined elsewhere in the same team.
    pub fn agent_named(self, name: impl Into<Arc<str>>) -> Self {
        Self(self.0.delegate_to(name))
    }

    /// Takes only input that is JSON and reads as a `T`. A model that delegates to the workflow sees that schema.
    pub fn input<T: schemars::JsonSchema>(self) -> Self {
        Self(self.0.input::<T>())
    }

    /// Makes it a failure to return anything but JSON that reads as a `T`.
    pub fn output<T: schemars::JsonSchema>(self) -> Self {
        Self(self.0.output::<T>())
    }

    /// See [`Agent::output_guardrail`]. It judges the answer of every agent below too, since any may become the
    /// workflow's.
    pub fn output_guardrail(self, guardrail: impl Guardrail) -> Self {
        Self(self.0.output_guardrail(guardrail))
    }

    /// Keeps at most this many messages in [`Context::history`]. The default is 100, which is 50 runs.
    pub fn history_window(self, messages: u32) -> Self {
        Self(self.0.history_window(messages))
    }

    /// Names the [session](crate::workflow::AgentStep::in_session) in which the [wrapped](Self::around) agent holds its
    /// conversation, so that an [imported](crate::Session::import) conversation goes there too.
    pub fn conversation_in(self, session: impl Into<Arc<str>>) -> Self {
        Self(self.0.with(|workflow| workflow.conversation = Some(session.into())))
    }

    as_on_agent! {
        description(description: impl Into<String>);
        input_schema(schema: Value);
        output_schema(schema: Value);
        limits(limits: Limits);
        permissions(permissions: Permissions);
        input_guardrail(guardrail: impl Guardrail);
        call_guardrail(guardrail: impl Guardrail);
        hook(hook: impl Hook);
        middleware(middleware: impl Into<Middleware>);
        shared();
        takes_attachments();
        retry_for(patience: Duration);
        on_failure(policy: OnFailure);
        approval_timeout(timeout: Duration);
    }
}

impl From<Workflow> for Agent {
    fn from(workflow: Workflow) -> Self {
        workflow.0
    }
}
