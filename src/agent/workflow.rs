//! The definition of a workflow.

use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Agent, AgentKind};
use crate::guardrail::Guardrail;
use crate::types::outcome::read_answer;
use crate::workflow::{Context, Error};
use crate::{Hook, Limits, Permissions};

/// An agent that code drives. It is spawned, run and delegated to like any other.
#[derive(Debug, Clone)]
#[must_use]
pub struct Workflow(pub(crate) Agent);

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
        Self(Agent::of_kind(name.into(), AgentKind::Workflow(Arc::new(erased))))
    }

    /// A workflow that stands in for `agent`, and whose steps can run it by that same name.
    ///
    /// It takes over what applies to a whole run: the description, limits, permissions, output schema, hooks, and the
    /// guardrails on input and calls.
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
            outer.hooks = std::mem::take(&mut inner.hooks);
            outer.input_guardrails = std::mem::take(&mut inner.input_guardrails);
            outer.call_guardrails = std::mem::take(&mut inner.call_guardrails);
        });
        Self(outer.delegate(inner))
    }

    /// Adds an agent that steps can run, by its name.
    pub fn agent(self, agent: impl Into<Agent>) -> Self {
        Self(self.0.delegate(agent))
    }

    /// Lets steps run an agent that is defined elsewhere in the same team.
    pub fn agent_named(self, name: impl Into<Arc<str>>) -> Self {
        Self(self.0.delegate_to(name))
    }

    /// See [`Agent::description`].
    pub fn description(self, description: impl Into<String>) -> Self {
        Self(self.0.description(description))
    }

    /// See [`Agent::limits`].
    pub fn limits(self, limits: Limits) -> Self {
        Self(self.0.limits(limits))
    }

    /// See [`Agent::permissions`].
    pub fn permissions(self, permissions: Permissions) -> Self {
        Self(self.0.permissions(permissions))
    }

    /// See [`Agent::input_guardrail`].
    pub fn input_guardrail(self, guardrail: impl Guardrail) -> Self {
        Self(self.0.input_guardrail(guardrail))
    }

    /// See [`Agent::output_guardrail`]. It judges the answer of every agent below too, since any may become the
    /// workflow's.
    pub fn output_guardrail(self, guardrail: impl Guardrail) -> Self {
        Self(self.0.output_guardrail(guardrail))
    }

    /// See [`Agent::hook`].
    pub fn hook(self, hook: impl Hook) -> Self {
        Self(self.0.hook(hook))
    }
}

impl From<Workflow> for Agent {
    fn from(workflow: Workflow) -> Self {
        workflow.0
    }
}
