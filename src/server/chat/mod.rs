//! The chat endpoints: one conversation with the default agent for each cookie.

mod cookie;
mod stream;
mod usage;

use axum::Json;
use schemars::JsonSchema;
use serde::Serialize;
pub(super) use usage::forget_usage_reset;

use self::cookie::Cookie;
use super::access::OpenTo;
use super::api_error::{ApiResult, if_stored};
use super::response::Confirmation;
use super::route_table::Routes;
use crate::view::Speaker;

pub(super) fn routes() -> Routes {
    Routes::new()
        .post(OpenTo::Caller, "/api/chat/stream", stream::stream, "Send a message, and stream the reply")
        .get(OpenTo::Caller, "/api/chat/history", history, "The conversation as text")
        .post(OpenTo::Caller, "/api/chat/reset", reset, "Clear the history, and keep the usage")
        .get(OpenTo::Caller, "/api/chat/usage", usage::usage, "Tokens and cost of the conversation")
        .post(OpenTo::Caller, "/api/chat/usage/reset", usage::reset_usage, "Count usage from here")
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

async fn history(cookie: Cookie) -> ApiResult<Json<ChatHistory>> {
    let Some(session) = cookie.session() else { return Ok(Json(ChatHistory::default())) };
    let lines = if_stored(session.transcript().await)?.unwrap_or_default();
    let messages = lines.into_iter().map(|line| ChatMessage { role: line.role, content: line.text });
    Ok(Json(ChatHistory { messages: messages.collect() }))
}

async fn reset(cookie: Cookie) -> ApiResult<Json<Confirmation>> {
    if let Some(session) = cookie.session() {
        if_stored(session.reset().await)?;
    }
    Ok(Json(Confirmation::new("The conversation is cleared.")))
}
