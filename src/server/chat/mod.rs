//! The chat endpoints: one conversation with the default agent for each cookie.

mod cookie;
mod stream;
mod usage;

use axum::Json;
use schemars::JsonSchema;
use serde::Serialize;
pub(super) use stream::stream;
pub(super) use usage::{forget_usage_reset, reset_usage, usage};

use self::cookie::Cookie;
use super::App;
use super::api_error::{ApiResult, if_stored};
use super::response::Confirmation;
use crate::view::{Speaker, transcript};

#[derive(Default, Serialize, JsonSchema)]
pub(super) struct ChatHistory {
    messages: Vec<ChatMessage>,
}

#[derive(Serialize, JsonSchema)]
struct ChatMessage {
    role: Speaker,
    content: String,
}

pub(super) async fn history(server: App, cookie: Cookie) -> ApiResult<Json<ChatHistory>> {
    let Some(session) = cookie.session(&server) else { return Ok(Json(ChatHistory::default())) };
    let lines = transcript(&if_stored(session.entries().await)?.unwrap_or_default());
    let messages = lines.into_iter().map(|line| ChatMessage { role: line.role, content: line.text });
    Ok(Json(ChatHistory { messages: messages.collect() }))
}

pub(super) async fn reset(server: App, cookie: Cookie) -> ApiResult<Json<Confirmation>> {
    if let Some(session) = cookie.session(&server) {
        if_stored(session.reset().await)?;
    }
    Ok(Json(Confirmation::new("The conversation is cleared.")))
}
