//! What the turns of one run have in common.

use std::sync::Arc;

use parking_lot::Mutex;

use super::control::TurnControl;
use super::sizer::Sizer;
use super::tool_table::ToolTable;
use crate::agent::AgentScope;
use crate::journal::RunRequest;
use crate::machine::{DEFAULT_PAGE, TurnOrder};
use crate::middleware::MiddlewareChain;
use crate::model::{Model, Scratch};
use crate::tool::Schema;
use crate::{Failure, FailureKind, RunContext};

const DEFAULT_REPLY_ROOM: u64 = 8192;
const SMALLEST_PAGE: usize = 1000;

/// Takes the turns of one run, and keeps what they can reuse.
pub(crate) struct Turns {
    pub(super) scope: AgentScope,
    pub(super) request: Arc<RunRequest>,
    pub(super) context: RunContext,
    pub(super) model: Arc<dyn Model>,
    /// Whether middleware or a choice of tool has a say in the run.
    pub(super) is_intercepted: bool,
    pub(super) control: Mutex<Option<Box<TurnControl>>>,
    pub(super) schema: Option<Arc<Schema>>,
    pub(super) table: Option<Arc<ToolTable>>,
    pub(super) sizer: Sizer,
    pub(super) scratch: Scratch,
    /// Whether the provider has said that the history, as it is, does not fit.
    pub(super) overflowed: bool,
    /// The window that it named or showed in saying so.
    pub(super) reported_window: Option<u64>,
    pub(super) empty_summaries: u32,
}

impl Turns {
    pub(crate) fn new(
        scope: AgentScope,
        request: Arc<RunRequest>,
        context: RunContext,
        model: Arc<dyn Model>,
    ) -> Result<Self, Failure> {
        let has_choice = request.options.tool_choice.is_some() || scope.definition().tool_choice.is_some();
        Ok(Self {
            is_intercepted: has_choice || MiddlewareChain::of(&context).is_some(),
            control: Mutex::default(),
            context,
            schema: output_schema(&scope, &request)?,
            scope,
            request,
            model,
            table: None,
            sizer: Sizer::default(),
            scratch: Scratch::default(),
            overflowed: false,
            reported_window: None,
            empty_summaries: 0,
        })
    }

    pub(crate) fn model_id(&self) -> &str {
        &self.model.info().id
    }

    pub(super) fn window(&self, order: &TurnOrder) -> Option<u64> {
        let stated = self.scope.definition().context_window.or(self.model.info().context_window);
        stated.into_iter().chain(order.history.window).min()
    }

    /// How large a request may grow before it is shortened, in our own tokens.
    pub(super) fn budget(&self, window: u64) -> u64 {
        let reply = match self.scope.definition().settings.max_output_tokens {
            Some(stated) => stated.min(window / 2),
            None => DEFAULT_REPLY_ROOM.min(window / 4),
        };
        self.sizer.to_ours((window - reply) / 100 * 85)
    }

    pub(super) fn is_too_long(&mut self, order: &TurnOrder, table: &ToolTable) -> bool {
        self.overflowed
            || self
                .window(order)
                .is_some_and(|window| self.sizer.measure(&order.history, table.tokens) > self.budget(window))
    }

    /// How many bytes of one result are shown at once: about a quarter of the window at most.
    pub(super) fn page(&self, order: &TurnOrder) -> usize {
        let bytes = self.window(order).and_then(|window| usize::try_from(window).ok());
        bytes.map_or(DEFAULT_PAGE, |bytes| bytes.clamp(SMALLEST_PAGE, DEFAULT_PAGE))
    }
}

pub(super) fn output_schema(scope: &AgentScope, request: &RunRequest) -> Result<Option<Arc<Schema>>, Failure> {
    let Some(schema) = &request.options.output_schema else {
        return Ok(scope.lead_and_speaker().find_map(|linked| linked.output_schema.clone()));
    };
    let invalid = |error| Failure::new(FailureKind::InvalidOutput, format!("the output schema is not valid: {error}"));
    Ok(Some(Arc::new(Schema::compile(schema).map_err(invalid)?)))
}
