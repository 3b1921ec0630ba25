//! Every route.

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::routing::get;

use super::api_error::ApiError;
use super::openapi::Routes;
use super::trace::{diagnosis, recording};
use super::{Server, agent, chat, files, markdown, sessions, trace, web};

pub(super) fn routes() -> Router<Arc<Server>> {
    Routes::new()
        .section("chat")
        .post("/api/chat/stream", chat::stream, "Send a message, and stream the reply")
        .get("/api/chat/history", chat::history, "The conversation as text")
        .post("/api/chat/reset", chat::reset, "Clear the history, and keep the usage")
        .get("/api/chat/usage", chat::usage, "Tokens and cost of the conversation")
        .post("/api/chat/usage/reset", chat::reset_usage, "Count usage from here")
        .section("agents")
        .get("/health", agent::health, "Whether the process is serving")
        .get("/api/agents", agent::list, "The agents that take input")
        .get("/api/agent/status", agent::status, "The default agent's model, tools and skills")
        .post("/api/skills/{name}/activate", agent::activate, "Switch a skill on, for every node")
        .post("/api/skills/{name}/deactivate", agent::deactivate, "Switch a skill off, for every node")
        .section("files")
        .get("/api/files/tree", files::tree, "The workspace's files")
        .get("/api/files/content", files::content, "The text of one file")
        .section("sessions")
        .get("/api/sessions", sessions::list, "Sessions, the newest first")
        .get("/api/sessions/{id}", sessions::report, "The report on the latest run")
        .delete("/api/sessions/{id}", sessions::delete, "Delete the session with its whole tree")
        .post("/api/sessions/{id}/runs", sessions::submit, "Start a run, or queue it if the session is busy")
        .get("/api/sessions/{id}/events", sessions::events, "The tree's events: the backlog, then live")
        .post("/api/sessions/{id}/approvals/{call}", sessions::decide, "Approve or deny a pending call")
        .post("/api/sessions/{id}/steer", sessions::steer, "Add input to the run in progress")
        .post("/api/sessions/{id}/cancel", sessions::cancel, "Stop the run, and drop queued input")
        .post("/api/sessions/{id}/resume", sessions::resume, "Carry on a run that an outside fault ended")
        .post("/api/sessions/{id}/forks", sessions::fork, "Start a new session from this one's first replies")
        .section("traces")
        .get("/api/sessions/{id}/trace", trace::whole, "Every step of the tree, with findings")
        .get("/api/sessions/{id}/trace/events", trace::changes, "The trace, then the steps that change")
        .get("/api/sessions/{id}/steps/{step}", trace::step::of_session, "All that went into a step and came out of it")
        .post("/api/sessions/{id}/diagnosis", diagnosis::of_session, "Ask a model what went wrong in a run")
        .section("recordings")
        .get("/api/sessions/{id}/recording", recording::export, "The tree's journal as a file")
        .post("/api/recordings/trace", recording::trace, "The trace of a recording")
        .post("/api/recordings/steps/{step}", recording::step, "One step of a recording in full")
        .post("/api/recordings/diagnosis", diagnosis::of_recording, "Ask a model what went wrong in a recording")
        .section("text")
        .post("/api/markdown", markdown::parse, "Markdown as elements that are safe to show")
        .finish()
        .route("/", get(web::page))
        .route("/ui/{*file}", get(web::file))
        .fallback(async || ApiError::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async |method: Method| {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {method}"))
        })
}
