//! The chat endpoints: one conversation with the default agent for each cookie.

mod cookie;
mod stream;
mod usage;

use aide::axum::routing::{get_with, post_with};
use axum::Json;
use schemars::JsonSchema;
use serde::Serialize;
pub(super) use usage::forget_usage_reset;

use self::cookie::Cookie;
use super::App;
use super::api_error::{ApiResult, if_stored};
use super::openapi::{Routes, summary};
use super::response::Confirmation;
use crate::view::{Speaker, transcript};

pub(super) fn routes() -> Routes {
    Routes::new()
        .api_route("/api/chat/stream", post_with(stream::stream, summary("Send a message, and stream the reply")))
        .api_route("/api/chat/history", get_with(history, summary("The conversation as text")))
        .api_route("/api/chat/reset", post_with(reset, summary("Clear the history, and keep the usage")))
        .api_route("/api/chat/usage", get_with(usage::usage, summary("Tokens and cost of the conversation")))
        .api_route("/api/chat/usage/reset", post_with(usage::reset_usage, summary("Count usage from here")))
}

#[derive(Default, Serialize, JsonSchema)]
struct ChatHistory {
    messages: Vec<ChatMessage>,
}

#[derive(Serialize, JsonSchema)]
struct ChatMessage {
    role: Speaker,
    content: String,
}

async fn history(server: App, cookie: Cookie) -> ApiResult<Json<ChatHistory>> {
    let Some(session) = cookie.session(&server) else { return Ok(Json(ChatHistory::default())) };
    let lines = transcript(&if_stored(session.entries().await)?.unwrap_or_default());
    let messages = lines.into_iter().map(|line| ChatMessage { role: line.role, content: line.text });
    Ok(Json(ChatHistory { messages: messages.collect() }))
}

async fn reset(server: App, cookie: Cookie) -> ApiResult<Json<Confirmation>> {
    if let Some(session) = cookie.session(&server) {
        if_stored(session.reset().await)?;
    }
    Ok(Json(Confirmation::new("The conversation is cleared.")))
}
