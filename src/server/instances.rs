//! An agent's instances, by their addresses.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{OpenTo, Requester};
use super::api_error::{ApiError, ApiResult};
use super::extract::{JsonBody, PathParams, QueryParams, RunHeaders};
use super::fields::{Delay, InputField};
use super::response::AcceptedJson;
use super::route_table::Routes;
use super::sessions::Submitted;
use super::upload::{self, Attachment};
use crate::{Error, Instance, Report, RunBuilder, Runtime};

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Caller, "/api/agents/{agent}/{instance}", report, "The report on an instance's latest run")
        .post(
            OpenTo::Caller,
            "/api/agents/{agent}/{instance}/messages",
            send,
            "Send an instance a message, which makes it if need be",
        )
}

#[derive(Deserialize, JsonSchema)]
struct InstanceName {
    agent: String,
    /// Any name. Agents that give none write to `main`.
    instance: String,
}

impl InstanceName {
    fn find(self, requester: &Requester, runtime: &Runtime, user: Option<Arc<str>>) -> ApiResult<Instance> {
        let agent = requester.agent(runtime, &self.agent)?;
        Ok(user.into_iter().fold(agent.instance(self.instance), Instance::for_user))
    }
}

#[derive(Deserialize, JsonSchema)]
struct InstanceOwner {
    /// The user whose instance it is, unless the agent is shared.
    user: Option<Arc<str>>,
}

async fn report(
    requester: Requester,
    PathParams(name): PathParams<InstanceName>,
    QueryParams(owner): QueryParams<InstanceOwner>,
) -> ApiResult<Json<Report>> {
    if !requester.has_tenant() {
        requester.check_user(owner.user.as_deref())?;
    }
    let session = name.find(&requester, &requester.visible(), owner.user.or(requester.user().cloned()))?.session();
    session.id().check()?;
    match session.report().await {
        Err(Error::UnknownSession(_) | Error::NoRun(_)) => Err(ApiError::not_found("the instance has had no run")),
        report => Ok(Json(report?)),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewMessage {
    input: InputField,
    /// The user that the run works for. Each has their own instance, unless the agent is shared.
    user: Option<Arc<str>>,
    #[serde(default)]
    attachments: Vec<Attachment>,
    /// Starts the run only after this long. Other input goes ahead of it meanwhile.
    after: Option<Delay>,
}

async fn send(
    requester: Requester,
    PathParams(name): PathParams<InstanceName>,
    headers: RunHeaders,
    JsonBody(message): JsonBody<NewMessage>,
) -> ApiResult<AcceptedJson<Submitted>> {
    requester.check_user(message.user.as_deref())?;
    let instance = name.find(&requester, requester.own(), message.user)?;
    let input = upload::content(message.input.0, message.attachments).await?;
    let run = input.media.into_iter().fold(instance.ask(input.text), RunBuilder::attach);
    let run = message.after.into_iter().fold(run, |run, delay| run.after(delay.0));
    Ok(AcceptedJson(headers.apply(run).start().await?.into()))
}
