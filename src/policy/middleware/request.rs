//! What middleware is given.

use std::sync::Arc;

use serde_json::Value;

use crate::journal::ToolSpec;
use crate::model::{Model, Reply, Request, Settings};
use crate::{Cost, Message, RunContext};

/// A request on its way to a model. Changes apply to this request alone: the session's history stays as it is.
#[derive(Clone, derive_more::Debug)]
#[debug("ModelRequest {{ purpose: {purpose:?}, model: {:?}, .. }}", model.info().id)]
pub struct ModelRequest {
    /// The model that it goes to.
    pub model: Arc<dyn Model>,
    /// The system prompt.
    pub system: String,
    /// The tools on offer. One that is taken out cannot be called in this turn. None can be added.
    pub tools: Vec<Arc<ToolSpec>>,
    /// The conversation. Every call must still be followed by its result.
    pub messages: Vec<Message>,
    /// How to answer.
    pub settings: Settings,
    output_schema: Option<Arc<Value>>,
    purpose: Arc<str>,
    pub(crate) turn: Option<u32>,
    run: RunContext,
}

impl ModelRequest {
    pub(crate) fn new(run: &RunContext, purpose: &str, model: &Arc<dyn Model>, request: Request<'_>) -> Self {
        Self {
            model: model.clone(),
            system: request.system.to_owned(),
            tools: request.tools.to_vec(),
            messages: request.messages.to_vec(),
            settings: request.settings.clone(),
            output_schema: request.output_schema.cloned().map(Arc::new),
            purpose: purpose.into(),
            turn: None,
            run: run.clone(),
        }
    }

    /// The run that makes it.
    pub fn run(&self) -> &RunContext {
        &self.run
    }

    /// What it is for: `turn`, `summary`, `memory`, `rewrite`, or what was given to [`RunContext::complete`].
    pub fn purpose(&self) -> &str {
        &self.purpose
    }

    /// For a turn, how many replies of its run have been accepted so far. The first turn is 0.
    pub fn turn(&self) -> Option<u32> {
        self.turn
    }

    /// The JSON Schema that the provider is asked to enforce.
    pub fn output_schema(&self) -> Option<&Value> {
        self.output_schema.as_deref()
    }

    /// An empty reply for which its model was not asked.
    pub(crate) fn unsent(&self) -> Reply {
        Reply { model: self.model.info().id.clone(), cost: Some(Cost::default()), is_local: true, ..Reply::default() }
    }

    pub(crate) fn as_request(&self) -> Request<'_> {
        let (tools, settings, output_schema) = (&self.tools, &self.settings, self.output_schema());
        Request { tools, settings, output_schema, ..Request::new(&self.system, &self.messages) }
    }
}

/// A model's call of a tool or worker.
#[derive(Debug, Clone)]
pub struct CallRequest {
    /// Its arguments.
    pub arguments: Value,
    pub(crate) tool: Arc<str>,
    pub(crate) run: RunContext,
}

impl CallRequest {
    /// The name of the tool or worker.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The run that makes it.
    pub fn run(&self) -> &RunContext {
        &self.run
    }
}
