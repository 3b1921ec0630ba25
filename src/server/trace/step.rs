//! One step in full.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::journal::Entry;
use crate::server::api_error::{ApiError, ApiResult, blocking};
use crate::server::extract::{PathParams, QueryParams, SessionInPath};
use crate::view::{self, CallHolds, HeldCall, Step, StepKind, Trace};
use crate::{Error, RunId, Session};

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

#[derive(Deserialize, JsonSchema)]
pub(super) struct TraceChoice {
    /// Numbers the steps as the trace of this run's exchange does, rather than as the session's own.
    exchange: Option<RunId>,
}

impl TraceChoice {
    pub(super) async fn read(&self, session: &Session) -> Result<Trace, Error> {
        match self.exchange {
            Some(run) => session.exchange(run).await,
            None => session.trace().await,
        }
    }
}

/// The session of a step in one of the traces of `asked`, within the same reach.
pub(super) fn session_of(step: &Step, asked: &Session) -> Session {
    Session { id: step.session.as_ref().unwrap_or(asked.id()).clone(), ..asked.clone() }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct StepDetail {
    step: Step,
    /// A run's or workflow step's input, or a call's arguments, in full.
    input: Option<Arc<str>>,
    /// Its whole reply, result, answer or error, as text.
    output: Option<String>,
    /// The attachments of a run's or workflow step's input.
    attachments: Vec<Value>,
    /// What a call has asked of people.
    held: Vec<HeldCall>,
    /// What a turn sent: `manifest`, with the model, system prompt and tools, and `messages`.
    request: Option<Value>,
    /// The journal entry that closed the step, with the whole reply, result or outcome.
    end: Option<Value>,
}

pub(super) async fn of_session(
    SessionInPath(session): SessionInPath,
    PathParams(number): PathParams<StepNumber>,
    QueryParams(choice): QueryParams<TraceChoice>,
) -> ApiResult<Json<StepDetail>> {
    let step = number.find(&choice.read(&session).await?)?;
    let entries = session_of(&step, &session).step_entries(std::slice::from_ref(&step)).await?;
    blocking(move || Json(detail(&entries, step))).await
}

pub(super) fn detail(entries: &[Arc<Entry>], step: Step) -> StepDetail {
    let at = |position| entries.iter().find(|entry| entry.position == position).map(Arc::as_ref);
    let input = at(step.opened).and_then(|Entry { event, .. }| {
        step.whole_input(event).or_else(|| Some(event.pending()?.arguments.to_string().into()))
    });
    let request = (step.kind == StepKind::Turn).then(|| view::request(entries, step.opened)).flatten();
    let end = step.closed.and_then(at).map(|entry| json!(entry));
    let output = step.closed.and_then(at).and_then(|entry| step.whole_output(&entry.event));
    let attachments = at(step.opened).iter().flat_map(|entry| entry.event.media()).map(|media| json!(media)).collect();
    let mut holds = CallHolds::default();
    if let Some(call) = step.call {
        let range = step.opened..=step.closed.unwrap_or(u64::MAX);
        entries.iter().filter(|entry| range.contains(&entry.position)).for_each(|entry| holds.push(call, entry));
    }
    StepDetail { step, input, output, attachments, held: holds.0, request: request.map(|request| json!(request)), end }
}
