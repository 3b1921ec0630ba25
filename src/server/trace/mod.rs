//! A tree's trace: whole, as it changes, and one step in full.

pub(super) mod diagnosis;
pub(super) mod recording;
pub(super) mod step;

use std::collections::BTreeSet;

use axum::Json;
use futures::{StreamExt, future, stream};
use serde_json::json;

use super::api_error::{ApiResult, blocking};
use super::extract::SessionInPath;
use super::response::{EventStream, SseEvent, StreamSlot};
use crate::Update;
use crate::view::Trace;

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
