//! One step in full.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::journal::Entry;
use crate::server::api_error::{ApiError, ApiResult, blocking};
use crate::server::extract::{PathParams, SessionInPath};
use crate::view::{self, Step, StepKind, Trace};

#[derive(Deserialize, JsonSchema)]
pub(super) struct StepNumber {
    /// The step's `number`.
    step: usize,
}

impl StepNumber {
    pub(super) fn find(&self, trace: &Trace) -> ApiResult<Step> {
        trace
            .step(self.step)
            .cloned()
            .ok_or_else(|| ApiError::not_found(format!("the trace has no step {}", self.step)))
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct StepDetail {
    step: Step,
    /// A run's or workflow step's input, or a call's arguments, in full.
    input: Option<Arc<str>>,
    /// What a turn sent: `manifest`, with the model, system prompt and tools, and `messages`.
    request: Option<Value>,
    /// The journal entry that closed the step, with the whole reply, result or outcome.
    end: Option<Value>,
}

pub(super) async fn of_session(
    SessionInPath(session): SessionInPath,
    PathParams(number): PathParams<StepNumber>,
) -> ApiResult<Json<StepDetail>> {
    let step = number.find(&session.trace().await?)?;
    let entries = session.entries_of(std::slice::from_ref(&step)).await?;
    blocking(move || Json(detail(&entries, step))).await
}

pub(super) fn detail(entries: &[Arc<Entry>], step: Step) -> StepDetail {
    let at = |position| entries.iter().find(|entry| entry.position == position).map(Arc::as_ref);
    let input = at(step.opened).and_then(|Entry { event, .. }| {
        step.whole_input(event).or_else(|| Some(event.pending()?.arguments.to_string().into()))
    });
    let request = (step.kind == StepKind::Turn).then(|| view::request(entries, step.opened)).flatten();
    let end = step.closed.and_then(at).map(|entry| json!(entry));
    StepDetail { step, input, request: request.map(|request| json!(request)), end }
}
