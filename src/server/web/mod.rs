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
    "api.js" "clock.js" "dom.js" "focus.js" "format.js" "icon.svg" "json.js" "links.js" "main.js" "me.js"
    "navigation.js" "storage.js" "token.js"
    "agents/graph.js" "agents/instances.js" "agents/page.js"
    "chat/call.js" "chat/composer.js" "chat/draft.js" "chat/page.js" "chat/sidebar.js" "chat/thread.js"
    "css/base.css" "css/charts.css" "css/chat.css" "css/inbox.css" "css/lists.css" "css/shell.css" "css/text.css"
    "css/trace.css"
    "inbox/card.js" "inbox/outcome.js" "inbox/page.js"
    "live/hub.js" "live/topics.js" "live/worker.js"
    "parts/attachment.js" "parts/dialog.js" "parts/icon.js" "parts/markdown.js" "parts/scroll.js" "parts/states.js"
    "parts/steady.js" "parts/text.js"
    "sessions/controls.js" "sessions/page.js"
    "trace/detail.js" "trace/figures.js" "trace/findings.js" "trace/inspector.js" "trace/model.js"
    "trace/recording.js" "trace/row.js" "trace/scale.js" "trace/session.js" "trace/viewer.js" "trace/waterfall.js"
    "usage/budgets.js" "usage/chart.js" "usage/page.js"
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
