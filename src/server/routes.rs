//! Every route. Each section lists its own beside its handlers, with who may use each.

use std::sync::Arc;

use axum::http::{Method, StatusCode};
use axum::routing::get;
use axum::{Json, Router};

use super::api_error::ApiError;
use super::openapi::with_spec;
use super::route_table::Routes;
use super::{
    Server, agent, chat, files, front_ends, health, instances, live, me, nodes, schedules, sessions, trace, usage,
    users, web,
};

fn api() -> Routes {
    let routes = Routes::new();
    #[cfg(feature = "mcp")]
    let routes = routes.section("mcp", super::mcp_logins::routes());
    routes
        .section("chat", chat::routes())
        .section("agents", health::routes())
        .section("agents", agent::routes())
        .section("agents", instances::routes())
        .section("schedules", schedules::routes())
        .section("nodes", nodes::routes())
        .section("files", files::routes())
        .section("sessions", sessions::routes())
        .section("traces", trace::routes())
        .section("recordings", trace::recording_routes())
        .section("usage", usage::routes())
        .section("users", users::routes())
        .section("users", me::routes())
        .section("console", live::routes())
        .section("front ends", front_ends::routes())
}

pub(super) fn router() -> Router<Arc<Server>> {
    let (router, spec) = with_spec(|| api().0);
    let spec = Json(Arc::new(spec));
    // These are the same for everyone, and their handlers are given no requester.
    router
        .route("/openapi.json", get(async || spec))
        .route("/", get(web::page))
        .route("/ui/{*file}", get(web::file))
        .fallback(async || ApiError::not_found("there is no such route; /openapi.json lists them"))
        .method_not_allowed_fallback(async |method: Method| {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take {method}"))
        })
}
