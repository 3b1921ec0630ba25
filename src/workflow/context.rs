//! What a workflow's body works with.

use std::sync::Arc;

use serde_json::Value;

use super::Error;
use super::slots::StepSlots;
use crate::journal::RunConfig;
use crate::machine::BodyEvent;
use crate::tool::CallRunner;
use crate::{Attempt, Content, Message, RunContext, Secret};

/// What a workflow's code takes its steps with. It also has every method of [`RunContext`], and is cheap to clone.
///
/// A step can [`run`](Self::run) an agent, run a closure with [`step`](Self::step), [`sleep`](Self::sleep), wait for a
/// [`signal`](Self::signal) or an [`approval`](Self::approval), or [`send`](Self::send) a message to another agent.
#[derive(Clone, derive_more::Debug)]
#[debug("Context {{ run: {:?}, .. }}", _0.runner.request.run)]
pub struct Context(pub(super) Arc<BodyState>);

/// What a body needs of its workflow's definition.
pub(crate) struct WorkflowSettings {
    pub(crate) worker: Box<FindWorker>,
    pub(crate) output_schema: Option<Arc<Value>>,
    pub(crate) approval_timeout: Option<std::time::Duration>,
}

type FindWorker = dyn Fn(&str) -> Option<RunConfig> + Send + Sync;

pub(super) struct BodyState {
    pub(super) settings: WorkflowSettings,
    pub(super) history: Vec<Message>,
    pub(super) runner: CallRunner,
    pub(super) slots: parking_lot::Mutex<StepSlots>,
}

impl Context {
    /// Whether the change to the code that `name` stands for applies to this run. It is `false` for a run that had
    /// already passed this point on the old code, and `true` for any other. The answer is recorded.
    pub fn patched(&self, name: &str) -> bool {
        self.0.slots.lock().patched(name)
    }

    /// Return this from the body to start it again on `input`, with no recorded steps. A loop that goes on for months
    /// thereby stays quick to wake. The run keeps its id, and its usage, limits and trace start afresh.
    pub fn continue_as_new<T>(&self, input: impl serde::Serialize) -> Result<T, Error> {
        let mut input = Content::from(crate::text::answer_text(&serde_json::to_value(input)?));
        Secret::mask_in_place(&mut input.text);
        Err(Error { next_input: Some(Box::new(input)), ..Error::new("the workflow continues as new") })
    }

    /// Adds a try at the task to the run's report. Only the first record of each number counts.
    pub fn record_attempt(&self, mut attempt: Attempt) {
        Secret::mask_in_place(&mut attempt.action);
        Secret::mask_in_place(&mut attempt.reason);
        self.0.slots.lock().push_event(BodyEvent::Attempted(Box::new(attempt)));
    }

    /// The run's input, with its attachments.
    pub fn input(&self) -> &Content {
        &self.0.runner.request.input
    }

    /// The inputs and answers of this session's earlier runs, as far as its [window](super::Workflow::history_window) goes.
    pub fn history(&self) -> &[Message] {
        &self.0.history
    }

    /// The JSON Schema that the workflow's answer must match, if there is one.
    pub fn output_schema(&self) -> Option<&Value> {
        self.0.runner.request.options.output_schema.as_deref().or(self.0.settings.output_schema.as_deref())
    }
}

impl std::ops::Deref for Context {
    type Target = RunContext;

    fn deref(&self) -> &RunContext {
        &self.0.runner.context
    }
}
