//! A tree's trace: whole, as it changes, and one step in full.

mod diagnosis;
mod recording;
mod step;

use std::collections::BTreeSet;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use futures::{StreamExt, future, stream};
use serde_json::json;

use super::api_error::{ApiResult, blocking};
use super::extract::SessionInPath;
use super::openapi::{Routes, summary};
use super::response::{EventStream, SseEvent, StreamSlot};
use crate::Update;
use crate::view::Trace;

/// The most entries whose changes are sent as one event.
const BATCH: usize = 256;

pub(super) fn routes() -> Routes {
    Routes::new()
        .api_route("/api/sessions/{id}/trace", get_with(whole, summary("Every step of the tree, with findings")))
        .api_route(
            "/api/sessions/{id}/trace/events",
            get_with(changes, summary("The trace, then the steps that change")),
        )
        .api_route(
            "/api/sessions/{id}/steps/{step}",
            get_with(step::of_session, summary("All that went into a step and came out of it")),
        )
        .api_route(
            "/api/sessions/{id}/diagnosis",
            post_with(diagnosis::of_session, summary("Ask a model what went wrong in a run")),
        )
}

pub(super) fn recording_routes() -> Routes {
    Routes::new()
        .api_route("/api/sessions/{id}/recording", get_with(recording::export, summary("The tree's journal as a file")))
        .api_route("/api/recordings/trace", post_with(recording::trace, summary("The trace of a recording")))
        .api_route(
            "/api/recordings/steps/{step}",
            post_with(recording::step, summary("One step of a recording in full")),
        )
        .api_route(
            "/api/recordings/diagnosis",
            post_with(diagnosis::of_recording, summary("Ask a model what went wrong in a recording")),
        )
}

async fn whole(SessionInPath(session): SessionInPath) -> ApiResult<Json<Trace>> {
    let entries = session.entries().await?;
    Ok(Json(blocking(move || Trace::of(&entries)).await?))
}

async fn changes(named: SessionInPath, slot: StreamSlot) -> ApiResult<EventStream> {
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
