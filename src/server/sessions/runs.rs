//! Starting runs, finding them again, and reaching into one that is under way.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approvers;
use super::list::PageSize;
use crate::server::access::{OpenTo, Requester};
use crate::server::api_error::{ApiResult, if_stored};
use crate::server::extract::{
    IdempotencyKey, JsonBody, PathParams, QueryParams, RunHeaders, SessionIdInPath, SessionInPath,
};
use crate::server::fields::{Delay, InputField};
use crate::server::response::{AcceptedJson, Confirmation};
use crate::server::route_table::Routes;
use crate::server::{App, upload};
use crate::{CallId, MemberId, Report, Run, RunBuilder, RunId, RunPage, Session, SessionId, SteerBuilder};

pub(super) fn routes() -> Routes {
    Routes::new()
        .post(OpenTo::Owner, "/api/sessions/{id}/runs", submit, "Start a run, or queue it if the session is busy")
        .get(OpenTo::Owner, "/api/sessions/{id}/runs", list, "The reports on the session's runs, the newest first")
        .get(OpenTo::Approver, "/api/sessions/{id}/runs/{run}", report, "The report on one run")
        .post(OpenTo::Owner, "/api/sessions/{id}/resume", resume, "Carry on a run that an outside fault ended")
        .post(OpenTo::Owner, "/api/sessions/{id}/steer", steer, "Add input to the run in progress")
        .post(
            OpenTo::Owner,
            "/api/sessions/{id}/runs/{run}/steer",
            steer_run,
            "Add input to this run, if it is in progress",
        )
        .post(OpenTo::Owner, "/api/sessions/{id}/workers/{member}/steer", steer_worker, "Add input to one worker's run")
        .post(OpenTo::Owner, "/api/sessions/{id}/cancel", cancel, "Stop the run, and drop queued input")
        .post(
            OpenTo::Owner,
            "/api/sessions/{id}/runs/{run}/cancel",
            cancel_run,
            "Stop one run, or take it out of the queue",
        )
        .post(
            OpenTo::Owner,
            "/api/sessions/{id}/workers/{member}/cancel",
            cancel_worker,
            "Stop one worker, and let its parent go on",
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewRun {
    input: InputField,
    /// The default is the session's last agent, or else the server's default.
    agent: Option<String>,
    /// The person that the run works for. A caller can name only themselves.
    user: Option<String>,
    #[serde(default)]
    attachments: Vec<upload::Attachment>,
    /// Starts the run only after this long. Other input goes ahead of it meanwhile.
    after: Option<Delay>,
}

/// A run that is stored.
#[derive(Serialize, JsonSchema)]
pub(in crate::server) struct Submitted {
    session: SessionId,
    run_id: RunId,
}

impl From<Run> for Submitted {
    fn from(run: Run) -> Self {
        Self { session: run.session().id().clone(), run_id: run.id() }
    }
}

async fn submit(
    server: App,
    requester: Requester,
    SessionInPath(session): SessionInPath,
    headers: RunHeaders,
    JsonBody(asked): JsonBody<NewRun>,
) -> ApiResult<AcceptedJson<Submitted>> {
    requester.check_user(asked.user.as_deref())?;
    let head = if_stored(session.head().await)?;
    let session = match &asked.agent {
        None if head.is_some() => session,
        name => Session { agent: Some(requester.chosen_agent(&server, name.as_deref())?.name().into()), ..session },
    };
    let run = session.run(upload::content(asked.input.0, asked.attachments).await?);
    // Otherwise the operator's run would work for the last run's user, who may be an admin.
    let owner = head.and_then(|head| head.user).map(|user| user.to_string());
    let run = asked.user.or(owner).into_iter().fold(run, RunBuilder::user);
    let run = asked.after.into_iter().fold(run, |run, delay| run.after(delay.0));
    Ok(AcceptedJson(headers.apply(run).start().await?.into()))
}

#[derive(Deserialize, JsonSchema)]
struct RunFilter {
    /// The `next` of the page before.
    after: Option<String>,
    #[serde(default)]
    limit: PageSize,
}

async fn list(
    SessionInPath(session): SessionInPath,
    QueryParams(filter): QueryParams<RunFilter>,
) -> ApiResult<Json<RunPage>> {
    Ok(Json(session.runs(filter.limit.get()?, filter.after.as_deref()).await?))
}

#[derive(Deserialize, JsonSchema)]
pub(in crate::server) struct RunName {
    /// The `run_id`.
    pub(in crate::server) run: RunId,
}

async fn report(
    requester: Requester,
    SessionIdInPath(id): SessionIdInPath,
    PathParams(RunName { run }): PathParams<RunName>,
) -> ApiResult<Json<Report>> {
    approvers::report(&requester, id, Some(run)).await.map(Json)
}

async fn resume(SessionInPath(session): SessionInPath) -> ApiResult<AcceptedJson<Submitted>> {
    Ok(AcceptedJson(session.resume().await?.into()))
}

#[derive(Deserialize, JsonSchema)]
struct WorkerName {
    /// As in the worker's events.
    member: CallId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Steering {
    /// The agent sees it before its next model request.
    input: String,
}

async fn steer(
    SessionInPath(session): SessionInPath,
    key: IdempotencyKey,
    JsonBody(steering): JsonBody<Steering>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    send(session.steer(steering.input), key).await
}

async fn steer_run(
    SessionInPath(session): SessionInPath,
    PathParams(RunName { run }): PathParams<RunName>,
    key: IdempotencyKey,
    JsonBody(steering): JsonBody<Steering>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    send(session.steer(steering.input).in_run(run), key).await
}

async fn steer_worker(
    SessionInPath(session): SessionInPath,
    PathParams(WorkerName { member }): PathParams<WorkerName>,
    key: IdempotencyKey,
    JsonBody(steering): JsonBody<Steering>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    send(session.steer_worker(MemberId(member), steering.input), key).await
}

async fn send(steering: SteerBuilder, key: IdempotencyKey) -> ApiResult<AcceptedJson<Confirmation>> {
    key.0.into_iter().fold(steering, SteerBuilder::key).await?;
    Ok(AcceptedJson(Confirmation::new("The input is stored.")))
}

async fn cancel(SessionInPath(session): SessionInPath) -> ApiResult<AcceptedJson<Confirmation>> {
    session.cancel().await?;
    Ok(AcceptedJson(Confirmation::new("The request to stop is stored.")))
}

async fn cancel_run(
    SessionInPath(session): SessionInPath,
    PathParams(RunName { run }): PathParams<RunName>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    session.run_handle(run).await?.cancel().await?;
    Ok(AcceptedJson(Confirmation::new("The request to stop is stored.")))
}

async fn cancel_worker(
    SessionInPath(session): SessionInPath,
    PathParams(WorkerName { member }): PathParams<WorkerName>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    session.cancel_worker(MemberId(member)).await?;
    Ok(AcceptedJson(Confirmation::new("The worker is stopped.")))
}
