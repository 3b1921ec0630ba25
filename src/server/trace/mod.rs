//! A tree's trace: whole, as it changes, and one step in full.

mod changes;
mod diagnosis;
mod recording;
mod search;
mod step;

use axum::Json;
use futures::{StreamExt, future, stream};
use serde_json::json;

pub(super) use self::changes::TraceChanges;
use super::access::OpenTo;
use super::api_error::ApiResult;
use super::extract::{PathParams, SessionInPath};
use super::route_table::Routes;
use super::sessions::RunName;
use super::streams::{EventStream, SseEvent, StreamSlot};
use crate::Update;
use crate::view::Trace;

/// The most entries whose changes are sent as one event.
const BATCH: usize = 256;

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Owner, "/api/sessions/{id}/trace", whole, "Every step of the tree, with findings")
        .get(OpenTo::Owner, "/api/sessions/{id}/trace/events", events, "The trace, then the steps that change")
        .get(
            OpenTo::Owner,
            "/api/sessions/{id}/runs/{run}/trace",
            exchange,
            "The run's whole exchange, across all its sessions",
        )
        .get(
            OpenTo::Owner,
            "/api/sessions/{id}/steps/{step}",
            step::of_session,
            "All that went into a step and came out of it",
        )
        .get(OpenTo::Owner, "/api/sessions/{id}/search", search::of_session, "The steps that hold some text")
        .post(
            OpenTo::Owner,
            "/api/sessions/{id}/diagnosis",
            diagnosis::of_session,
            "Ask a model what went wrong in a run",
        )
}

pub(super) fn recording_routes() -> Routes {
    Routes::new()
        .get(OpenTo::Owner, "/api/sessions/{id}/recording", recording::export, "The tree's journal as a file")
        .post(OpenTo::Caller, "/api/recordings/trace", recording::trace, "The trace of a recording")
        .post(OpenTo::Caller, "/api/recordings/steps/{step}", recording::step, "One step of a recording in full")
        .post(OpenTo::Caller, "/api/recordings/search", search::of_recording, "A recording's steps that hold some text")
        .post(
            OpenTo::Admin,
            "/api/recordings/diagnosis",
            diagnosis::of_recording,
            "Ask a model what went wrong in a recording",
        )
}

async fn whole(SessionInPath(session): SessionInPath) -> ApiResult<Json<Trace>> {
    Ok(Json(session.trace().await?))
}

async fn exchange(
    SessionInPath(session): SessionInPath,
    PathParams(RunName { run }): PathParams<RunName>,
) -> ApiResult<Json<Trace>> {
    Ok(Json(session.exchange(run).await?))
}

async fn events(named: SessionInPath, slot: StreamSlot) -> ApiResult<EventStream> {
    let session = named.0.clone();
    let Json(trace) = whole(named).await?;
    let first = SseEvent::new("trace", &trace);
    let entries = session
        .updates_after(trace.position())
        .filter_map(|update| future::ready(if let Update::Entry(entry) = update { Some(entry) } else { None }));
    let mut changes = TraceChanges::after(trace);
    let later = entries.ready_chunks(BATCH).map(move |entries| {
        entries.iter().for_each(|entry| changes.push_entry(entry));
        let (trace, steps, findings) = changes.take_changed();
        SseEvent::new("change", json!({ "position": trace.position(), "steps": steps, "findings": findings }))
    });
    Ok(slot.send(stream::iter([first]).chain(later)))
}
