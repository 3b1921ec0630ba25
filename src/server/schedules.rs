//! A tenant's schedules, by name.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::App;
use super::access::{OpenTo, Requester};
use super::api_error::{ApiError, ApiResult};
use super::extract::{JsonBody, PathParams};
use super::fields::{Delay, InputField};
use super::response::Confirmation;
use super::route_table::Routes;
use crate::view::ScheduleSummary;
use crate::{Error, Every, Instance};

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Caller, "/api/schedules", list, "Schedules, with their next and last firing")
        .get(OpenTo::Caller, "/api/schedules/{name}", read, "One schedule")
        .put(OpenTo::Caller, "/api/schedules/{name}", set, "Set a schedule, in place of any of the same name")
        .delete(OpenTo::Caller, "/api/schedules/{name}", remove, "Remove a schedule")
}

#[derive(Serialize, JsonSchema)]
struct Schedules {
    schedules: Vec<ScheduleSummary>,
}

async fn list(requester: Requester) -> ApiResult<Json<Schedules>> {
    Ok(Json(Schedules { schedules: requester.visible().schedules(None).await?.into_iter().map(Into::into).collect() }))
}

#[derive(Deserialize, JsonSchema)]
struct ScheduleName {
    /// Unique in the tenant.
    name: String,
}

async fn read(
    requester: Requester,
    PathParams(ScheduleName { name }): PathParams<ScheduleName>,
) -> ApiResult<Json<ScheduleSummary>> {
    let found = requester.visible().schedules(Some(&name)).await?.into_iter().next();
    Ok(Json(found.ok_or_else(|| ApiError::not_found("there is no schedule of that name"))?.into()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewSchedule {
    /// The default is the server's default agent.
    agent: Option<String>,
    /// The default is `main`.
    instance: Option<String>,
    /// The user that its runs work for.
    user: Option<Arc<str>>,
    input: InputField,
    /// The time between two firings.
    every: Option<Delay>,
    /// In place of `every`: a pattern such as `0 9 * * MON-FRI`.
    cron: Option<String>,
    /// The time zone of `cron`, such as `Europe/Copenhagen`. The default is `UTC`.
    timezone: Option<String>,
}

async fn set(
    server: App,
    requester: Requester,
    PathParams(ScheduleName { name }): PathParams<ScheduleName>,
    JsonBody(asked): JsonBody<NewSchedule>,
) -> ApiResult<Json<ScheduleSummary>> {
    let every = Every::either(asked.every.map(|every| every.0), asked.cron, asked.timezone).map_err(Error::from)?;
    requester.check_user(asked.user.as_deref())?;
    let agent = requester.chosen_agent(&server, asked.agent.as_deref())?;
    let instance = agent.instance(asked.instance.as_deref().unwrap_or(Instance::MAIN));
    let instance = asked.user.into_iter().fold(instance, Instance::for_user);
    requester.own().schedule(&name, &instance, every, asked.input.0).await?;
    read(requester, PathParams(ScheduleName { name })).await
}

async fn remove(
    requester: Requester,
    PathParams(ScheduleName { name }): PathParams<ScheduleName>,
) -> ApiResult<Json<Confirmation>> {
    requester.visible().unschedule(&name).await?;
    Ok(Json(Confirmation::new("The schedule is removed.")))
}
