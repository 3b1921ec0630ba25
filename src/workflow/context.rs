//! What a workflow's body works with.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::slots::StepSlots;
use super::{AgentStep, CodeStep};
use crate::agent::AgentScope;
use crate::journal::RunRequest;
use crate::machine::Input;
use crate::tool::{self, CallRunner, ToolError};
use crate::{Attempt, Content, Message, Secret};

/// A workflow's way to take steps. It is cheap to clone.
#[derive(Clone)]
pub struct Context(pub(super) Arc<BodyState>);

pub(super) struct BodyState {
    pub(super) scope: AgentScope,
    pub(super) request: Arc<RunRequest>,
    pub(super) history: Vec<Message>,
    pub(super) runner: CallRunner,
    pub(super) tell: Box<dyn Fn(Input) + Send + Sync>,
    pub(super) slots: StepSlots,
}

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

    /// Adds a try at the task to the run's report. Only the first record of each number counts.
    pub fn record_attempt(&self, mut attempt: Attempt) {
        Secret::mask_in_place(&mut attempt.action);
        Secret::mask_in_place(&mut attempt.reason);
        (self.0.tell)(Input::Attempted(Box::new(attempt)));
    }

    /// The run's input, with its attachments.
    pub fn input(&self) -> &Content {
        &self.0.request.input
    }

    /// The inputs and answers of this session's earlier runs.
    pub fn history(&self) -> &[Message] {
        &self.0.history
    }

    /// The person that the run works for.
    pub fn user(&self) -> Option<&str> {
        self.0.request.options.user.as_deref()
    }

    /// The JSON Schema that the workflow's answer must match, if there is one.
    pub fn output_schema(&self) -> Option<&Value> {
        self.0.request.options.output_schema.as_deref().or(self.0.scope.definition().output_schema.as_deref())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("run", &self.0.request.run).finish_non_exhaustive()
    }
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
