//! The web UI's files, compiled in.

use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;

use super::api_error::{ApiError, ApiResult};
use super::extract::PathParams;

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!($name))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "icon.svg"
    "api.js" "approvals.js" "dom.js" "format.js" "inbox.js" "links.js" "main.js" "navigation.js" "sessions.js"
    "token.js"
    "parts/approval.js" "parts/icon.js" "parts/markdown.js" "parts/states.js" "parts/text.js"
    "chat/call.js" "chat/composer.js" "chat/page.js" "chat/sidebar.js" "chat/thread.js"
    "trace/detail.js" "trace/findings.js" "trace/inspector.js" "trace/model.js" "trace/recording.js"
    "trace/scale.js" "trace/session.js" "trace/viewer.js" "trace/waterfall.js"
    "css/base.css" "css/chat.css" "css/lists.css" "css/shell.css" "css/text.css" "css/trace.css"
};

pub(super) async fn page() -> Html<&'static str> {
    Html(include_str!("index.html"))
}

#[derive(Deserialize)]
pub(super) struct FileName {
    file: String,
}

pub(super) async fn file(PathParams(FileName { file }): PathParams<FileName>) -> ApiResult<Response> {
    let found = FILES.iter().find(|(name, _)| *name == file);
    let (_, text) = found.ok_or_else(|| ApiError::not_found("the web UI has no such file"))?;
    let media_type = match file.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *text).into_response())
}
