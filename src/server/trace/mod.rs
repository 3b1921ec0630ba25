//! A tree's trace: whole, as it changes, and one step in full.

pub(super) mod diagnosis;
pub(super) mod recording;

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use futures::{StreamExt, future, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::route::{ApiError, ApiResult, EventStream, PathParams, SseEvent, StreamSlot, blocking};
use super::sessions::SessionInPath;
use crate::journal::{Entry, Event};
use crate::view::{self, Step, StepKind, Trace};
use crate::{Part, Update};

/// The most entries whose changes are sent as one event.
const BATCH: usize = 256;

pub(super) async fn whole(SessionInPath(session): SessionInPath) -> ApiResult<Json<Trace>> {
    let entries = session.entries().await?;
    Ok(Json(blocking(move || Trace::of(&entries)).await?))
}

pub(super) async fn changes(named: SessionInPath, slot: StreamSlot) -> ApiResult<EventStream> {
    let session = named.0.clone();
    let Json(mut trace) = whole(named).await?;
    let first = SseEvent::new("trace", &trace);
    let entries = session
        .updates_after(trace.position())
        .filter_map(|update| future::ready(if let Update::Entry(entry) = update { Some(entry) } else { None }));
    let later = entries.ready_chunks(BATCH).map(move |entries| {
        let (known, mut changed) = (trace.findings().len(), BTreeSet::<usize>::new());
        entries.iter().for_each(|entry| changed.extend(trace.push(entry)));
        let steps: Vec<_> = changed.into_iter().filter_map(|number| trace.step(number)).collect();
        let findings = &trace.findings()[known..];
        SseEvent::new("change", json!({ "position": trace.position(), "steps": steps, "findings": findings }))
    });
    Ok(slot.send(stream::iter([first]).chain(later)))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct StepNumber {
    /// The step's `number`.
    step: usize,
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

pub(super) async fn step(
    SessionInPath(session): SessionInPath,
    PathParams(number): PathParams<StepNumber>,
) -> ApiResult<Json<StepDetail>> {
    let entries = session.entries().await?;
    blocking(move || detail(&entries, number.step)).await?.map(Json)
}

fn detail(entries: &[Arc<Entry>], number: usize) -> ApiResult<StepDetail> {
    let step = Trace::of(entries).step(number).cloned();
    let step = step.ok_or_else(|| ApiError::not_found(format!("the trace has no step {number}")))?;
    let at = |position| entries.iter().find(|entry| entry.position == position);
    let input = at(step.opened).and_then(|entry| match &entry.event {
        Event::RunStarted { request, .. } => Some(request.input.text.clone()),
        Event::StepOpened(step) => Some(step.input.text.clone()),
        Event::ApprovalRequested(pending) => Some(pending.arguments.to_string().into()),
        Event::Replied { parts, .. } => Some(Part::calls_of(parts).nth(step.call?.index as usize)?.arguments.clone()),
        _ => None,
    });
    let request = (step.kind == StepKind::Turn).then(|| view::request(entries, step.opened)).flatten();
    let end = step.closed.and_then(at).map(|entry| json!(entry));
    Ok(StepDetail { step, input, request: request.map(|request| json!(request)), end })
}
