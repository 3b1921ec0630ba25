//! What a workflow's body works with.

use std::sync::Arc;

use serde_json::Value;

use super::slots::StepSlots;
use crate::journal::{RunConfig, RunRequest};
use crate::machine::Input;
use crate::tool::CallRunner;
use crate::{Attempt, Content, Message, Secret};

/// A workflow's way to take steps. It is cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("Context {{ run: {:?}, .. }}", _0.request.run)]
pub struct Context(pub(super) Arc<BodyState>);

/// What a body needs of its workflow's definition.
pub(crate) struct Surroundings {
    pub(crate) worker: Box<FindWorker>,
    pub(crate) output_schema: Option<Arc<Value>>,
}

type FindWorker = dyn Fn(&str) -> Option<RunConfig> + Send + Sync;

pub(super) struct BodyState {
    pub(super) surroundings: Surroundings,
    pub(super) request: Arc<RunRequest>,
    pub(super) history: Vec<Message>,
    pub(super) runner: CallRunner,
    pub(super) tell: Box<dyn Fn(Input) + Send + Sync>,
    pub(super) slots: StepSlots,
}

impl Context {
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
        self.0.request.options.output_schema.as_deref().or(self.0.surroundings.output_schema.as_deref())
    }
}
